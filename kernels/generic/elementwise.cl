<%namespace name="real" file="/include/real.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
<%namespace name="trigonometry" file="/include/trigonometry.cl"/>
## out = expression, for tensors and numbers named by single letters. A broadcast axis has stride 0.
<%
    strided = ["out"] + [letter for letter, _ in tensors]
    last = rank - 1
%>
<% merging.allow("persistent") %>
<% merging.defines(macros="value SIGNS_DIFFER REMAINDER FLOOR_DIVIDE IS_SHIFT") %>
<% merging.defines(macros="load_strided store_strided", functions="integer_power") %>
${real.declare(lanes, aligned=not cpu)}
% if "sine(" in expression or "tangent(" in expression:
${trigonometry.declare()}
% endif
% if check:
${faults.declare()}
% endif
#define value ${"real" if compute == "float" else compute}

// Division rounds down, as in Python. A zero divisor must not trap before it is reported.
#define SIGNS_DIFFER(a, b) (((a) < 0) != ((b) < 0))
% if compute == "float":
#define REMAINDER(a, b) ((fmod(a, b) != 0) & SIGNS_DIFFER(a, b) ? fmod(a, b) + b : fmod(a, b))
#define FLOOR_DIVIDE(a, b) (b == 0 ? a / b : rint((a - fmod(a, b)) / b) \
    - ((fmod(a, b) != 0) & SIGNS_DIFFER(a, b) ? (real)1 : (real)0))
% else:
#define REMAINDER(a, b) \
    (b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && SIGNS_DIFFER(a, b) ? b : 0))
#define FLOOR_DIVIDE(a, b) \
    (b == 0 ? 0 : b == -1 ? -a : a / b - (a % b != 0 && SIGNS_DIFFER(a, b)))
#define IS_SHIFT(b) (b >= 0 && b < 8 * (int)sizeof(value))  // OpenCL would wrap a longer one
% endif

% if "integer_power" in expression:
// By repeated squaring. Unsigned numbers wrap around where signed ones would be undefined.
INLINE value integer_power(u${compute} base, value exponent) {
    u${compute} result = 1;
    for (; exponent > 0; exponent >>= 1) {
        if (exponent & 1) result *= base;
        base *= base;
    }
    return result;
}
% endif

% if lanes == 4:
#define load_strided(from, stride, count) load(from, LANES)
#define store_strided(x, to, stride, count) store(x, to, LANES)
% elif lanes == 1:
#define load_strided(from, stride, count) *(from)
#define store_strided(x, to, stride, count) *(to) = ${"(x) != 0" if result == "uchar" else "(x)"}
% endif

kernel void ${name}(
    global ${result} *out,
% for letter, element in tensors:
    global const ${element} *${letter}_data,
% endfor
% for letter in numbers:
    ${compute} ${letter}_number,
% endfor
    int count
% for axis in range(rank):
    , int size${axis}, ${", ".join(f"int {operand}_stride{axis}" for operand in strided)}
% endfor
% if check:
    , global int *faults
% endif
) {
% for letter in numbers:
    const value ${letter} = ${letter}_number;
% endfor
    // A GPU's work-item takes one vector. A CPU's takes a run of elements, row by row.
    const int first = get_global_id(0) * ${run if cpu else "LANES"};
    if (first >= count) return;
    uint rest = first;
% for axis in reversed(range(1, rank)):
    int at${axis} = rest % size${axis};
    rest /= size${axis};
% endfor
    int at0 = rest;

% if cpu:
    for (int left = min(${run}, count - first); left > 0;) {
        const int end = min(size${last}, at${last} + left);
        left -= end - at${last};
        for (; at${last} < end; at${last} += LANES) {
            ${evaluate(strided, f"end - at{last}")}
        }
        at${last} = size${last};
    % for axis in reversed(range(1, rank)):
        if (at${axis} == size${axis}) {
            at${axis} = 0;
            at${axis - 1}++;
        }
    % endfor
    }
% else:
    ${evaluate(strided, "LANES")}
% endif
}

<%def name="place(operand)">\
${" + ".join(f"at{axis} * {operand}_stride{axis}" for axis in range(rank))}\
</%def>

<%def name="evaluate(strided, remaining)">
% for letter in strided[1:]:
    const value ${letter} =
        load_strided(${letter}_data + ${place(letter)}, ${letter}_stride${rank - 1}, ${remaining});
% endfor
% if check:
    const real invalid = ${check.is_invalid} ? (real)1 : (real)0;
    if (lane_sum(invalid) != 0) report(faults, ${check.fault}, 0, 0);
% endif
    const value answer = ${expression};
    store_strided(answer, out + ${place("out")}, out_stride${rank - 1}, ${remaining});
</%def>
