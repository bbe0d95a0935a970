<%namespace name="rows" file="/include/rows.cl"/>
<%namespace name="formulas" file="/include/row_formulas.cl"/>
## Layer normalisation and RMS normalisation. weight, bias, weight_terms and bias_terms may be null.
<% merging.allow("persistent") %>
${rows.declare(finished="dx" if backward else "y")}

% if not backward:
kernel void ${name}(global float *y, global const float *x, global const float *weight,
                    global const float *bias, float eps, ${rows.parameters()}) {
    <%rows:each_row>${formulas.normalize(centered)}</%rows:each_row>
}
% else:
kernel void ${name}(global float *dx, global float *weight_terms, global float *bias_terms,
                    global const float *g, global const float *x, global const float *weight,
                    float eps, ${rows.parameters()}) {
    <%rows:each_row>
        ${formulas.normalize_backward(centered)}
        if (bias_terms) EACH PUT_OPTIONAL(bias_terms, AT(g));
    </%rows:each_row>
}
% endif
