<%namespace name="rows" file="/include/rows.cl"/>
<%namespace name="formulas" file="/include/row_formulas.cl"/>
<% merging.allow("persistent") %>
${rows.declare(finished="dx" if backward else "y")}

% if not backward:
kernel void ${name}(global float *y, global const float *x, ${rows.parameters()}) {
    <%rows:each_row>${formulas.softmax(log)}</%rows:each_row>
}
% else:
kernel void ${name}(global float *dx, global const float *g, global const float *y,
                    ${rows.parameters()}) {
    <%rows:each_row>${formulas.softmax_backward(log)}</%rows:each_row>
}
% endif
