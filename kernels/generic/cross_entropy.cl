<%namespace name="rows" file="/include/rows.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## For a row of logits x with log-probabilities l, target t and class weights w (ones if null):
##     loss = -(1 - smoothing) w[t] l[t] - smoothing mean(w l)
## A row whose target is `ignored` has no loss, no weight and no gradient, whatever its logits hold.
<% merging.allow("persistent") %>
${rows.declare()}
${faults.declare()}

<%def name="read_target()">
    const long target = row < rows ? targets[row] : ignored;
    const bool counted = target != ignored;
    const bool valid = target >= 0 && target < width;
    float share = counted ? NAN : 0.0f;
    if (counted && valid) share = weight ? weight[target] : 1.0f;
</%def>

% if not backward:
// terms[2][rows] gets each row's loss and weight, and moments[rows][2] its row max and the log of
// its sum of exponentials.
kernel void ${name}(global float *terms, global float *moments, global const float *x,
                    global const ${index} *targets, global const float *weight, long ignored,
                    float smoothing, ${rows.parameters()}, global int *faults) {
    <%rows:each_row>
        MAX(row_max, AT(x));
        SUM(total, fast_exp(AT(x) - row_max));
        const float largest = lane_max(row_max);
        const float log_total = log(lane_max(total));
        ${read_target()}
        float loss = share * (valid ? largest - x[start + target] + log_total : 0.0f);
    % if smoothed:
        SUM(spread, PARAMETER(weight, 1.0f) * (row_max - AT(x) + log_total));
        loss += smoothing * (lane_max(spread) / width - loss);
    % endif
        if (row < rows && get_local_id(0) % ${team} == 0) {
            if (counted && !valid) report(faults, BAD_INDEX, convert_int_sat(target), width);
            terms[row] = counted ? loss : 0.0f;
            terms[rows + row] = share;
            moments[2 * row] = largest;
            moments[2 * row + 1] = log_total;
        }
    </%rows:each_row>
}
% else:
// The loss was divided by *divisor, unless that is null. g_stride is zero where all rows share one
// gradient.
kernel void ${name}(global float *dx, global const float *g, int g_stride,
                    global const float *divisor, global const float *moments,
                    global const float *x, global const ${index} *targets,
                    global const float *weight, long ignored, float smoothing,
                    ${rows.parameters()}) {
    <%rows:each_row>
        ${read_target()}
        const int own = min(row, rows - 1);
        const float incoming = g[own * g_stride] / (divisor ? *divisor : 1.0f);
        const float largest = moments[2 * own];
        const float log_total = moments[2 * own + 1];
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
            const real probability = fast_exp(AT(x) - largest - log_total);
            PUT(dx, counted ? incoming * (mass * probability - wanted) : (real)0);
        }
    </%rows:each_row>
}
% endif
