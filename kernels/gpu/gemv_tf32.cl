<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="gemv" file="/include/gemv.cl"/>
## GEMV for several rows on NVIDIA's tensor cores. A work-group makes ROWS x COLUMNS outputs, and
## its warps share out the depth, 16 terms a turn. Both operands go straight from global memory into
## fragments. They make the transpose, b·aᵀ, whose blocks are 8 rows of `a` wide.
<% warps = group // 32 %>
<% merging.allow("persistent") %>
<% merging.defines(macros="COLUMNS TERM") %>
${real.declare(4, aligned=whole_vectors)}
${teams.declare()}
${warp.declare()}
${epilogue.declare(4)}
${gemv.declare(16 * warps)}
#define COLUMNS ${tile_columns}
#define TERM(turn) ((((turn) / AHEAD * ${warps} + WARP) * AHEAD + (turn) % AHEAD) * 16 + 2 * PAIR)

<%def name="fetch(first)">
    UNROLL for (int turn = 0; turn < AHEAD; turn++)
        UNROLL for (int c = 0; c < COLUMNS / 8; c++)
            weights[turn][c] = LOAD_B(8 * c + QUAD, TERM(${first} + turn));
</%def>

kernel void gemv(${gemv.parameters()}) {
    ${merging.local_array("float", "partial_sums", warps, "ROWS", "COLUMNS + 4", align=16)}
    ${merging.local_array("float", "partial_squares", warps, "ROWS")}
    const int first_column = get_group_id(0) * COLUMNS;
    const int first_row = get_group_id(1) * ROWS;
    const int row = get_local_id(0) / (COLUMNS / 4);  // what this work-item finishes
    const int column = get_local_id(0) % (COLUMNS / 4) * 4;
    float4 weights[AHEAD][COLUMNS / 8];
    ${fetch(0)}
    ${epilogue.fetch("first_row + row % ROWS", "first_column + column")}
    ${merging.wait_for("a")}

    float4 sums[COLUMNS / 16][ROWS / 8] = {0};
    float squares[ROWS / 8] = {0};
    for (int first = 0; first < TURNS; first += AHEAD) {
        if (first > 0) { ${fetch("first")} }
        float4 inputs[AHEAD][ROWS / 8];
        UNROLL for (int turn = 0; turn < AHEAD; turn++)
            UNROLL for (int n = 0; n < ROWS / 8; n++)
                inputs[turn][n] = LOAD_A(8 * n + QUAD, TERM(first + turn));
        UNROLL for (int turn = 0; turn < AHEAD; turn++)
            UNROLL for (int n = 0; n < ROWS / 8; n++) {
                const float4 x = inputs[turn][n];
                squares[n] += dot(x, x);
                UNROLL for (int m = 0; m < COLUMNS / 16; m++) {
                    const float4 upper = weights[turn][2 * m];
                    const float4 lower = weights[turn][2 * m + 1];
                    sums[m][n] += mma_3xtf32((float4)(upper.x, lower.x, upper.y, lower.y), x.lo);
                    sums[m][n] += mma_3xtf32((float4)(upper.z, lower.z, upper.w, lower.w), x.hi);
                }
            }
    }
    UNROLL for (int n = 0; n < ROWS / 8; n++) {
        UNROLL for (int m = 0; m < COLUMNS / 16; m++) {
            local float *to = &partial_sums[WARP][8 * n + PAIR][16 * m + QUAD];
            to[0] = sums[m][n].x;
            to[COLUMNS + 4] = sums[m][n].y;
            to[8] = sums[m][n].z;
            to[COLUMNS + 4 + 8] = sums[m][n].w;
        }
% if normalize:
        const float square = team_sum(squares[n], 4, partial_squares[0]);
        if (PAIR == 0) partial_squares[WARP][8 * n + QUAD] = square;
% endif
    }
    SYNC;
    if (row < ROWS) {
        ${gemv.finish(warps, "*(local float4 *)&partial_sums[i][row][column]",
                      "partial_squares[i][row]", "first_row + row", "first_column + column")}
    }
}
