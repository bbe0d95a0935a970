## `real` is a float or a vector of LANES floats. Formulas are written on it once, and each
## schedule picks the width.
##
## load and store take the number of floats that remain, and touch no more. With `aligned`, the
## launch guarantees aligned addresses and whole vectors, which spares a GPU the checks before its
## wide loads.

<%def name="declare(lanes, aligned=False)">
<% merging.defines(macros="LANES real whole as_real as_whole LANE_INDEX INLINE UNROLL") %>
<% merging.defines(macros="DIVIDE_UP LARGER SMALLER PLUS ADD_PAIRS FETCH_AHEAD START FINISH") %>
<% merging.defines(functions="unaligned_real") %>
<% merging.defines(macros="WIDE_REGISTERS") %>
<% merging.defines(functions="load store load_strided store_strided fast_exp sigmoid") %>
<% merging.defines(functions="normal_density normal_below softplus fast_tanh lane_sum lane_max") %>
<% merging.lanes, merging.is_aligned = lanes, aligned or lanes == 1 %>\
<% merging.defines(functions="lane_min inverse_erf log_gamma digamma fast_expm1 fast_fmod") %>
#define LANES ${lanes}
#define real float${lanes if lanes > 1 else ""}
#define whole int${lanes if lanes > 1 else ""}
#define as_real as_float${lanes if lanes > 1 else ""}
#define as_whole as_int${lanes if lanes > 1 else ""}
#define LANE_INDEX ((whole)(${", ".join(map(str, range(lanes)))}))
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define DIVIDE_UP(a, b) (((a) + (b) - 1) / (b))

% if cpu:
// A vector at any float's address. PoCL's vload reads one in pairs, and may not join them again.
typedef real __attribute__((aligned(4))) unaligned_real;

% endif
INLINE real load(global const float *from, int count) {
% if lanes == 1 or aligned:
    return count > 0 ? *(global const real *)from : 0.0f;
% else:
    % if not cpu:
    if (count >= LANES && (size_t)from % sizeof(real) == 0) return *(global const real *)from;
    if (count >= LANES) return vload${lanes}(0, from);
    % else:
    if (count >= LANES) return *(global const unaligned_real *)from;
    % endif
    % if lanes == 16:
#ifdef __AVX512F__
    return __builtin_ia32_loadups512_mask((const float *)(size_t)from, (real)0,
                                          (1 << max(count, 0)) - 1);
#elif defined(__AVX2__)
    const float8 *halves = (const float8 *)(size_t)from;
    const whole mask = LANE_INDEX < count;
    return (real)(count > 0 ? __builtin_ia32_maskloadps256(halves, mask.lo) : 0.0f,
                  count > 8 ? __builtin_ia32_maskloadps256(halves + 1, mask.hi) : 0.0f);
#endif
    % endif
    return (real)(${", ".join(f"count > {lane} ? from[{lane}] : 0.0f" for lane in range(lanes))});
% endif
}

INLINE void store(real x, global float *to, int count) {
% if lanes == 1 or aligned:
    if (count > 0) *(global real *)to = x;
% else:
    % if not cpu:
    if (count >= LANES && (size_t)to % sizeof(real) == 0) {
        *(global real *)to = x;
        return;
    }
    % endif
    if (count >= LANES) {
        ${"*(global unaligned_real *)to = x" if cpu else f"vstore{lanes}(x, 0, to)"};
        return;
    }
    % if lanes == 16:
#ifdef __AVX512F__
    __builtin_ia32_storeups512_mask((float *)(size_t)to, x, (1 << max(count, 0)) - 1);
    return;
#endif
        % for width in (8, 4, 2):
    if (count >= ${width}) {
        vstore${width}(x${".lo" * (5 - width.bit_length())}, 0, to);
        x${".lo" * (5 - width.bit_length())} = x${".lo" * (4 - width.bit_length())}.hi;
        to += ${width};
        count -= ${width};
    }
        % endfor
    if (count > 0) *to = x.s0;
    % else:
        % for lane in range(lanes - 1):
    if (count > ${lane}) to[${lane}] = x.s${f"{lane:x}"};
        % endfor
    % endif
% endif
}

% if lanes == 16:
INLINE real load_strided(global const float *from, int stride, int count) {
    if (stride == 1) return load(from, count);
    if (stride == 0) return *from;
    if (stride == -1 && count >= LANES) return load(from + 1 - LANES, LANES).sfedcba9876543210;
    if (count >= LANES)
        return (real)(${", ".join(f"from[{lane}L * stride]" for lane in range(lanes))});
    float lanes[LANES] = {0};
    for (int lane = 0; lane < min(count, LANES); lane++) lanes[lane] = from[lane * stride];
    return vload16(0, lanes);
}

INLINE void store_strided(real x, global float *to, int stride, int count) {
    if (stride == 1) {
        store(x, to, count);
        return;
    }
    if (stride == -1 && count >= LANES) {
        store(x.sfedcba9876543210, to + 1 - LANES, LANES);
        return;
    }
    float lanes[LANES];  // taking x's own address would put it on the stack in the cases above too
    vstore16(x, 0, lanes);
    for (int lane = 0; lane < min(count, LANES); lane++) to[lane * stride] = lanes[lane];
}
% endif

// A kernel's first load and its last store (runtime/declarations.py), unless a replay has its own.
#ifndef START
#define START(from, place, count) load((from) + (place), count)
#endif
#ifndef FINISH
#define FINISH(x, to, count) if ((count) > 0) store(x, to, count)
#endif

// Unlike fmax and fmin, these keep a NaN.
#define LARGER(a, b) (((a) > (b)) | ((a) != (a)) ? (a) : (b))
#define SMALLER(a, b) (((a) < (b)) | ((a) != (a)) ? (a) : (b))
#define PLUS(a, b) ((a) + (b))
% if lanes == 16:
#define ADD_PAIRS(a, b) ((real)((a).even, (b).even) + (real)((a).odd, (b).odd))

// A driver that hides the processor's macros gets these from runtime/drivers/intel_cpu.py.
#if defined(__AVX512F__) && !defined(WIDE_REGISTERS)
#define WIDE_REGISTERS  // 32 of 16 floats each
#endif
% endif
% if cpu or lanes == 16:
#if defined(__x86_64__) || defined(CAN_PREFETCH)
#define FETCH_AHEAD(address) __builtin_prefetch((const void *)(size_t)(address))
#else
#define FETCH_AHEAD(address) (void)0
#endif
% endif

% for function, combine in dict(lane_sum="PLUS", lane_max="LARGER", lane_min="SMALLER").items():
INLINE float ${function}(real x${lanes}) {
    % for width in [w for w in (8, 4, 2, 1) if w < lanes]:
    const float${width if width > 1 else ""} x${width} =
        ${combine}(x${2 * width}.lo, x${2 * width}.hi);
    % endfor
    return x1;
}
% endfor

// exp(x) for x below 88, to about two units in the last place. Results under 1e-38 become zero.
INLINE real fast_exp(real x) {
% if ptx:
    return native_exp(x);
% elif cpu:
    // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to n, and leaves n + 127 in the low bits.
    const real shifted = x * M_LOG2E_F + (12582912.0f + 127);
    const real n = shifted - (12582912.0f + 127);
    const real r = (x - n * 0.693145752f) - n * 1.42860677e-6f;
    const real series = 1 + r * (1 + r * (0.49999994f + r * (0.166665211f + r * (0.0416683890f
                      + r * (0.00836871005f + r * 0.00138146130f)))));
    return x < -87.0f ? 0.0f : series * as_real(as_whole(shifted) << 23);
% else:
    return exp2(x * M_LOG2E_F);
% endif
}

INLINE real sigmoid(real x) {
    const real small = fast_exp(-fabs(x));
    return (x < 0 ? small : 1.0f) / (1 + small);
}

INLINE real normal_density(real x) { return 0.39894228f * fast_exp(-0.5f * x * x); }

// The chance that a standard normal is below x, to 7.5e-8 (Abramowitz and Stegun, 26.2.17).
INLINE real normal_below(real x) {
    const real t = 1 / (1 + 0.2316419f * fabs(x));
    const real series = 0.319381530f + t * (-0.356563782f + t * (1.781477937f
                      + t * (-1.821255978f + t * 1.330274429f)));
    const real tail = normal_density(x) * t * series;
    return x < 0 ? tail : 1 - tail;
}

INLINE real fast_expm1(real x) {
% if cpu:
    // Near zero the difference cancels, so the Taylor series takes over.
    const real near = x + x * x * (1.0f / 2 + x * (1.0f / 6 + x * (1.0f / 24 + x * (1.0f / 120
                    + x * (1.0f / 720)))));
    return fabs(x) < 0.25f ? near : x >= 88 ? INFINITY : fast_exp(x) - 1;
% else:
    return expm1(x);
% endif
}

INLINE real softplus(real x) {
    const real small = fast_exp(-fabs(x));
% if cpu:
    // log(1 + small) = 2 atanh(t), whose series is short since t is at most 1/3.
    const real t = small / (2 + small);
    const real s = t * t;
    return (x > 0 ? x : 0.0f) + t * (2 + s * (2.0f / 3 + s * (2.0f / 5 + s * (2.0f / 7
         + s * (2.0f / 9 + s * (2.0f / 11 + s * (2.0f / 13)))))));
% else:
    return (x > 0 ? x : 0.0f) + log1p(small);
% endif
}

// Winitzki's estimate, which is within 0.2%, and then a step of Halley's method.
INLINE real inverse_erf(real x) {
    const real size = fabs(x);
    const real w = size < 0.01f ? size * size : -log((1 - size) * (1 + size));
    const real t = 4.33074675f - 0.5f * w;
    const real y = sqrt(w / 0.147f / (sqrt(t * t + w / 0.147f) + t));
    const real s = y * y;
    const real taylor = 1 - s * (1.0f / 3 - s * (0.1f - s * (1.0f / 42 - s * (1.0f / 216
                      - s / 1320))));
    const real miss = size < 0.5f ? M_2_SQRTPI_F * y * taylor - size : 1 - size - erfc(y);
    const real step = miss * fast_exp(s) / M_2_SQRTPI_F;
    return copysign(size == 1 ? (real)INFINITY : y - step / (1 + y * step), x);
}

// Stirling's series at |x| + 6, taken back by Γ(x + 1) = x Γ(x). The built-in one is slow.
INLINE real log_gamma(real x) {
    const real size = fabs(x);
    const real z = size + 6;
    const real r = 1 / z;
    real steps = size * r;
    UNROLL for (int k = 1; k < 6; k++) steps *= (size + k) * r;
    const real series = 0.918938533f + r * (1.0f / 12 - r * r * (1.0f / 360 - r * r / 1260));
    const real y = size == INFINITY ? size : (size - 0.5f) * log(z) - z + series - log(steps);
    if (!(lane_min(x) >= 0)) return x < 0 ? lgamma(x) : y;
    return y;
}

// The derivative of log_gamma, by the same steps, and mirrored for x below zero.
INLINE real digamma(real x) {
    const real z = (x < 0 ? 1 - x : x) + 6;
    const real r = 1 / z;
    real y = log(z) - r * (0.5f + r * (1.0f / 12 - r * r * (1.0f / 120 - r * r / 252)));
    UNROLL for (int k = 0; k < 6; k++) y -= 1 / ((x < 0 ? 1 - x : x) + k);
    if (!(lane_min(x) >= 0)) return x < 0 ? y - M_PI_F / tan(M_PI_F * (x - rint(x))) : y;
    return y;
}

INLINE real fast_fmod(real a, real b) {
% if cpu:
    // With the right quotient this is exact, and with any other it is out of range.
    const real rest = fma(-trunc(fabs(a / b)), fabs(b), fabs(a));
    if (lane_sum((rest >= 0) & (rest < fabs(b)) ? (real)0 : (real)1) == 0) return copysign(rest, a);
% endif
    return fmod(a, b);
}

INLINE real fast_tanh(real x) {
% if cpu:
    // Near zero 1 - e cancels, so the Taylor series takes over.
    const real e = fast_exp(-2 * fabs(x));
    const real square = x * x;
    const real near = x + x * square * (-1.0f / 3 + square * (2.0f / 15
                    + square * (-17.0f / 315 + square * (62.0f / 2835))));
    const real far = (1 - e) / (1 + e);
    return square < 0.0625f ? near : x < 0 ? -far : far;
% else:
    return tanh(x);
% endif
}
</%def>
