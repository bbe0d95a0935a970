<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## Batch normalisation of each channel of x[samples][channels][length].
##
## Each direction is two launches over a grid of (channels, parts of the batch): the first leaves
## two sums for each in sums[part][2][channels], and the second adds those up and applies them.
## A batch that is one part, and so `is_whole`, needs only the second, which then finds the sums.
## A team shares a channel. On a CPU, lanes run along the length or, where that is one (`flat`),
## along the channels. weight, bias and the running statistics may be null.
<% across = cpu and flat %>
<% merging.allow("pair") %>
<% merging.defines(macros="LEFT EACH LENGTH AT PUT ADD TOTAL FIRST OWN SET SUMS") %>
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
% if name in ("batch_norm", "batch_norm_backward"):
<% output, row = "y" if name == "batch_norm" else "dx", "channels" if flat else "length" %>
#define PUT(v) ${merging.finish(output, "v", "i", "LEFT", row)}
% endif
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
    ${merging.local_array("float", "scratch", group)}
    const int channel = get_global_id(0) / ${team} * ${16 if cpu and flat else 1};
    const int member = get_local_id(0) % ${team};
    const int part = get_group_id(1);
    const int parts = get_num_groups(1);
    const int first = part * span;
    const int end = min(first + span, samples);
    const float count = (float)samples * length;
</%def>

## The part's mean, and its squared deviations from that: E[x²] - E[x]² would cancel. Summing
## around its first element makes the mean of a flat channel exact.
<%def name="moments()">
    const real pivot = FIRST(x);
    real total = 0;
    EACH ADD(total, AT(x) - pivot);
    const real own_mean = pivot + TOTAL(total) / ((end - first) * length);
    real squares = 0;
    EACH ADD(squares, (AT(x) - own_mean) * (AT(x) - own_mean));
    squares = TOTAL(squares);
</%def>

## The part's share of the weight's and the bias's gradients.
<%def name="gradient_sums()">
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
</%def>

% if name == "batch_moments":
kernel void batch_moments(global float *sums, global const float *x, ${sizes()}) {
    ${enter()}
    ${moments()}
    SET(SUMS(part, 0), own_mean);
    SET(SUMS(part, 1), squares);
}

% elif name == "batch_norm":
// Without sums of either kind, it uses the running statistics. statistics[2][channels] gets the
// mean and rstd, for the backward pass.
kernel void batch_norm(global float *y, global float *statistics, global float *running_mean,
                       global float *running_var, global const float *sums, global const float *x,
                       global const float *weight, global const float *bias, float momentum,
                       float eps, ${sizes()}) {
    ${enter()}
    real mean = 0;
    real variance = 0;
    % if is_whole:
    ${moments()}
    % endif
    if (${"true" if is_whole else "sums"}) {
    % if is_whole:
        mean = own_mean;
        variance = squares / count;
    % else:
        // Merge the parts in turn (Chan, Golub and LeVeque, 1979).
        for (int other = 0; other < parts; other++) {
            const float before = other * span;
            const float added = min(span, samples - other * span);
            const float share = added / (before + added);
            const real gap = OWN(SUMS(other, 0)) - mean;
            mean += share * gap;
            variance += (OWN(SUMS(other, 1)) + gap * gap * (share * before * length)) / count;
        }
    % endif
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
    EACH PUT((AT(x) - mean) * gain + shift);
}

% elif name == "batch_norm_sums":
kernel void batch_norm_sums(global float *sums, global const float *g, global const float *x,
                            global const float *statistics, ${sizes()}) {
    ${enter()}
    const real mean = OWN(statistics);
    const real rstd = OWN(statistics + channels);
    ${gradient_sums()}
}

% else:
// Without sums, the statistics did not depend on x.
kernel void batch_norm_backward(global float *dx, global ${"" if is_whole else "const"} float *sums,
                                global const float *g, global const float *x,
                                global const float *statistics, global const float *weight,
                                ${sizes()}) {
    ${enter()}
    const real mean = OWN(statistics);
    const real rstd = OWN(statistics + channels);
    const real gain = weight ? rstd * OWN(weight) : rstd;
    % if is_whole:
    ${gradient_sums()}
    real slope = dweight;  // of g against x
    real mean_g = dbias;
    % else:
    real slope = 0;
    real mean_g = 0;
    for (int other = 0; sums && other < parts; other++) {
        slope += OWN(SUMS(other, 0));
        mean_g += OWN(SUMS(other, 1));
    }
    % endif
    slope *= rstd / count;
    mean_g /= count;
    EACH PUT(gain * (AT(g) - mean_g - (AT(x) - mean) * slope));
}
% endif
