<%namespace name="real" file="/include/real.cl"/>
## out = expression, for tensors and numbers named by single letters. A broadcast axis has stride 0.
<%
    strided = ["out"] + [letter for letter, _ in tensors]
    last = rank - 1
%>
<% merging.allow("persistent") %>
<% merging.defines(macros="value REMAINDER FLOOR_DIVIDE load_strided store_strided") %>
${real.declare(lanes, aligned=not cpu)}
#define value ${"real" if compute == "float" else compute}

// Rounding down, as in Python. Dividing an integer by zero gives zero rather than a trap.
% if compute == "float":
#define REMAINDER(a, b) ((fmod(a, b) != 0) & ((a < 0) != (b < 0)) ? fmod(a, b) + b : fmod(a, b))
#define FLOOR_DIVIDE(a, b) (b == 0 ? a / b : rint((a - REMAINDER(a, b)) / b))
% else:
#define REMAINDER(a, b) \
    (b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0))
#define FLOOR_DIVIDE(a, b) (b == 0 ? 0 : b == -1 ? -a : (a - REMAINDER(a, b)) / b)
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
    const value answer = ${expression};
    store_strided(answer, out + ${place("out")}, out_stride${rank - 1}, ${remaining});
</%def>
