<%namespace name="real" file="real.cl"/>
<%namespace name="teams" file="team.cl"/>
## y = (x·xᵀ)·weightᵀ + bias for a narrow x[tokens][WIDTH], as x·(weight·x)ᵀ: the tokens x tokens matrix never exists.
## A work-group takes one sample. weight is [OUTPUTS][tokens].
${real.declare(16 if cpu else 1)}
${teams.declare()}
#define WIDTH ${width}
#define OUTPUTS ${outputs}
#define ACROSS DIVIDE_UP(WIDTH, LANES)
#define DOWN DIVIDE_UP(OUTPUTS, LANES)
#define X(j, c) load(x + (j) * WIDTH + (c) * LANES, WIDTH - (c) * LANES)

## target[o][c] = the sum over tokens j of factor(j, o) * x[j][c]
<%def name="mix_tokens(target, factor)">
    SPREAD(unit, OUTPUTS * ACROSS) {
        const int o = unit / ACROSS, c = unit % ACROSS;
        real sums[8] = {0};
        for (int first = 0; first < tokens; first += 8)
            UNROLL for (int n = 0; n < 8; n++) {
                const int j = min(first + n, tokens - 1);
                sums[n] += (first + n < tokens ? ${factor} : 0.0f) * X(j, c);
            }
        ${target}[o][c] = ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
    }
</%def>

% if not backward:
kernel void gram_linear(global float *y, global const float *x, global const float *weight, global const float *bias,
                        int tokens) {
    local real mixed[OUTPUTS][ACROSS], turned[WIDTH][DOWN];
    x += get_group_id(0) * tokens * WIDTH, y += get_group_id(0) * tokens * OUTPUTS;
    ${mix_tokens("mixed", "weight[o * tokens + j]")}
    SYNC;
    SPREAD(unit, WIDTH * DOWN * LANES) {
        const int c = unit / (DOWN * LANES), o = unit % (DOWN * LANES);
        ((local float *)turned[c])[o] = o < OUTPUTS ? ((local float *)mixed[o])[c] : 0;
    }
    SYNC;
    SPREAD(unit, tokens * DOWN) {
        const int j = unit / DOWN, o = unit % DOWN * LANES;
        real sum = bias ? load(bias + o, OUTPUTS - o) : 0.0f;
        UNROLL for (int c = 0; c < WIDTH; c++) sum += x[j * WIDTH + c] * turned[c][unit % DOWN];
        store(sum, y + j * OUTPUTS + o, OUTPUTS - o);
    }
}
% else:
// terms[sample] holds that sample's share of the weight's gradient, then of the bias's.
kernel void gram_linear_backward(global float *dx, global float *terms, global const float *g, global const float *x,
                                 global const float *weight, int tokens) {
    local real mixed[OUTPUTS][ACROSS], d_mixed[OUTPUTS][ACROSS];
    const int sample = get_group_id(0);
    x += sample * tokens * WIDTH, dx += sample * tokens * WIDTH;
    g += sample * tokens * OUTPUTS, terms += sample * (tokens + 1) * OUTPUTS;
    ${mix_tokens("mixed", "weight[o * tokens + j]")}
    ${mix_tokens("d_mixed", "g[j * OUTPUTS + o]")}
    SYNC;
    SPREAD(unit, tokens * ACROSS) {
        const int j = unit / ACROSS, c = unit % ACROSS;
        real sum = 0;
        UNROLL for (int o = 0; o < OUTPUTS; o++) sum += g[j * OUTPUTS + o] * mixed[o][c] + weight[o * tokens + j] * d_mixed[o][c];
        store(sum, dx + j * WIDTH + c * LANES, WIDTH - c * LANES);
    }
    SPREAD(j, tokens)
        UNROLL for (int o = 0; o < OUTPUTS; o++) {
            real sum = 0;
            UNROLL for (int c = 0; c < ACROSS; c++) sum += d_mixed[o][c] * X(j, c);
            terms[o * tokens + j] = lane_sum(sum);
        }
    SPREAD(unit, DOWN) {
        const int o = unit * LANES;
        real sum = 0;
        #pragma unroll 8
        for (int j = 0; j < tokens; j++) sum += load(g + j * OUTPUTS + o, OUTPUTS - o);
        store(sum, terms + tokens * OUTPUTS + o, OUTPUTS - o);
    }
}
% endif
