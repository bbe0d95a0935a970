<%namespace name="real" file="/include/real.cl"/>
<%namespace name="branches" file="/include/branches.cl"/>
## Rotary position embedding (RoPE) of x[batch][tokens][heads][2][half]: dimension d pairs with
## d + half. turns and the positions are those of include/epilogue.cl. A `direction` of -1 turns
## back, which is the gradient.
<% merging.allow("persistent") %>
${real.declare(16 if cpu else 1)}
${branches.declare()}

kernel void rotate(global float *y, global const float *x, global const float *turns,
                   global const int *step, int first_position, int shared, int branch,
                   int pairs, int tokens, int heads, int half_size, float direction) {
    // A CPU's work-item takes a token, and a GPU's a pair.
    const int run = ${"heads * half_size" if cpu else 1};
    const int first = get_global_id(0) * run;
    if (first >= pairs) return;
    const int token = first / (heads * half_size) % tokens;
    const int position = first_position + (step ? *step : 0) + position_of(token, shared, branch);
    turns += position * (2 * half_size + 16);
    const int end = ${"half_size" if cpu else "first % half_size + 1"};
    for (int head = first / half_size; head * half_size < first + run; head++)
        for (int d = first % half_size; d < end; d += LANES) {
            const int at = 2 * head * half_size + d;
            const int count = half_size - d;
% if cpu:
            const real early = load(turns + 2 * d, 2 * count);
            const real late = load(turns + 2 * d + LANES, 2 * count - LANES);
            const real cosine = (real)(early.even, late.even);
            const real sine = direction * (real)(early.odd, late.odd);
% else:
            const real cosine = turns[2 * d];
            const real sine = direction * turns[2 * d + 1];
% endif
            const real a = load(x + at, count);
            const real b = load(x + at + half_size, count);
            store(a * cosine - b * sine, y + at, count);
            store(b * cosine + a * sine, y + at + half_size, count);
        }
}
