<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## One launch over many jobs, each a few tensors walked side by side. A work-group takes one chunk
## of one job.
##
## The table starts with the place of each work-group's job. A job's row holds its first work-group,
## its size, its details, then a buffer number and an offset for each tensor. Buffers are declared
## const because the launch itself tracks which tensors are written.

<%def name="declare()">
<% merging.defines(macros="EACH AT PUT") %>
${real.declare(16 if cpu else 1)}
${teams.declare()}
#define EACH for (int i = start + get_local_id(0) * LANES; i < end; i += ${group} * LANES)
#define AT(x) load(x + i, end - i)
#define PUT(y, v) store(v, y + i, end - i)
</%def>

## The kernel's parameters start with these. groups_before counts the work-groups of earlier
## launches for the same jobs.
<%def name="parameters()">
    ${", ".join(f"global const float *buffer{slot}" for slot in range(slots))},
    global const int *table, int groups_before</%def>

## Declares the named pointers and details, and the chunk's `start` and `end`. `elements` names the
## detail that gives a job's chunk, if jobs differ in that.
<%def name="find_job(tensors, details=(), elements=None)">
    global const int *job = table + table[get_group_id(0)];
% for at, detail in enumerate(details, 2):
    const int ${detail} = job[${at}];
% endfor
    const int start = (get_group_id(0) - job[0]) * ${elements or chunk};
    const int end = start + min(${elements or chunk}, job[1] - start);
% for number, tensor in enumerate(tensors):
    <% at = 2 + len(details) + 2 * number %>
    global float *${tensor} = (global float *)buffer0;
    switch (job[${at}]) {
    % for slot in range(1, slots):
        case ${slot}: ${tensor} = (global float *)buffer${slot}; break;
    % endfor
    }
    ${tensor} += job[${at + 1}];
% endfor
</%def>
