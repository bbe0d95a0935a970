## Rewrites ordinary kernels as functions phase_0, phase_1 and so on, for a kernel that runs several of them
## (runtime/merging.py takes them apart). Each gets its own names, a place in a grid of its own, and its local arrays
## as a member of `phase_memory`.

<%def name="declare(kinds)">
#define get_group_id(axis) ((axis) == 0 ? place_.x : (axis) == 1 ? place_.y : place_.z)
#define get_num_groups(axis) ((axis) == 0 ? grid_.x : (axis) == 1 ? grid_.y : grid_.z)
#define get_global_id(axis) (get_group_id(axis) * ((axis) == 0 ? ${group} : 1) + get_local_id(axis))

% for number, kind in enumerate(kinds):
    % for function in kind.functions:
#define ${function} ${function}_${number}
    % endfor
${kind.before}
typedef struct { ${" ".join(kind.local_declarations) or "int unused;"} } __attribute__((aligned(16))) memory_${number};
    % for array in kind.local_names:
#define ${array} memory_->${array}
    % endfor
static inline __attribute__((always_inline))
void phase_${number}(uint3 place_, uint3 grid_, local memory_${number} *memory_,
                     ${", ".join(p.declaration for p in kind.parameters)}) {
${kind.body}
    % for macro in kind.macros + kind.functions + kind.local_names:
#undef ${macro}
    % endfor
% endfor

#undef get_group_id
#undef get_num_groups
#undef get_global_id
#define INLINE static inline

typedef union { ${" ".join(f"memory_{number} of_{number};" for number in range(len(kinds)))} } phase_memory;

INLINE uint3 place_of(uint task, uint3 grid) {
    return grid.y * grid.z == 1 ? (uint3)(task, 0, 0)
                                : (uint3)(task % grid.x, task / grid.x % grid.y, task / grid.x / grid.y);
}
</%def>
