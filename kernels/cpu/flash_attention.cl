<%namespace name="real" file="/include/real.cl"/>
<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## The loops of flash attention on a CPU; include/attention.cl gives the formulas. A BLOCK of tokens
## lies along the lanes of a few vectors, so the softmax needs no horizontal sums: queries in the
## forward pass, keys in the backward pass. The other side streams past in tiles of TILE rows.

<%def name="declare()">
${real.declare(16)}
${registers.declare()}
${attention.declare(16)}
#define BLOCK ${block}
#define VECTORS (BLOCK / LANES)
#define TILE ${tile}
#define CHUNKS DIVIDE_UP(DIM, LANES)                // vectors per part of a row
#define TERMS ((PARTS - 1) * CHUNKS * LANES + DIM)  // of a score
#define FLOATS(row) ((float *)(row))
#define EACH_VECTOR UNROLL for (int vector = 0; vector < VECTORS; vector++)
</%def>

## target[dimension][vector] = the transpose of `source`, an expression of `part`, `token` and `d`.
<%def name="load_transposed(target, parts, first, source)">
    for (int chunk = 0; chunk < ${parts} * CHUNKS; chunk++)
        for (int vector = 0; vector < VECTORS; vector++) {
            const int part = chunk / CHUNKS;
            const int d = chunk % CHUNKS * LANES;
            real square[LANES];
            for (int lane = 0; lane < LANES; lane++) {
                const int token = ${first} + vector * LANES + lane;
                square[lane] = ${source};
            }
            transpose(square);
            UNROLL for (int lane = 0; lane < LANES; lane++)
                ${target}[chunk * LANES + lane][vector] = square[lane];
        }
</%def>

## The reverse: runs the caller's body on each `piece` of a row, for `part`, `token` and `d`.
<%def name="each_transposed(source, parts, first, end)">
    for (int chunk = 0; chunk < ${parts} * CHUNKS; chunk++)
        for (int vector = 0; vector < VECTORS; vector++) {
            const int part = chunk / CHUNKS;
            const int d = chunk % CHUNKS * LANES;
            real square[LANES];
            UNROLL for (int lane = 0; lane < LANES; lane++)
                square[lane] = ${source}[chunk * LANES + lane][vector];
            transpose(square);
            for (int lane = 0; lane < min(LANES, ${end} - ${first} - vector * LANES); lane++) {
                const int token = ${first} + vector * LANES + lane;
                const real piece = square[lane];
                ${caller.body()}
            }
        }
</%def>

<%def name="forward()">
    const int first_query = get_group_id(0) % blocks * BLOCK;
    const int end_query = min(first_query + BLOCK, queries);
    real query_columns[PARTS * CHUNKS * LANES][VECTORS];
    real output[CHUNKS * LANES][VECTORS] = {0};
    real key_rows[TILE][PARTS * CHUNKS];
    real value_rows[TILE][CHUNKS];
    real p[TILE][VECTORS];  // the scores, then their exponentials
    real row_max[VECTORS];
    real row_sum[VECTORS];
    real rescale[VECTORS];
    float offsets[TILE];
    int starts[BLOCK];
    ${load_transposed("query_columns", "PARTS", "first_query", "QUERY(part, token, d)")}
    EACH_VECTOR {
        row_max[vector] = INITIAL_MAX;
        row_sum[vector] = 0;
    }
    for (int i = 0; i < BLOCK; i++) starts[i] = branch_start(first_query + i, shared, branch);

    ${attention.each_key_tile()} {
        const int count = min(TILE, end_key - first_key);
        for (int j = 0; j < DIVIDE_UP(count, 6) * 6; j++) {
            for (int c = 0; c < PARTS * CHUNKS; c++)
                key_rows[j][c] = KEY(c / CHUNKS, first_key + j, c % CHUNKS * LANES);
            for (int c = 0; c < CHUNKS; c++) value_rows[j][c] = VALUE(first_key + j, c * LANES);
            SET_KEY_OFFSET(offsets[j], first_key + j);
        }
        <%registers:multiply rows="count" vectors="VECTORS" depth="TERMS"
                             a="FLOATS(key_rows[row])[k]" b="query_columns[k][vector]">
            p[row][vector] = sum * scale + offsets[row];
        </%registers:multiply>
    % if causal:
        for (int j = max(0, min(first_query, shared) - first_key); j < count; j++)
            EACH_VECTOR {
                const whole key = first_key + j;
                const whole query = first_query + vector * LANES + LANE_INDEX;
                const whole is_visible = IS_VISIBLE(key, query, vload16(vector, starts));
                p[j][vector] = is_visible ? p[j][vector] : -INFINITY;
            }
    % endif
        // The online softmax: the sums so far are rescaled by as much as the maximum has risen.
        EACH_VECTOR rescale[vector] = row_max[vector];
        for (int j = 0; j < count; j++)
            EACH_VECTOR
                row_max[vector] = p[j][vector] > row_max[vector] ? p[j][vector] : row_max[vector];
        real tile_sum[VECTORS] = {0};
        for (int j = 0; j < count; j++)
            EACH_VECTOR {
                const real weight = fast_exp(p[j][vector] - row_max[vector]);
                tile_sum[vector] += weight;
                p[j][vector] =
                    weight * KEEP(first_query + vector * LANES + LANE_INDEX, first_key + j);
            }
        EACH_VECTOR {
            rescale[vector] = fast_exp(rescale[vector] - row_max[vector]);
            row_sum[vector] = row_sum[vector] * rescale[vector] + tile_sum[vector];
        }
        <%registers:multiply rows="DIM" vectors="VECTORS" depth="count" tile_rows="${4}"
                             a="FLOATS(value_rows[k])[row]" b="p[k][vector]">
            output[row][vector] = output[row][vector] * rescale[vector] + sum;
        </%registers:multiply>
    }

    for (int vector = 0; vector < VECTORS; vector++) {
        const real inverse = INVERSE(row_sum[vector]);
        for (int d = 0; d < DIM; d++) output[d][vector] *= inverse;
        const int first = first_query + vector * LANES;
        if (logsumexp)
            store(LOGSUMEXP(row_max[vector], row_sum[vector]), logsumexp + first, queries - first);
    }
    <%self:each_transposed source="output" parts="1" first="first_query" end="queries">
        store(piece, out + DENSE_ROW(queries, token) + d, DIM - d);
    </%self:each_transposed>
</%def>

<%def name="backward()">
    const int split = get_group_id(0) % splits;
    for (int first_key = split * BLOCK; first_key < keys; first_key += splits * BLOCK) {
        real key_columns[PARTS * CHUNKS * LANES][VECTORS];
        real value_columns[CHUNKS * LANES][VECTORS];
        real key_rows[BLOCK][PARTS * CHUNKS];
        real offsets[VECTORS];
        real d_keys[PARTS * CHUNKS * LANES][VECTORS] = {0};
        real d_values[CHUNKS * LANES][VECTORS] = {0};
        real d_offsets[VECTORS] = {0};
        for (int j = 0; j < BLOCK; j++) {
            for (int c = 0; c < PARTS * CHUNKS; c++)
                key_rows[j][c] = KEY(c / CHUNKS, first_key + j, c % CHUNKS * LANES);
            SET_KEY_OFFSET(FLOATS(offsets)[j], first_key + j);
        }
        ${load_transposed("key_columns", "PARTS", "0", "key_rows[token][chunk]")}
        ${load_transposed("value_columns", "1", "first_key", "VALUE(token, d)")}

        const int earliest = ${"first_key" if causal else 0};
        for (int first_query = earliest; first_query < queries; first_query += TILE) {
            const int count = min(TILE, queries - first_query);
            real query_rows[TILE][PARTS * CHUNKS];
            real g_rows[TILE][CHUNKS];
            real p[TILE][VECTORS];   // the scores, then their softmax P
            real ds[TILE][VECTORS];  // dP, then dS
            float delta[TILE];
            for (int i = 0; i < DIVIDE_UP(count, 6) * 6; i++) {
                for (int c = 0; c < PARTS * CHUNKS; c++)
                    query_rows[i][c] = QUERY(c / CHUNKS, first_query + i, c % CHUNKS * LANES);
                real g_dot_out = 0;
                for (int c = 0; c < CHUNKS; c++) {
                    g_rows[i][c] = OF_OUTPUT(g, first_query + i, c * LANES);
                    g_dot_out += g_rows[i][c] * OF_OUTPUT(out, first_query + i, c * LANES);
                }
                delta[i] = lane_sum(g_dot_out);
            }
            <%registers:multiply rows="count" vectors="VECTORS" depth="TERMS"
                                 a="FLOATS(query_rows[row])[k]" b="key_columns[k][vector]">
                p[row][vector] = sum * scale + offsets[vector];
            </%registers:multiply>
            <%registers:multiply rows="count" vectors="VECTORS" depth="DIM"
                                 a="FLOATS(g_rows[row])[k]" b="value_columns[k][vector]">
                ds[row][vector] = sum;
            </%registers:multiply>
            for (int i = 0; i < count; i++)
                EACH_VECTOR {
                    const whole key = first_key + vector * LANES + LANE_INDEX;
                    const whole query = first_query + i;
                    real weight = fast_exp(p[i][vector] - logsumexp[first_query + i]);
    % if causal:
                    weight = key <= query ? weight : 0.0f;
    % endif
                    const real keep = KEEP(query, key);
                    const real d_score = scale * weight * (keep * ds[i][vector] - delta[i]);
                    p[i][vector] = keep * weight;
                    ds[i][vector] = d_score;
                    d_offsets[vector] += d_score;
                }
            <%registers:multiply rows="DIM" vectors="VECTORS" depth="count" tile_rows="${4}"
                                 a="FLOATS(g_rows[k])[row]" b="p[k][vector]">
                d_values[row][vector] += sum;
            </%registers:multiply>
            <%registers:multiply rows="TERMS" vectors="VECTORS" depth="count" tile_rows="${4}"
                                 a="FLOATS(query_rows[k])[row]" b="ds[k][vector]">
                d_keys[row][vector] += sum;
            </%registers:multiply>
            <%registers:multiply rows="count" vectors="PARTS * CHUNKS"
                                 depth="min(BLOCK, keys - first_key)"
                                 a="FLOATS(ds[row])[k]" b="key_rows[k][vector]">
                query_rows[row][vector] = sum;  // their gradient takes the queries' place
            </%registers:multiply>
            for (int i = 0; i < count; i++)
                for (int c = 0; c < PARTS * CHUNKS; c++) {
                    const int d = c % CHUNKS * LANES;
                    global float *to = DQ_ROW(c / CHUNKS, first_query + i) + d;
                    const real so_far = first_key == split * BLOCK ? 0.0f : load(to, DIM - d);
                    store(query_rows[i][c] + so_far, to, DIM - d);
                }
        }
        <%self:each_transposed source="d_keys" parts="PARTS" first="first_key" end="keys">
            STORE_KEY_GRADIENT(piece, FLOATS(d_offsets)[token - first_key], part, token, d);
        </%self:each_transposed>
        <%self:each_transposed source="d_values" parts="1" first="first_key" end="keys">
            store(piece, dv + DENSE_ROW(keys, token) + d, DIM - d);
        </%self:each_transposed>
    }
</%def>
