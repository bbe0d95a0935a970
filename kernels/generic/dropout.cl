<%namespace name="real" file="/include/real.cl"/>
<%namespace name="random" file="/include/random.cl"/>
<% lanes = 16 if cpu else 2 %>
<% merging.allow("pair") %>
${real.declare(lanes)}
${random.declare(lanes)}

// out = x * scale with probability 1 - p, else x * 0. The same key gives the same mask, so this is
// its own backward pass.
kernel void dropout(global float *out, global const float *x, global const int *key, float p,
                    float scale, int count, int per_group) {
    const int first = get_group_id(0) * per_group;
    const int end = first + min(per_group, count - first);
    for (int at = first + get_local_id(0) * LANES; at < end; at += 2 * ${group} * LANES) {
        word words[2] = {as_word(at + LANE_INDEX), (word)0};
        threefry(READ_KEY(key), &words[0], &words[1]);
        UNROLL for (int turn = 0; turn < 2; turn++) {
            const int i = at + turn * ${group} * LANES;
            const real factor = unit_interval(words[turn]) < p ? (real)0 : (real)scale;
            ${merging.finish("out", "load(x + i, end - i) * factor", "i", "end - i", "count")};
        }
    }
}
