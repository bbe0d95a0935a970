<%namespace name="real" file="/include/real.cl"/>
<%namespace name="gemm" file="/include/gemm.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## GEMM on a CPU: out = a·bᵀ. One work-item makes block_rows x WIDTH outputs, up to DEPTH terms at a
## time. Its panel of b is packed with the columns along the lanes, and stays in the level-2 cache.
## Six rows of a stay in the level-1 cache while they meet the panel's strips.
${real.declare(16)}
${registers.declare()}
${epilogue.declare(16)}
#define VECTORS ${vectors}
#define WIDTH (VECTORS * LANES)
#define DEPTH ${panel_depth}
#define MAX_ROWS ${max_rows}
#define PANEL(k, vector) panel[(vector) / STRIP(VECTORS)][k][(vector) % STRIP(VECTORS)]
#define PACKED_ROWS 48  // of a transposed a: whole vectors, and whole register tiles

% if skips_zeros:
// After a ReLU, most terms may be zero in all six rows of a register tile. This lists the others
// with their values, and counts them. It gives `terms` if the first few suggest too many. Leaving
// out zeros changes no sum, so a row's result still depends on no other row.
INLINE int list_terms(int *listed, float (*values)[6], global const float *a, int stride,
                      int rows, int terms) {
    global const float *row[6];
    UNROLL for (int r = 0; r < 6; r++) row[r] = a + min(r, rows - 1) * stride;
    whole is_used[DEPTH / LANES];  // -1 or 0
    for (int k = 0; k < terms; k += LANES) {
        whole bits = 0;
        UNROLL for (int r = 0; r < 6; r++) bits |= as_whole(load(row[r] + k, terms - k));
        is_used[k / LANES] = bits << 1 != 0;
        if (k == 0 && -lane_sum(convert_float16(is_used[0])) > ${max_used_terms}) return terms;
    }
    long count = 0;
    #pragma unroll 4
    for (int k = 0; k < terms; k++) {
        listed[count] = k;
        count -= ((const int *)is_used)[k];
    }
    for (int n = 0; n < count; n++)
        UNROLL for (int r = 0; r < 6; r++) values[n][r] = row[r][listed[n]];
    return count;
}

% endif
kernel void gemm(global const float *a, global const float *b, int block_rows,
                 ${gemm.parameters()}, ${epilogue.parameters()}) {
    ${gemm.enter_split()}
    const int first_column = get_group_id(0) * WIDTH;
    const int first_row = get_group_id(1) * block_rows;
    const int height = min(block_rows, rows - first_row);
    const int vectors = min(VECTORS, DIVIDE_UP(columns - first_column, LANES));
    const int packed_vectors = DIVIDE_UP(vectors, STRIP(VECTORS)) * STRIP(VECTORS);
    const int panels = max(1, DIVIDE_UP(depth, DEPTH));
    const int panel_terms = DIVIDE_UP(depth, panels * LANES) * LANES;
    real panel[VECTORS / STRIP(VECTORS)][DEPTH + 1][STRIP(VECTORS)];
    real totals[MAX_ROWS][VECTORS];
% if a_transposed:
    real strip[DEPTH][PACKED_ROWS / LANES];
% endif
    a += first_row * a_row_stride;

    for (int number = 0; number < panels; number++) {
        const int start = number * panel_terms;
        const int terms = min(panel_terms, depth - start);
        const bool is_last = number == panels - 1;
        if (b_depth_stride == 1) {
            for (int v = 0; v < packed_vectors; v++)
                for (int k = 0; k < terms; k += LANES) {
                    real square[LANES];
                    global const float *from = b + start + k;
                    const int first = first_column + v * LANES;
                    if (first + LANES <= columns && k + LANES <= terms) {
                        UNROLL for (int i = 0; i < LANES; i++)
                            square[i] = load(from + (long)(first + i) * b_row_stride, LANES);
                    } else {
                        #pragma nounroll
                        for (int i = 0; i < LANES; i++) {
                            const int column = min(first + i, columns - 1);
                            square[i] = load(from + column * b_row_stride, terms - k);
                        }
                    }
                    transpose(square);
                    UNROLL for (int i = 0; i < LANES; i++) PANEL(k + i, v) = square[i];
                }
        } else {
            for (int k = 0; k < terms; k++)
                for (int v = 0; v < packed_vectors; v++) {
                    global const float *from =
                        b + (start + k) * b_depth_stride + first_column + v * LANES;
                    PANEL(k, v) = load(from, columns - first_column - v * LANES);
                    FETCH_AHEAD(from + 8 * b_depth_stride);
                }
        }
        // Each register tile fetches a row of b for the next panel: ours, or the next work-item's.
        int next_column = is_last ? first_column + WIDTH : first_column;
        const int last_column = b_depth_stride == 1 ? min(next_column + WIDTH, columns) - 1 : 0;
        global const float *next_terms = b + (is_last ? 0 : start + terms);
% if a_transposed:
        // Or, where a lies term by term, its share of the next panel's terms.
        const int pace = DIVIDE_UP(terms * STRIP(VECTORS), DIVIDE_UP(height, 6) * packed_vectors);
        const int next_end = min(start + 2 * terms, depth);
        int fetched = start + terms;
% endif
% if skips_zeros:
        enum { UNCHECKED, FINITE, NOT_FINITE } panel_state = UNCHECKED;  // 0 * NaN is not zero
        int listed[DEPTH];
        float values[DEPTH][6];
% endif
        for (int tile_row = 0; tile_row < height; tile_row += 6) {
% if a_transposed:
            // Rows of a lie side by side, a cache line per term, so they are packed too.

            const int top = tile_row - tile_row % PACKED_ROWS;
            for (int k = 0; k < terms && tile_row == top; k++)
                UNROLL for (int v = 0; v < PACKED_ROWS / LANES; v++) {
                    global const float *from = a + (start + k) * a_depth_stride + top + v * LANES;
                    strip[k][v] = load(from, height - top - v * LANES);
                    FETCH_AHEAD(from + 8 * a_depth_stride);
                }
            <% of_a = "((float *)strip[k] + (tile_row - top))[r]" %>
% else:
            <% of_a = "(a + start + min((int)row, height - 1) * a_row_stride)[k]" %>
% endif
% if skips_zeros:
            const int count = list_terms(listed, values, a + start + tile_row * a_row_stride,
                                         a_row_stride, height - tile_row, terms);
            if (count < terms && panel_state == UNCHECKED) {
                real poison = 0;
                for (int k = 0; k < terms; k++) {
                    real of_term = 0;
                    UNROLL for (int v = 0; v < VECTORS; v++)
                        of_term += 0.0f * PANEL(k, min(v, vectors - 1));
                    poison += of_term;
                }
                panel_state = isnan(lane_sum(poison)) ? NOT_FINITE : FINITE;
            }
% endif
            for (int first_vector = 0; first_vector < vectors; first_vector += STRIP(VECTORS)) {
                global const float *b_ahead =
                    next_terms + min(next_column++, last_column) * b_row_stride;
                // It also fetches two of the next six rows of a, and the lines that it will write.
                global const float *a_ahead =
                    a + start + (long)(tile_row + 6 + min(2 * first_vector, 4)) * a_row_stride;
                UNROLL for (int r = 0; r < 6; r++)
                    FETCH_AHEAD(out + (long)(first_row + tile_row + r) * columns + first_column
                                + first_vector * LANES);
% if a_transposed:
                for (int n = 0; n < pace && fetched < next_end; n++, fetched++) {
                    for (int r = 0; r < height; r += LANES)
                        FETCH_AHEAD(a + fetched * a_depth_stride + r);
                    UNROLL for (int v = 0; v < VECTORS; v++)
                        FETCH_AHEAD(b + fetched * b_depth_stride + first_column + v * LANES);
                }
% endif
% if skips_zeros:
                if (count < terms && panel_state == FINITE) {
                    ${add_products("values[k][r]", "count", "listed[k]")}
                    continue;
                }
% endif
                ${add_products(of_a, "terms", "k")}
            }
            for (int r = 0; r < min(6, height - tile_row) && is_last; r++)
                for (int v = 0; v < vectors; v++) {
                    real total = totals[panels > 1 ? tile_row + r : r][v];
                    const int row = first_row + tile_row + r;
                    ${epilogue.finish("total", "row", "first_column + v * LANES")}
                }
        }
    }
}

<%def name="add_products(of_a, count, term)">
    <% fetch = f"FETCH_AHEAD(b_ahead + {term}); FETCH_AHEAD(a_ahead + 2 * {term});" %>
    <%registers:tile vectors="VECTORS" depth="${count}" a="${of_a}" b="PANEL(${term}, vector)"
                     meanwhile="${'' if a_transposed else fetch}">
        real *total = &totals[panels > 1 ? row : r][vector];
        *total = number ? *total + sum : sum;
    </%registers:tile>
</%def>
