<%namespace name="rows" file="rows.cl"/>
<%namespace name="formulas" file="row_formulas.cl"/>
## weight, bias and weight_terms may be null.
${rows.declare()}

% if not backward:
kernel void ${name}(global float *y, global const float *x, global const float *weight, global const float *bias,
                    float eps, ${rows.parameters()}) {
    <%rows:each_row>${formulas.normalize(centered)}</%rows:each_row>
}
% else:
kernel void ${name}(global float *dx, global float *weight_terms, global const float *g, global const float *x,
                    global const float *weight, float eps, ${rows.parameters()}) {
    <%rows:each_row>${formulas.normalize_backward(centered)}</%rows:each_row>
}
% endif
