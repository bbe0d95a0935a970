## What the schedules of the 1-D convolution share. Within one group of channels,
##
##     y[sample][output][t] = bias[output] + the sum over input and tap of
##         w[output][input][tap] * x[sample][input][t * stride + tap * dilation - padding]
##
## and x is zero beyond its ends. This is an implicit GEMM of w and the windows of x, whose `terms`
## are the pairs (input, tap): the windows are never stored. `conv1d` computes y, and with other
## strides x's gradient too. `conv1d_weight_gradient` takes y's gradient and gives those of w and
## the bias, by split-K: in `splits` partial sums, which are added later.

<%def name="parameters()">
% if name == "conv1d":
    global float *y, global const float *x, global const float *w, global const float *bias,
    float slope, int w_group_stride, int w_output_stride, int w_input_stride, int w_tap_stride,
% else:
    global float *w, global float *bias, global const float *x, global const float *y, int splits,
% endif
    int samples, int outputs, int inputs, int taps, int length, int x_length,
    int stride, int dilation, int padding,
    int x_sample_stride, int x_channel_stride, int x_time_stride,
    int y_sample_stride, int y_channel_stride, int y_time_stride
</%def>

## Axis 2 of the grid is the group of channels. For the weight's gradient, axis 1 is the split.
<%def name="enter_group()">
    const int channel_group = get_group_id(2);
    const int terms = inputs * taps;
    x += channel_group * inputs * x_channel_stride;
    y += channel_group * outputs * y_channel_stride;
% if name == "conv1d":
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
