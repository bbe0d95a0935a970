<%namespace name="real" file="/include/real.cl"/>
<%namespace name="gemm" file="/include/gemm.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## GEMM on a CPU: out = a·bᵀ. One work-item makes block_rows x WIDTH outputs, DEPTH terms at a time.
## Its panel of b is packed with the columns along the lanes, and stays in the level-2 cache while
## the rows of a stream past.
${real.declare(16)}
${registers.declare()}
${epilogue.declare(16)}
#define VECTORS ${vectors}
#define WIDTH (VECTORS * LANES)
#define DEPTH ${panel_depth}
#define MAX_ROWS ${max_rows}

kernel void gemm(global const float *a, global const float *b, int block_rows,
                 ${gemm.parameters()}, ${epilogue.parameters()}) {
    ${gemm.enter_split()}
    const int first_column = get_group_id(0) * WIDTH;
    const int first_row = get_group_id(1) * block_rows;
    const int height = min(block_rows, rows - first_row);
    real panel[DEPTH][VECTORS];
    real totals[MAX_ROWS][VECTORS];
    a += first_row * a_row_stride;

    for (int start = 0; start == 0 || start < depth; start += DEPTH) {
        const int terms = min(DEPTH, depth - start);
        if (b_depth_stride == 1) {
            for (int v = 0; v < VECTORS; v++)
                for (int k = 0; k < terms; k += LANES) {
                    real square[LANES];
                    UNROLL for (int i = 0; i < LANES; i++) {
                        const int column = min(first_column + v * LANES + i, columns - 1);
                        global const float *from = b + column * b_row_stride + start + k;
                        square[i] = load(from, terms - k);
                        FETCH_AHEAD(from + LANES * b_row_stride);
                    }
                    transpose(square);
                    UNROLL for (int i = 0; i < LANES; i++) panel[k + i][v] = square[i];
                }
        } else {
            for (int k = 0; k < terms; k++)
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    global const float *from =
                        b + (start + k) * b_depth_stride + first_column + v * LANES;
                    panel[k][v] = load(from, columns - first_column - v * LANES);
                    FETCH_AHEAD(from + 8 * b_depth_stride);
                }
        }
% if a_transposed:
        // Rows of a lie side by side, a cache line per term, so they are packed too: 48 at a time.
        for (int top = 0; top < height; top += 48) {
            real strip[DEPTH][3];
            for (int k = 0; k < terms; k++)
                UNROLL for (int v = 0; v < 3; v++) {
                    global const float *from = a + (start + k) * a_depth_stride + top + v * LANES;
                    strip[k][v] = load(from, height - top - v * LANES);
                    FETCH_AHEAD(from + 8 * a_depth_stride);
                }
            <%registers:multiply rows="min(48, height - top)" vectors="VECTORS" depth="terms"
                                 a="((float *)strip[k])[row]" b="panel[k][vector]">
                totals[top + row][vector] = start ? totals[top + row][vector] + sum : sum;
            </%registers:multiply>
        }
% else:
        <%registers:multiply rows="height" vectors="VECTORS" depth="terms"
                             a="(a + start + min((int)row, height - 1) * a_row_stride)[k]"
                             b="panel[k][vector]">
            totals[row][vector] = start ? totals[row][vector] + sum : sum;
        </%registers:multiply>
% endif
    }
    for (int r = 0; r < height; r++)
        for (int v = 0; v < VECTORS; v++) {
            ${epilogue.finish("totals[r][v]", "first_row + r", "first_column + v * LANES")}
        }
}
