<%namespace name="phases" file="/fusion/phases.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## A persistent kernel: many small launches as one. Each becomes a phase: the resident work-groups
## share out its grid, then all wait for each other. That costs about a microsecond, where a launch
## costs six.
##
## The table lists the phases. Each has a HEADER (its kernel and number of arguments, its grid, and
## two blocks to prefetch for a later phase), then its arguments. An entry is a buffer's number and
## a value to add to its address.
${phases.declare(kernels)}
${faults.declare()}
#define HEADER 8
#define MAX_POLLS (1 << 22)  // a second or two

// OpenCL does not promise that work-groups run together, so the wait is bounded.
// Returns whether all arrived.
INLINE bool all_arrive(global uint *arrivals, uint expected) {
% if ptx:
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" :: "l"(arrivals) : "memory");
    for (int poll = 0; poll < MAX_POLLS; poll++) {
        uint seen;
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                     : "=r"(seen) : "l"(arrivals) : "memory");
        if ((int)(seen - expected) >= 0) return true;
    }
    return false;
% else:
    return true;  // other devices run a single work-group, for testing
% endif
}

// counters[0] counts arrivals, and counters[1] holds their number when this launch began.
// Both wrap around.
kernel void persistent(global const long *table, global uint *counters, int entries, int count,
% for slot in range(slots):
                       global const float *buffer${slot},
% endfor
                       global int *faults) {
    local phase_memory memory;
    local ulong resolved[${max_entries}];
    local ulong addresses[${slots} + 1];
    local int stalled;
    const int id = get_local_id(0);
    const int groups = get_num_groups(0);
    uint expected = counters[1];
    if (id == 0) {
        stalled = faults[0] == STALLED;
        addresses[0] = 0;
% for slot in range(slots):
        addresses[${slot + 1}] = (ulong)buffer${slot};
% endfor
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll 4
    for (int entry = id; entry < entries; entry += ${group})
        resolved[entry] = addresses[table[2 * entry]] + table[2 * entry + 1];
    barrier(CLK_LOCAL_MEM_FENCE);

    local const ulong *phase = resolved;
    for (int left = count; left > 0 && !stalled; left--) {
        const uint3 grid = (uint3)((uint)phase[1], (uint)phase[2], (uint)phase[3]);
% if ptx:
        // The last work-groups are the likeliest to be idle, so they fetch first.
        for (int block = 4; block < HEADER; block += 2)
            for (int line = ((groups - 1 - get_group_id(0)) * ${group} + id) * 128;
                 line < (int)phase[block + 1]; line += groups * ${group} * 128)
                asm volatile("prefetch.global.L2 [%0];" :: "l"(phase[block] + line));
% endif
        for (uint task = get_group_id(0); task < grid.x * grid.y * grid.z; task += groups) {
            if (task >= groups) barrier(CLK_LOCAL_MEM_FENCE);
            const uint3 place = place_of(task, grid);
            switch ((int)(phase[0] & 0xffff)) {
% for number, kernel in enumerate(kernels):
            case ${number}:
                phase_${number}(place, grid, &memory.of_${number},
                                ${arguments(kernel)});
                break;
% endfor
            }
        }
        phase += HEADER + (phase[0] >> 16);
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
        if (id == 0 && left > 1 && !all_arrive(counters, expected += groups)) {
            stalled = true;
            report(faults, STALLED, 0, 0);
        }
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    }
    if (id == 0 && get_group_id(0) == 0 && count > 0) counters[1] = expected;
}
<%!
def argument(parameter, at):
    word = f"phase[HEADER + {at}]"
    if parameter.is_pointer:
        return f"(global {parameter.c_type} *){word}"
    if parameter.c_type == "float":
        return f"as_float((uint){word})"
    return f"({parameter.c_type}){word}"


def arguments(kernel):
    return ", ".join(argument(p, at) for at, p in enumerate(kernel.source.parameters))
%>
