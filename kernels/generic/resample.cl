<%namespace name="real" file="/include/real.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## A sparse matrix, in compressed rows, along the middle axis of x[outer][size][inner]:
##
##     y[·][n][·] = the sum of weights[k] x[·][sources[k]][·], for k from starts[n] to starts[n + 1]
##
## A work-item makes a vector of y for several slices at once, which share the table's reads. A
## CPU's goes on through all of those slices. With `staged`, the most that `size` may be, `inner` is
## 1 and the slices lie along a vector's lanes.
${real.declare(lanes)}
${registers.declare() if staged else ""}
#define SLICES ${slices}
#define EACH_SLICE(s) UNROLL for (int s = 0; s < SLICES; s++)

kernel void resample(global float *y, global const float *x, global const int *starts,
                     global const int *sources, global const float *weights, int outer,
                     int per_group, int count, int size, int inner) {
% if staged:
    const int end = min(outer, ((int)get_group_id(0) + 1) * per_group);
    for (int slice = get_group_id(0) * per_group; slice < end; slice += SLICES) {
        real columns[${staged}];
        real square[SLICES];
        for (int at = 0; at < size; at += LANES) {
            EACH_SLICE(s) square[s] = load(x + min(slice + s, end - 1) * size + at, size - at);
            transpose(square);
            EACH_SLICE(s) columns[at + s] = square[s];
        }
        for (int at = 0; at < count; at += LANES) {
            EACH_SLICE(s) {
                const int n = min(at + s, count - 1);
                square[s] = 0;
                #pragma nounroll
                for (int k = starts[n]; k < starts[n + 1]; k++)
                    square[s] += weights[k] * columns[sources[k]];
            }
            transpose(square);
            EACH_SLICE(s) store(square[s], y + min(slice + s, end - 1) * count + at, count - at);
        }
    }
% elif cpu:
    ${"inner = 1;" if lanes == 1 else ""}
    const int first = get_group_id(0) * per_group;
    for (int slice = first; slice < min(outer, first + per_group); slice += SLICES) {
        global const float *from[SLICES];  // past the end, the last slice repeats
        global float *to[SLICES];
        EACH_SLICE(s) {
            from[s] = x + min(slice + s, outer - 1) * size * inner;
            to[s] = y + min(slice + s, outer - 1) * count * inner;
        }
        for (int n = 0; n < count; n++)
            for (int i = 0; i < inner; i += LANES) {
                ${add_up("from[s]", "inner - i")}
                EACH_SLICE(s) store(sums[s], to[s] + n * inner + i, inner - i);
            }
    }
% else:
    const uint at = get_global_id(0);
    const int i = at % inner;
    const int n = at / inner % count;
    const int slice = at / inner / count * SLICES;
    if (slice >= outer) return;
    ${add_up("x + min(slice + s, outer - 1) * size * inner", "1")}
    EACH_SLICE(s) if (slice + s < outer) y[((slice + s) * count + n) * inner + i] = sums[s];
% endif
}

## Declares sums[SLICES], for the output n and the place i along `inner`.
<%def name="add_up(slice, left)">
    real sums[SLICES];
    EACH_SLICE(s) sums[s] = 0;
    ${'_Pragma("nounroll")' if cpu else ""}
    for (int k = starts[n]; k < starts[n + 1]; k++)
        EACH_SLICE(s) sums[s] += weights[k] * load(${slice} + (sources[k] * inner + i), ${left});
</%def>
