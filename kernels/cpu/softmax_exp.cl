## The exponential of a CPU's attention, where it costs as much as a narrow head's dot product.

<%def name="declare()">
// exp(x) for x <= 0, where only the results near 1 count: it may be off by |x| units in the last
// place, as much as rounding x has cost already. That saves half of fast_exp's multiplications.
INLINE real softmax_exp(real x) {
    const real power = x * M_LOG2E_F;
    const real limited = -127.0f > power ? -127.0f : power;  // there the exponent's bits are zero
    const real shifted = limited + (12582912.0f + 127);
    const real r = limited - (shifted - (12582912.0f + 127));
    const real series = 1 + r * (0.693147004f + r * (0.240222424f + r * (0.0555073358f
                      + r * (0.00967151299f + r * 0.00132647273f))));
    return series * as_real(as_whole(shifted) << 23);
}
</%def>
