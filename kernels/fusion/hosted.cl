<%namespace name="steps" file="/include/steps.cl"/>
## A kernel, the `host`, with an elementwise program inside it (runtime/declarations.py). As an
## epilogue, the program takes the host's output as its input 0, and does all the storing. As a
## prologue, it gives the host's input.
##
## Its tensors are reached by the element's index. `layouts` has each one's number of axes;
## whether it is dense along the last, or else constant; and whether it has whole vectors, or each
## lane must find its own place. Those that it reads lie apart from all that the launch writes.
## NVIDIA's read-only loads say so, and an epilogue can then start its loads before its first store.
<%
    tensors = [f"out{number}" for number in range(len(program.outputs) * is_epilogue)]
    tensors += [f"in{number}" for number in range(is_epilogue, len(program.inputs))]
    declared = [f"global {'const ' * (x[0] == 'i')}float *{x}_" for x in tensors]
    declared += [f"float number{number}_" for number in range(len(program.numbers))]
    for tensor, (rank, *_) in zip(tensors, layouts):
        for axis in range(1, rank):
            declared += [f"uint {tensor}_size{axis}_", f"int {tensor}_stride{axis - 1}_"]
    declared.append("int one_")  # or 0, to do nothing
    passed = ", ".join(declaration.split()[-1].lstrip("*") for declaration in declared)
    head = "void hosted_(real input0, " if is_epilogue else "real hosted_("
    head += f"int index_, int count_, {', '.join(declared)})"
    lanes = host.declarations.lanes
    merging.inherit(host.declarations)
    if host.declarations.allowed:
        merging.allow(*(["pair"] if is_epilogue else host.declarations.allowed))
%>
<% merging.defines(macros="FINISH START", functions="hosted_") %>
% if is_epilogue:
#define FINISH(x, to, count) hosted_(x, (to) - start_, count, ${passed})
% else:
#define START(from, place, count) hosted_(place, count, ${passed})
% endif
${host.source.before}
INLINE ${head};

kernel void ${name}(${", ".join([p.declaration for p in host.source.parameters] + declared)}) {
% if is_rehearsed:
## Only a GPU is. PoCL would miscompile the host's barriers after this return.
    if (!one_) return;
% endif
% if is_epilogue:
    global float *const start_ = ${host.declarations.finished.pointer};
% endif
${host.source.after}

#undef value
${steps.declare(program)}

INLINE ${head} {
% if cpu:
    if (count_ <= 0) return${"" if is_epilogue else " 0"};
% else:
    if (count_ <= 0) index_ = 0;  // read within bounds, with no branch
% endif
% for tensor, (rank, is_dense, has_vectors) in zip(tensors, layouts):
    % if tensor.startswith("in"):
        <% value = f"input{tensor[2:]}" %>
        % if has_vectors:
    ${fetch(value, place(tensor, rank, is_dense, "index_"), lanes if is_dense else 1)}
        % else:
            % for lane in range(lanes):
        <% index = f"(index_ + ({lane} < count_ ? {lane} : 0))" %>
    ${fetch(f"{value}_{lane}_", place(tensor, rank, is_dense, index), 1)}
            % endfor
    const real ${value} = (real)(${", ".join(f"{value}_{lane}_.s0" for lane in range(lanes))});
        % endif
    % endif
% endfor
% for number in range(len(program.numbers)):
    const float number${number} = number${number}_;
% endfor
    ${steps.evaluate(program, "(one_ - 1)")}
% if is_epilogue:
    % for tensor, step, (rank, is_dense, has_vectors) in zip(tensors, program.outputs, layouts):
        % if has_vectors:
    if (count_ > 0) store(step${step}, ${place(tensor, rank, is_dense, "index_")}, count_);
        % else:
            % for lane in range(lanes):
    if (count_ > ${lane})
        *${place(tensor, rank, is_dense, f"(index_ + {lane})")} = step${step}.s${lane};
            % endfor
        % endif
    % endfor
% else:
    return as_real(as_whole(step${program.outputs[0]}) ^ (one_ - 1));  // as in steps.cl
% endif
}

<%!
def place(tensor, rank, is_dense, index):
    """The C for a pointer to a tensor's element."""
    rest = f"(uint){index}"
    terms = []
    for axis in reversed(range(rank)):
        at = f"(int)({rest} % {tensor}_size{axis}_)" if axis else f"(int)({rest})"
        if axis < rank - 1:
            terms.append(f"{at} * {tensor}_stride{axis}_")
        elif is_dense:
            terms.append(at)
        rest = f"{rest} / {tensor}_size{axis}_"
    return f"({tensor}_ + ({' + '.join(terms) or 0}))"
%>

<%def name="fetch(value, pointer, lanes)">
% if ptx and is_epilogue and (lanes == 1 or host.declarations.is_aligned):
    <%
        parts = [f"{value}_{lane}" for lane in range(lanes)]
        registers = ", ".join(f"%{lane}" for lane in range(lanes))
        vector = f".v{lanes}" if lanes > 1 else ""
    %>
    float ${", ".join(parts)};
    asm volatile("ld.global.nc${vector}.f32 {${registers}}, [%${lanes}];"
                 : ${", ".join(f'"=f"({part})' for part in parts)} : "l"(${pointer}));
    const real ${value} = (real)(${", ".join(parts)});
% else:
    const real ${value} = ${f"load({pointer}, max(count_, 1))" if lanes > 1 else f"*{pointer}"};
% endif
</%def>
