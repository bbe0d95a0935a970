<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="cached" file="/include/cached_attention.cl"/>
## Attention of one path over a KV cache, where warps can shuffle. Latency decides, so it takes few
## instructions. A team of work-items reads a key together, BATCH keys at a time, and each warp runs
## an online softmax of its own.
<% merging.allow("persistent") %>
<% merging.defines(macros="DIM PATHS TEAM TEAMS BATCH CHUNKS EACH_CHUNK PLACE CHUNK_OF EXP") %>
${real.declare(4, aligned=True)}
${teams.declare()}
#define DIM ${dim}
#define PATHS 1
#define TEAM ${team}
#define TEAMS ${group // team}
#define BATCH ${batch}
#define CHUNKS DIVIDE_UP(DIM, 4 * TEAM)
#define EACH_CHUNK UNROLL for (int c = 0; c < CHUNKS; c++)
#define PLACE (4 * (c * TEAM + member))
#define CHUNK_OF(row) load((row) + PLACE, 4 * TEAM * (c + 1) <= DIM ? 4 : DIM - PLACE)
#define EXP(v) fast_exp((real)(v)).x

## Past `count` it repeats the last key.
<%def name="fetch(first, count)">
    UNROLL for (int n = 0; n < BATCH; n++) {
        const int j = min(${first} + n * TEAMS + team, ${count} - 1);
        const int offset = j < past ? j * past_token : (j - past) * own_token;
        EACH_CHUNK {
            keys[n][c] = CHUNK_OF((j < past ? past_k : own_keys) + offset);
            values[n][c] = CHUNK_OF((j < past ? past_v : own_values) + offset);
        }
    }
</%def>

<%def name="score(result, key)">
    float4 products = 0;
    EACH_CHUNK products += query[c] * ${key}[c];
    ${result} = scale * team_sum(lane_sum(products), TEAM, no_scratch);
</%def>

## Combines `value` over the teams of a warp.
<%def name="across_teams(value, combine)">
    UNROLL for (int step = TEAM; step < 32; step *= 2)
        ${value} = ${combine}(${value}, exchange(${value}, step, no_scratch));
</%def>

kernel void ${name}(${cached.parameters()}) {
    ${merging.local_array("float4", "team_mixed", 1, group // 32, "CHUNKS * TEAM")}
    ${merging.local_array("float2", "team_softmax", 1, group // 32)}  // row maximum and row sum
    ${cached.enter(counts=False)}
    ${cached.key_list()}
    local float *no_scratch = 0;
    const int team = get_local_id(0) / TEAM;
    const int member = get_local_id(0) % TEAM;
    const int start = get_group_id(1) * BATCH * TEAMS;
    global float *own_keys = SLOT(own_k, 0, 0);
    global float *own_values = SLOT(own_v, 0, 0);
    float4 keys[BATCH][CHUNKS];
    float4 values[BATCH][CHUNKS];
    // The first keys load as if every slot were filled, so that they need not wait for `step`.
    if (start < past + slots) { ${fetch("start", "past + slots")} }
    ${merging.wait_for("q new_k new_v")}

    // One team starts with the new key, and stores it.
    const bool has_new = new_k && get_group_id(1) == 0 && team == 0;
    float4 query[CHUNKS];
    float4 new_key[CHUNKS] = {0};
    float4 mixed[CHUNKS] = {0};
    EACH_CHUNK query[c] = CHUNK_OF(q + ROW(0) * q_row + head * DIM);
    ${cached.count_own()}
    if (has_new) {
        EACH_CHUNK {
            new_key[c] = CHUNK_OF(NEW(new_k, 0));
            mixed[c] = CHUNK_OF(NEW(new_v, 0));
        }
        EACH_CHUNK {
            const int count = stored < slots ? DIM - PLACE : 0;
            store(new_key[c], own_keys + stored * own_token + PLACE, count);
            store(mixed[c], own_values + stored * own_token + PLACE, count);
        }
    }
    ${score("const float new_score", "new_key")}
    float row_max = has_new ? fmax(new_score, -FLT_MAX) : -FLT_MAX;
    ${across_teams("row_max", "fmax")}
    float row_sum = has_new ? EXP(new_score - row_max) : 0;
    EACH_CHUNK mixed[c] *= row_sum;

    const int earlier = past + stored;
    for (int first = start; first < earlier; first += SPLITS * BATCH * TEAMS) {
        if (first > start) { ${fetch("first", "earlier")} }
        float scores[BATCH];
        float new_max = row_max;
        UNROLL for (int n = 0; n < BATCH; n++) {
            ${score("scores[n]", "keys[n]")}
            if (first + n * TEAMS + team >= earlier) {  // an empty slot may hold anything
                scores[n] = -INFINITY;
                EACH_CHUNK values[n][c] = 0;
            }
            new_max = fmax(new_max, scores[n]);
        }
        ${across_teams("new_max", "fmax")}
        const float rescale = EXP(row_max - new_max);
        row_max = new_max;
        row_sum *= rescale;
        EACH_CHUNK mixed[c] *= rescale;
        UNROLL for (int n = 0; n < BATCH; n++) {
            const float weight = EXP(scores[n] - new_max);
            row_sum += weight;
            EACH_CHUNK mixed[c] += weight * values[n][c];
        }
    }
    ${across_teams("row_sum", "PLUS")}
% for lane in "xyzw":
    EACH_CHUNK ${across_teams(f"mixed[c].{lane}", "PLUS")}
% endfor
    const int warp = get_local_id(0) / 32;
    if (get_local_id(0) % 32 < TEAM) {
        EACH_CHUNK team_mixed[0][warp][c * TEAM + member] = mixed[c];
        if (member == 0) team_softmax[0][warp] = (float2)(row_max, row_sum);
    }
    SYNC;
    ${cached.merge_teams(group // 32)}
}
