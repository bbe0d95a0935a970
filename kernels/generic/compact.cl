<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## Listing the true elements of a mask. A work-group takes `span` of them, in both kernels.
##
## With `runs`, a C type, the mask holds values of that type, and those count as true that differ
## from the one before.
${real.declare(1)}
${teams.declare("int")}
#define RUN 16  // neighbouring elements that a GPU's work-item takes at a time
#define IS_TRUE(at) ${"(!(at) | (mask[at] != mask[max((at) - 1, 0)]))" if runs else "mask[at]"}

<%def name="enter()">
    local int scratch[${group}];
    const int id = get_local_id(0);
    const int start = get_group_id(0) * span;
    const int end = start + min(span, total - start);
</%def>

% if name == "count_true":
kernel void count_true(global int *counts, global const ${runs or "uchar"} *mask, int total,
                       int span) {
    ${enter()}
    int count = 0;
    #pragma unroll 8
    for (int at = start + id; at < end; at += ${group}) count += IS_TRUE(at);
    count = team_sum(count, ${group}, scratch);
    if (id == 0) counts[get_group_id(0)] = count;
}
% else:
// positions[count][rank], for a mask of the sizes (·, size1, size2, ...). Of runs, `values` gets
// each one's value, and `positions` may be absent.
kernel void list_true(global long *positions, global const int *counts,
                      global const ${runs or "uchar"} *mask, int total, int span
    % if runs:
                      , global ${runs} *values
    % endif
    % for axis in range(1, rank):
                      , int size${axis}
    % endfor
) {
    ${enter()}
    int first = 0;  // the row of positions for the next true element
    SPREAD(earlier, (int)get_group_id(0)) first += counts[earlier];
    first = team_sum(first, ${group}, scratch);
    % if cpu:
    const int last = first + counts[get_group_id(0)];
    // Writing every position, and moving on after a true one, needs no branch.
        % if runs:
    for (int n = first, at = start; n < last; n += IS_TRUE(at), at++) ${write("n", "at")}
        % else:
    for (int n = first, at = start; n < last; n += mask[at++]) positions[(long)n * ${rank}] = at;
    for (long n = first; n < last; n++) ${write("n", f"positions[n * {rank}]")}
        % endif
    % else:
    local int found[${group} * RUN];
    for (int round = start; round < end; round += ${group} * RUN) {
        const int own = round + id * RUN;
        uint bits = 0;
        UNROLL for (int k = 0; k < RUN; k++) bits |= (own + k < end ? IS_TRUE(own + k) : 0) << k;
        int before = 0;
        int count = popcount(bits);  // it grows to ever larger blocks of work-items
        UNROLL for (int step = 1; step < ${group}; step *= 2) {
            const int other = exchange(count, step, scratch);
            before += id & step ? other : 0;
            count += other;
        }
        for (; bits; bits &= bits - 1) found[before++] = own + 31 - clz(bits & -bits);
        SYNC;
        SPREAD(n, count) ${write("(long)(first + n)", "found[n]")}
        first += count;
    }
    % endif
}
% endif

<%def name="write(row, place)">{
    uint rest = ${place};
% for axis in reversed(range(1, rank)):
    positions[${row} * ${rank} + ${axis}] = rest % size${axis};
    rest /= size${axis};
% endfor
% if runs:
    values[${row}] = mask[rest];
    if (positions) positions[${row}] = rest;
% else:
    positions[${row} * ${rank}] = rest;
% endif
}</%def>
