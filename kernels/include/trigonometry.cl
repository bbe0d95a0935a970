## Sine, cosine and tangent for vectors of any mix of sizes. Needs real.cl.
##
## PoCL's own are wrong in the small lanes of a vector that has a huge one, and slow. So the
## driver's functions serve only the huge lanes, and a series the others.

<%def name="declare()">
<% merging.defines(macros="MAX_REDUCED", functions="reduced_angle sine cosine tangent") %>
#define MAX_REDUCED 0x1p17f

// Takes the nearest multiple of π/2 from x, in three parts (Cody and Waite). Gives the sine and
// cosine of the rest, by their Taylor series, and returns the multiple in the low bits.
INLINE whole reduced_angle(real x, real *s, real *c) {
    const real shifted = x * M_2_PI_F + 12582912.0f;  // adding 1.5 * 2^23 rounds
    const real n = shifted - 12582912.0f;
    real r = fma(n, (real)-0x1.921fb6p0f, x);
    r = fma(n, (real)0x1.777a5cp-25f, r);
    r = fma(n, (real)0x1.ee59dap-50f, r);
    const real q = r * r;
    *s = r + r * q * (-1.0f / 6 + q * (1.0f / 120 + q * (-1.0f / 5040 + q * (1.0f / 362880))));
    *c = 1 + q * (-0.5f + q * (1.0f / 24 + q * (-1.0f / 720
           + q * (1.0f / 40320 + q * (-1.0f / 3628800)))));
    return as_whole(shifted);
}

% for function, builtin in dict(sine="sin", cosine="cos", tangent="tan").items():
INLINE real ${function}(real x) {
    real s;
    real c;
    const whole quadrant = reduced_angle(x, &s, &c) + ${1 if builtin == "cos" else 0};
    % if builtin == "tan":
    const real y = (quadrant & 1) != 0 ? -c / s : s / c;
    % else:
    const real magnitude = (quadrant & 1) != 0 ? c : s;
    const real y = (quadrant & 2) != 0 ? -magnitude : magnitude;
    % endif
    if (lane_sum(fabs(x) < MAX_REDUCED ? (real)0 : (real)1) == 0) return y;
    return fabs(x) < MAX_REDUCED ? y : ${builtin}(x);
}
% endfor
</%def>
