<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
## GEMV, and the skinny GEMM of a decoding step: out = a·bᵀ for an `a` of few rows, where reading b
## is the whole cost. Both are read along their rows, as they lie. With `normalize`, each row of a
## is first scaled to a unit root mean square.
<% lanes = 4 %>
<% merging.allow("persistent") %>
<% merging.defines(macros="ROWS ROW_OF_A ROW_OF_B ROW_SCALE") %>
${real.declare(lanes, aligned=whole_vectors)}
${teams.declare()}
${epilogue.declare(lanes)}
#define ROWS ${tile_rows}
#define ROW_OF_A(r) (a + min(first_row + (r), rows - 1) * a_stride)
#define ROW_OF_B(c) (b + min(first_column + (c), columns - 1) * b_stride)
#define ROW_SCALE(squares) rsqrt((squares) / depth + eps)

kernel void gemv(global const float *a, global const float *b, int a_stride, int b_stride,
                 int depth, float eps, ${epilogue.parameters()}) {
    // A team of work-items makes ROWS x 4 outputs. Its members share out the depth, four floats at
    // a time.
    <%
        merged = min(team, 32) if ptx and tile_rows == 1 else 1  # members that add by shuffles
        kept = team // merged  # partial sums that pass through local memory
        slots = kept + 1  # padded, against bank conflicts
        shuffled = [f"sums[r].{lane}" for lane in "xyzw"] + ["squares[r]"] * normalize
    %>
    ${merging.local_array("float4", "partial_sums", tile_rows * (group // team) * slots)}
    ${merging.local_array("float", "partial_squares", tile_rows * (group // team) * slots)}
    const int member = get_local_id(0) % ${team};
    const int team = get_local_id(0) / ${team};
    const int first_column = (get_group_id(0) * ${group // team} + team) * 4;
    const int first_row = get_group_id(1) * ROWS;

    ${epilogue.fetch("first_row + member % ROWS", "first_column")}
    float4 sums[ROWS] = {0};
    float squares[ROWS] = {0};
    #pragma unroll 4
    for (int turn = 0; turn < DIVIDE_UP(${fixed_depth}, ${4 * team}); turn++) {
        const int k = 4 * (turn * ${team} + member);
        if (${"true" if fixed_depth % (4 * team) == 0 else f"k < {fixed_depth}"}) {
            float4 weights[4];
            UNROLL for (int c = 0; c < 4; c++)
                weights[c] = *(global const float4 *)(ROW_OF_B(c) + k);
            UNROLL for (int r = 0; r < ROWS; r++) {
                const float4 x = *(global const float4 *)(ROW_OF_A(r) + k);
    % for lane in "xyzw":
                sums[r] += x.${lane} * (float4)(weights[0].${lane}, weights[1].${lane},
                                                weights[2].${lane}, weights[3].${lane});
    % endfor
    % if normalize:
                squares[r] += dot(x, x);
    % endif
            }
        }
    }
    UNROLL for (int r = 0; r < ROWS; r++) {
    % if merged > 1:
        % for value in shuffled:
        ${value} = team_sum(${value}, ${merged}, partial_squares);
        % endfor
    % endif
        const int slot = (team * ROWS + r) * ${slots} + member / ${merged};
        if (member % ${merged} == 0) {
            partial_sums[slot] = sums[r];
            partial_squares[slot] = squares[r];
        }
    }
    SYNC;
    if (member < ROWS) {
        float4 total = 0;
        float total_squares = 0;
        for (int i = 0; i < ${kept}; i++) {
            total += partial_sums[(team * ROWS + member) * ${slots} + i];
            total_squares += partial_squares[(team * ROWS + member) * ${slots} + i];
        }
    % if normalize:
        total *= ROW_SCALE(total_squares);
    % endif
        ${epilogue.apply("total")}
        ${epilogue.put("total", "first_row + member", "first_column", lanes)}
    }
}
