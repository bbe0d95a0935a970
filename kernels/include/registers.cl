## The GEMM micro-kernel that every CPU schedule is made of. It keeps a tile of sums in registers:
## scalars of one operand, broadcast, times vectors of the other.
##
##                     STRIP vectors
##                  +----+----+----+----+
##       k -->      | b(k, vector) ...  |    AVX-512: 6 x 4 vectors fill 24 of its 32 registers
##   +-----------+  +----+----+----+----+    others:  6 x 1, which is 12 of AVX2's 16
##   | a(row, k) |  |       sums        |
##   +-----------+  +-------------------+

<%def name="declare(lanes=16)">
#ifdef __AVX512F__
#define STRIP(vectors) ((vectors) % 4 == 0 ? 4 : (vectors) % 2 == 0 ? 2 : 1)
#else
#define STRIP(vectors) 1
#endif

// Transposes a square of LANES vectors in place.
INLINE void transpose(real *square) {
% if lanes > 1:
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        real next[LANES];
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            next[i] = (real)(square[2 * i].even, square[2 * i + 1].even);
            next[i + LANES / 2] = (real)(square[2 * i].odd, square[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < LANES; i++) square[i] = next[i];
    }
% endif
}
</%def>

## For each `row` below rows and `vector` below vectors (a constant), runs the caller's body on
## `sum`, the sum over k < depth of the expressions a(row, k) * b(k, vector). Rows run on to a
## multiple of `tile_rows`.
<%def name="multiply(rows, vectors, depth, a, b, tile_rows=6)">
    for (int first_vector = 0; first_vector < ${vectors}; first_vector += STRIP(${vectors}))
        for (int tile_row = 0; tile_row < ${rows}; tile_row += ${tile_rows}) {
            real sums[${tile_rows}][STRIP(${vectors})] = {0};
            #pragma unroll 2
            for (int k = 0; k < ${depth}; k++)
                UNROLL for (int r = 0; r < ${tile_rows}; r++)
                    UNROLL for (int v = 0; v < STRIP(${vectors}); v++) {
                        const long row = tile_row + r;
                        const long vector = first_vector + v;
                        sums[r][v] += ${a} * ${b};
                    }
            UNROLL for (int r = 0; r < ${tile_rows}; r++)
                UNROLL for (int v = 0; v < STRIP(${vectors}); v++) {
                    const int row = tile_row + r;
                    const int vector = first_vector + v;
                    const real sum = sums[r][v];
                    ${caller.body()}
                }
        }
</%def>
