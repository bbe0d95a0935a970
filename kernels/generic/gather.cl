<%namespace name="real" file="/include/real.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## picked[outer][count][inner] = table[outer][ids[outer][count][inner]][inner], and the reverse.
${real.declare(1)}
${faults.declare()}

% if name in ("gather", "scatter_distinct"):
<% written, read = ("picked", "table") if name == "gather" else ("table", "picked") %>
kernel void ${name}(global ${element} *${written}, global const ${element} *${read},
                    global const ${index} *ids, int pieces, int per_group, int count, int size,
                    int inner, global int *faults) {
    const int first = get_group_id(0) * per_group;
    const int end = first + min(per_group, pieces - first);
    for (int at = first + get_local_id(0); at < end; at += ${group}) {
        const ${index} id = ids[at];
        const bool valid = id >= 0 && id < size;
        if (!valid) report(faults, BAD_INDEX, convert_int_sat(id), size);
        const uint slice = (uint)at / (count * inner);
        const uint column = inner > 1 ? (uint)at % inner : 0;
        const ${index} place = (slice * size + id) * inner + column;
    % if name == "gather":
        picked[at] = valid ? table[place] : ${"NAN" if element == "float" else 0};
    % else:
        if (valid) table[place] = picked[at];
    % endif
    }
}
% else:
<% assign = "+=" if name == "scatter_add" else "=" %>
// No atomics: one work-item owns each line of the table, and goes through its indices in order.
kernel void ${name}(global ${element} *table, global const ${element} *picked,
                    global const ${index} *ids, int pieces, int per_group, int count, int size,
                    int inner, global int *faults) {
    const int first = get_group_id(0) * per_group;
    const int end = first + min(per_group, pieces - first);
    for (int line = first + get_local_id(0); line < end; line += ${group}) {
        const int from = line / inner * count * inner + line % inner;
        const int to = line / inner * size * inner + line % inner;
        for (int n = 0; n < count; n++) {
            const ${index} id = ids[from + n * inner];
            if (id < 0 || id >= size)
                report(faults, BAD_INDEX, convert_int_sat(id), size);
            else
                table[to + id * inner] ${assign} picked[from + n * inner];
        }
    }
}
% endif
