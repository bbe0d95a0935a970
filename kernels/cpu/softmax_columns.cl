<%namespace name="real" file="/include/real.cl"/>
<%namespace name="formulas" file="/include/row_formulas.cl"/>
## Softmax along the middle axis of x[outer][width][inner]. Each lane has a line of its own, so no
## sum crosses lanes.
${real.declare(16)}
#define EACH for (int i = start; i < start + width * inner; i += inner)
#define AT(x) (FETCH_AHEAD(x + i + LANES), load(x + i, inner - column))
#define PUT(y, v) store(v, y + i, inner - column)
#define SUM(result, v) real result = 0; EACH result += (v)
#define MAX(result, v) real result = -INFINITY; EACH result = LARGER(result, v)

% if backward:
kernel void ${name}(global float *dx, global const float *g, global const float *y, int width,
                    int inner) {
% else:
kernel void ${name}(global float *y, global const float *x, int width, int inner) {
% endif
    const int column = get_group_id(0) * LANES;
    const int start = get_group_id(1) * width * inner + column;
    ${formulas.softmax_backward(log) if backward else formulas.softmax(log)}
}
