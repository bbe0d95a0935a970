<%namespace name="real" file="/include/real.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## Writing at given indices.
${real.declare(1)}
${faults.declare()}
#define ROW(n) (ids[n] < 0 ? ids[n] + size : ids[n])
#define IS_VALID(n) (ids[n] >= -size && ids[n] < size)

% if name == "last_uses":
// last[row] starts at zero, and ends as the last n for which ids[n] names that row.
kernel void last_uses(global int *last, global const ${index} *ids, int count, int size) {
    const int n = get_global_id(0);
    if (n < count && IS_VALID(n)) atomic_max(last + ROW(n), n);
}
% else:
// table[outer][ids[count]][inner] = values[outer][count][inner], or zeros if that is null. Of equal
// indices the last wins: a CPU's work-item goes through all in order, and a GPU's consults `last`,
// unless that is null. A GPU's work-item writes one element, and a CPU's some slices.
kernel void put(global ${element} *table, global const ${element} *values,
                global const ${index} *ids, global const int *last, int outer, int per_group,
                int count, int size, int inner, global int *faults) {
    % if cpu:
    const int first = get_group_id(0) * per_group;
    for (int slice = first; slice < min(outer, first + per_group); slice++)
        for (int n = 0; n < count; n++) {
            const int begin = 0;
            const int end = inner;
    % else:
    const uint at = get_global_id(0);
    const int slice = at / inner / count;
    const int n = at / inner % count;
    if (slice < outer) {
            const int begin = at % inner;
            const int end = begin + 1;
    % endif
            if (!IS_VALID(n)) {
                report(faults, BAD_INDEX, convert_int_sat(ids[n]), size);
            } else if (!last || last[ROW(n)] == n) {
                global ${element} *to = table + (slice * size + ROW(n)) * inner;
                const int from = (slice * count + n) * inner;
                for (int i = begin; i < end; i++) to[i] = values ? values[from + i] : 0;
            }
        }
}
% endif
