<%namespace name="steps" file="/include/steps.cl"/>
## A kernel, the `host`, that runs an elementwise program on its output before storing anything.
## The program's input 0 is the host's value. Its other tensors are reached by the element's index:
## each has `layouts`' number of axes, and a stride of 1 or 0 along the last.
##
## They lie apart from all that the launch writes. Told so, a GPU's compiler starts the loads of
## all its values before the first store.
<%
    tensors = [f"out{number}" for number in range(len(program.outputs))]
    tensors += [f"in{number}" for number in range(1, len(program.inputs))]
    declared = [
        f"global {'const ' if tensor.startswith('in') else ''}float *{'' if cpu else 'restrict '}{tensor}_"
        for tensor in tensors
    ]
    declared += [f"float number{number}_" for number in range(len(program.numbers))]
    for tensor, (rank, _) in zip(tensors, layouts):
        for axis in range(1, rank):
            declared += [f"uint {tensor}_size{axis}_", f"int {tensor}_stride{axis - 1}_"]
    declared.append("int one_")  # or 0, to do nothing
    passed = ", ".join(declaration.split()[-1].lstrip("*") for declaration in declared)
    finished = host.declarations.finished
    merging.inherit(host.declarations)
    if host.declarations.allowed:
        merging.allow("pair")
%>
<% merging.defines(macros="FINISH", functions="finish_") %>
#define FINISH(x, to, count) finish_(x, (to) - start_, count, ${passed})
${host.source.before}
INLINE void finish_(real input0, int index_, int count_, ${", ".join(declared)});

kernel void ${name}(${", ".join([p.declaration for p in host.source.parameters] + declared)}) {
    if (!one_) return;
    global float *const start_ = ${finished.pointer};
${host.source.after}

#undef value
${steps.declare(program)}

INLINE void finish_(real input0, int index_, int count_, ${", ".join(declared)}) {
% if cpu:
    if (count_ <= 0) return;
% else:
    if (count_ <= 0) index_ = 0;  // read within bounds, with no branch
% endif
% for tensor, (rank, is_dense) in zip(tensors, layouts):
    % if rank == 1:
    ${tensor}_ += ${"index_" if is_dense else 0};
    % else:
    {
        uint rest_ = index_;
        % for axis in reversed(range(1, rank)):
            % if axis < rank - 1:
        ${tensor}_ += (int)(rest_ % ${tensor}_size${axis}_) * ${tensor}_stride${axis}_;
            % elif is_dense:
        ${tensor}_ += rest_ % ${tensor}_size${axis}_;
            % endif
        rest_ /= ${tensor}_size${axis}_;
        % endfor
        ${tensor}_ += (int)rest_ * ${tensor}_stride0_;
    }
    % endif
    % if tensor.startswith("in"):
    ${fetch(f"input{tensor[2:]}", f"{tensor}_", host.declarations.lanes if is_dense else 1)}
    % endif
% endfor
% for number in range(len(program.numbers)):
    const float number${number} = number${number}_;
% endfor
    ${steps.evaluate(program, "(one_ - 1)")}
% for number, step in enumerate(program.outputs):
    if (count_ > 0) store(step${step}, out${number}_, count_);
% endfor
}

<%def name="fetch(value, pointer, lanes)">
% if ptx and (lanes == 1 or host.declarations.is_aligned):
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
