<%namespace name="warp" file="/include/warp.cl"/>
## The products of chains on NVIDIA's tensor cores, a square of 16 x 16 at a time. In a warp, the
## four work-items of a quad share two rows of a square, and each has four neighbouring columns. So
## rows are read and written as vectors, and a product's result is the next one's operand as it is.

<%def name="declare()">
${warp.declare()}
// Up to four floats. With `at_once`, their count is a multiple of four and their address aligned.
INLINE float4 load_four(global const float *from, int count, const bool at_once) {
    if (at_once) return count > 0 ? *(global const float4 *)from : 0.0f;
    return (float4)(${", ".join(f"count > {n} ? from[{n}] : 0.0f" for n in range(4))});
}

INLINE void store_four(float4 x, global float *to, int count, const bool at_once) {
    if (at_once && count > 0) *(global float4 *)to = x;
% for n in range(4):
    if (!at_once && count > ${n}) to[${n}] = x.s${n};
% endfor
}

// A 16 x 16 product by 3xTF32 (warp.cl). The small products have sums of their own, since tensor
// cores truncate as they add. Block 0 has the even columns, and block 1 the odd.
typedef struct { float4 large[2], small[2]; } sums;

INLINE void add_eight_terms(sums *to, float4 a, float2 for_even, float2 for_odd) {
    const uint4 a_low = as_uint4(a - as_float4(as_uint4(a) & 0xffffe000u));
    UNROLL for (int odd = 0; odd < 2; odd++) {
        const float2 b = odd ? for_odd : for_even;
        const uint2 b_low = as_uint2(b - as_float2(as_uint2(b) & 0xffffe000u));
        to->small[odd] = mma_tf32(a_low, as_uint2(b), to->small[odd]);
        to->large[odd] = mma_tf32(as_uint4(a), as_uint2(b), to->large[odd]);
        to->small[odd] = mma_tf32(as_uint4(a), b_low, to->small[odd]);
    }
}

INLINE float4 row_of(sums from, int lower) {
    const float4 even = from.large[0] + from.small[0];
    const float4 odd = from.large[1] + from.small[1];
    return lower ? (float4)(even.z, odd.z, even.w, odd.w) : (float4)(even.x, odd.x, even.y, odd.y);
}

// `weights` are four for an even output, then four for the next.
INLINE void add_square(sums *to, float4 upper, float4 lower, float8 weights) {
    const float8 both = (float8)(upper, lower);
    add_eight_terms(to, both.s0415, weights.s01, weights.s45);
    add_eight_terms(to, both.s2637, weights.s23, weights.s67);
}

typedef struct { int outputs, inputs, transposed; } linear_map;

// Where work-item `id` finds weight n of its eight in the square (o, i), or -1 for padding.
INLINE int weight_index(linear_map map, int o, int i, uint id, int n) {
    const int output = 16 * o + id % 32 / 4 * 2 + n / 4;
    const int input = 16 * i + id % 4 * 4 + n % 4;
    if (map.outputs % 16 && output >= map.outputs) return -1;
    if (map.inputs % 16 && input >= map.inputs) return -1;
    return map.transposed ? input * map.outputs + output : output * map.inputs + input;
}

INLINE float8 load_weights(global const float *from, linear_map map, int o, int i, uint id) {
#define WEIGHT(n) weight_index(map, o, i, id, n)
#define WEIGHTS(type, n) (*(global const type *)(from + WEIGHT(n)))
    if (!${int(aligned)} || map.outputs % 16 || map.inputs % 16)
        return (float8)(
% for n in range(8):
            WEIGHT(${n}) < 0 ? 0.0f : WEIGHTS(float, ${n})${"," if n < 7 else ");"}
% endfor
    if (!map.transposed) return (float8)(WEIGHTS(float4, 0), WEIGHTS(float4, 4));
    const float8 pairs =
        (float8)(WEIGHTS(float2, 0), WEIGHTS(float2, 1), WEIGHTS(float2, 2), WEIGHTS(float2, 3));
    return (float8)(pairs.even, pairs.odd);
}

// Adds a square of sums to a work-group's share of a weight's gradient, [outputs][inputs]. Fetching
// the `earlier` ones is a step of its own, so that the wait for them can overlap the product.
#define SHARE_ROW(odd) \
    share + (output + odd) * map.inputs + input, \
    output + odd < map.outputs ? map.inputs - input : 0, map.inputs % 4 == 0

INLINE float8 earlier_share(global float *share, linear_map map, int output, int input, bool any) {
    return any ? (float8)(load_four(SHARE_ROW(0)), load_four(SHARE_ROW(1))) : (float8)0;
}

INLINE void add_to_share(global float *share, linear_map map, int output, int input, float8 earlier,
                         sums found) {
    store_four(earlier.lo + row_of(found, 0), SHARE_ROW(0));
    store_four(earlier.hi + row_of(found, 1), SHARE_ROW(1));
}
</%def>

<%def name="map_of(to, source, transposed=False)">\
(linear_map){${to.width}, ${source.width}, ${int(transposed)}}\
</%def>
