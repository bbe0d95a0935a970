<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## Batch normalisation of each channel of x[samples][channels][length].
##
## Each direction is two launches over a grid of (channels, parts of the batch): the first leaves
## two sums for each in sums[part][2][channels], and the second adds those up and applies them.
## A team shares a channel. On a CPU, lanes run along the length or, where that is one (`flat`),
## along the channels. weight, bias and the running statistics may be null.
<% across = cpu and flat %>
${real.declare(16 if cpu else 1)}
${teams.declare()}

% if cpu:
#define LEFT ${"(channels - channel)" if flat else "(length - t)"}
#define EACH \
    for (int sample = first; sample < end; sample++) \
        for (int t = 0, i = (sample * channels + channel) * length; t < length; \
             t += LANES, i += LANES)
% else:
#define LEFT 1
#define LENGTH ${1 if flat else "length"}
#define EACH _Pragma("unroll 8") \
    for (uint n = member, i, own = channel < channels ? (end - first) * LENGTH : 0; \
         i = ((first + n / LENGTH) * channels + channel) * LENGTH + n % LENGTH, n < own; \
         n += ${team})
% endif
#define AT(x) (${"FETCH_AHEAD(x + i + LANES), " if across else ""}load(x + i, LEFT))
#define PUT(y, v) store(v, y + i, LEFT)
#define ADD(total, v) total += LANE_INDEX < LEFT ? (v) : 0.0f
% if across:
#define TOTAL(v) (v)
#define FIRST(x) OWN(x + first * channels)
#define OWN(p) load(p + channel, channels - channel)
#define SET(p, v) store(v, p + channel, channels - channel)
% else:
#define TOTAL(v) team_sum(lane_sum(v), ${team}, scratch)
#define FIRST(x) (real)(x[(first * channels + min(channel, channels - 1)) * length])
#define OWN(p) (real)((p)[min(channel, channels - 1)])
#define SET(p, v) if (member == 0) store(v, p + channel, channel < channels)
% endif
#define SUMS(part, which) (sums + (2 * (part) + (which)) * channels)

<%def name="sizes()">int samples, int channels, int length, int span</%def>
<%def name="enter()">
    local float scratch[${group}];
    const int channel = get_global_id(0) / ${team} * ${16 if cpu and flat else 1};
    const int member = get_local_id(0) % ${team};
    const int part = get_group_id(1);
    const int parts = get_num_groups(1);
    const int first = part * span;
    const int end = min(first + span, samples);
    const float count = (float)samples * length;
</%def>

% if name == "batch_moments":
// The part's mean, and its squared deviations from that: E[x²] - E[x]² would cancel. Summing
// around its first element makes the mean of a flat channel exact.
kernel void batch_moments(global float *sums, global const float *x, ${sizes()}) {
    ${enter()}
    const real pivot = FIRST(x);
    real total = 0;
    EACH ADD(total, AT(x) - pivot);
    const real mean = pivot + TOTAL(total) / ((end - first) * length);
    real squares = 0;
    EACH ADD(squares, (AT(x) - mean) * (AT(x) - mean));
    squares = TOTAL(squares);
    SET(SUMS(part, 0), mean);
    SET(SUMS(part, 1), squares);
}

% elif name == "batch_norm":
// Without sums, it uses the running statistics. statistics[2][channels] gets the mean and rstd,
// for the backward pass.
kernel void batch_norm(global float *y, global float *statistics, global float *running_mean,
                       global float *running_var, global const float *sums, global const float *x,
                       global const float *weight, global const float *bias, float momentum,
                       float eps, ${sizes()}) {
    ${enter()}
    real mean = 0;
    real variance = 0;
    if (sums) {
        // Merge the parts in turn (Chan, Golub and LeVeque, 1979).
        for (int other = 0; other < parts; other++) {
            const float before = other * span;
            const float added = min(span, samples - other * span);
            const float share = added / (before + added);
            const real gap = OWN(SUMS(other, 0)) - mean;
            mean += share * gap;
            variance += (OWN(SUMS(other, 1)) + gap * gap * (share * before * length)) / count;
        }
        if (running_mean && part == 0 && member == 0 && channel < channels) {
            SET(running_mean, mix(OWN(running_mean), mean, momentum));
            SET(running_var, mix(OWN(running_var), variance * (count / (count - 1)), momentum));
        }
    } else {
        mean = OWN(running_mean);
        variance = OWN(running_var);
    }
    const real rstd = rsqrt(variance + eps);
    const real gain = weight ? rstd * OWN(weight) : rstd;
    const real shift = bias ? OWN(bias) : 0;
    if (part == 0) {
        SET(statistics, mean);
        SET(statistics + channels, rstd);
    }
    EACH PUT(y, (AT(x) - mean) * gain + shift);
}

% elif name == "batch_norm_sums":
// The part's share of the weight's and the bias's gradients.
kernel void batch_norm_sums(global float *sums, global const float *g, global const float *x,
                            global const float *statistics, ${sizes()}) {
    ${enter()}
    const real mean = OWN(statistics);
    const real rstd = OWN(statistics + channels);
    real dweight = 0;
    real dbias = 0;
    EACH {
        ADD(dweight, AT(g) * (AT(x) - mean));
        ADD(dbias, AT(g));
    }
    dweight = TOTAL(dweight) * rstd;
    dbias = TOTAL(dbias);
    SET(SUMS(part, 0), dweight);
    SET(SUMS(part, 1), dbias);
}

% else:
// Without sums, the statistics did not depend on x.
kernel void batch_norm_backward(global float *dx, global const float *sums, global const float *g,
                                global const float *x, global const float *statistics,
                                global const float *weight, ${sizes()}) {
    ${enter()}
    const real mean = OWN(statistics);
    const real rstd = OWN(statistics + channels);
    const real gain = weight ? rstd * OWN(weight) : rstd;
    real slope = 0;  // of g against x
    real mean_g = 0;
    for (int other = 0; sums && other < parts; other++) {
        slope += OWN(SUMS(other, 0));
        mean_g += OWN(SUMS(other, 1));
    }
    slope *= rstd / count;
    mean_g /= count;
    EACH PUT(dx, gain * (AT(g) - mean_g - (AT(x) - mean) * slope));
}
% endif
