<%namespace name="real" file="/include/real.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
## GEMM on NVIDIA's FP16 tensor cores, at float32 accuracy: out = a·bᵀ as high·high + high·low +
## low·high, with both operands from split_halves.cl. A block is 32 terms of a row.
##
## A work-group makes TILE_ROWS x TILE_COLUMNS outputs, in warps of WARP_ROWS x 32. Axis 2 of the
## grid is split-K, with `split_blocks` blocks in each split.
${real.declare(2, aligned=whole_vectors)}
${warp.declare()}
${epilogue.declare(2)}
#define TILE_ROWS ${tile_rows}
#define TILE_COLUMNS ${tile_columns}
#define WARP_ROWS ${warp_rows}
#define STAGES ${stages}

// A tile's row is eight chunks of 16 bytes. The XOR swizzle spreads the same chunk of eight rows
// over all banks.
INLINE local float *chunk_of(local float *tile, int row, int chunk) {
    return tile + row * 32 + (chunk ^ row % 8) * 4;
}

INLINE float4 mma_fp16(uint4 a, uint2 b, float4 c) {
    ${warp.mma("m16n8k16", "f16")}
}

INLINE void start_copy(local float *tile, const int height, global const float *from,
                       int first, int limit, int blocks, bool valid) {
    UNROLL for (int turn = 0; turn < height * 8 / ${group}; turn++) {
        const uint row = get_local_id(0) / 8 + turn * ${group // 8};
        const uint chunk = get_local_id(0) % 8;
        copy_4(chunk_of(tile, row, chunk),
               from + (uint)(min(first + (int)row, limit - 1) * blocks * 32 + chunk * 4), valid);
    }
}

## Blocks past the end become zeros, so that the main loop has no branches.
<%def name="start_stage(slot, block)">
    const int from = (skipped + min(${block}, count - 1)) * 32;
    start_copy(ring[${slot}], TILE_ROWS, a + from, first_row, rows, blocks, ${block} < count);
    start_copy(ring[${slot}] + TILE_ROWS * 32, TILE_COLUMNS, b + from, first_column, columns,
               blocks, ${block} < count);
    COMMIT_COPIES;
</%def>

kernel void gemm_halves(global const float *a, global const float *b, int blocks, int split_blocks,
                        ${epilogue.parameters()}) {
    local float ring[STAGES][(TILE_ROWS + TILE_COLUMNS) * 32] __attribute__((aligned(128)));
    const int column_tiles = DIVIDE_UP(columns, TILE_COLUMNS);
    const int lane = get_local_id(0) % 32;
    const int first_column = get_group_id(0) % column_tiles * TILE_COLUMNS;
    const int first_row = get_group_id(0) / column_tiles * TILE_ROWS;
    const int warp_row = WARP / (TILE_COLUMNS / 32) * WARP_ROWS;
    const int warp_column = WARP % (TILE_COLUMNS / 32) * 32;
    const int skipped = get_group_id(2) * split_blocks;
    const int count = min(split_blocks, blocks - skipped);
    out += get_group_id(2) * rows * columns;
    float4 sums[WARP_ROWS / 16][4] = {0};

    UNROLL for (int stage = 0; stage < STAGES - 1; stage++) {
        ${start_stage("stage", "stage")}
    }
    int slot = 0;
    int free = STAGES - 1;
    for (int block = 0; block < count; block++) {
        AWAIT_COPIES(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        local float *a_tile = ring[slot];
        local float *b_tile = a_tile + TILE_ROWS * 32;
        UNROLL for (int chunk = 0; chunk < 4; chunk += 2) {  // 16 terms each
            uint2 right[2][4];  // [high, low][block of 8 columns]
            UNROLL for (int low = 0; low < 2; low++)
                UNROLL for (int n = 0; n < 4; n += 2) {
                    const int row = warp_column + 8 * n + lane % 8 + lane / 16 * 8;
                    const uint4 two =
                        ldmatrix(chunk_of(b_tile, row, 4 * low + chunk + lane / 8 % 2));
                    right[low][n] = two.lo;
                    right[low][n + 1] = two.hi;
                }
            UNROLL for (int m = 0; m < WARP_ROWS / 16; m++) {
                const int row = warp_row + 16 * m + lane % 16;
                const uint4 high = ldmatrix(chunk_of(a_tile, row, chunk + lane / 16));
                const uint4 low = ldmatrix(chunk_of(a_tile, row, 4 + chunk + lane / 16));
                // Tensor cores truncate as they add, so only a short sum may stay inside them.
                UNROLL for (int n = 0; n < 4; n++) {
                    float4 small = mma_fp16(low, right[0][n], ${"sums[m][n]" if short else 0});
                    small = mma_fp16(high, right[1][n], small);
                    sums[m][n] ${"=" if short else "+="} mma_fp16(high, right[0][n], small);
                }
            }
            // The tensor cores are busy now, so this is the time to start the next copies.
            if (chunk == 0) {
                ${start_stage("free", "block + STAGES - 1")}
            }
        }
        free = slot;
        slot = slot == STAGES - 1 ? 0 : slot + 1;
    }
    AWAIT_COPIES(0);
    global const float *a_factors = a + rows * blocks * 32;
    global const float *b_factors = b + columns * blocks * 32;
    const int top = first_row + warp_row;
    const int side = first_column + warp_column;
    <%warp:each_pair sums="sums" high="WARP_ROWS / 16" wide="4">
        ${epilogue.fetch("top + row", "side + column")}
        pair = pair * a_factors[inside_row] * load(b_factors + inside, count);
        ${epilogue.apply("pair")}
    </%warp:each_pair>
    <%warp:each_pair sums="sums" high="WARP_ROWS / 16" wide="4">
        ${epilogue.put("pair", "top + row", "side + column")}
    </%warp:each_pair>
}
