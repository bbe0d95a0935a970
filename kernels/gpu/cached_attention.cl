<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="cached" file="/include/cached_attention.cl"/>
## Attention over a KV cache on any GPU, BLOCK keys at a time. Each stage of a block deals out the
## work-items anew, so that nothing is summed across them but by local memory:
##
##   products   READERS work-items share a key, and multiply their terms with each query's
##   weights    one work-item for each path and key takes a step of the online softmax
##   mixing     a team of TEAM shares a value, and each team takes four of the block's
##
## The next block's loads start as soon as the registers are free.
<% merging.allow("persistent") %>
<% merging.defines(macros="DIM PATHS TEAM TEAMS READERS BLOCK CHUNKS EACH_CHUNK EACH_PATH EXP") %>
${real.declare(4, aligned=aligned)}
${teams.declare()}
#define DIM ${dim}
#define PATHS ${tile_paths}
#define TEAM ${team}
#define TEAMS ${group // team}
#define READERS (TEAM / 4)
#define BLOCK (4 * TEAMS)
#define CHUNKS DIVIDE_UP(DIM, 4 * TEAM)
#define EACH_CHUNK UNROLL for (int c = 0; c < CHUNKS; c++)
#define EACH_PATH UNROLL for (int r = 0; r < PATHS; r++)
#define EXP(v) fast_exp((real)(v)).x

<%def name="fetch_keys(first)">
    UNROLL for (int c = 0; c < 4 * CHUNKS; c++) {
        const int j = ${first} + id / READERS;
        const int d = 4 * (c * READERS + id % READERS);
        keys[c] = load(KEY(j) + d, j < total ? DIM - d : 0);
    }
</%def>

<%def name="fetch_values(first)">
    UNROLL for (int n = 0; n < 4; n++)
        EACH_CHUNK {
            const int j = ${first} + n * TEAMS + team;
            const int d = 4 * (c * TEAM + member);
            values[n][c] = load(VALUE(j) + d, j < total ? DIM - d : 0);
        }
</%def>

kernel void ${name}(${cached.parameters()}) {
    ${merging.local_array("float4", "queries", "PATHS", "CHUNKS * TEAM")}
    ${merging.local_array("float", "products", "PATHS", "BLOCK * READERS", align=16)}
    ${merging.local_array("float", "scores", "PATHS", "BLOCK", align=16)}
    ${merging.local_array("float", "key_weights", "BLOCK", "PATHS", align=16)}
    ${merging.local_array("float", "maxima", "PATHS")}
    ${merging.local_array("float4", "team_mixed", "PATHS", "TEAMS", "CHUNKS * TEAM")}
    ${merging.local_array("float2", "team_softmax", "PATHS", "TEAMS")}  // row maximum and row sum
    ${cached.enter()}
    ${cached.key_list()}
    const int total = past + own * PATHS;
    const int id = get_local_id(0);
    const int team = id / TEAM;
    const int member = id % TEAM;
    const int path = id / BLOCK;  // those of this work-item's weight
    const int key = id % BLOCK;
    const int start = get_group_id(1) * BLOCK;
    float4 keys[4 * CHUNKS];
    float4 values[4][CHUNKS];
    ${fetch_keys("start")}
    ${fetch_values("start")}
    SPREAD(piece, PATHS * CHUNKS * TEAM) {
        const int r = piece / (CHUNKS * TEAM);
        const int d = piece % (CHUNKS * TEAM) * 4;
        queries[r][d / 4] = scale * load(q + ROW(r) * q_row + head * DIM + d, DIM - d);
    }
    if (get_group_id(1) == SPLITS - 1) { ${cached.store_new()} }
    SYNC;

    float4 mixed[PATHS][CHUNKS] = {0};
    float row_sum[PATHS] = {0};
    float row_max[PATHS];
    EACH_PATH row_max[r] = -FLT_MAX;
    float path_max = -FLT_MAX;
    for (int first = start; first < total; first += SPLITS * BLOCK) {
        EACH_PATH {
            float4 sum = 0;
            UNROLL for (int c = 0; c < 4 * CHUNKS; c++)
                sum += keys[c] * queries[r][c * READERS + id % READERS];
            products[r][id] = lane_sum(sum);
        }
        ${fetch_keys("first + SPLITS * BLOCK")}
        SYNC;
        SPREAD(piece, PATHS * BLOCK) {  // once at most; PoCL miscompiles a pair of `if`s here
            float sum = 0;
            UNROLL for (int i = 0; i < READERS; i++) sum += products[path][key * READERS + i];
            scores[path][key] = SEES(path, first + key) ? sum : -INFINITY;
        }
        SYNC;
        SPREAD(piece, PATHS * BLOCK) {
            float4 largest = path_max;
            UNROLL for (int i = 0; i < BLOCK / 4; i++)
                largest = fmax(largest, ((local const float4 *)scores[path])[i]);
            path_max = lane_max(largest);
            key_weights[key][path] = EXP(scores[path][key] - path_max);
            if (key == 0) maxima[path] = path_max;
        }
        SYNC;
        EACH_PATH {
            const float rescale = EXP(row_max[r] - maxima[r]);
            row_max[r] = maxima[r];
            row_sum[r] *= rescale;
            EACH_CHUNK mixed[r][c] *= rescale;
            UNROLL for (int n = 0; n < 4; n++) {
                const float weight = key_weights[n * TEAMS + team][r];
                row_sum[r] += weight;
                EACH_CHUNK mixed[r][c] += weight * values[n][c];
            }
        }
        ${fetch_values("first + SPLITS * BLOCK")}
    }
    EACH_PATH {
        EACH_CHUNK team_mixed[r][team][c * TEAM + member] = mixed[r][c];
        if (member == 0) team_softmax[r][team] = (float2)(row_max[r], row_sum[r]);
    }
    SYNC;
    ${cached.merge_teams("TEAMS")}
}
