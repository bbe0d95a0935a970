## What the schedules of the 1-D convolution share. Within one group of channels,
##
##     y[sample][output][t] = bias[output] + the sum over input and tap of
##                            w[output][input][tap] * x[sample][input][t * step + tap * dilation - padding]
##
## and x is zero beyond its ends. This is a matrix product of w and the windows of x, whose `terms` are the pairs
## (input, tap). The windows are never stored. `convolve` computes y; with other strides it gives x's gradient too.
## `correlate` takes y's gradient and gives those of w and the bias, in `parts` that are still to be summed.

<%def name="parameters()">
% if name == "convolve":
    global float *y, global const float *x, global const float *w, global const float *bias, float slope,
    int w_group_stride, int w_output_stride, int w_input_stride, int w_tap_stride,
% else:
    global float *w, global float *bias, global const float *x, global const float *y, int parts,
% endif
    int samples, int outputs, int inputs, int taps, int length, int x_length, int step, int dilation, int padding,
    int x_sample_stride, int x_channel_stride, int x_time_stride,
    int y_sample_stride, int y_channel_stride, int y_time_stride
</%def>

## Axis 2 of the grid is the group of channels. For `correlate`, axis 1 is the part.
<%def name="enter_group()">
    const int channel_group = get_group_id(2), terms = inputs * taps;
    x += channel_group * inputs * x_channel_stride;
    y += channel_group * outputs * y_channel_stride;
% if name == "convolve":
    w += channel_group * w_group_stride;
    if (bias) bias += channel_group * outputs;
% else:
    const int first_output = (get_group_id(1) * get_num_groups(2) + channel_group) * outputs;
    w += first_output * terms;
    bias += first_output;
% endif
</%def>

## Declares `a`, the finished value.
<%def name="finish(sum, output)">
    real a = ${sum} + (bias ? bias[${output}] : 0.0f);
% if activation:
    const real b = slope;
    a = ${activation};
% endif
</%def>
