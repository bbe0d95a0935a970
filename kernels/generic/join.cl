<%namespace name="real" file="/include/real.cl"/>
## Concatenation: lays matrices side by side in `out`, whose rows are `width` apart. Axis 1 of the
## grid picks the source, which may be null.
<% merging.allow("persistent") %>
${real.declare(lanes, aligned=not cpu)}

kernel void join(
% for n in range(slots):
    global const float *x${n}, int width${n}, int stride${n},
% endfor
    global float *out, int rows, int width, int per_group
) {
    global const float *x = x0;
    int own_width = width0;
    int stride = stride0;
% for n in range(1, slots):
    if (get_group_id(1) >= ${n}) {
        out += own_width;
        x = x${n};
        own_width = width${n};
        stride = stride${n};
    }
% endfor
    const int first = get_group_id(0) * per_group;
    const int end = first + min(per_group, rows * own_width - first);
    for (int at = first + get_local_id(0) * LANES; at < end;) {
        const int row = (uint)at / own_width;
        const int column = (uint)at % own_width;
        const int run = ${"min(own_width - column, end - at)" if cpu else "LANES"};
        for (int i = 0; i < run; i += LANES) {
            const real values = load(x + row * stride + column + i, run - i);
            store(values, out + row * width + column + i, run - i);
        }
        at += run * ${group};
    }
}
