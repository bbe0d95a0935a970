<%namespace name="rows" file="/include/rows.cl"/>
<%namespace name="random" file="/include/random.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## Draws one index from each row's softmax, after top-k and top-p, with no sorting. One work-group
## takes one row.
##
## The largest logit + Gumbel noise among any set of entries is a fair draw from that set. Both
## filters keep the entries above some level. So draw; if the winner is one that top-p drops, raise
## the level past it and draw again.
<% merging.allow("persistent") %>
<% merging.defines(macros="IS_FIRST LOGIT NOISY FIRST TO_REAL") %>
<% merging.defines(functions="ranked gumbel") %>
${rows.declare()}
${random.declare(lanes)}
${faults.declare()}
## A work-item keeps its first vector of a row in registers. A `short` row has no others.
#define IS_FIRST ${"true" if short else "(i == first)"}
#define LOGIT \
    ((IS_FIRST ? first_logits : load(logits + row * stride + i, width - i)) * inverse_temperature)
#define NOISY (IS_FIRST ? first_noisy : AT(noisy))
#define FIRST(v) lane_max(v)  // of a reduction, whose lanes are all alike
#define TO_REAL convert_float${lanes if lanes > 1 else ""}

// Maps integers to floats in increasing order.
INLINE float ranked(int n) { return as_float(n < 0 ? INT_MIN - n : n); }

INLINE real gumbel(long seed, int first, int counter) {
    const uint2 key = (uint2)((uint)seed, (uint)(seed >> 32));
    const real uniform = random_uniform(key, first + LANE_INDEX, counter);
    const real nudge = 0x1p-25f * (uniform < 0.5f ? (real)1 : (real)0);  // away from zero
    return -log(-log1p(-uniform - nudge));
}

// Rows are [series][paths]. A row's noise depends on its series' seed, its path, and
// counter + *step.
kernel void sample(global int *out, global float *noisy, global const float *logits,
                   global const long *seeds, global const int *step, int stride, int paths,
                   int counter, float inverse_temperature, int top_k, float top_p, int width,
                   global int *faults) {
    ${merging.local_array("float", "scratch", group)}
    const int row = get_group_id(0);
    const int start = row * width;
    const int length = ${f"min(width, {group * lanes})" if short else "width"};
    const long seed = seeds[row / paths];
    counter += step ? *step : 0;
    // A work-item's first noise needs no logits, so it is made while they are on their way.
    const int first = get_local_id(0) * LANES;
    const real first_noise = gumbel(seed, row % paths * width + first, counter);
    ${merging.wait_for("logits")}
    const real first_logits = load(logits + row * stride + first, width - first);
    const real first_noisy = first_logits * inverse_temperature + first_noise;
% if not short:
    for (int i = first + ${group} * LANES; i < width; i += ${group} * LANES)
        PUT(noisy, LOGIT + gumbel(seed, row % paths * width + i, counter));
% endif
    MAX(row_max, LOGIT);

    float level = -FLT_MAX;  // entries at or above it are in the draw
    int low = -as_int(FLT_MAX);
    int high = as_int(INFINITY);
    // Bisect for the k-th largest logit.
    for (int round = 0; round < (top_k > 0 ? 32 : 0); round++) {
        const int middle = hadd(low, high);
        SUM(count, LOGIT >= ranked(middle) ? (real)1 : (real)0);
        if (FIRST(count) >= top_k) low = middle;
        else high = middle;
        level = ranked(low);
    }
    SUM(total, LOGIT >= level ? fast_exp(LOGIT - row_max) : 0.0f);

    int winner = 0;
    bool settled = false;
    while (!settled) {
        MAX(best, LOGIT >= level ? NOISY : -INFINITY);
        MAX(place, (LOGIT >= level) & (NOISY == best) ? TO_REAL(i + LANE_INDEX) : 0.0f);
        winner = FIRST(place);
        const float chosen = logits[row * stride + winner] * inverse_temperature;
        SUM(above, LOGIT > chosen ? fast_exp(LOGIT - row_max) : 0.0f);
        settled = top_p >= 1 || !isfinite(FIRST(row_max)) || !(FIRST(above) > top_p * FIRST(total));
        level = nextafter(chosen, INFINITY);
    }
    if (get_local_id(0) == 0) {
        out[row] = winner;
        if (!isfinite(FIRST(row_max))) report(faults, BAD_LOGITS, 0, 0);
    }
}
