<%namespace name="real" file="/include/real.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## out[outer][count][inner] = table[outer][ids[count]][inner], and its gradient.
<% merging.allow("persistent") %>
<% merging.defines(macros="ROW IS_OWNED") %>
${real.declare(lanes)}
${faults.declare()}

% if name == "look_up":
// Indices from `lowest` to size - 1 are valid, negative ones counting from the end.
kernel void look_up(global ${element} *out, global const ${element} *table,
                    global const ${index} *ids, int total, int per_group, int count, int size,
                    int lowest, int inner, int outer_stride, int row_stride, global int *faults) {
    // A GPU's work-item copies one vector. A CPU's copies whole rows, which with one lane are
    // single elements.
    const int first = get_group_id(0) * per_group;
    const int run = ${"inner" if lanes == 16 else lanes};
    const int end = first + min(per_group, total - first);
    const int begin = first + get_local_id(0) * run;
    const int column = begin % inner;
    int slice = begin / inner / count;
    int n = begin / inner % count;
    for (int at = begin; at < end; at += ${group} * run, n++) {
        if (n == count) {
            n = 0;
            slice++;
        }
        const ${index} id = ids[n];
        if (id < lowest || id >= size) {
            report(faults, BAD_INDEX, convert_int_sat(id), size);
            for (int i = 0; i < run; i++) out[at + i] = ${"NAN" if element == "float" else 0};
            continue;
        }
        const int from = slice * outer_stride + (id < 0 ? id + size : id) * row_stride + column;
    % if element == "float":
        for (int i = 0; i < run; i += LANES)
            store(load(table + from + i, run - i), out + at + i, run - i);
    % else:
        for (int i = 0; i < run; i++) out[at + i] = table[from + i];
    % endif
    }
}
% else:
// sums[part][outer][size][inner] is added to. Axis 1 of the grid shares out the table's rows,
// and axis 2 the indices.
kernel void look_up_backward(global float *sums, global const float *g, global const ${index} *ids,
                             int outer, int count, int size, int inner) {
    const int run = ${"inner" if lanes > 1 else 1};
    const int at = get_global_id(0) * run;
    const int span = DIVIDE_UP(count, (int)get_num_groups(2));
    const int start = get_group_id(2) * span;
    const int owned = DIVIDE_UP(size, (int)get_num_groups(1));
    const int first_row = get_group_id(1) * owned;
    sums += (get_group_id(2) * outer + at / inner) * size * inner + at % inner;
    g += at / inner * count * inner + at % inner;
    const int end = min(start + span, count);
    const int end_row = min(first_row + owned, size);
#define ROW(n) (ids[n] < 0 ? ids[n] + size : ids[n])
#define IS_OWNED(n) (ROW(n) >= first_row && ROW(n) < end_row)
    % if cpu:
    for (int n = start; n < end; n++) {
        if (!IS_OWNED(n)) continue;
        global float *row = sums + ROW(n) * inner;
        for (int i = 0; i < run; i += LANES)
            store(load(row + i, run - i) + load(g + n * inner + i, run - i), row + i, run - i);
    }
    % else:
    // Most indices belong to other groups. The work-items first find ours together, as a bit for
    // each of 32 indices.
    ${merging.local_array("uint", "found", group)}
    for (int first = start; first < end; first += 32 * ${group}) {
        const int own = first + 32 * get_local_id(0);
        uint bits = 0;
        for (int n = own; n < min(own + 32, end); n++) bits |= (uint)IS_OWNED(n) << (n - own);
        found[get_local_id(0)] = bits;
        barrier(CLK_LOCAL_MEM_FENCE);
        const int words = min(${group}, DIVIDE_UP(end - first, 32));
        for (int word = 0; at < outer * inner && word < words; word++)
            for (bits = found[word]; bits; bits &= bits - 1) {
                const int n = first + 32 * word + 31 - clz(bits & -bits);
                sums[ROW(n) * inner] += g[n * inner];
            }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    % endif
}
% endif
