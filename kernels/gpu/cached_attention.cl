<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="cached" file="/include/cached_attention.cl"/>
## A team of work-items reads a key together, four floats each at a time. Every team runs its own online softmax over
## its share of the keys, BATCH at a time so that many loads are in flight, and the teams merge at the end.
## `merged` teams share a warp, and merge by shuffles first.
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

<%def name="fetch(batch, count, key, value, at='')">
    UNROLL for (int n = 0; n < ${batch}; n++) {
        const int j = min(first + n * TEAMS + team, ${count} - 1);
        EACH_CHUNK keys${at}[n][c] = CHUNK_OF(${key}), values${at}[n][c] = CHUNK_OF(${value});
    }
</%def>

## One step of path r's online softmax.
<%def name="absorb(batch, count, at='')">
    float scores[${batch}], peak = peaks[r];
    UNROLL for (int n = 0; n < ${batch}; n++) {
        float4 products = 0;
        EACH_CHUNK products += queries[r][c] * keys${at}[n][c];
        const float score = team_sum(lane_sum(products), ${team}, scratch);
        scores[n] = first + n * TEAMS + team < ${count} ? score : -INFINITY;
        peak = fmax(peak, scores[n]);
    }
    const float fade = EXP(peaks[r] - peak);
    peaks[r] = peak;
    totals[r] *= fade;
    EACH_CHUNK mixed[r][c] *= fade;
    UNROLL for (int n = 0; n < ${batch}; n++) {
        const float weight = EXP(scores[n] - peak);
        totals[r] += weight;
        EACH_CHUNK mixed[r][c] += weight * values${at}[n][c];
    }
</%def>
#define EXP(v) fast_exp((real)(v)).x

kernel void ${name}(${cached.parameters()}) {
    ${merging.local_array("float4", "team_mixed", f"PATHS * TEAMS / {merged} * CHUNKS * {team}")}
    ${merging.local_array("float2", "team_softmax", f"PATHS * TEAMS / {merged}")}
    ${merging.local_array("float", "scratch", group)}
    ${cached.enter()}
    const int team = get_local_id(0) / ${team}, member = get_local_id(0) % ${team};
    float4 queries[PATHS][CHUNKS], mixed[PATHS][CHUNKS] = {0};
    float peaks[PATHS], totals[PATHS] = {0};
    EACH_PATH {
        EACH_CHUNK queries[r][c] = scale * CHUNK_OF(q + ROW(r) * q_row + head * DIM);
        peaks[r] = -FLT_MAX;
    }
    ${cached.store_new()}
    for (int first = 0; first < past; first += ${batch} * TEAMS) {
        float4 keys[${batch}][CHUNKS], values[${batch}][CHUNKS];
        ${fetch(batch, "past", "past_k + j * past_token", "past_v + j * past_token")}
        EACH_PATH { ${absorb(batch, "past")} }
    }
    <% own_batch = max(1, batch // 2) if tile_paths == 1 else 1 %>
    for (int first = 0; first < own; first += ${own_batch} * TEAMS) {
        float4 keys[PATHS][${own_batch}][CHUNKS], values[PATHS][${own_batch}][CHUNKS];
        EACH_PATH { ${fetch(own_batch, "own", "OWN_KEY(r, j)", "OWN_VALUE(r, j)", "[r]")} }
        EACH_PATH { ${absorb(own_batch, "own", "[r]")} }
    }

    EACH_PATH {
% if merged > 1:
        float peak = peaks[r];
        UNROLL for (int bit = ${team}; bit < 32; bit *= 2) peak = fmax(peak, exchange(peak, bit, scratch));
        const float fade = EXP(peaks[r] - peak);
        peaks[r] = peak, totals[r] *= fade;
        EACH_CHUNK mixed[r][c] *= fade;
        UNROLL for (int bit = ${team}; bit < 32; bit *= 2) {
            totals[r] += exchange(totals[r], bit, scratch);
            EACH_CHUNK
                mixed[r][c] += (float4)(${", ".join(f"exchange(mixed[r][c].{lane}, bit, scratch)" for lane in "xyzw")});
        }
% endif
        const int slot = (r * TEAMS + team) / ${merged};
        if (team % ${merged} == 0) {
            EACH_CHUNK team_mixed[(slot * CHUNKS + c) * ${team} + member] = mixed[r][c];
            if (member == 0) team_softmax[slot] = (float2)(peaks[r], totals[r]);
        }
    }
    SYNC;
    SPREAD(piece, min(PATHS, paths - first_path) * DIVIDE_UP(DIM, 4)) {
        const int r = piece / DIVIDE_UP(DIM, 4), d = piece % DIVIDE_UP(DIM, 4) * 4, first = r * TEAMS / ${merged};
        float peak = -FLT_MAX, total = 0;
        float4 sum = 0;
        UNROLL for (int n = 0; n < TEAMS / ${merged}; n++) peak = fmax(peak, team_softmax[first + n].x);
        UNROLL for (int n = 0; n < TEAMS / ${merged}; n++) {
            const float fade = EXP(team_softmax[first + n].x - peak);
            total += fade * team_softmax[first + n].y;
            sum += fade * team_mixed[(first + n) * CHUNKS * ${team} + d / 4];
        }
        store(sum / total, OUT(r) + d, DIM - d);
    }
}
