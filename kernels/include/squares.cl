<%namespace name="warp" file="/include/warp.cl"/>
<%namespace name="halves" file="/include/halves.cl"/>
## 16 x 16 matrices on NVIDIA's FP16 tensor cores, at float32 accuracy. A warp holds one `square`,
## as two of warp.cl's blocks of sums side by side:
##
##                      column PAIR, PAIR + 1     column PAIR + 8, PAIR + 9
##   row QUAD           [ .s0 .s1 ]               [ .s4 .s5 ]
##   row QUAD + 8       [ .s2 .s3 ]               [ .s6 .s7 ]
##
## To be multiplied, a square is scaled by a power of two into FP16's range and split into `halves`,
## a high and a low FP16 part. They keep 22 bits of every element down to 2^-14 of the largest.
##
## A square of a tensor has its columns permuted, so that a work-item reads four neighbours at once.
## Sums over columns do not mind, and products that keep the columns come out permuted alike.

<%def name="declare()">
${warp.declare()}
${halves.declare()}
typedef float8 square;
typedef uint8 halves;
typedef uint stored_halves[8][32];  // eight 8 x 8 blocks, as ldmatrix reads them

#define LANE ((int)get_local_id(0) % 32)
// `rows` is an expression of `token` and `d` that gives four floats.
#define LOAD_SQUARE(to, first_token, first_d, rows) \
    UNROLL for (int lower = 0; lower < 2; lower++) { \
        const int token = (first_token) + QUAD + 8 * lower; \
        const int d = (first_d) + 2 * PAIR; \
        if (lower) (to).s2367 = rows; \
        else (to).s0145 = rows; \
    }
#define ROW_OF(x, lower) ((lower) ? (x).s2367 : (x).s0145)
#define BY_ROW(pair) ((square)((pair).xxyy, (pair).xxyy))
#define BY_COLUMN(array) \
    ((square)((*(local float2 *)((array) + PAIR)).xyxy, \
              (*(local float2 *)((array) + PAIR + 8)).xyxy))

INLINE float2 row_totals(square x) {
    const float4 both = x.lo + x.hi;
    return (float2)(team_sum(both.x + both.y, 4, 0), team_sum(both.z + both.w, 4, 0));
}

// Of this work-item's elements only. NaN is passed over.
INLINE float2 row_maxima(square x) {
    const float4 both = fmax(x.lo, x.hi);
    return fmax(both.even, both.odd);
}

// For the warp's largest magnitude. Rows with an infinity do not count, so they spoil no others.
INLINE float scale_into_range(square magnitudes) {
    float2 largest = row_maxima(magnitudes);
    largest = largest < INFINITY ? largest : 0.0f;
    int bits = as_int(fmax(largest.x, largest.y));
    asm volatile("redux.sync.max.s32 %0, %0, -1;" : "+r"(bits));
    return scale_for(as_float(bits));
}

INLINE uint4 packed(square x) {
    return (uint4)(pack(x.s01), pack(x.s23), pack(x.s45), pack(x.s67));
}

// Keeping 11 bits makes the high part exact. For short sums this does as well as rounding.
INLINE halves as_halves(square x) {
    const square high = as_float8(as_uint8(x) & 0xffffe000u);
    return (halves)(packed(high), packed(x - high));
}

// Splits `count` squares under one scale, and gives the factor back to their true size.
INLINE float split_squares(halves *to, const square *from, const int count) {
    square magnitudes = fabs(from[0]);
    UNROLL for (int n = 1; n < count; n++) magnitudes = fmax(magnitudes, fabs(from[n]));
    const float scale = scale_into_range(magnitudes);
    UNROLL for (int n = 0; n < count; n++) to[n] = as_halves(from[n] * scale);
    return inverse_of(scale);
}

INLINE void put_halves(local stored_halves to, halves x) {
% for block in range(8):
    to[${block}][LANE] = x.s${block};
% endfor
}

INLINE uint4 ldmatrix_transposed(local const void *row) {
    uint x, y, z, w;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"((uint)(size_t)row) : "memory");
    return (uint4)(x, y, z, w);
}

// A right operand has its blocks row by row, which puts each mma's registers side by side.
#define CROSSED_ROWS (LANE % 8 * 4 + LANE / 8 % 2 * 64 + LANE / 16 * 32)
% for function, read, rows in (("as_right", "ldmatrix", "CROSSED_ROWS"), \
                               ("transposed_as_right", "ldmatrix_transposed", "4 * LANE"), \
                               ("transposed_as_left", "ldmatrix_transposed", "CROSSED_ROWS")):
INLINE halves ${function}(local stored_halves from) {
    return (halves)(${read}(from[0] + ${rows}), ${read}(from[4] + ${rows}));
}
% endfor

INLINE float4 mma_halves(uint4 a, uint2 b, float4 c) {
    ${warp.mma("m16n8k16", "f16")}
}

// a·bᵀ + c. Tensor cores truncate as they add, so c must be a short sum.
INLINE square product(halves a, halves b, square c) {
% for block, high, low in (("lo", "s01", "s45"), ("hi", "s23", "s67")):
    c.${block} = mma_halves(a.hi, b.${high}, c.${block});
    c.${block} = mma_halves(a.lo, b.${low}, c.${block});
    c.${block} = mma_halves(a.lo, b.${high}, c.${block});
% endfor
    return c;
}

INLINE square powers_of_two(square x) {
    float power;
% for at in range(8):
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x.s${at}));
    x.s${at} = power;
% endfor
    return x;
}
</%def>
