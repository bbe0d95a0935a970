<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="halves" file="/include/halves.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
## GEMM on NVIDIA's FP16 tensor cores, at float32 accuracy: out = a·bᵀ as high·high + high·low +
## low·high. A block is 32 terms of a row. b comes from split_halves.cl, and so does a unless it is
## `raw`. A raw a is split in registers, which saves a launch and a pass through memory. With
## `normalize`, its rows are scaled to a unit root mean square.
##
## A work-group makes TILE_ROWS x TILE_COLUMNS outputs. Each of its TEAMS takes one block at a time,
## in warps of HIGH x WIDE fragments. Axis 2 of the grid is split-K, with `split_blocks` in a split.
${real.declare(2, aligned=whole_vectors)}
${teams.declare()}
${warp.declare()}
${halves.declare()}
${epilogue.declare(2)}
#define TILE_ROWS ${tile.rows}
#define TILE_COLUMNS ${tile.columns}
#define HIGH ${tile.warp_rows // 16}
#define WIDE ${tile.warp_columns // 8}
#define STAGES ${tile.stages}
#define TEAMS ${tile.teams}
#define TEAM_SIZE ${group // tile.teams}

// A tile's row is eight chunks of 16 bytes. The XOR swizzle spreads the chunks that are read
// together over all banks: one of eight rows for halves, and two of four rows for raw floats.
INLINE local float *chunk_of(local float *tile, int row, int chunk, const bool is_raw) {
    return tile + row * 32 + (chunk ^ (is_raw ? row % 4 * 2 : row % 8)) * 4;
}

INLINE float4 mma_fp16(uint4 a, uint2 b, float4 c) {
    ${warp.mma("m16n8k16", "f16")}
}

// Terms from `end` on become zeros, so that the main loop has no branches.
INLINE void start_copy(local float *tile, const int height, const bool is_raw,
                       global const float *from, int first, int limit, int stride, int k, int end) {
    const uint chunk = get_local_id(0) % 8;
    k += chunk * 4;
    UNROLL for (int turn = 0; turn < height * 8 / TEAM_SIZE; turn++) {
        const uint row = get_local_id(0) % TEAM_SIZE / 8 + turn * (TEAM_SIZE / 8);
        copy_4(chunk_of(tile, row, chunk, is_raw),
               from + (uint)(min(first + (int)row, limit - 1) * stride + min(k, end - 4)), k < end);
    }
}

<%def name="start_stage(slot, step)">
    const int k = (first_block + (${step}) * TEAMS + team) * 32;
    start_copy(ring[${slot}][team], TILE_ROWS, ${int(raw)}, a, first_row, rows, a_stride, k,
               ${"min(end, depth)" if raw else "end"});
    start_copy(ring[${slot}][team] + TILE_ROWS * 32, TILE_COLUMNS, false, b, first_column, columns,
               blocks * 32, k, end);
    COMMIT_COPIES;
</%def>

## Fills split[m] from raw floats. Four work-items share a row. A row's scale falls whenever a block
## would overflow, and its sums so far follow, as in the online softmax.
<%def name="split_fragments()">
    float2 pairs[2][4];
    float absmax[2] = {0};
    UNROLL for (int lower = 0; lower < 2; lower++)
        UNROLL for (int i = 0; i < 4; i++) {
            const int row = warp_row + 16 * m + 8 * lower + QUAD;
            local float *chunk = chunk_of(a_tile, row, 2 * i + PAIR / 4, true);
            const float2 x = *(local float2 *)(chunk + PAIR % 4);
            pairs[lower][i] = x;
            absmax[lower] = fmax(absmax[lower], fmax(fabs(x.x), fabs(x.y)));
% if normalize:
            squares[m][lower] = fma(x.x, x.x, fma(x.y, x.y, squares[m][lower]));
% endif
        }
    if (any_in_warp(fmax(absmax[0] * scales[m][0], absmax[1] * scales[m][1]) > MAX_SCALED)) {
        float shrink[2];
        UNROLL for (int lower = 0; lower < 2; lower++) {
            const float scale = fmin(scale_for(team_max(absmax[lower], 4, 0)), scales[m][lower]);
            shrink[lower] = scale * inverse_of(scales[m][lower]);
            scales[m][lower] = scale;
        }
        UNROLL for (int n = 0; n < WIDE; n++) sums[m][n] *= vload2(0, shrink).xxyy;
    }
    UNROLL for (int lower = 0; lower < 2; lower++)
        UNROLL for (int i = 0; i < 4; i++) {
            const uint2 both = halves_of(pairs[lower][i] * scales[m][lower]);
            split[m][0][i / 2][i % 2 * 2 + lower] = both.x;
            split[m][1][i / 2][i % 2 * 2 + lower] = both.y;
        }
</%def>

## Adds one part of a block to four columns of fragments, from `first` on.
<%def name="multiply_fragments()">
    uint2 right[2][4];  // [high, low][fragment]
    UNROLL for (int low = 0; low < 2; low++)
        UNROLL for (int n = 0; n < 4; n += 2) {
            const int row = warp_column + 8 * (first + n) + lane % 8 + lane / 16 * 8;
            const uint4 two = ldmatrix(chunk_of(b_tile, row, 4 * low + 2 * part + lane / 8 % 2, 0));
            right[low][n] = two.lo;
            right[low][n + 1] = two.hi;
        }
    UNROLL for (int m = 0; m < HIGH; m++) {
% if raw:
        const uint4 high = vload4(0, split[m][0][part]);
        const uint4 low = vload4(0, split[m][1][part]);
% else:
        const int row = warp_row + 16 * m + lane % 16;
        const uint4 high = ldmatrix(chunk_of(a_tile, row, 2 * part + lane / 16, 0));
        const uint4 low = ldmatrix(chunk_of(a_tile, row, 4 + 2 * part + lane / 16, 0));
% endif
        // Tensor cores truncate as they add, so only a short sum may stay inside them.
        UNROLL for (int n = 0; n < 4; n++) {
            float4 small = mma_fp16(low, right[0][n], ${"sums[m][first + n]" if short else 0});
            small = mma_fp16(high, right[1][n], small);
            sums[m][first + n] ${"=" if short else "+="} mma_fp16(high, right[0][n], small);
        }
    }
</%def>

## The first team takes the others' sums.
<%def name="add_teams()">
    local float4 *handed = (local float4 *)ring + get_local_id(0) % TEAM_SIZE;
    SYNC;
    if (team > 0)
        UNROLL for (int m = 0; m < HIGH; m++) {
            local float4 *to = handed + ((team - 1) * HIGH + m) * (WIDE + 1) * TEAM_SIZE;
            UNROLL for (int n = 0; n < WIDE; n++) to[n * TEAM_SIZE] = sums[m][n];
            to[WIDE * TEAM_SIZE].lo = (float2)(squares[m][0], squares[m][1]);
        }
    SYNC;
    if (team > 0) return;
    UNROLL for (int other = 0; other < TEAMS - 1; other++)
        UNROLL for (int m = 0; m < HIGH; m++) {
            local float4 *from = handed + (other * HIGH + m) * (WIDE + 1) * TEAM_SIZE;
            UNROLL for (int n = 0; n < WIDE; n++) sums[m][n] += from[n * TEAM_SIZE];
            squares[m][0] += from[WIDE * TEAM_SIZE].x;
            squares[m][1] += from[WIDE * TEAM_SIZE].y;
        }
</%def>

kernel void gemm_halves(global const float *a, global const float *b, int a_stride, int depth,
                        int split_blocks, float eps, ${epilogue.parameters()}) {
    local float ring[STAGES][TEAMS][(TILE_ROWS + TILE_COLUMNS) * 32]
        __attribute__((aligned(128)));
    const int column_tiles = DIVIDE_UP(columns, TILE_COLUMNS);
    const int lane = get_local_id(0) % 32;
    const int team = ${"get_local_id(0) / TEAM_SIZE" if tile.teams > 1 else 0};
    const int first_column = (int)get_group_id(0) % column_tiles * TILE_COLUMNS;
    const int first_row = (int)get_group_id(0) / column_tiles * TILE_ROWS;
    const int own_warp = get_local_id(0) % TEAM_SIZE / 32;
    const int warp_row = own_warp / (TILE_COLUMNS / 8 / WIDE) * 16 * HIGH;
    const int warp_column = own_warp % (TILE_COLUMNS / 8 / WIDE) * 8 * WIDE;
    const int blocks = DIVIDE_UP(depth, 32);
    const int first_block = get_group_id(2) * split_blocks;
    const int end = min(first_block + split_blocks, blocks) * 32;
    out += get_group_id(2) * rows * columns;
    float4 sums[HIGH][WIDE] = {0};
    float squares[HIGH][2] = {0};
    float scales[HIGH][2];
    UNROLL for (int m = 0; m < HIGH; m++) scales[m][0] = scales[m][1] = scale_for(0);

    UNROLL for (int stage = 0; stage < STAGES - 1; stage++) {
        ${start_stage("stage", "stage")}
    }
    global const float *column_factors = b + columns * blocks * 32;
    if (get_local_id(0) < TILE_COLUMNS / 8) {  // the epilogue would wait for these
        const int column = min(first_column + 8 * (int)get_local_id(0), columns - 1);
% for name in ["column_factors", *["bias"] * with_bias]:
        asm volatile("prefetch.global.L2 [%0];" :: "l"(${name} + column));
% endfor
    }
    int slot = 0;
    int free = STAGES - 1;
    for (int turn = 0; turn < DIVIDE_UP(end / 32 - first_block, TEAMS); turn++) {
        AWAIT_COPIES(STAGES - 2);
        SYNC;
        local float *a_tile = ring[slot][team];
        local float *b_tile = a_tile + TILE_ROWS * 32;
% if raw:
        uint split[HIGH][2][2][4];  // [fragment][high, low][part][register]
        UNROLL for (int m = 0; m < HIGH; m++) {
            ${split_fragments()}
        }
% endif
        UNROLL for (int part = 0; part < 2; part++) {  // 16 terms each
            UNROLL for (int first = 0; first < WIDE; first += 4) {
                ${multiply_fragments()}
            }
            // The tensor cores are busy now, so this is the time to start the next copies.
            if (part == 0) {
                ${start_stage("free", "turn + STAGES - 1")}
            }
        }
        free = slot;
        slot = slot == STAGES - 1 ? 0 : slot + 1;
    }
    AWAIT_COPIES(0);
% if raw:
    <%warp:each_pair sums="sums" high="HIGH" wide="WIDE">
        pair *= inverse_of(scales[m][lower]);
    </%warp:each_pair>
% endif
% if tile.teams > 1:
    ${add_teams()}
% endif

    const int top = first_row + warp_row;
    const int side = first_column + warp_column;
    float row_factors[HIGH][2];
    UNROLL for (int m = 0; m < HIGH; m++)
        UNROLL for (int lower = 0; lower < 2; lower++)
% if not raw:
            row_factors[m][lower] =
                a[rows * a_stride + min(top + 16 * m + 8 * lower + QUAD, rows - 1)];
% elif normalize:
            row_factors[m][lower] = rsqrt(team_sum(squares[m][lower], 4, 0) / depth + eps);
% else:
            row_factors[m][lower] = 1;
% endif
    <%warp:each_pair sums="sums" high="HIGH" wide="WIDE">
        ${epilogue.fetch("top + row", "side + column")}
        pair = pair * row_factors[m][lower] * load(column_factors + inside, count);
        ${epilogue.apply("pair")}
    </%warp:each_pair>
    <%warp:each_pair sums="sums" high="HIGH" wide="WIDE">
        ${epilogue.put("pair", "top + row", "side + column")}
    </%warp:each_pair>
}
