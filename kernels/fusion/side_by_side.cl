<%namespace name="phases" file="/fusion/phases.cl"/>
## Several launches as one. Each of `tracks` lists kernels, and depends on no other track. A track
## of one kernel keeps its work-groups. A longer one has a single work-group, which does the work of
## one kernel after another. With grids of zero, nothing is done.
<%
    kernels = [kernel for track in tracks for kernel in track]
    starts = [sum(map(len, tracks[:number])) for number in range(len(tracks))]
%>
${phases.declare(kernels)}

kernel void ${name}(
% for number, kernel in enumerate(kernels):
    ${"," if number else ""} uint across${number}, uint down${number}, uint deep${number},
    ${", ".join(f"{p.declaration}_{number}" for p in kernel.source.parameters)}
% endfor
) {
    local phase_memory memory;
    uint task = get_group_id(0);
% for first, track in zip(starts, tracks):
    % if len(track) == 1:
    if (task < ${tasks(first)}) {
        ${run(first, track[0], "task")}
        return;
    }
    task -= ${tasks(first)};
    % else:
    if (task == 0) {
        % for number, kernel in enumerate(track, first):
        for (uint turn = 0; turn < ${tasks(number)}; turn++) {
            ${run(number, kernel, "turn")}
            barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
        }
        % endfor
        return;
    }
    task--;
    % endif
% endfor
}

<%def name="tasks(number)">across${number} * down${number} * deep${number}</%def>

<%def name="run(number, kernel, task)">
    const uint3 grid = (uint3)(across${number}, down${number}, deep${number});
% if kernel.group < group:
    if (get_local_id(0) < ${kernel.group})
% endif
    phase_${number}(place_of(${task}, grid), grid, &memory.of_${number},
                    ${", ".join(f"{p.name}_{number}" for p in kernel.source.parameters)});
</%def>
