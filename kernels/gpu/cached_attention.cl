<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="cached" file="/include/cached_attention.cl"/>
## Attention over a KV cache. A team of work-items reads a key together, four floats each at a time.
## Every team runs its own online softmax over its share of the keys, `batch` at a time so that many
## loads are in flight, and the teams merge at the end. `merged` teams share a warp, and merge by
## shuffles first.
<% merged = 32 // team if ptx else 1 %>
<% merging.allow("persistent") %>
<% merging.defines(macros="DIM PATHS TEAMS CHUNKS EACH_CHUNK EACH_PATH PLACE CHUNK_OF EXP") %>
${real.declare(4, aligned=aligned)}
${teams.declare()}
#define DIM ${dim}
#define PATHS ${tile_paths}
#define TEAMS ${group // team}
#define CHUNKS DIVIDE_UP(DIM, ${4 * team})
#define EACH_CHUNK UNROLL for (int c = 0; c < CHUNKS; c++)
#define EACH_PATH UNROLL for (int r = 0; r < PATHS; r++)
#define PLACE (4 * (c * ${team} + member))
#define CHUNK_OF(row) load((row) + PLACE, DIM % ${4 * team} ? DIM - PLACE : 4)
#define EXP(v) fast_exp((real)(v)).x

<%def name="fetch(batch, count, key, value, at='')">
    UNROLL for (int n = 0; n < ${batch}; n++) {
        const int j = min(first + n * TEAMS + team, ${count} - 1);
        EACH_CHUNK {
            keys${at}[n][c] = CHUNK_OF(${key});
            values${at}[n][c] = CHUNK_OF(${value});
        }
    }
</%def>

## Raises path r's row maximum to new_max.
<%def name="rescale_path()">
    const float rescale = EXP(row_max[r] - new_max);
    row_max[r] = new_max;
    row_sum[r] *= rescale;
    EACH_CHUNK mixed[r][c] *= rescale;
</%def>

## One step of path r's online softmax.
<%def name="absorb(batch, count, at='')">
    float scores[${batch}];
    float new_max = row_max[r];
    UNROLL for (int n = 0; n < ${batch}; n++) {
        float4 products = 0;
        EACH_CHUNK products += queries[r][c] * keys${at}[n][c];
        const float score = team_sum(lane_sum(products), ${team}, scratch);
        scores[n] = first + n * TEAMS + team < ${count} ? score : -INFINITY;
        new_max = fmax(new_max, scores[n]);
    }
    ${rescale_path()}
    UNROLL for (int n = 0; n < ${batch}; n++) {
        const float weight = EXP(scores[n] - new_max);
        row_sum[r] += weight;
        EACH_CHUNK mixed[r][c] += weight * values${at}[n][c];
    }
</%def>

kernel void ${name}(${cached.parameters()}) {
    <% slots = f"PATHS * TEAMS / {merged}" %>
    ${merging.local_array("float4", "team_mixed", f"{slots} * CHUNKS * {team}")}
    ${merging.local_array("float2", "team_softmax", slots)}  // row maximum and row sum
    ${merging.local_array("float", "scratch", group)}
    ${cached.enter()}
    const int team = get_local_id(0) / ${team};
    const int member = get_local_id(0) % ${team};
    float4 queries[PATHS][CHUNKS];
    float4 mixed[PATHS][CHUNKS] = {0};
    float row_max[PATHS];
    float row_sum[PATHS] = {0};
    EACH_PATH {
        EACH_CHUNK queries[r][c] = scale * CHUNK_OF(q + ROW(r) * q_row + head * DIM);
        row_max[r] = -FLT_MAX;
    }
    ${cached.store_new()}
    for (int first = 0; first < past; first += ${batch} * TEAMS) {
        float4 keys[${batch}][CHUNKS];
        float4 values[${batch}][CHUNKS];
        ${fetch(batch, "past", "past_k + j * past_token", "past_v + j * past_token")}
        EACH_PATH { ${absorb(batch, "past")} }
    }
    <% own_batch = max(1, batch // 2) if tile_paths == 1 else 1 %>
    for (int first = 0; first < own; first += ${own_batch} * TEAMS) {
        float4 keys[PATHS][${own_batch}][CHUNKS];
        float4 values[PATHS][${own_batch}][CHUNKS];
        EACH_PATH { ${fetch(own_batch, "own", "OWN_KEY(r, j)", "OWN_VALUE(r, j)", "[r]")} }
        EACH_PATH { ${absorb(own_batch, "own", "[r]")} }
    }

    EACH_PATH {
% if merged > 1:
        float new_max = row_max[r];
        UNROLL for (int bit = ${team}; bit < 32; bit *= 2)
            new_max = fmax(new_max, exchange(new_max, bit, scratch));
        ${rescale_path()}
        <% others = ", ".join(f"exchange(mixed[r][c].{lane}, bit, scratch)" for lane in "xyzw") %>
        UNROLL for (int bit = ${team}; bit < 32; bit *= 2) {
            row_sum[r] += exchange(row_sum[r], bit, scratch);
            EACH_CHUNK mixed[r][c] += (float4)(${others});
        }
% endif
        const int slot = (r * TEAMS + team) / ${merged};
        if (team % ${merged} == 0) {
            EACH_CHUNK team_mixed[(slot * CHUNKS + c) * ${team} + member] = mixed[r][c];
            if (member == 0) team_softmax[slot] = (float2)(row_max[r], row_sum[r]);
        }
    }
    SYNC;
    SPREAD(piece, min(PATHS, paths - first_path) * DIVIDE_UP(DIM, 4)) {
        const int r = piece / DIVIDE_UP(DIM, 4);
        const int d = piece % DIVIDE_UP(DIM, 4) * 4;
        const int first = r * TEAMS / ${merged};
        float largest = -FLT_MAX;
        float total = 0;
        float4 sum = 0;
        UNROLL for (int n = 0; n < TEAMS / ${merged}; n++)
            largest = fmax(largest, team_softmax[first + n].x);
        UNROLL for (int n = 0; n < TEAMS / ${merged}; n++) {
            const float rescale = EXP(team_softmax[first + n].x - largest);
            total += rescale * team_softmax[first + n].y;
            sum += rescale * team_mixed[(first + n) * CHUNKS * ${team} + d / 4];
        }
        store(sum / total, OUT(r) + d, DIM - d);
    }
}
