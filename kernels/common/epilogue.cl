<%namespace name="branches" file="branches.cl"/>
## What every schedule of the matrix product does with finished sums, LANES neighbouring columns at a time:
## add the bias; apply `activation`, or rotate, or gate; add the residual; store. bias and residual may be null.
##
## Rotating and gating work on pairs of neighbouring columns, so the weights' rows are interleaved ahead of time.

<%def name="declare(lanes)">
${branches.declare()}
#define SWAP_PAIRS(x) (x).s${"".join(f"{lane ^ 1:x}" for lane in range(lanes))}
</%def>

<%def name="parameters()">
    global float *out, global const float *bias, global const float *residual, float slope,
% if rotate:
    // turns[position][head + 16] holds cosines and sines in pairs, wrapping around. *step adds to every position.
    global const float *turns, global const int *step, int first_position, int head, int rotated_columns,
    int tokens, int shared, int branch,
% endif
    int rows, int columns
</%def>

<%def name="finish(lanes, sums, row, column)">
    if (${row} < rows && ${column} < columns) {
        const int at = ${column}, count = columns - at;
        real a = ${sums};
        if (bias) a += load(bias + at, count);
% if rotate:
        const int position = first_position + (step ? *step : 0) + position_of((${row}) % tokens, shared, branch);
        const real turn = load(turns + position * (head + 16) + at % head, LANES), other = SWAP_PAIRS(turn);
        const real turned = (LANE_INDEX & 1) == 0 ? a * turn - SWAP_PAIRS(a) * other : a * other + SWAP_PAIRS(a) * turn;
        a = at + LANE_INDEX < rotated_columns ? turned : a;
% endif
% if gate:
        const real b = SWAP_PAIRS(a), gated = ${activation};
        store((real)(gated.even, gated.even), out + (${row}) * (columns / 2) + at / 2, min(count, LANES) / 2);
% else:
    % if activation:
        const real b = slope;
        a = ${activation};
    % endif
        if (residual) a += load(residual + (${row}) * columns + at, count);
        store(a, out + (${row}) * columns + at, count);
% endif
    }
</%def>

## For the tiled schedules, axis 2 of the grid is (part, matrix): a batch of matrices, whose long sums may be cut into
## parts that each go to an output of their own. This moves a, b and out there, and sets `depth` to the part's length.
<%def name="batch_parameters()">
    int depth, int span, int batch, int a_batch_stride, int a_row_stride, int a_depth_stride,
    int b_batch_stride, int b_row_stride, int b_depth_stride
</%def>

<%def name="enter_batch()">
    const int matrix = get_group_id(2) % batch, skipped = get_group_id(2) / batch * span;
    a += matrix * a_batch_stride + skipped * a_depth_stride;
    b += matrix * b_batch_stride + skipped * b_depth_stride;
    out += get_group_id(2) * rows * columns;
    depth = min(span, depth - skipped);
</%def>
