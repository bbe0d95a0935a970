<%namespace name="real" file="/include/real.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
## GEMV, and the skinny GEMM of a decoding step: out = a·bᵀ for an `a` of few rows, where reading b
## is the whole cost. Both are read along their rows, as they lie. With `normalize`, each row of a
## is first scaled to a unit root mean square.
${real.declare(16)}
${epilogue.declare(16)}
#define ROWS ${tile_rows}
#define ROW_OF_A(r) (a + min(first_row + (r), rows - 1) * a_stride)
#define ROW_OF_B(c) (b + min(first_column + (c), columns - 1) * b_stride)
#define ROW_SCALE(squares) rsqrt((squares) / depth + eps)

kernel void gemv(global const float *a, global const float *b, int a_stride, int b_stride,
                 int depth, float eps, ${epilogue.parameters()}) {
    // One work-item makes 16 columns, ROWS x 4 dot products at a time.
    <% rows_ahead = 4 if tile_rows == 1 else 16 %>
    const int first_column = get_group_id(0) * LANES;
    for (int first_row = 0; first_row < rows; first_row += ROWS) {
        real totals[ROWS];
        for (int block = 0; block < LANES; block += 4) {
            real sums[ROWS][4] = {0};
            for (int k = 0; k < depth; k += LANES) {
                real x[ROWS];
                UNROLL for (int r = 0; r < ROWS; r++) x[r] = load(ROW_OF_A(r) + k, depth - k);
                UNROLL for (int c = 0; c < 4; c++) {
                    const real weights = load(ROW_OF_B(block + c) + k, depth - k);
                    FETCH_AHEAD(ROW_OF_B(block + c) + k + ${rows_ahead} * b_stride);
                    UNROLL for (int r = 0; r < ROWS; r++) sums[r][c] += x[r] * weights;
                }
            }
            UNROLL for (int r = 0; r < ROWS; r++) {  // four horizontal sums at once
                const real left = ADD_PAIRS(sums[r][0], sums[r][1]);
                const real right = ADD_PAIRS(sums[r][2], sums[r][3]);
                const real fours = ADD_PAIRS(left, right);
                const float8 twos = fours.even + fours.odd;
                ((float4 *)&totals[r])[block / 4] = twos.even + twos.odd;
            }
        }
        for (int r = 0; r < ROWS; r++) {
% if normalize:
            real squares = 0;
            for (int k = 0; k < depth; k += LANES)
                squares += load(ROW_OF_A(r) + k, depth - k) * load(ROW_OF_A(r) + k, depth - k);
            totals[r] *= ROW_SCALE(lane_sum(squares));
% endif
            ${epilogue.finish("totals[r]", "first_row + r", "first_column")}
        }
    }
}
