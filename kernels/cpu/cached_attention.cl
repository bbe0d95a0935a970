<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="cached" file="/include/cached_attention.cl"/>
<%namespace name="exponential" file="/cpu/softmax_exp.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## Attention over a KV cache, with keys along the lanes. A path's own keys come 16 at a time, as dot
## products. So does the history, for a lone path. For a tile of paths, which is a multiple of 6,
## it is two GEMMs.
${real.declare(16)}
${registers.declare()}
${exponential.declare()}
${teams.declare()}
#define DIM ${dim}
#define PATHS ${tile_paths}
#define KEY_VECTORS 4  // in a block of those GEMMs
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
    const real rescale = softmax_exp((real)(row_max[r] - new_max));
    const real weights = softmax_exp(score - new_max);
    row_max[r] = new_max;
    row_sum[r] = row_sum[r] * rescale + weights;
    real sums[CHUNKS] = {0};
    for (int lane = 0; lane < min(LANES, ${count} - first); lane++) {
        const int j = first + lane;
        EACH_CHUNK sums[c] += ((const float *)&weights)[lane] * CHUNK_OF(${value});
    }
    EACH_CHUNK mixed[r][c] = mixed[r][c] * rescale + sums[c];
</%def>

## The same step for every path at once, over a block of the history.
<%def name="absorb_block()">
    const int keys = min(KEY_VECTORS * LANES, past - first);
    real key_columns[CHUNKS * LANES][KEY_VECTORS];
    real values[KEY_VECTORS * LANES][CHUNKS];
    real p[PATHS][KEY_VECTORS];  // the scores, then their exponentials
    float rescales[PATHS];
    for (int v = 0; v < KEY_VECTORS; v++)
        for (int c = 0; c < CHUNKS; c++) {
            real square[LANES];
            UNROLL for (int lane = 0; lane < LANES; lane++) {
                const int j = min(first + v * LANES + lane, past - 1);
                square[lane] = CHUNK_OF(past_k + j * past_token);
            }
            transpose(square);
            UNROLL for (int d = 0; d < LANES; d++) key_columns[c * LANES + d][v] = square[d];
        }
    // Each GEMM fetches what the next one reads, which in a KV cache lies in one piece.
    const int pace = DIVIDE_UP(STRIP(CHUNKS) * LANES, DIVIDE_UP(count, 6));
    global const float *ahead = past_v + first * past_token;
    <%registers:multiply rows="count" vectors="KEY_VECTORS" depth="DIM"
                         a="((float *)queries[row])[k]" b="key_columns[k][vector]"
                         meanwhile="FETCH_AHEAD(ahead += pace);">
        p[row][vector] = (int)vector * LANES + LANE_INDEX < keys ? sum : -INFINITY;
    </%registers:multiply>
    for (int r = 0; r < count; r++) {
        real largest = row_max[r];
        UNROLL for (int v = 0; v < KEY_VECTORS; v++)
            largest = p[r][v] > largest ? p[r][v] : largest;
        const float new_max = lane_max(largest);
        rescales[r] = softmax_exp((real)(row_max[r] - new_max)).x;
        row_max[r] = new_max;
        row_sum[r] *= rescales[r];
        for (int v = 0; v < KEY_VECTORS; v++)
            row_sum[r] += p[r][v] = softmax_exp(p[r][v] - new_max);
    }
    for (int j = 0; j < keys; j++)
        EACH_CHUNK values[j][c] = CHUNK_OF(past_v + (first + j) * past_token);
    ahead = past_k + (first + keys) * past_token;
    <%registers:multiply rows="count" vectors="CHUNKS" depth="keys"
                         a="((float *)p[row])[k]" b="values[k][vector]"
                         meanwhile="FETCH_AHEAD(ahead += pace);">
        if (row < count) mixed[row][vector] = mixed[row][vector] * rescales[row] + sum;
    </%registers:multiply>
</%def>

kernel void ${name}(${cached.parameters()}) {
    ${cached.enter()}
    const int count = min(PATHS, paths - first_path);
    real queries[PATHS][CHUNKS];
    real mixed[PATHS][CHUNKS];
    real row_sum[PATHS];
    float row_max[PATHS];
    for (int r = 0; r < min(PATHS, DIVIDE_UP(count, 6) * 6); r++) {  // whole register tiles
        EACH_CHUNK {
            queries[r][c] = scale * CHUNK_OF(q + ROW(r) * q_row + head * DIM);
            mixed[r][c] = 0;
        }
        row_max[r] = -FLT_MAX;
        row_sum[r] = 0;
    }
% if tile_paths > 1:
    for (int first = 0; first < past; first += KEY_VECTORS * LANES) {
        ${absorb_block()}
    }
% else:
    for (int r = 0, first = 0; first < past; first += LANES) {
        ${absorb("past", "past_k + j * past_token", "past_v + j * past_token")}
    }
% endif
    for (int r = 0; r < count; r++) {
% if tile_paths > 1:
        for (int j = 0; j < min(stored, LANES); j++)
            EACH_CHUNK {
                FETCH_AHEAD(SLOT(own_k, r + 1, j) + c * LANES);
                FETCH_AHEAD(SLOT(own_v, r + 1, j) + c * LANES);
            }
% endif
        for (int first = 0; first < own; first += LANES) {
            ${absorb("own", "OWN_KEY(r, j)", "OWN_VALUE(r, j)")}
        }
        EACH_CHUNK store(mixed[r][c] / lane_sum(row_sum[r]), OUT(r) + c * LANES, DIM - c * LANES);
    }
    ${cached.store_new()}
}
