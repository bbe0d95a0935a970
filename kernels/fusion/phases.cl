## Turns ordinary kernels into functions phase_0, phase_1 and so on, for a kernel that runs several
## of them. Each gets its own names, a place in a grid of its own, and its local arrays as a member
## of `phase_memory`. The kernels declare those names and arrays (runtime/declarations.py).

<%def name="declare(kernels, more_parameters='')">
#define MERGED
#define get_group_id(axis) ((axis) == 0 ? place_.x : (axis) == 1 ? place_.y : place_.z)
#define get_num_groups(axis) ((axis) == 0 ? grid_.x : (axis) == 1 ? grid_.y : grid_.z)
#define get_global_id(axis) (get_group_id(axis) * ((axis) == 0 ? GROUP_ : 1) + get_local_id(axis))

% for number, kernel in enumerate(kernels):
    <%
        declared = kernel.declarations
        arrays = [array.name for array in declared.local_arrays]
    %>
    % for function in declared.functions:
#define ${function} ${function}_${number}
    % endfor
#define GROUP_ ${kernel.group}
    % if kernel.group < group:
## Only on NVIDIA's cards, whose barriers can wait for the first work-items alone.
#define barrier(flags) asm volatile("bar.sync 1, ${kernel.group};" ::: "memory")
    % endif
${kernel.source.before}
typedef struct {
    ${" ".join(array.declaration for array in declared.local_arrays) or "int unused;"}
} __attribute__((aligned(16))) memory_${number};
    % for array in arrays:
#define ${array} memory_->${array}
    % endfor
static inline __attribute__((always_inline))
void phase_${number}(uint3 place_, uint3 grid_, local memory_${number} *memory_, ${more_parameters}
                     ${", ".join(p.inlinable for p in kernel.source.parameters)}) {
${kernel.source.after}
    % for macro in declared.macros + declared.functions + arrays + ["GROUP_"]:
#undef ${macro}
    % endfor
    % if kernel.group < group:
#undef barrier
    % endif
% endfor

#undef get_group_id
#undef get_num_groups
#undef get_global_id
#define INLINE static inline

typedef union {
% for number in range(len(kernels)):
    memory_${number} of_${number};
% endfor
} phase_memory;

INLINE uint3 place_of(uint task, uint3 grid) {
    if (grid.y * grid.z == 1) return (uint3)(task, 0, 0);
    if (grid.z == 1) return (uint3)(task % grid.x, task / grid.x, 0);
    return (uint3)(task % grid.x, task / grid.x % grid.y, task / grid.x / grid.y);
}
</%def>
