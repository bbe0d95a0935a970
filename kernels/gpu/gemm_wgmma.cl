<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="halves" file="/include/halves.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
## The GEMM of gemm_halves.cl with Hopper's `wgmma`, in which four warps multiply their fragments of
## a by a whole tile of b in local memory. A warp has 16 rows of a, which go straight from global
## memory into registers and are split there. b comes from split_halves.cl in its `tiled` layout, so
## a tile's block of 32 terms is one bulk copy. That layout orders each 16 rows and terms so that a
## work-item's are four neighbours.
##
## Each of a work-group's TEAMS takes one block at a time, through a ring of its own. Axis 2 of the
## grid is split-K, with `split_blocks` in a split.
${real.declare(4, aligned=whole_vectors)}
${teams.declare()}
${warp.declare()}
${halves.declare()}
${epilogue.declare(4)}
#define HOPPER "//sm_90a "  // see runtime/drivers/nvidia.py
% if tile.registers:
#pragma max_registers ${tile.registers}
% endif
#define TILE_ROWS ${tile.rows}
#define TILE_COLUMNS ${tile.columns}
#define FOURS (TILE_COLUMNS / 16)  // of a row's sums, in one work-item
#define BATCH ${2 if tile.registers else "FOURS"}  // of those, whose epilogue fits the registers
#define STAGES ${tile.stages}
#define AHEAD ${tile.ahead}
#define TEAMS ${tile.teams}
#define TEAM_SIZE ${group // tile.teams}
#define MAX_POLLS (1 << 24)
#define ADDRESS(array) ((uint)(size_t)(array))
#define EACH_ROW UNROLL for (int lower = 0; lower < 2; lower++)
#define EACH_FOUR EACH_ROW UNROLL for (int n = 0; n < FOURS; n++)
#define SUM(e) sums[8 * n + (e) / 2 * 4 + 2 * lower + (e) % 2]  // in the order of `wgmma`

// `arrival` is a barrier in local memory, whose phase flips when all bytes are there.
INLINE void start_copy(local float *to, global const float *from, int bytes, local ulong *arrival) {
    asm volatile(HOPPER "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :: "r"(ADDRESS(arrival)), "r"(bytes) : "memory");
    asm volatile(HOPPER "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];"
                 :: "r"(ADDRESS(to)), "l"(from), "r"(bytes), "r"(ADDRESS(arrival)) : "memory");
}

INLINE void await_copy(local ulong *arrival, uint phase) {
    asm volatile(HOPPER "{ .reg .pred done, more; .reg .u32 polls; mov.u32 polls, 0; "
                 "POLL: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @done bra DONE; "
                 "add.u32 polls, polls, 1; setp.lt.u32 more, polls, %2; @more bra POLL; trap; "
                 "DONE: }" :: "r"(ADDRESS(arrival)), "r"(phase), "n"(MAX_POLLS) : "memory");
}

<%def name="copy_block(slot, block)">
    if (is_leader && ${block} < end_block)
        start_copy(ring[team][${slot}], b_tile + (${block}) * padded_columns * 32, tile_bytes,
                   &arrivals[team][${slot}]);
</%def>

<%def name="fetch_block(to, block)">
    EACH_ROW UNROLL for (int part = 0; part < 2; part++) {
        const int k = (${block}) * 32 + 16 * part;
        ${to}[lower][part] = k < end_term ? *(global const float4 *)(a_rows[lower] + k) : 0.0f;
    }
</%def>

## Fills split[high, low][part] from `terms`. Four work-items share a row. A row's scale falls
## whenever a block would overflow, and its sums so far follow, as in the online softmax.
<%def name="split_block(terms)">
    float absmax[2];
    EACH_ROW {
        const float4 four = fmax(fabs(${terms}[lower][0]), fabs(${terms}[lower][1]));
        absmax[lower] = fmax(fmax(four.x, four.y), fmax(four.z, four.w));
% if normalize:
    % for part in range(2):
        % for lane in "xyzw":
        squares[lower] += ${terms}[lower][${part}].${lane} * ${terms}[lower][${part}].${lane};
        % endfor
    % endfor
% endif
    }
    if (any_in_warp(fmax(absmax[0] * scales[0], absmax[1] * scales[1]) > MAX_SCALED))
        EACH_ROW {
            const float largest = team_max(absmax[lower], 4, 0);
            const float scale = largest * scales[lower] > MAX_SCALED ? scale_for(largest)
                                                                     : scales[lower];
            const float shrink = scale * inverse_of(scales[lower]);
            scales[lower] = scale;
            UNROLL for (int n = 0; n < FOURS; n++)
                UNROLL for (int e = 0; e < 4; e++) SUM(e) *= shrink;
        }
    uint split[2][2][4];
    EACH_ROW UNROLL for (int part = 0; part < 2; part++) {
        const float4 scaled = ${terms}[lower][part] * scales[lower];
        const uint4 both = (uint4)(halves_of(scaled.lo), halves_of(scaled.hi));
        split[0][part][lower] = both.x;
        split[1][part][lower] = both.y;
        split[0][part][2 + lower] = both.z;
        split[1][part][2 + lower] = both.w;
    }
</%def>

## Adds split·bᵀ to the sums. The caller's body runs meanwhile.
<%def name="multiply_block()">
    <%
        meanwhile = capture(caller.body)
        count = tile.columns // 2
        operands = ", ".join(f"%{n}" for n in range(count))
        held = ", ".join(f'"+f"(sums[{n}])' for n in range(count))
    %>
    // Its address in units of 16 bytes; 1024 bytes for eight rows; the swizzle of 128 bytes.
    const ulong described =
        ADDRESS(ring[team][slot]) >> 4 & 0x3fff | 1ul << 16 | 64ul << 32 | 1ul << 62;
    asm volatile(HOPPER "wgmma.fence.sync.aligned;" : ${held} :: "memory");
% for part in range(2):
    % for a_low, b_low in [(1, 0), (0, 1), (0, 0)]:
    asm volatile(HOPPER "wgmma.mma_async.sync.aligned.m64n${tile.columns}k16.f32.f16.f16 "
                 "{${operands}}, {${", ".join(f"%{count + n}" for n in range(4))}}, %${count + 4}, "
                 "1, 1, 1, 0;"
                 : ${held}
                 : ${", ".join(f'"r"(split[{a_low}][{part}][{n}])' for n in range(4))},
                   "l"(described + ${4 * b_low + 2 * part}) : "memory");
    % endfor
% endfor
    asm volatile(HOPPER "wgmma.commit_group.sync.aligned;" ::: "memory");
    ${meanwhile}
    asm volatile(HOPPER "wgmma.wait_group.sync.aligned 0;" : ${held} :: "memory");
</%def>

## Moves the sums to the totals, at their true size.
<%def name="flush()">
    EACH_FOUR {
        totals[lower][n] += (float4)(SUM(0), SUM(1), SUM(2), SUM(3)) * inverse_of(scales[lower]);
        UNROLL for (int e = 0; e < 4; e++) SUM(e) = 0;
    }
</%def>

## The first team takes the others' totals.
<%def name="add_teams()">
    local float4 (*handed)[2 * FOURS + 1][TEAM_SIZE] = (local void *)ring;
    SYNC;
    if (team > 0) {
        EACH_FOUR handed[team - 1][lower * FOURS + n][item] = totals[lower][n];
        handed[team - 1][2 * FOURS][item].lo = vload2(0, squares);
    }
    SYNC;
    if (team > 0) return;
    UNROLL for (int other = 0; other < TEAMS - 1; other++) {
        EACH_FOUR totals[lower][n] += handed[other][lower * FOURS + n][item];
        squares[0] += handed[other][2 * FOURS][item].x;
        squares[1] += handed[other][2 * FOURS][item].y;
    }
</%def>

kernel void gemm_wgmma(global const float *a, global const float *b, int a_stride, int depth,
                       int split_blocks, float eps, ${epilogue.parameters()}) {
    local float ring[TEAMS][STAGES][TILE_COLUMNS * 32] __attribute__((aligned(1024)));
    local ulong arrivals[TEAMS][STAGES];
    const uint column_tiles = DIVIDE_UP(columns, TILE_COLUMNS);
    const int item = (uint)get_local_id(0) % TEAM_SIZE;
    const int team = ${"(uint)get_local_id(0) / TEAM_SIZE" if tile.teams > 1 else 0};
    const bool is_leader = item == 0;
    const int first_column = (uint)get_group_id(0) % column_tiles * TILE_COLUMNS;
    const int top = (uint)get_group_id(0) / column_tiles * TILE_ROWS + item / 32 * 16 + QUAD;
    const int side = first_column + 2 * PAIR;
    const int blocks = DIVIDE_UP(depth, 32);
    const int first_block = get_group_id(2) * split_blocks + team;
    const int end_block = min(first_block - team + split_blocks, blocks);
    const int end_term = min(32 * end_block, depth) - 2 * PAIR;
    const int padded_columns = DIVIDE_UP(columns, 16) * 16;
    const int tile_bytes = min(TILE_COLUMNS, padded_columns - first_column) * 128;
    global const float *b_tile = b + first_column * 32;
    global const float *column_factors = b + blocks * padded_columns * 32;
    global const float *a_rows[2];
    EACH_ROW a_rows[lower] = a + min(top + 8 * lower, rows - 1) * a_stride + 2 * PAIR;
    out += get_group_id(2) * rows * columns;

    float4 terms[AHEAD][2][2];
    UNROLL for (int turn = 0; turn < AHEAD; turn++) {
        ${fetch_block("terms[turn]", "first_block + turn * TEAMS")}
    }
    if (is_leader) {
        UNROLL for (int slot = 0; slot < STAGES; slot++)
            asm volatile(HOPPER "mbarrier.init.shared.b64 [%0], 1;"
                         :: "r"(ADDRESS(&arrivals[team][slot])) : "memory");
        asm volatile(HOPPER "fence.proxy.async.shared::cta;" ::: "memory");
    }
    UNROLL for (int slot = 0; slot < STAGES - 1; slot++) {
        ${copy_block("slot", "first_block + slot * TEAMS")}
    }
    if (item < TILE_COLUMNS / 8) {  // the epilogue would wait for these
        const int column = min(first_column + 8 * item, columns - 1);
% for name in ["column_factors", *["bias"] * with_bias]:
        asm volatile("prefetch.global.L2 [%0];" :: "l"(${name} + column));
% endfor
    }
    SYNC;

    float sums[8 * FOURS] = {0};
    float4 totals[2][FOURS];
    EACH_FOUR totals[lower][n] = -0.0f;  // unlike +0, adding to it compiles to nothing
    float squares[2] = {0};
    float scales[2] = {scale_for(0), scale_for(0)};
    int slot = 0;
    int free = STAGES - 1;
    uint phase = 0;
    #pragma unroll 1
    for (int first = first_block; first < end_block; first += AHEAD * TEAMS) {
% for turn in range(tile.ahead):
        if (first + ${turn} * TEAMS < end_block) {
            const int block = first + ${turn} * TEAMS;
            ${split_block(f"terms[{turn}]")}
            ${fetch_block(f"terms[{turn}]", "block + AHEAD * TEAMS")}
            await_copy(&arrivals[team][slot], phase);
            <%self:multiply_block>
                // All the team's warps are past the block before, so its slot is free.
                asm volatile("bar.sync %0, %1;" :: "r"(1 + team), "n"(TEAM_SIZE) : "memory");
                ${copy_block("free", "block + (STAGES - 1) * TEAMS")}
            </%self:multiply_block>
            free = slot;
            phase ^= slot == STAGES - 1;
            slot = slot == STAGES - 1 ? 0 : slot + 1;
        }
% endfor
% if not short:
        // Tensor cores truncate as they add, so only a short sum may stay inside them.
        if ((uint)(first - first_block) / (AHEAD * TEAMS) % (8 / AHEAD) == 8 / AHEAD - 1) {
            ${flush()}
        }
% endif
    }
    ${flush()}
% if tile.teams > 1:
    ${add_teams()}
% endif

    float row_factors[2] = {1, 1};
% if normalize:
    EACH_ROW row_factors[lower] = rsqrt(team_sum(squares[lower], 4, 0) / depth + eps);
% endif
    UNROLL for (int batch = 0; batch < FOURS; batch += BATCH) {
        EACH_ROW UNROLL for (int n = batch; n < batch + BATCH; n++) {
            ${epilogue.fetch("top + 8 * lower", "side + 16 * n")}
            const float4 factors = load(column_factors + inside, count);
            totals[lower][n] = totals[lower][n] * row_factors[lower] * factors;
            ${epilogue.apply("totals[lower][n]")}
        }
        EACH_ROW UNROLL for (int n = batch; n < batch + BATCH; n++) {
            ${epilogue.put("totals[lower][n]", "top + 8 * lower", "side + 16 * n", 4)}
        }
    }
}
