## A float as a high and a low FP16 value, for NVIDIA's tensor cores. It is first scaled, by a power
## of two, into FP16's range.

<%def name="declare()">
#define MAX_SCALED 32768  // a scaled value must not pass this

INLINE bool any_in_warp(bool holds) {
    uint found;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.any.pred p, p, -1;"
                 "selp.u32 %0, 1, 0, p; }" : "=r"(found) : "r"((uint)holds));
    return found;
}

INLINE uint pack(float2 x) {
    uint packed;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(x.y), "f"(x.x));
    return packed;
}

// Two high halves and two low ones. Rounding to nearest gives the low ones both signs, so that the
// tensor cores' truncation of their products cancels.
INLINE uint2 halves_of(float2 x) {
    const uint high = pack(x);
    float first, second;
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(first), "=f"(second) : "r"(high));
    return (uint2)(high, pack(x - (float2)(first, second)));
}

// The power of two that brings `absmax` to about 2^11, which leaves room for larger values. Its
// inverse is a normal float too.
INLINE float scale_for(float absmax) {
    return as_float(clamp(127 + 11 + 127 - (as_int(absmax) >> 23), 1, 253) << 23);
}

INLINE float inverse_of(float scale) { return as_float((254 << 23) - as_int(scale)); }
</%def>
