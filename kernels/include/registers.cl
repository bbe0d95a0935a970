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
#ifdef WIDE_REGISTERS
#define STRIP(vectors) ((vectors) % 4 == 0 ? 4 : (vectors) % 2 == 0 ? 2 : 1)
#else
#define STRIP(vectors) 1
#endif

<%
    def zipped(width, half):
        """Runs of `width` lanes from x and y in turn: the lower or upper one of each pair."""
        starts = range(half * width, lanes, 2 * width)
        runs = ("".join(f"{lane:x}" for lane in range(start, start + width)) for start in starts)
        return "(real)(" + ", ".join(f"x.s{run}, y.s{run}" for run in runs) + ")"
%>
// Transposes a square of LANES vectors in place. Each round swaps blocks across the diagonal,
// which takes one shuffle for a register.
INLINE void transpose(real *square) {
% for width in [width for width in (1, 2, 4, 8) if width < lanes]:
    UNROLL for (int i = 0; i < LANES; i++)
        if (!(i & ${width})) {
            const real x = square[i];
            const real y = square[i + ${width}];
            square[i] = ${zipped(width, 0)};
            square[i + ${width}] = ${zipped(width, 1)};
        }
% endfor
}
</%def>

## Runs the caller's body on `sum`, the sum over k < depth of the expressions
## a(row, k) * b(k, vector), for `tile_rows` rows from `tile_row` on and a strip of vectors from
## `first_vector` on; `v` counts within the strip.
## `meanwhile` is a statement for each k, such as a prefetch.
<%def name="tile(vectors, depth, a, b, tile_rows=6, meanwhile='')">
    real sums[${tile_rows}][STRIP(${vectors})] = {0};
    #pragma unroll 2
    for (int k = 0; k < ${depth}; k++) {
        ${meanwhile}
        UNROLL for (int r = 0; r < ${tile_rows}; r++)
            UNROLL for (int v = 0; v < STRIP(${vectors}); v++) {
                const long row = tile_row + r;
                const long vector = first_vector + v;
                sums[r][v] += ${a} * ${b};
            }
    }
    UNROLL for (int r = 0; r < ${tile_rows}; r++)
        UNROLL for (int v = 0; v < STRIP(${vectors}); v++) {
            const long row = (long)tile_row + r;
            const long vector = (long)first_vector + v;
            const real sum = sums[r][v];
            ${caller.body()}
        }
</%def>

## Likewise for each `row` below rows, which run on to a multiple of `tile_rows`.
<%def name="strip(rows, vectors, depth, a, b, tile_rows=6, meanwhile='')">
    <% finish = caller.body %>
    for (int tile_row = 0; tile_row < ${rows}; tile_row += ${tile_rows}) {
        <%call expr="tile(vectors, depth, a, b, tile_rows, meanwhile)">${finish()}</%call>
    }
</%def>

## Likewise for each `vector` below vectors, a constant.
<%def name="multiply(rows, vectors, depth, a, b, tile_rows=6, meanwhile='')">
    <% finish = caller.body %>
    for (int first_vector = 0; first_vector < ${vectors}; first_vector += STRIP(${vectors})) {
        <%call expr="strip(rows, vectors, depth, a, b, tile_rows, meanwhile)">${finish()}</%call>
    }
</%def>
