<%namespace name="phases" file="/fusion/phases.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## A persistent kernel: many small launches as one. Each becomes a phase: the resident work-groups
## share out its grid, then all wait for each other. That costs about a microsecond, where a launch
## costs six.
##
## That wait has two halves. A work-group arrives when it has done its share, and waits only where
## the next phase first needs the others' results (`merging.wait_for`). So the phase's weights load
## meanwhile.
##
## The table lists the phases. Each has a HEADER (its kernel, its order and its number of arguments;
## its grid; and two blocks to prefetch for a later phase), then its arguments. An entry is a
## buffer's number and a value to add to its address.
#define MAX_POLLS (1 << 22)  // a second or two

typedef struct {
    global uint *arrivals;
    uint expected;
    bool is_pending;  // this work-group has arrived, and not yet waited
    local int *stalled;
} grid_barrier;

## Other devices run a single work-group, for testing, which has nothing to wait for.
% if ptx:
// The release holds its warp up for a while, so another warp than this does the polling.
static inline __attribute__((always_inline)) void arrive(grid_barrier *others) {
    if (get_local_id(0) == ${group} - 1)
        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" :: "l"(others->arrivals) : "memory");
    others->expected += get_num_groups(0);
    others->is_pending = true;
}

// OpenCL does not promise that work-groups run together, so the wait is bounded.
static inline __attribute__((always_inline)) void wait_for(grid_barrier *others) {
    if (!others->is_pending) return;
    others->is_pending = false;
    if (get_local_id(0) == 0) {
        int polls = MAX_POLLS;
        uint seen;
        do asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                        : "=r"(seen) : "l"(others->arrivals) : "memory");
        while ((int)(seen - others->expected) < 0 && --polls);
        if (!polls) *others->stalled = true;
    }
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
}
#define WAIT_FOR_OTHERS wait_for(others_)
% endif

${phases.declare(kernels, "grid_barrier *others_,")}
${faults.declare()}
#define HEADER 8
// A phase's order after the one before it, as in fusion/merging.py.
#define FOLLOWS 0   // one work-group does both
#define WAITS 1     // at its start
#define OVERLAPS 2  // it waits where it says

// It runs all phases `repeats` times. counters[0] counts arrivals, and counters[1] holds their
// number when this launch began. Both wrap around.
kernel void persistent(global const long *table, global uint *counters, int entries, uint repeats,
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
    grid_barrier others = {counters, counters[1], false, &stalled};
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
    bool goes_on = repeats > 0 && !stalled;
    uint order = FOLLOWS;
    while (goes_on) {
        const uint3 grid = (uint3)((uint)phase[1], (uint)phase[2], (uint)phase[3]);
% if ptx:
        // The last work-groups are the likeliest to be idle, so they fetch first.
        for (int block = 4; block < HEADER; block += 2)
            for (int line = ((groups - 1 - get_group_id(0)) * ${group} + id) * 128;
                 line < (int)phase[block + 1]; line += groups * ${group} * 128)
                asm volatile("prefetch.global.L2 [%0];" :: "l"(phase[block] + line));
        if (order == WAITS) wait_for(&others);
% endif
        for (uint task = get_group_id(0); task < grid.x * grid.y * grid.z; task += groups) {
            if (task >= groups) barrier(CLK_LOCAL_MEM_FENCE);
            const uint3 place = place_of(task, grid);
            switch ((int)(phase[0] & 0xff)) {
% for number, kernel in enumerate(kernels):
            case ${number}:
                phase_${number}(place, grid, &memory.of_${number}, &others,
                                ${arguments(kernel)});
                break;
% endfor
            }
        }
% if ptx:
        wait_for(&others);  // an idle work-group has not yet
% endif
        phase += HEADER + (phase[0] >> 16);
        if (phase == resolved + entries) {
            phase = resolved;
            repeats--;
        }
        order = phase[0] >> 8 & 0xff;
        goes_on = repeats > 0 && !stalled;
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
% if ptx:
        if (goes_on && order != FOLLOWS) arrive(&others);
% endif
    }
    if (id == 0 && stalled) report(faults, STALLED, 0, 0);
% if ptx:
    if (id == 0 && get_group_id(0) == 0) counters[1] = others.expected;
% endif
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
