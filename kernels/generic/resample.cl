<%namespace name="real" file="/include/real.cl"/>
## A sparse matrix, in compressed rows, along the middle axis of x[outer][size][inner]:
##
##     y[·][n][·] = the sum of weights[k] x[·][sources[k]][·], for k from starts[n] to starts[n + 1]
##
## A work-item makes a vector of y for several slices at once, which share the table's reads. A
## CPU's goes on through all of those slices.
${real.declare(lanes)}
#define SLICES ${slices}

kernel void resample(global float *y, global const float *x, global const int *starts,
                     global const int *sources, global const float *weights, int outer,
                     int per_group, int count, int size, int inner) {
% if cpu:
    const int first = get_group_id(0) * per_group;
    for (int slice = first; slice < min(outer, first + per_group); slice += SLICES)
        for (int n = 0; n < count; n++)
            for (int i = 0; i < ${"inner" if lanes > 1 else 1}; i += LANES) {
% else:
    const uint at = get_global_id(0);
    const int i = at % inner;
    const int n = at / inner % count;
    const int slice = at / inner / count * SLICES;
    if (slice < outer) {
% endif
                const int left = ${"inner - i" if lanes > 1 else 1};
                real sums[SLICES];
                UNROLL for (int s = 0; s < SLICES; s++) sums[s] = 0;
                for (int k = starts[n]; k < starts[n + 1]; k++) {
                    global const float *from = x + sources[k] * inner + i;
                    UNROLL for (int s = 0; s < SLICES; s++)
                        sums[s] +=
                            weights[k] * load(from + min(slice + s, outer - 1) * size * inner, left);
                }
                UNROLL for (int s = 0; s < SLICES; s++)
                    if (slice + s < outer)
                        store(sums[s], y + ((slice + s) * count + n) * inner + i, left);
            }
}
