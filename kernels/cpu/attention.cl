<%namespace name="real" file="/include/real.cl"/>
<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## Attention on a CPU. A block of 64 tokens lies along the lanes of four vectors, so the softmax needs no horizontal
## sums: queries in the forward pass, keys in the backward pass. The other side streams past in tiles of TILE rows.
${real.declare(16)}
${registers.declare()}
${attention.declare(16)}
#define VECTORS 4
#define BLOCK (VECTORS * LANES)
#define TILE ${60 if dim <= 32 else 36}
#define CHUNKS DIVIDE_UP(DIM, LANES)                   // vectors per part of a row
#define TERMS ((PARTS - 1) * CHUNKS * LANES + DIM)     // of a score
#define FLOATS(row) ((float *)(row))
#define EACH_VECTOR UNROLL for (int vector = 0; vector < VECTORS; vector++)

## target[dimension][vector] = the rows of `source`, an expression of `part`, `token` and `d`, turned on their side.
<%def name="load_turned(target, parts, first, source)">
    for (int chunk = 0; chunk < ${parts} * CHUNKS; chunk++)
        for (int vector = 0; vector < VECTORS; vector++) {
            const int part = chunk / CHUNKS, d = chunk % CHUNKS * LANES;
            real square[LANES];
            for (int lane = 0; lane < LANES; lane++) {
                const int token = ${first} + vector * LANES + lane;
                square[lane] = ${source};
            }
            transpose(square);
            UNROLL for (int lane = 0; lane < LANES; lane++) ${target}[chunk * LANES + lane][vector] = square[lane];
        }
</%def>

## The reverse: runs the caller's body on each `piece` of a row, for `part`, `token` and `d`.
<%def name="each_turned(source, parts, first, end)">
    for (int chunk = 0; chunk < ${parts} * CHUNKS; chunk++)
        for (int vector = 0; vector < VECTORS; vector++) {
            const int part = chunk / CHUNKS, d = chunk % CHUNKS * LANES;
            real square[LANES];
            UNROLL for (int lane = 0; lane < LANES; lane++) square[lane] = ${source}[chunk * LANES + lane][vector];
            transpose(square);
            for (int lane = 0; lane < min(LANES, ${end} - ${first} - vector * LANES); lane++) {
                const int token = ${first} + vector * LANES + lane;
                const real piece = square[lane];
                ${caller.body()}
            }
        }
</%def>

% if not backward:
kernel void ${name}(${attention.forward_parameters()}) {
    const int blocks = DIVIDE_UP(queries, BLOCK);
    ${attention.enter_head("get_group_id(0) / blocks")}
    const int first_query = get_group_id(0) % blocks * BLOCK, end_query = min(first_query + BLOCK, queries);
    real turned_queries[PARTS * CHUNKS * LANES][VECTORS], mixed[CHUNKS * LANES][VECTORS] = {0};
    real key_rows[TILE][PARTS * CHUNKS], value_rows[TILE][CHUNKS], weights[TILE][VECTORS];
    real peaks[VECTORS], totals[VECTORS], fade[VECTORS];
    float offsets[TILE];
    int starts[BLOCK];
    ${load_turned("turned_queries", "PARTS", "first_query", "QUERY(part, token, d)")}
    EACH_VECTOR peaks[vector] = NO_PEAK, totals[vector] = 0;
    for (int i = 0; i < BLOCK; i++) starts[i] = branch_start(first_query + i, shared, branch);

    ${attention.each_key_tile("TILE")} {
        const int count = min(TILE, end_key - first_key);
        for (int j = 0; j < DIVIDE_UP(count, 6) * 6; j++) {
            for (int c = 0; c < PARTS * CHUNKS; c++)
                key_rows[j][c] = KEY(c / CHUNKS, first_key + j, c % CHUNKS * LANES);
            for (int c = 0; c < CHUNKS; c++) value_rows[j][c] = VALUE(first_key + j, c * LANES);
            ${attention.key_offset("offsets[j]", "first_key + j")}
        }
        <%registers:product rows="count" vectors="VECTORS" depth="TERMS"
                            a="FLOATS(key_rows[row])[k]" b="turned_queries[k][vector]">
            weights[row][vector] = sum * scale + offsets[row];
        </%registers:product>
    % if causal:
        for (int j = max(0, min(first_query, shared) - first_key); j < count; j++)
            EACH_VECTOR {
                const whole key = first_key + j, query = first_query + vector * LANES + LANE_INDEX;
                weights[j][vector] = IS_VISIBLE(key, query, vload16(vector, starts)) ? weights[j][vector] : -INFINITY;
            }
    % endif
        // The online softmax: what has been summed so far fades by as much as the maximum has risen.
        EACH_VECTOR fade[vector] = peaks[vector];
        for (int j = 0; j < count; j++)
            EACH_VECTOR peaks[vector] = weights[j][vector] > peaks[vector] ? weights[j][vector] : peaks[vector];
        real added[VECTORS] = {0};
        for (int j = 0; j < count; j++)
            EACH_VECTOR {
                const real weight = fast_exp(weights[j][vector] - peaks[vector]);
                added[vector] += weight;
                weights[j][vector] = weight * KEEP(first_query + vector * LANES + LANE_INDEX, first_key + j);
            }
        EACH_VECTOR {
            fade[vector] = fast_exp(fade[vector] - peaks[vector]);
            totals[vector] = totals[vector] * fade[vector] + added[vector];
        }
        <%registers:product rows="DIM" vectors="VECTORS" depth="count"
                            a="FLOATS(value_rows[k])[row]" b="weights[k][vector]" tile_rows="${4}">
            mixed[row][vector] = mixed[row][vector] * fade[vector] + sum;
        </%registers:product>
    }

    for (int vector = 0; vector < VECTORS; vector++) {
        const real share = SHARE(totals[vector]);
        for (int d = 0; d < DIM; d++) mixed[d][vector] *= share;
        const int first = first_query + vector * LANES;
        if (log_totals) store(LOG_TOTAL(peaks[vector], totals[vector]), log_totals + first, queries - first);
    }
    <%self:each_turned source="mixed" parts="1" first="first_query" end="queries">
        store(piece, out + DENSE_ROW(queries, token) + d, DIM - d);
    </%self:each_turned>
}

% else:
kernel void ${name}(${attention.backward_parameters()}) {
    ${attention.enter_head("get_group_id(0) / splits")}
    const int split = get_group_id(0) % splits;
    for (int first_key = split * BLOCK; first_key < keys; first_key += splits * BLOCK) {
        real turned_keys[PARTS * CHUNKS * LANES][VECTORS], turned_values[CHUNKS * LANES][VECTORS];
        real key_rows[BLOCK][PARTS * CHUNKS], offsets[VECTORS];
        real key_sums[PARTS * CHUNKS * LANES][VECTORS] = {0}, value_sums[CHUNKS * LANES][VECTORS] = {0};
        real offset_sums[VECTORS] = {0};
        for (int j = 0; j < BLOCK; j++) {
            for (int c = 0; c < PARTS * CHUNKS; c++)
                key_rows[j][c] = KEY(c / CHUNKS, first_key + j, c % CHUNKS * LANES);
            ${attention.key_offset("FLOATS(offsets)[j]", "first_key + j")}
        }
        ${load_turned("turned_keys", "PARTS", "0", "key_rows[token][chunk]")}
        ${load_turned("turned_values", "1", "first_key", "VALUE(token, d)")}

        for (int first_query = ${"first_key" if causal else 0}; first_query < queries; first_query += TILE) {
            const int count = min(TILE, queries - first_query);
            real query_rows[TILE][PARTS * CHUNKS], g_rows[TILE][CHUNKS], weights[TILE][VECTORS], slopes[TILE][VECTORS];
            float overlaps[TILE];  // g · out, the mean of the weights' gradients under the softmax
            for (int i = 0; i < DIVIDE_UP(count, 6) * 6; i++) {
                for (int c = 0; c < PARTS * CHUNKS; c++)
                    query_rows[i][c] = QUERY(c / CHUNKS, first_query + i, c % CHUNKS * LANES);
                real overlap = 0;
                for (int c = 0; c < CHUNKS; c++) {
                    g_rows[i][c] = OF_OUTPUT(g, first_query + i, c * LANES);
                    overlap += g_rows[i][c] * OF_OUTPUT(out, first_query + i, c * LANES);
                }
                overlaps[i] = lane_sum(overlap);
            }
            <%registers:product rows="count" vectors="VECTORS" depth="TERMS"
                                a="FLOATS(query_rows[row])[k]" b="turned_keys[k][vector]">
                weights[row][vector] = sum * scale + offsets[vector];
            </%registers:product>
            <%registers:product rows="count" vectors="VECTORS" depth="DIM"
                                a="FLOATS(g_rows[row])[k]" b="turned_values[k][vector]">
                slopes[row][vector] = sum;
            </%registers:product>
            // weights become the softmax, and slopes the gradient of the unscaled scores.
            for (int i = 0; i < count; i++)
                EACH_VECTOR {
                    const whole key = first_key + vector * LANES + LANE_INDEX, query = first_query + i;
                    real weight = fast_exp(weights[i][vector] - log_totals[first_query + i]);
    % if causal:
                    weight = key <= query ? weight : 0.0f;
    % endif
                    const real keep = KEEP(query, key);
                    const real slope = scale * weight * (keep * slopes[i][vector] - overlaps[i]);
                    weights[i][vector] = keep * weight;
                    slopes[i][vector] = slope;
                    offset_sums[vector] += slope;
                }
            <%registers:product rows="DIM" vectors="VECTORS" depth="count"
                                a="FLOATS(g_rows[k])[row]" b="weights[k][vector]" tile_rows="${4}">
                value_sums[row][vector] += sum;
            </%registers:product>
            <%registers:product rows="TERMS" vectors="VECTORS" depth="count"
                                a="FLOATS(query_rows[k])[row]" b="slopes[k][vector]" tile_rows="${4}">
                key_sums[row][vector] += sum;
            </%registers:product>
            <%registers:product rows="count" vectors="PARTS * CHUNKS" depth="min(BLOCK, keys - first_key)"
                                a="FLOATS(slopes[row])[k]" b="key_rows[k][vector]">
                query_rows[row][vector] = sum;  // the queries themselves are no longer needed
            </%registers:product>
            for (int i = 0; i < count; i++)
                for (int c = 0; c < PARTS * CHUNKS; c++) {
                    const int d = c % CHUNKS * LANES;
                    global float *to = ${attention.query_gradient("c / CHUNKS", "first_query + i")} + d;
                    store(query_rows[i][c] + (first_key == split * BLOCK ? 0.0f : load(to, DIM - d)), to, DIM - d);
                }
        }
        <%self:each_turned source="key_sums" parts="PARTS" first="first_key" end="keys">
            ${attention.store_key_gradient("piece", "FLOATS(offset_sums)[token - first_key]", "part", "token", "d")}
        </%self:each_turned>
        <%self:each_turned source="value_sums" parts="1" first="first_key" end="keys">
            store(piece, dv + DENSE_ROW(keys, token) + d, DIM - d);
        </%self:each_turned>
    }
}
% endif
