## Reductions across a team: `size` neighbouring work-items, a power of two. Every work-item of the
## group must call them. The kernel supplies `scratch`, one element of local memory per work-item.

<%def name="declare(element='float')">
<% by_warps = ptx and element == "float" %>
<% merging.defines(macros="SPREAD SYNC SYNC_GLOBAL") %>
<% merging.defines(functions="exchange team_sum team_max team_min") %>
// The value of the work-item whose index differs from ours in the bit `step`.
INLINE ${element} exchange(${element} x, int step, local ${element} *scratch) {
% if by_warps:
    if (step < 32) {
        float other;
        asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(x), "r"(step));
        return other;
    }
% endif
% if group > 1:
    scratch[get_local_id(0)] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = scratch[get_local_id(0) ^ step];
    barrier(CLK_LOCAL_MEM_FENCE);
% endif
    return x;
}

% for function, combine in dict(team_sum="PLUS", team_max="LARGER", team_min="SMALLER").items():
INLINE ${element} ${function}(${element} x, const int size, local ${element} *scratch) {
    const int steps = ${"size < 32 ? size : 32" if by_warps else "size"};
    ${"UNROLL " if ptx else ""}for (int step = 1; step < steps; step *= 2) {
        const ${element} other = exchange(x, step, scratch);
        x = ${combine}(x, other);
    }
    % if by_warps:
    if (size > 32) {  // each warp's result passes through local memory
        if (get_local_id(0) % 32 == 0) scratch[get_local_id(0) / 32] = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        local const float *warps = scratch + get_local_id(0) / size * (size / 32);
        x = warps[0];
        UNROLL for (int warp = 1; warp < size / 32; warp++) x = ${combine}(x, warps[warp]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    % endif
    return x;
}
% endfor

// Share a loop among the group's work-items, and wait for them. A CPU's group is one work-item.
#define SPREAD(i, count) \
    for (int i = ${"get_local_id(0)" if group > 1 else 0}; i < (count); i += ${group})
#define SYNC ${"barrier(CLK_LOCAL_MEM_FENCE)" if group > 1 else ""}
#define SYNC_GLOBAL ${"barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)" if group > 1 else ""}
</%def>
