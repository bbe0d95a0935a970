<%namespace name="faults" file="/include/faults.cl"/>
<%namespace name="trigonometry" file="/include/trigonometry.cl"/>
## The steps of an elementwise program (launch/elementwise.py). Needs real.cl.
##
## Joined steps must give the bits that they give in launches of their own. So a compiler may not
## contract one step's product with the next step's sum, nor share work between them: a step gets
## its floats XORed with a zero of its own, which only the launch knows to be zero.

<%def name="declare(program)">
<% text = " ".join(step.expression for step in program.steps) %>
<% merging.defines(macros="SIGNS_DIFFER IS_SHIFT FLOAT_REMAINDER FLOAT_FLOOR_DIVIDE") %>
<% merging.defines(macros="INTEGER_REMAINDER INTEGER_FLOOR_DIVIDE", functions="integer_power") %>
% if "sine(" in text or "tangent(" in text:
${trigonometry.declare()}
% endif
% if any(step.check for step in program.steps):
${faults.declare()}
% endif

// Division rounds down, as in Python. A zero divisor must not trap before it is reported.
#define SIGNS_DIFFER(a, b) (((a) < 0) != ((b) < 0))
#define FLOAT_REMAINDER(a, b) \
    ((fast_fmod(a, b) != 0) & SIGNS_DIFFER(a, b) ? fast_fmod(a, b) + b : fast_fmod(a, b))
#define FLOAT_FLOOR_DIVIDE(a, b) (b == 0 ? a / b : rint((a - fast_fmod(a, b)) / b) \
    - ((fast_fmod(a, b) != 0) & SIGNS_DIFFER(a, b) ? (real)1 : (real)0))
#define INTEGER_REMAINDER(a, b) \
    (b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && SIGNS_DIFFER(a, b) ? b : 0))
#define INTEGER_FLOOR_DIVIDE(a, b) \
    (b == 0 ? 0 : b == -1 ? -a : a / b - (a % b != 0 && SIGNS_DIFFER(a, b)))
#define IS_SHIFT(b) (b >= 0 && b < 8 * (int)sizeof(value))  // OpenCL would wrap a longer one

% if "integer_power" in text:
// By repeated squaring. Unsigned numbers wrap around where signed ones would be undefined.
INLINE long integer_power(ulong base, long exponent) {
    ulong result = 1;
    for (; exponent > 0; exponent >>= 1) {
        if (exponent & 1) result *= base;
        base *= base;
    }
    return result;
}
% endif
</%def>

## Declares step0, step1 and so on, from input0, number0 and so on. `zero` is the name of that zero,
## or None for a lone step.
<%def name="evaluate(program, zero)">
% for number, step in enumerate(program.steps):
    <% is_float = step.compute == "float" %>
    ${held_as(step.result)} step${number};
    {
        typedef ${held_as(step.compute)} value;
    % for letter, source in step.operands:
        <% given = f"(value){source.kind}{source.number}" %>
        % if zero and is_float:
        const value ${letter} = as_real(as_whole(${given}) ^ (${zero} << ${number}));
        % else:
        const value ${letter} = ${given};
        % endif
    % endfor
    % if step.check:
        const real invalid = ${step.check.is_invalid} ? (real)1 : (real)0;
        if (lane_sum(invalid) != 0) report(faults, ${step.check.fault}, 0, 0);
    % endif
        const value answer = ${typed(step.expression, is_float)};
        step${number} = answer${" != 0" if step.result == "uchar" else ""};
    }
% endfor
</%def>

<%def name="held_as(element)">${"real" if element == "float" else element}</%def>

<%!
def typed(expression, is_float):
    for macro in ("REMAINDER", "FLOOR_DIVIDE"):
        expression = expression.replace(macro, ("FLOAT_" if is_float else "INTEGER_") + macro)
    return expression
%>
