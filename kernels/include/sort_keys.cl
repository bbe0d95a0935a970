<%def name="declare(element)">
// Integers in the order of the elements. NaN is the largest, and the two zeros are equal.
INLINE ${"long" if element == "long" else "int"} key_of(${element} x) {
% if element == "float":
    const int magnitude = as_int(x) & INT_MAX;
    return isnan(x) ? 0x7fc00000 : x < 0 ? -magnitude : magnitude;
% else:
    return x;
% endif
}
</%def>
