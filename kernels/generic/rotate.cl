<%namespace name="real" file="/include/real.cl"/>
## Rotary position embedding, for x[batch][tokens][heads][2][half]: dimension d pairs with d + half.
## turns is the table of include/epilogue.cl. A `direction` of -1 turns back, which is the gradient.
<% lanes = 16 if cpu else 1 %>
${real.declare(lanes)}

kernel void rotate(global float *y, global const float *x, global const float *turns, int pairs, int tokens, int heads,
                   int half_size, float direction) {
    // A CPU's work-item takes a token, and a GPU's a pair.
    const int run = ${"heads * half_size" if cpu else 1}, first = get_global_id(0) * run;
    if (first >= pairs) return;
    turns += first / (heads * half_size) % tokens * (2 * half_size + 16);
    for (int head = first / half_size; head * half_size < first + run; head++)
        for (int d = first % half_size; d < ${"half_size" if cpu else "first % half_size + 1"}; d += LANES) {
            const int at = 2 * head * half_size + d, count = half_size - d;
% if cpu:
            const real early = load(turns + 2 * d, 2 * count), late = load(turns + 2 * d + LANES, 2 * count - LANES);
            const real cosine = (real)(early.even, late.even), sine = direction * (real)(early.odd, late.odd);
% else:
            const real cosine = turns[2 * d], sine = direction * turns[2 * d + 1];
% endif
            const real a = load(x + at, count), b = load(x + at + half_size, count);
            store(a * cosine - b * sine, y + at, count);
            store(b * cosine + a * sine, y + at + half_size, count);
        }
}
