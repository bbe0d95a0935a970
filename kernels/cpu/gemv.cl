<%namespace name="real" file="/include/real.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
## GEMV, and the skinny GEMM of a decoding step: out = a·bᵀ for an `a` of few rows, where packing b
## would cost as much as the arithmetic. Both are read along their rows, as they lie, so the sums
## are dot products. With `normalize`, each row of a is first scaled to a unit root mean square.
##
## One work-item makes 4 x `turns` columns, and ROWS x 4 sums in a turn. Where memory is the limit,
## a turn's four rows of b lie `turns` apart: four long streams come half again as fast as
## neighbouring rows. With more rows of a they are neighbours, and the next four are fetched at an
## even pace meanwhile.
${real.declare(16)}
${epilogue.declare(16)}
#define MAX_ROWS ${max_rows}
#define MAX_TURNS ${max_turns}

// A `piece` of a row is one register.
#ifdef WIDE_REGISTERS
#define ROWS ${1 if lone_row else 4}
#define STEP 16
#define piece float16
#define WHOLE_PIECE(from) load(from, STEP)
#define LAST_PIECE(from) load(from, depth - k)
#define EIGHT(x) ((x).lo + (x).hi)
#else
#define ROWS ${1 if lone_row else 3}
#define STEP 8
#define piece float8
#define WHOLE_PIECE(from) vload8(0, from)
#define LAST_PIECE(from) load(from, depth - k).lo
#define EIGHT(x) (x)
#endif

INLINE float8 add_pairs(float8 x, float8 y) {
    return (float8)(x.s02, y.s02, x.s46, y.s46) + (float8)(x.s13, y.s13, x.s57, y.s57);
}

// Each one's sum over its lanes.
INLINE float4 four_sums(const piece *x) {
    const float8 halves =
        add_pairs(add_pairs(EIGHT(x[0]), EIGHT(x[1])), add_pairs(EIGHT(x[2]), EIGHT(x[3])));
    return halves.lo + halves.hi;
}

<%def name="accumulate(read)">
    piece x[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) x[r] = ${read}(of_a[r] + k);
    UNROLL for (int c = 0; c < 4; c++) {
        const piece weights = ${read}(of_b[c] + k);
        UNROLL for (int r = 0; r < ROWS; r++) sums[r][c] += x[r] * weights;
    }
</%def>

kernel void gemv(global const float *a, global const float *b, int a_stride, int b_stride,
                 int depth, int turns, int in_streams, float eps, ${epilogue.parameters()}) {
    const int first_column = get_group_id(0) * 4 * turns;
    const int width = min(4 * turns, columns - first_column);
    float4 totals[MAX_ROWS + ROWS][MAX_TURNS];
    const int apart = in_streams ? turns : 1;
    const int pace = in_streams ? STEP : DIVIDE_UP(4 * STEP, DIVIDE_UP(rows, ROWS));
    for (int turn = 0; turn < turns; turn++) {
        const int first = in_streams ? turn : 4 * turn;
        global const float *of_b[4];
        UNROLL for (int c = 0; c < 4; c++)
            of_b[c] = b + min(first_column + first + c * apart, columns - 1) * b_stride;
        global const float *ahead = of_b[0] + (in_streams ? 1 : 4) * b_stride;
        for (int first_row = 0; first_row < rows; first_row += ROWS) {
            global const float *of_a[ROWS];
            UNROLL for (int r = 0; r < ROWS; r++)
                of_a[r] = a + min(first_row + r, rows - 1) * a_stride;
            piece sums[ROWS][4] = {0};
            long k = 0;
            #pragma nounroll
            for (; k + STEP <= depth; k += STEP) {
% if not lone_row:
                FETCH_AHEAD(ahead += pace);
% endif
                ${accumulate("WHOLE_PIECE")}
            }
            if (k < depth) {
                ${accumulate("LAST_PIECE")}
            }
            UNROLL for (int r = 0; r < ROWS; r++) totals[first_row + r][turn] = four_sums(sums[r]);
        }
    }
    for (int r = 0; r < rows; r++) {
% if normalize:
        real squares = 0;
        for (int k = 0; k < depth; k += LANES) {
            const real x = load(a + r * a_stride + k, depth - k);
            squares += x * x;
        }
        const float scale = rsqrt(lane_sum(squares) / depth + eps);
% endif
        float in_order[4 * MAX_TURNS];
        for (int turn = 0; in_streams && turn < turns; turn++)
            UNROLL for (int c = 0; c < 4; c++)
                in_order[c * turns + turn] = ((const float *)&totals[r][turn])[c];
        const float *row_totals = in_streams ? in_order : (const float *)totals[r];
        for (int c = 0; c < width; c += LANES) {
            real total = *(const unaligned_real *)(row_totals + c)${" * scale" * normalize};
            ${epilogue.finish("total", "r", "first_column + c")}
        }
    }
}
