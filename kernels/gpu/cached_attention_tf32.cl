<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
<%namespace name="cached" file="/include/cached_attention.cl"/>
## Attention over a KV cache on NVIDIA's tensor cores. Each warp runs an online softmax of its own
## for up to eight paths, over blocks of eight keys that go straight from global memory into
## fragments. The next block's loads start as soon as the registers are free.
##
## A fragment has 16 rows, and a path takes two: row QUAD for the high part of its operand, and row
## QUAD + 8 for the low part. So two products give float32's accuracy.
<% merging.allow("persistent") %>
<% merging.defines(macros="DIM PATHS WARPS KEY_CHUNKS VALUE_CHUNKS KEY_TERMS STRIDE EXP") %>
<% merging.defines(functions="high_and_low multiply of_quad from_cache") %>
${real.declare(4, aligned=True)}
${teams.declare()}
${warp.declare()}
#define DIM ${dim}
#define PATHS ${tile_paths}
#define WARPS ${group // 32}
#define KEY_CHUNKS DIVIDE_UP(DIM, 16)
#define VALUE_CHUNKS DIVIDE_UP(DIM, 32)
#define KEY_TERMS(c) (16 * (c) + 16 <= DIM ? 4 : DIM - 16 * (c) - 2 * PAIR)
#define STRIDE (8 * WARPS * SPLITS)  // from one of a warp's blocks to its next
#define EXP(v) fast_exp((real)(v)).x

INLINE uint4 high_and_low(float2 x) {
    const uint2 high = as_uint2(x) & 0xffffe000u;
    const uint2 low = as_uint2(x - as_float2(high));
    return (uint4)(high.x, low.x, high.y, low.y);
}

INLINE float4 multiply(uint4 a, float2 b, float4 sums) {
    const uint4 parts = high_and_low(b);
    return mma_tf32(a, parts.even, mma_tf32(a, parts.odd, sums));
}

// A cache that `streams` is too large to stay in L2. Read as usual, it would push out all else.
INLINE float4 from_cache(global const float *from, int count) {
% if streams:
    float x = 0, y = 0, z = 0, w = 0;
    if (count > 0)
        asm volatile("ld.global.cs.v4.f32 {%0, %1, %2, %3}, [%4];"
                     : "=f"(x), "=f"(y), "=f"(z), "=f"(w) : "l"(from));
    return (float4)(x, y, z, w);
% else:
    return load(from, count);
% endif
}

// The address that the work-items of `quad` hold.
INLINE global const float *of_quad(global const float *address, int quad) {
    uint2 halves = as_uint2((ulong)address);
    % for half in "xy":
    uint ${half} = halves.${half};
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(${half}) : "r"(4 * quad));
    % endfor
    return (global const float *)as_ulong((uint2)(x, y));
}

## A quad loads one key of the block.
<%def name="fetch_keys(key)">
    const int j = ${key};
    global const float *key = KEY(j) + 2 * PAIR;
    value = VALUE(j);
    UNROLL for (int c = 0; c < KEY_CHUNKS; c++) keys[c] = from_cache(key + 16 * c, KEY_TERMS(c));
</%def>

<%def name="fetch_values()">
    UNROLL for (int i = 0; i < 2; i++) {
        global const float *from = of_quad(value, PAIR + i) + 4 * QUAD;
        UNROLL for (int c = 0; c < VALUE_CHUNKS; c++)
            values[c][i] =
                from_cache(from + 32 * c, 32 * c + 32 <= DIM ? 4 : DIM - 32 * c - 4 * QUAD);
    }
</%def>

kernel void ${name}(${cached.parameters()}) {
    ${merging.local_array("float4", "team_mixed", "PATHS", "WARPS", "8 * VALUE_CHUNKS")}
    ${merging.local_array("float2", "team_softmax", "PATHS", "WARPS")}  // row maximum and row sum
    ${cached.enter(counts=False)}
    ${cached.key_list()}
    local float *no_scratch = 0;  // the four work-items of a row exchange by shuffles
    const int start = 8 * (get_group_id(1) * WARPS + WARP);
    float4 keys[KEY_CHUNKS];
    float4 values[VALUE_CHUNKS][2];
    global const float *value;
    // The first block loads as if every slot were filled, so that it need not wait for `step`.
    if (start + 8 <= past + slots * PATHS) {
        const int stored = INT_MAX;
        ${fetch_keys("start + QUAD")}
        ${fetch_values()}
    }
    global const float *query = q + ROW(QUAD) * q_row + head * DIM + 2 * PAIR;
    ${merging.wait_for("q new_k new_v")}

    ${cached.count_own()}
    const int total = past + own * PATHS;
    bool is_loaded = start + 8 <= past + stored * PATHS;
    if (get_group_id(1) == SPLITS - 1) { ${cached.store_new()} }
    float4 mixed[VALUE_CHUNKS][2] = {0};  // path QUAD's terms from 32 * c + 4 * PAIR on
    float row_max = -FLT_MAX;
    float row_sum = 0;
    // If the first block held empty slots, a turn before it only loads it again.
    for (int first = is_loaded ? start : start - STRIDE; first < total; first += STRIDE) {
        float4 products = 0;
        if (is_loaded) {
            float4 more = 0;
            UNROLL for (int c = 0; c < KEY_CHUNKS; c++) {
                // Read anew for each block: the queries' parts would fill the registers.
                const float4 terms = load(query + 16 * c, KEY_TERMS(c));
                products = multiply(high_and_low(terms.lo), keys[c].lo, products);
                more = multiply(high_and_low(terms.hi), keys[c].hi, more);
            }
            products += more;
        }
        const bool has_next = first + STRIDE < total;
        if (has_next) {  // past the end it repeats the last key, which SEES masks
            ${fetch_keys("min(first + STRIDE + QUAD, total - 1)")}
        }
        if (is_loaded) {
            float2 scores = (products.lo + products.hi) * scale;
            scores.x = SEES(QUAD, first + PAIR) ? scores.x : -INFINITY;
            scores.y = SEES(QUAD, first + PAIR + 1) ? scores.y : -INFINITY;
            const float new_max = team_max(fmax(row_max, fmax(scores.x, scores.y)), 4, no_scratch);
            const float rescale = EXP(row_max - new_max);
            const float2 weights = (float2)(EXP(scores.x - new_max), EXP(scores.y - new_max));
            row_max = new_max;
            row_sum = row_sum * rescale + (weights.x + weights.y);
            const uint4 left = high_and_low(weights);
            UNROLL for (int c = 0; c < VALUE_CHUNKS; c++) {
                const float4 one = values[c][0];
                const float4 two = values[c][1];
% for lane in "xyzw":
                const float4 ${lane} = multiply(left, (float2)(one.${lane}, two.${lane}), 0);
% endfor
                mixed[c][0] = mixed[c][0] * rescale + (float4)(x.x, y.x, z.x, w.x)
                            + (float4)(x.z, y.z, z.z, w.z);
                mixed[c][1] = mixed[c][1] * rescale + (float4)(x.y, y.y, z.y, w.y)
                            + (float4)(x.w, y.w, z.w, w.w);
            }
        }
        if (has_next) { ${fetch_values()} }
        is_loaded = true;
    }
    row_sum = team_sum(row_sum, 4, no_scratch);
    if (QUAD < PATHS) {
        UNROLL for (int c = 0; c < VALUE_CHUNKS; c++)
            UNROLL for (int i = 0; i < 2; i++)
                team_mixed[QUAD][WARP][8 * c + PAIR + i] = mixed[c][i];
        if (PAIR == 0) team_softmax[QUAD][WARP] = (float2)(row_max, row_sum);
    }
    SYNC;
    ${cached.merge_teams("WARPS")}
}
