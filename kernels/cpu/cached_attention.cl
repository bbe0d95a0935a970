<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="cached" file="/include/cached_attention.cl"/>
## Attention over a KV cache. Keys come 16 at a time, and all paths of a tile use them while they
## are in the level-1 cache.
${real.declare(16)}
${teams.declare()}
#define DIM ${dim}
#define PATHS ${tile_paths}
#define CHUNKS DIVIDE_UP(DIM, LANES)
#define EACH_CHUNK UNROLL for (int c = 0; c < CHUNKS; c++)
#define CHUNK_OF(row) load((row) + c * LANES, DIM - c * LANES)

## One step of path r's online softmax, over the keys from `first`, which are expressions of j.
<%def name="absorb(count, key, value)">
    real scores[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        const int j = min(first + lane, ${count} - 1);
        scores[lane] = 0;
        EACH_CHUNK scores[lane] += queries[r][c] * CHUNK_OF(${key});
    }
    UNROLL for (int left = LANES / 2; left > 0; left /= 2)  // 16 horizontal sums, into one vector
        UNROLL for (int i = 0; i < LANES / 2; i++)
            if (i < left) scores[i] = ADD_PAIRS(scores[2 * i], scores[2 * i + 1]);
    const real score = first + LANE_INDEX < ${count} ? scores[0] : -INFINITY;
    const float new_max = fmax(row_max[r], lane_max(score));
    const real rescale = fast_exp((real)(row_max[r] - new_max));
    const real weights = fast_exp(score - new_max);
    row_max[r] = new_max;
    row_sum[r] = row_sum[r] * rescale + weights;
    real sums[CHUNKS] = {0};
    for (int lane = 0; lane < min(LANES, ${count} - first); lane++) {
        const int j = first + lane;
        EACH_CHUNK sums[c] += ((const float *)&weights)[lane] * CHUNK_OF(${value});
    }
    EACH_CHUNK mixed[r][c] = mixed[r][c] * rescale + sums[c];
</%def>

kernel void ${name}(${cached.parameters()}) {
    ${cached.enter()}
    const int count = min(PATHS, paths - first_path);
    real queries[PATHS][CHUNKS];
    real mixed[PATHS][CHUNKS];
    real row_sum[PATHS];
    float row_max[PATHS];
    for (int r = 0; r < count; r++) {
        EACH_CHUNK {
            queries[r][c] = scale * CHUNK_OF(q + ROW(r) * q_row + head * DIM);
            mixed[r][c] = 0;
        }
        row_max[r] = -FLT_MAX;
        row_sum[r] = 0;
    }
    for (int first = 0; first < past; first += LANES)
        for (int r = 0; r < count; r++) {
            ${absorb("past", "past_k + j * past_token", "past_v + j * past_token")}
        }
    for (int r = 0; r < count; r++) {
        for (int first = 0; first < own; first += LANES) {
            ${absorb("own", "OWN_KEY(r, j)", "OWN_VALUE(r, j)")}
        }
        EACH_CHUNK store(mixed[r][c] / lane_sum(row_sum[r]), OUT(r) + c * LANES, DIM - c * LANES);
    }
    ${cached.store_new()}
}
