<%namespace name="branches" file="/include/branches.cl"/>
## The epilogue of every GEMM schedule: what it does with finished sums, LANES neighbouring columns
## at a time. It adds the bias; applies `activation`, or RoPE, or a gate; adds the residual; and
## stores. bias and residual may be null.
##
## RoPE and the gate work on pairs of neighbouring columns, so the weights' rows are interleaved
## ahead of time.

<%def name="declare(lanes)">
<% merging.defines(macros="SWAP_PAIRS") %>
${branches.declare()}
#define SWAP_PAIRS(x) (x).s${"".join(f"{lane ^ 1:x}" for lane in range(lanes))}
</%def>

<%def name="parameters()">
    global float *out, global const float *bias, global const float *residual, float slope,
% if rotate:
    // cos_sin[position][head + 16] holds cosines and sines in pairs, wrapping around.
    // *step adds to every position.
    global const float *cos_sin, global const int *step, int first_position, int head,
    int rotated_columns, int tokens, int shared, int branch,
% endif
    int rows, int columns
</%def>

## Declares the operands for (row, column). It reads within bounds and never branches, so a GPU's
## loads overlap. With `whole_vectors`, the columns are a multiple of LANES and rows are aligned.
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
    const int position =
        first_position + (step ? *step : 0) + position_of(inside_row % tokens, shared, branch);
    // A GPU divides by a constant far more quickly.
    const uint in_head = (uint)inside % ${"head" if cpu else fixed_head};
    const real rotor = load(cos_sin + position * (head + 16) + in_head, LANES);
% endif
</%def>

## Turns `sums` into outputs, in place, after fetch.
<%def name="apply(sums)">
    real a = ${sums} + added;
% if rotate:
    const real swapped = SWAP_PAIRS(rotor);
    const real rotated = (LANE_INDEX & 1) == 0 ? a * rotor - SWAP_PAIRS(a) * swapped
                                               : a * swapped + SWAP_PAIRS(a) * rotor;
    a = inside + LANE_INDEX < rotated_columns ? rotated : a;
% endif
    const real b = ${"SWAP_PAIRS(a)" if gate else "slope"};
    ${sums} = (${activation or "a"}) + skip;
</%def>

<%def name="put(outputs, row, column, lanes=2)">
% if not gate:
    ${merging.finish("out", outputs, f"({row}) * columns + {column}",
                     f"({row} < rows ? columns - ({column}) : 0)", row="columns")};
% else:
    if (${row} < rows && ${column} < columns) {
    % if cpu:
        store((real)(${outputs}.even, ${outputs}.even), out + ((${row}) * columns + ${column}) / 2,
              min(columns - (${column}), LANES) / 2);
    % else:
        global float *to = out + ((${row}) * columns + ${column}) / 2;
        % if lanes == 4 and whole_vectors:
        *(global float2 *)to = ${outputs}.even;
        % else:
        to[0] = ${outputs}.x;
            % if lanes == 4:
        if (${column} + 2 < columns) to[1] = ${outputs}.z;
            % endif
        % endif
    % endif
    }
% endif
</%def>

<%def name="finish(sums, row, column)">
    ${fetch(row, column)}
    ${apply(sums)}
    ${put(sums, row, column)}
</%def>
