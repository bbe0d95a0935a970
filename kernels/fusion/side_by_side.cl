<%namespace name="phases" file="/fusion/phases.cl"/>
## Launches that do not depend on each other, as one: the first's work-groups, then the second's,
## and so on.
${phases.declare(kernels)}

kernel void ${name}(
% for number, kernel in enumerate(kernels):
    ${"," if number else ""} uint across${number}, uint down${number}, uint deep${number},
    ${", ".join(f"{p.declaration}_{number}" for p in kernel.source.parameters)}
% endfor
) {
    local phase_memory memory;
    uint task = get_group_id(0);
% for number, kernel in enumerate(kernels):
    const uint3 grid${number} = (uint3)(across${number}, down${number}, deep${number});
    if (task < across${number} * down${number} * deep${number}) {
        phase_${number}(place_of(task, grid${number}), grid${number}, &memory.of_${number},
                        ${", ".join(f"{p.name}_{number}" for p in kernel.source.parameters)});
        return;
    }
    task -= across${number} * down${number} * deep${number};
% endfor
}
