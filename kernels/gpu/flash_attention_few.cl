<%namespace name="softmax_parts" file="/include/softmax_parts.cl"/>
<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
## The forward pass of flash attention on NVIDIA's tensor cores, for too few queries to fill the
## device, such as one sequence's. A work-group has only 16, and its warps share out the keys: each
## takes 16 of every TILE, straight from global memory into fragments, and runs an online softmax of
## its own. They merge at the end.

<%def name="declare()">
${real.declare(4, aligned=True)}
${teams.declare()}
${warp.declare()}
${attention.declare(4)}
#define BLOCK 16
#define TILE ${tile}
#define WARPS ${group // 32}
#define KEY_CHUNKS DIVIDE_UP(DIM, 16)
#define VALUE_CHUNKS DIVIDE_UP(DIM, 32)
</%def>

<%def name="forward()">
    local float4 warp_output[WARPS][BLOCK][8 * VALUE_CHUNKS + 1];
    local float2 warp_softmax[WARPS][BLOCK];  // row maximum and row sum
    local float *no_scratch = 0;  // the four work-items of a row exchange by shuffles
    // Late queries first: under a causal mask they take longest.
    const int first_query = (blocks - 1 - task % blocks) * BLOCK;
    const int end_query = min(first_query + BLOCK, queries);
    const int4 query = first_query + QUAD + (int4)(0, 0, 8, 8);
    const int4 start = (int2)(branch_start(query.x, shared, branch),
                              branch_start(query.z, shared, branch)).xxyy;
    float4 left[KEY_CHUNKS][2];
    UNROLL for (int c = 0; c < KEY_CHUNKS; c++) {
        const float4 upper = QUERY(0, query.x, 16 * c + 2 * PAIR);
        const float4 lower = QUERY(0, query.z, 16 * c + 2 * PAIR);
        left[c][0] = (float4)(upper.x, lower.x, upper.y, lower.y);
        left[c][1] = (float4)(upper.z, lower.z, upper.w, lower.w);
    }
    // output[c][e] holds the dimensions 32 * c + 4 * PAIR + e, and those four further on.
    float4 output[VALUE_CHUNKS][4] = {0};
    float4 sums = 0;  // this work-item's terms of its two rows' sums
    float2 row_max = INITIAL_MAX;

    ${attention.each_key_tile()} {
        const int first = first_key + 16 * WARP;
        if (first >= end_key) continue;
        float4 key_terms[2][KEY_CHUNKS];
        float4 value_terms[2][VALUE_CHUNKS][2];
        UNROLL for (int n = 0; n < 2; n++)
            UNROLL for (int c = 0; c < KEY_CHUNKS; c++)
                key_terms[n][c] = KEY(0, first + 8 * n + QUAD, 16 * c + 2 * PAIR);
        UNROLL for (int n = 0; n < 2; n++)
            UNROLL for (int c = 0; c < VALUE_CHUNKS; c++)
                UNROLL for (int i = 0; i < 2; i++)
                    value_terms[n][c][i] = VALUE(first + 8 * n + PAIR + i, 32 * c + 4 * QUAD);

        float4 p[2] = {0};  // the scores, then their exponentials
        UNROLL for (int n = 0; n < 2; n++) {
            UNROLL for (int c = 0; c < KEY_CHUNKS; c++) {
                p[n] += mma_3xtf32(left[c][0], key_terms[n][c].lo);
                p[n] += mma_3xtf32(left[c][1], key_terms[n][c].hi);
            }
            const int4 key = first + 8 * n + PAIR + (int4)(0, 1, 0, 1);
            p[n] = p[n] * scale + (float2)(KEY_OFFSET(key.x, 0), KEY_OFFSET(key.y, 0)).xyxy;
% if causal:
            p[n] = IS_VISIBLE(key, query, start) ? p[n] : -INFINITY;
% endif
        }
        const float4 tile_max = fmax(p[0], p[1]);
        const float2 old_max = row_max;
        row_max.x = team_max(fmax(row_max.x, fmax(tile_max.x, tile_max.y)), 4, no_scratch);
        row_max.y = team_max(fmax(row_max.y, fmax(tile_max.z, tile_max.w)), 4, no_scratch);
        const float4 rescale = fast_exp((old_max - row_max).xxyy);
        UNROLL for (int n = 0; n < 2; n++) p[n] = fast_exp(p[n] - row_max.xxyy);
        sums = sums * rescale + (p[0] + p[1]);
        UNROLL for (int c = 0; c < VALUE_CHUNKS; c++) {
            UNROLL for (int e = 0; e < 4; e++) output[c][e] *= rescale;
            UNROLL for (int n = 0; n < 2; n++) {
                const float4 one = value_terms[n][c][0];
                const float4 two = value_terms[n][c][1];
% for e, lane in enumerate("xyzw"):
                output[c][${e}] += mma_3xtf32(p[n].xzyw, (float2)(one.${lane}, two.${lane}));
% endfor
            }
        }
    }

    const float2 row_sum = (float2)(team_sum(sums.x + sums.y, 4, no_scratch),
                                    team_sum(sums.z + sums.w, 4, no_scratch));
    UNROLL for (int c = 0; c < VALUE_CHUNKS; c++) {
% for at, lane in enumerate("xyzw"):
        warp_output[WARP][QUAD + ${at // 2 * 8}][8 * c + PAIR + ${at % 2}] =
            (float4)(${", ".join(f"output[c][{e}].{lane}" for e in range(4))});
% endfor
    }
    if (PAIR == 0) {
        warp_softmax[WARP][QUAD] = (float2)(row_max.x, row_sum.x);
        warp_softmax[WARP][QUAD + 8] = (float2)(row_max.y, row_sum.y);
    }
    SYNC;
    SPREAD(piece, (end_query - first_query) * (DIM / 4)) {
        const int row = piece / (DIM / 4);
        const int d = piece % (DIM / 4) * 4;
        ${softmax_parts.merge("WARPS", "warp_softmax[n][row]", "warp_output[n][row][d / 4]")}
        store(merged * INVERSE(merged_sum), out + DENSE_ROW(queries, first_query + row) + d, 4);
        if (d == 0 && logsumexp) logsumexp[first_query + row] = LOGSUMEXP(merged_max, merged_sum);
    }
</%def>
