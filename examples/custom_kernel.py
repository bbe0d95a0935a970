"""A differentiable op from OpenCL source: an exponential moving average along the last axis."""

import rmat_cl as rc

SOURCE = """
// One work-item per row. The gradient is the same filter, run from the end.
kernel void smooth(global float *y, global const float *x, int rows, int length, float decay, int backwards) {
    const int row = get_global_id(0);
    if (row >= rows) return;
    float average = 0;
    for (int step = 0; step < length; step++) {
        const int at = row * length + (backwards ? length - 1 - step : step);
        y[at] = average = decay * average + (1 - decay) * x[at];
    }
}
"""


def smooth(x, decay, backwards=False):
    y, rows = rc.empty_like(x), x.numel() // x.shape[-1]
    launch = rc.kernel_from_source(SOURCE, "smooth", group=64, device=x.device)  # compiled once
    launch((rows + 63) // 64, y, x.contiguous(), rows, x.shape[-1], decay, backwards)
    return rc.record(y, [x], lambda g: [smooth(g, decay, not backwards)])


print(smooth(rc.ones(4), 0.5))
print("The gradient is right:", rc.gradcheck(smooth, (rc.randn(3, 20, requires_grad=True), 0.8)))
