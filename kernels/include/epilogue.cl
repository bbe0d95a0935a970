<%namespace name="branches" file="/include/branches.cl"/>
## What every schedule of the matrix product does with finished sums, LANES neighbouring columns at a time:
## add the bias; apply `activation`, or rotate, or gate; add the residual; store. bias and residual may be null.
##
## Rotating and gating work on pairs of neighbouring columns, so the weights' rows are interleaved ahead of time.

<%def name="declare(lanes)">
<% merging.defines(macros="SWAP_PAIRS") %>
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

## Declares the operands for (row, column). It reads within bounds and never branches, so a GPU's loads overlap.
## With `whole_vectors`, the number of columns is a multiple of LANES and every row is aligned.
<%def name="fetch(row, column)">
    <%
        def operand(name, is_given, address):
            loaded = f"load({name} + {address}, count)"
            if cpu:  # it checks as it runs, and so compiles fewer kernels
                return f"{name} ? {loaded} : 0.0f"
            return loaded if is_given else "0"
    %>
    const int inside_row = min(${row}, rows - 1);
    const int inside = min(${column}, ${"columns - LANES" if whole_vectors else "columns"});
    const int count = ${"LANES" if whole_vectors else "columns - inside"};
    const real added = ${operand("bias", with_bias, "inside")};
    const real skip = ${operand("residual", with_residual, "inside_row * columns + inside")};
% if rotate:
    const int position = first_position + (step ? *step : 0) + position_of(inside_row % tokens, shared, branch);
    const real turn = load(turns + position * (head + 16) + inside % head, LANES);
% endif
</%def>

## Turns `sums` into outputs, in place, after fetch.
<%def name="apply(sums)">
    real a = ${sums} + added;
% if rotate:
    const real other = SWAP_PAIRS(turn);
    const real turned = (LANE_INDEX & 1) == 0 ? a * turn - SWAP_PAIRS(a) * other : a * other + SWAP_PAIRS(a) * turn;
    a = inside + LANE_INDEX < rotated_columns ? turned : a;
% endif
    const real b = ${"SWAP_PAIRS(a)" if gate else "slope"};
    ${sums} = (${activation or "a"}) + skip;
</%def>

<%def name="put(outputs, row, column, lanes=2)">
    if (${row} < rows && ${column} < columns) {
% if not gate:
        store(${outputs}, out + (${row}) * columns + ${column}, columns - (${column}));
% elif cpu:
        store((real)(${outputs}.even, ${outputs}.even), out + ((${row}) * columns + ${column}) / 2,
              min(columns - (${column}), LANES) / 2);
% else:
        global float *to = out + ((${row}) * columns + ${column}) / 2;
        to[0] = ${outputs}.x;
    % if lanes == 4:
        if (${column} + 2 < columns) to[1] = ${outputs}.z;
    % endif
% endif
    }
</%def>

<%def name="finish(sums, row, column)">
    ${fetch(row, column)}
    ${apply(sums)}
    ${put(sums, row, column)}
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
