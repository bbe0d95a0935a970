<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="halves" file="/include/halves.cl"/>
## Prepares an operand of gemm_halves.cl. Each float becomes a high and a low FP16 value, after its
## row is scaled by a power of two into FP16's range. A block of 32 terms is 128 bytes: 32 high
## halves, then 32 low ones. `halves` holds [rows][blocks] such blocks, then each row's factor back
## to the true size.
##
## For gemm_wgmma.cl they are `tiled`: [blocks][rows, padded to 16], each as it is to lie in local
## memory.
${real.declare(4, aligned=aligned)}
${teams.declare()}
${halves.declare()}

#define STORED_ROWS ${"(DIVIDE_UP(rows, 16) * 16)" if tiled else "rows"}

INLINE void store_halves(float4 x, global float *halves, int rows, int padded, int row, int k) {
    const uint4 split = (uint4)(halves_of(x.lo), halves_of(x.hi));
% if tiled:
    // Of 16 rows or terms, a work-item of `wgmma` has two neighbours in each half. So the first two
    // of every four go to the first half. A block's chunks of 16 bytes are swizzled by its place.
    const int place = row / 16 * 16 + row % 4 / 2 * 8 + row % 16 / 4 * 2 + row % 2;
    global uint *to = (global uint *)halves + (k / 32 * STORED_ROWS + place) * 32 + k % 16 / 4;
    const int chunk = k % 32 / 16 * 2;
    % for lane, chunk in zip("xzyw", (0, 1, 4, 5)):
    to[((chunk + ${chunk}) ^ place % 8) * 4] = split.${lane};
    % endfor
% else:
    global uint2 *to = (global uint2 *)(halves + row * padded + k / 32 * 32) + k % 32 / 4;
    to[0] = split.even;
    to[8] = split.odd;
% endif
}

% if name == "split_rows":
// A team per row. With eps >= 0 the factor also scales the row to a unit root mean square.
kernel void split_rows(global float *halves, global const float *x, int rows, int depth,
                       int stride, float eps) {
    local float scratch[${group}];
    const int row = get_global_id(0) / ${team};
    const int first = get_local_id(0) % ${team} * 4;
    const int padded = DIVIDE_UP(depth, 32) * 32;
    x += min(row, rows - 1) * stride;
    float4 absmax = 0;
    float4 squares = 0;
    #pragma unroll 4
    for (int k = first; k < depth; k += ${team} * 4) {
        const float4 value = load(x + k, depth - k);
        absmax = fmax(absmax, fabs(value));
        squares += value * value;
    }
    const float scale = scale_for(team_max(lane_max(absmax), ${team}, scratch));
    const float rstd =
        eps < 0 ? 1 : rsqrt(team_sum(lane_sum(squares), ${team}, scratch) / depth + eps);
    if (row >= rows) return;
    #pragma unroll 4
    for (int k = first; k < padded; k += ${team} * 4)
        store_halves(load(x + k, depth - k) * scale, halves, rows, padded, row, k);
    if (first == 0) halves[STORED_ROWS * padded + row] = rstd / scale;
}
% else:
// The operand's rows are x's columns, and `absmax` their largest magnitudes. A work-group of 256
// transposes 32 rows x 32 terms.
kernel void split_columns(global float *halves, global const float *x, global const float *absmax,
                          int rows, int depth, int stride) {
    local float transposed[32][33];
    const int id = get_local_id(0);
    const int first_row = get_group_id(1) * 32;
    const int first = get_group_id(0) * 32;
    const int row = first_row + id / 8;
    const int padded = DIVIDE_UP(depth, 32) * 32;
    const int k = id % 8 * 4;
    const float4 value = load(x + (first + id / 8) * stride + first_row + k,
                              first + id / 8 < depth ? rows - first_row - k : 0);
    transposed[k][id / 8] = value.x;
    transposed[k + 1][id / 8] = value.y;
    transposed[k + 2][id / 8] = value.z;
    transposed[k + 3][id / 8] = value.w;
    SYNC;
    if (row >= rows) return;
    const float scale = scale_for(absmax[row]);
    store_halves(vload4(0, transposed[id / 8] + k) * scale, halves, rows, padded, row, first + k);
    if (first + k == 0) halves[STORED_ROWS * padded + row] = 1 / scale;
}
% endif
