<%namespace name="rows" file="/include/rows.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## For a row of logits x with log-probabilities l, target t and class weights w (ones if null):
##     loss = -(1 - smoothing) w[t] l[t] - smoothing mean(w l)
## A row whose target is `ignored` has no loss, no weight and no gradient, whatever its logits hold.
${rows.declare()}
${faults.declare()}

<%def name="read_target()">
    const long target = row < rows ? targets[row] : ignored;
    const bool counted = target != ignored, valid = target >= 0 && target < width;
    const float share = !counted ? 0.0f : !valid ? NAN : weight ? weight[target] : 1.0f;
</%def>

% if not backward:
// terms[2][rows] gets each row's loss and weight, and moments[rows][2] its peak and the log of its sum of exponentials.
kernel void ${name}(global float *terms, global float *moments, global const float *x, global const ${index} *targets,
                    global const float *weight, long ignored, float smoothing, ${rows.parameters()},
                    global int *faults) {
    <%rows:each_row>
        MAX(peak, AT(x));
        SUM(total, fast_exp(AT(x) - peak));
        const float top = lane_max(peak), log_total = log(lane_max(total));
        ${read_target()}
        float loss = share * (valid ? top - x[start + target] + log_total : 0.0f);
    % if smoothed:
        SUM(spread, PARAMETER(weight, 1.0f) * (peak - AT(x) + log_total));
        loss += smoothing * (lane_max(spread) / width - loss);
    % endif
        if (row < rows && get_local_id(0) % ${team} == 0) {
            if (counted && !valid) report(faults, BAD_INDEX, convert_int_sat(target), width);
            terms[row] = counted ? loss : 0.0f;
            terms[rows + row] = share;
            moments[2 * row] = top;
            moments[2 * row + 1] = log_total;
        }
    </%rows:each_row>
}
% else:
// The loss was divided by *divisor, unless that is null. g_stride is zero where all rows share one gradient.
kernel void ${name}(global float *dx, global const float *g, int g_stride, global const float *divisor,
                    global const float *moments, global const float *x, global const ${index} *targets,
                    global const float *weight, long ignored, float smoothing, ${rows.parameters()}) {
    <%rows:each_row>
        ${read_target()}
        const int own = min(row, rows - 1);
        const float incoming = g[own * g_stride] / (divisor ? *divisor : 1.0f);
        const float top = moments[2 * own], log_total = moments[2 * own + 1];
        const real on_target = (1 - smoothing) * share;
    % if smoothed:
        SUM(weights, PARAMETER(weight, 1.0f));
    % else:
        const real weights = 0;
    % endif
        const real mass = on_target + smoothing / width * weights;
        EACH {
            real wanted = i + LANE_INDEX == (int)target ? on_target : 0.0f;
        % if smoothed:
            wanted += smoothing / width * PARAMETER(weight, 1.0f);
        % endif
            PUT(dx, counted ? incoming * (mass * fast_exp(AT(x) - top - log_total) - wanted) : (real)0);
        }
    </%rows:each_row>
}
% endif
