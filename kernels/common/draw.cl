<%namespace name="real" file="real.cl"/>
<%namespace name="random" file="random.cl"/>
<% lanes = 16 if cpu and name in ("uniform", "normal") else 1 %>
${real.declare(lanes)}
${random.declare(lanes)}

% if name == "next_key":
// state is the seed and the number of keys drawn so far.
kernel void next_key(global int *key, global long *state) {
    uint x = state[1], y = state[1] >> 32;
    threefry((uint2)((uint)state[0], (uint)(state[0] >> 32)), &x, &y);
    key[0] = x, key[1] = y;
    state[1]++;
}
% else:
kernel void ${name}(global ${element} *out, global const int *key, int count, int per_group, long low, ulong span) {
    const int first = get_group_id(0) * per_group, end = first + min(per_group, count - first);
    for (int at = first + get_local_id(0) * LANES; at < end; at += ${group} * LANES) {
        word x = as_word(at + LANE_INDEX), y = 0;
        threefry(READ_KEY(key), &x, &y);
    % if name == "uniform":
        store(unit_interval(x), out + at, end - at);
    % elif name == "normal":
        store(sqrt(-2 * log(1 - unit_interval(x))) * cospi(2 * unit_interval(y)), out + at, end - at);  // Box-Muller
    % else:
        out[at] = low + (long)mul_hi(upsample(x, y), span);
    % endif
    }
}
% endif
