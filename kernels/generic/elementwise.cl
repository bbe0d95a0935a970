<%namespace name="real" file="/include/real.cl"/>
<%namespace name="steps" file="/include/steps.cl"/>
## Runs a program (launch/elementwise.py) on each element of strided tensors. A broadcast axis has
## stride 0. `inner_strides`, if given, fixes the tensors' strides along the last axis.
<%
    outputs = [f"out{number}" for number in range(len(program.outputs))]
    inputs = [f"in{number}" for number in range(len(program.inputs))]
    is_joined = len(program.steps) > 1
    last = rank - 1
    merging.program = program
%>
<% merging.allow("persistent") %>
<% merging.defines(macros="load_strided store_strided") %>
${real.declare(lanes, aligned=not cpu)}
${steps.declare(program)}

% if lanes == 4:
#define load_strided(from, stride, count) load(from, LANES)
#define store_strided(x, to, stride, count) store(x, to, LANES)
% elif lanes == 1:
#define load_strided(from, stride, count) *(from)
#define store_strided(x, to, stride, count) *(to) = (x)
% endif

kernel void ${name}(
% for tensor, step in zip(outputs, program.outputs):
    global ${program.steps[step].result} *${tensor},
% endfor
% for tensor, element in zip(inputs, program.inputs):
    global const ${element} *${tensor},
% endfor
% for number, element in enumerate(program.numbers):
    ${element} number${number},
% endfor
    int count
% for axis in range(rank):
    , int size${axis}, ${", ".join(f"int {tensor}_stride{axis}" for tensor in outputs + inputs)}
% endfor
% if is_joined:
    , int zero
% endif
% if any(step.check for step in program.steps):
    , global int *faults
% endif
) {
% for tensor, stride in zip(outputs + inputs, inner_strides or ()):
    ${tensor}_stride${last} = ${stride};
% endfor
% if cpu and lanes == 1:
#ifdef __AVX512F__
    // Map the page of constants. A mask's ones become a masked load from it, and while every mask
    // is empty, as in isnan of clean data, the processor takes a hundred cycles to skip the fault.
    *(volatile constant char *)"";
#endif
% endif
    // A GPU's work-item takes one vector. A CPU's takes a run of elements, row by row.
    const int first = get_global_id(0) * ${run if cpu else "LANES"};
% if repeats:  # or several elements, since one each would leave too few reads under way
    const int apart = DIVIDE_UP(count, ${repeats});
    if (first >= apart) return;
    % for tensor, element in zip(inputs, program.inputs):
    ${element} ${tensor}_read[${repeats}];
    UNROLL for (int turn = 0, at0 = first; turn < ${repeats}; turn++, at0 += apart)
        ${tensor}_read[turn] = at0 < count ? ${tensor}[at0 * ${tensor}_stride0] : 0;
    % endfor
    UNROLL for (int turn = 0, at0 = first; turn < ${repeats}; turn++, at0 += apart)
        if (at0 < count) {
            ${evaluate(outputs, inputs, is_joined, "1")}
        }
% else:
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
    % if inner_strides and lanes > 1:  # whole vectors need no checks
        for (; at${last} <= end - LANES; at${last} += LANES) {
            ${evaluate(outputs, inputs, is_joined, "LANES")}
        }
    % endif
        for (; at${last} < end; at${last} += LANES) {
            ${evaluate(outputs, inputs, is_joined, f"end - at{last}")}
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
    ${evaluate(outputs, inputs, is_joined, "LANES")}
% endif
% endif
}

<%def name="place(tensor)">\
${tensor} + ${" + ".join(f"at{axis} * {tensor}_stride{axis}" for axis in range(rank))}, \
${tensor}_stride${rank - 1}\
</%def>

<%def name="evaluate(outputs, inputs, is_joined, remaining)">
% for number, (tensor, element) in enumerate(zip(inputs, program.inputs)):
    const ${steps.held_as(element)} input${number} = \
${f"{tensor}_read[turn]" if repeats else f"load_strided({capture(place, tensor)}, {remaining})"};
% endfor
    ${steps.evaluate(program, "zero" if is_joined else None)}
% for tensor, step in zip(outputs, program.outputs):
    store_strided(step${step}, ${place(tensor)}, ${remaining});
% endfor
</%def>
