<%namespace name="real" file="/include/real.cl"/>
<%namespace name="random" file="/include/random.cl"/>
<% lanes = 16 if cpu and name in ("uniform", "normal") else 1 %>
<% merging.allow("persistent") %>
${real.declare(lanes)}
${random.declare(lanes)}

## Uniform, normal and whole random numbers, each a function of a key and its position.
% if name == "next_key":
// state is the seed and the number of keys drawn so far.
kernel void next_key(global int *key, global long *state) {
    uint x = state[1];
    uint y = state[1] >> 32;
    threefry((uint2)((uint)state[0], (uint)(state[0] >> 32)), &x, &y);
    key[0] = x;
    key[1] = y;
    state[1]++;
}
% else:
kernel void ${name}(global ${element} *out, global const int *key, int count, int draws,
                    int per_group,
                    ${"long low, ulong span" if name == "integers" else "float low, float span"}) {
    const int first = get_group_id(0) * per_group;
    const int end = first + min(per_group, draws - first);
    for (int draw = first + get_local_id(0) * LANES; draw < end; draw += ${group} * LANES) {
        // A draw makes two normal numbers, which go to the same place in two neighbouring blocks.
        const int at = draw${f" + draw / {block} * {block}" if name == "normal" else ""};
        word x = as_word(at + LANE_INDEX);
        word y = 0;
        threefry(READ_KEY(key), &x, &y);
    % if name == "uniform":
        store(low + span * unit_interval(x), out + at, end - at);
    % elif name == "normal":
        // Box-Muller
        const real radius = span * sqrt(-2 * log(1 - unit_interval(x)));
        const real angle = 2 * unit_interval(y);
        store(low + radius * cospi(angle), out + at, count - at);
        if (count - at > ${block})
            store(low + radius * sinpi(angle), out + at + ${block}, count - at - ${block});
    % else:
        out[at] = low + (long)mul_hi(upsample(x, y), span);
    % endif
    }
}
% endif
