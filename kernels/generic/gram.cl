<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## A linear map over the rows of the Gram matrix: y = (x·xᵀ)·weightᵀ + bias, for a narrow
## x[tokens][WIDTH] and weight[OUTPUTS][tokens]. It is computed as x·wxᵀ with wx = weight·x, so the
## tokens x tokens matrix never exists.
##
## Several such maps share a launch, along axis 1 of the grid; each has its own y, dx and partials.
## A work-group takes one sample, whose tokens pass through local memory a TILE at a time.
${real.declare(16 if cpu else 1)}
${teams.declare()}
#define WIDTH ${width}
#define OUTPUTS ${outputs}
#define TILE ${tile}
#define ACROSS DIVIDE_UP(WIDTH, LANES)  // vectors in a row of x
#define DOWN DIVIDE_UP(OUTPUTS, LANES)  // and in a row of y
#define FLOATS(row) ((local float *)(row))
#define OUTPUT_INDEX (get_group_id(1) * get_num_groups(0) + get_group_id(0))

## Stages the tile at `first`, and runs the caller's body on its `count` tokens. A lone tile is
## staged only once.
<%def name="each_tile(again=False)">
    for (int first = 0; first < tokens; first += TILE) {
        const int count = min(TILE, tokens - first);
        SYNC;
        if (${"tokens > TILE" if again else "true"}) {
            ${stage_rows("x_tile", "x", "WIDTH", "ACROSS")}
            <%self:each_unit units="OUTPUTS * TILE / LANES" place="unit % (TILE / LANES) * LANES">
                weight_tile[unit / (TILE / LANES)][unit % (TILE / LANES)] =
                    load(weight + unit / (TILE / LANES) * tokens + token, tokens - token);
            </%self:each_unit>
% if backward:
            ${stage_rows("g_tile", "g", "OUTPUTS", "DOWN")}
% endif
        }
        SYNC;
        ${caller.body()}
    }
</%def>

## Runs the caller's statement for each `unit` (a vector) of a tile, whose `token` is number `place`
## in the tile.
<%def name="each_unit(units, place)">
    ${"" if cpu else "UNROLL"} for (int turn = 0; turn < DIVIDE_UP(${units}, ${group}); turn++) {
        const int unit = turn * ${group} + get_local_id(0);
        const int token = min(first + ${place}, tokens - 1);
        if (unit < ${units}) ${caller.body()}
    }
</%def>

## Fills a tile from a tensor that has `width` floats, or `vectors` vectors, for each token.
<%def name="stage_rows(tile, tensor, width, vectors)">
    <%self:each_unit units="TILE * ${vectors}" place="unit / ${vectors}">
        ${tile}[unit / ${vectors}][unit % ${vectors}] =
            load(${tensor} + token * ${width} + unit % ${vectors} * LANES,
                 ${width} - unit % ${vectors} * LANES);
    </%self:each_unit>
</%def>

## target[o][c] += the sum over the tile's tokens j of factor(j, o) * x[j][c]. `shift` gives the
## work to other work-items than the call before.
<%def name="sum_tokens(target, factor, shift=0)">
    for (int unit = (get_local_id(0) + ${shift}) % ${group}; unit < OUTPUTS * ACROSS;
         unit += ${group}) {
        const int o = unit / ACROSS;
        const int c = unit % ACROSS;
        real sums[4] = {0};
        for (int start = 0; start < count; start += 4)
            UNROLL for (int j = start; j < start + 4; j++)
                sums[j - start] += (j < count ? ${factor} : 0.0f) * x_tile[j][c];
        ${target}[o][c] =
            (first ? ${target}[o][c] : 0.0f) + ((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
</%def>

## The parameters array0, array1 and so on, and then the one of this work-group's map as `array`.
<%def name="per_map(array)">
    ${", ".join(f"global const float *{array}{n}" for n in range(maps))}
</%def>
<%def name="own(array)">
    global const float *${array} =
% for n in range(1, maps):
        get_group_id(1) == ${n} ? ${array}${n} :
% endfor
        ${array}0;
</%def>

% if not backward:
kernel void gram_linear(global float *y, global const float *x,
                        ${per_map("weight")}, ${per_map("bias")}, int tokens) {
    local real x_tile[TILE][ACROSS];
    local real weight_tile[OUTPUTS][TILE / LANES + 1];
    local real wx[OUTPUTS][ACROSS];
    local real wx_columns[WIDTH + 1][DOWN];  // the transpose of wx, then the bias
    ${own("weight")}
    ${own("bias")}
    x += get_group_id(0) * tokens * WIDTH;
    y += OUTPUT_INDEX * tokens * OUTPUTS;
    SPREAD(o, DOWN)
        wx_columns[WIDTH][o] = bias ? load(bias + o * LANES, OUTPUTS - o * LANES) : 0.0f;
    <%self:each_tile>${sum_tokens("wx", "FLOATS(weight_tile[o])[j]")}</%self:each_tile>
    SYNC;
    SPREAD(unit, WIDTH * DOWN * LANES) {
        const int c = unit / (DOWN * LANES);
        const int o = unit % (DOWN * LANES);
        FLOATS(wx_columns[c])[o] = o < OUTPUTS ? FLOATS(wx[o])[c] : 0;
    }
    <%self:each_tile again="${True}">
        SPREAD(unit, count * DOWN) {
            const int j = unit / DOWN;
            const int o = unit % DOWN;
            real sum = wx_columns[WIDTH][o];
            UNROLL for (int c = 0; c < WIDTH; c++) sum += FLOATS(x_tile[j])[c] * wx_columns[c][o];
            store(sum, y + (first + j) * OUTPUTS + o * LANES, OUTPUTS - o * LANES);
        }
    </%self:each_tile>
}
% else:
// partials[sample] holds that sample's share of the weight's gradient, then of the bias's.
kernel void gram_linear_backward(global float *dx, global float *partials, global const float *x,
                                 ${per_map("weight")}, ${per_map("g")}, int tokens) {
    local real x_tile[TILE][ACROSS];
    local real weight_tile[OUTPUTS][TILE / LANES + 1];
    local real g_tile[TILE][DOWN];
    local real wx[OUTPUTS][ACROSS];
    local real d_wx[OUTPUTS][ACROSS];
    local real d_bias[DOWN];
    ${own("weight")}
    ${own("g")}
    x += get_group_id(0) * tokens * WIDTH;
    dx += OUTPUT_INDEX * tokens * WIDTH;
    g += get_group_id(0) * tokens * OUTPUTS;
    partials += OUTPUT_INDEX * (tokens + 1) * OUTPUTS;
    <%self:each_tile>
        ${sum_tokens("wx", "FLOATS(weight_tile[o])[j]")}
        ${sum_tokens("d_wx", "FLOATS(g_tile[j])[o]", shift=group * 5 // 8)}
        for (int o = ${group - 1} - get_local_id(0); o < DOWN; o += ${group}) {
            real sum = 0;
            for (int j = 0; j < count; j++) sum += g_tile[j][o];
            d_bias[o] = (first ? d_bias[o] : 0.0f) + sum;
        }
    </%self:each_tile>
    <%self:each_tile again="${True}">
        SPREAD(unit, count * ACROSS) {
            const int j = unit / ACROSS;
            const int c = unit % ACROSS;
            real sum = 0;
            UNROLL for (int o = 0; o < OUTPUTS; o++)
                sum += FLOATS(g_tile[j])[o] * wx[o][c] + FLOATS(weight_tile[o])[j] * d_wx[o][c];
            store(sum, dx + (first + j) * WIDTH + c * LANES, WIDTH - c * LANES);
        }
        for (int o = 0; o < OUTPUTS; o++)
            SPREAD(j, count) {
                real sum = 0;
                UNROLL for (int c = 0; c < ACROSS; c++) sum += d_wx[o][c] * x_tile[j][c];
                partials[o * tokens + first + j] = lane_sum(sum);
            }
    </%self:each_tile>
    SPREAD(o, DOWN) store(d_bias[o], partials + tokens * OUTPUTS + o * LANES, OUTPUTS - o * LANES);
}
% endif
