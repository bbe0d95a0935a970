<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## Group normalisation of x[rows][channels][length], where a row is one group of one sample. A team
## takes a row. stats[row] holds its mean and 1 / deviation. weight and bias may be null.
${real.declare(lanes)}
${teams.declare()}
#define EACH(count) for (int i = member * LANES; i < (is_idle ? 0 : count); i += ${team} * LANES)
#define INSIDE(value, count) (LANE_INDEX < (count) - i ? (value) : 0.0f)
#define TOTAL(terms) team_sum(lane_sum(terms), ${team}, scratch)
#define AT(x) load(x + origin + c * length + i, length - i)
#define PUT(x, value) store(value, x + origin + c * length + i, length - i)
#define OF_CHANNEL(vector, absent) (vector ? vector[row % groups * channels + c] : absent)

<%def name="each_row()">
    local float scratch[${group}];
    const int member = get_local_id(0) % ${team};
    const int size = channels * length;
    for (int turn = 0; turn < ${"rows_per_group" if cpu else 1}; turn++) {
        const int wanted = get_group_id(0) * rows_per_group + turn + get_local_id(0) / ${team};
        const bool is_idle = wanted >= rows;
        const int row = min(wanted, rows - 1);
        const int origin = row * size;
        ${caller.body()}
    }
</%def>

## The sum over the row of a `term` in its elements `v`. Blocks keep a long sum accurate.
<%def name="row_sum(result, term)">
    real ${result} = 0;
    for (int start = 0; start < size; start += 256 * ${team} * LANES) {
        const int count = min(size - start, 256 * ${team} * LANES);
        real block = 0;
        EACH(count) {
            const real v = load(x + origin + start + i, count - i);
            block += INSIDE(${term}, count);
        }
        ${result} += block;
    }
</%def>

% if name == "group_norm":
kernel void group_norm(global float *y, global float *stats, global const float *x,
                       global const float *weight, global const float *bias, int rows,
                       int rows_per_group, int groups, int channels, int length, float eps) {
    <%self:each_row>
        const float first = x[origin];  // summing from it makes a flat row's mean exact
        ${row_sum("offsets", "v - first")}
        const float mean = first + TOTAL(offsets) / size;
        ${row_sum("squares", "(v - mean) * (v - mean)")}
        const float rstd = rsqrt(TOTAL(squares) / size + eps);
        for (int c = 0; c < channels; c++) {
            const float gain = rstd * OF_CHANNEL(weight, 1);
            const float shift = OF_CHANNEL(bias, 0);
            EACH(length) PUT(y, (AT(x) - mean) * gain + shift);
        }
        if (member == 0 && !is_idle) {
            stats[2 * row] = mean;
            stats[2 * row + 1] = rstd;
        }
    </%self:each_row>
}
% else:
// d_weight and d_bias are [rows][channels]: each sample's term of those gradients.
kernel void group_norm_backward(global float *dx, global float *d_weight, global float *d_bias,
                                global const float *g, global const float *x,
                                global const float *stats, global const float *weight, int rows,
                                int rows_per_group, int groups, int channels, int length) {
    <%self:each_row>
        const float mean = stats[2 * row];
        const float rstd = stats[2 * row + 1];
        float plain = 0;  // the mean of the normalised values' gradient
        float along = 0;  // and that of its product with them
        for (int c = 0; c < channels; c++) {
            real terms = 0;
            real products = 0;
            EACH(length) {
                terms += AT(g);
                products += AT(g) * (AT(x) - mean);
            }
            const float own_bias = TOTAL(terms);
            const float own_weight = TOTAL(products) * rstd;
            plain += OF_CHANNEL(weight, 1) * own_bias / size;
            along += OF_CHANNEL(weight, 1) * own_weight / size;
            if (member == 0 && !is_idle) {
                d_weight[row * channels + c] = own_weight;
                d_bias[row * channels + c] = own_bias;
            }
        }
        for (int c = 0; c < channels; c++) {
            const float gain = OF_CHANNEL(weight, 1);
            EACH(length) PUT(dx, rstd * (gain * AT(g) - plain - (AT(x) - mean) * rstd * along));
        }
    </%self:each_row>
}
% endif
