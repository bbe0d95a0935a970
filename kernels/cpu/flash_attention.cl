<%namespace name="real" file="/include/real.cl"/>
<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="exponential" file="/cpu/softmax_exp.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## The loops of flash attention on a CPU; include/attention.cl gives the formulas. A BLOCK of tokens
## lies along the lanes of a few vectors, so the softmax needs no horizontal sums: queries in the
## forward pass, keys in the backward pass. The other side streams past in tiles of TILE rows.

<%def name="declare()">
${real.declare(16)}
${registers.declare()}
${exponential.declare()}
${attention.declare(16)}
#define BLOCK ${block}
#define VECTORS (BLOCK / LANES)
#define TILE ${tile}
#define CHUNKS DIVIDE_UP(DIM, LANES)                // vectors per part of a row
#define TERMS ((PARTS - 1) * CHUNKS * LANES + DIM)  // of a score
// A transposed block lies strip by strip, so that a register tile reads one stream.
#define COLUMNS(name, dims) real name[VECTORS / STRIP(VECTORS)][dims][STRIP(VECTORS)]
#define AT(name, d) name[(ulong)vector / STRIP(VECTORS)][d][(ulong)vector % STRIP(VECTORS)]
#define FLOATS(row) ((float *)(row))
// A short block takes only the `vectors` that it fills, in whole strips.
#define VECTORS_FOR(tokens) (DIVIDE_UP(tokens, STRIP(VECTORS) * LANES) * STRIP(VECTORS))
#define IN_STRIP UNROLL for (int v = 0, vector = first_vector; v < STRIP(VECTORS); v++, vector++)
#define EACH_VECTOR for (int vector = 0; vector < vectors; vector++)
</%def>

## AT(target, dimension) = the transpose of `source`, an expression of `part`, `token` and `d`.
<%def name="load_transposed(target, parts, first, source)">
    for (int chunk = 0; chunk < ${parts} * CHUNKS; chunk++)
        EACH_VECTOR {
            const int part = chunk / CHUNKS;
            const int d = chunk % CHUNKS * LANES;
            real square[LANES];
            for (int lane = 0; lane < LANES; lane++) {
                const int token = ${first} + vector * LANES + lane;
                square[lane] = ${source};
            }
            transpose(square);
            UNROLL for (int lane = 0; lane < LANES; lane++)
                AT(${target}, chunk * LANES + lane) = square[lane];
        }
</%def>

## The reverse: runs the caller's body on each `piece` of a row, for `part`, `token` and `d`.
<%def name="each_transposed(source, parts, first, end)">
    for (int chunk = 0; chunk < ${parts} * CHUNKS; chunk++)
        EACH_VECTOR {
            const int part = chunk / CHUNKS;
            const int d = chunk % CHUNKS * LANES;
            real square[LANES];
            UNROLL for (int lane = 0; lane < LANES; lane++)
                square[lane] = AT(${source}, chunk * LANES + lane);
            transpose(square);
            for (int lane = 0; lane < min(LANES, ${end} - ${first} - vector * LANES); lane++) {
                const int token = ${first} + vector * LANES + lane;
                const real piece = square[lane];
                ${caller.body()}
            }
        }
</%def>

## A strip of sums over the `count` tokens of a tile, for each `row` of a head. Six rows at a time
## keep the multipliers busier than four, but only fours divide the usual heads.
<%def name="over_tile(rows, a, b)">
    <% finish = caller.body %>
    for (int tile_row = 0; tile_row < ${rows} / 12 * 12; tile_row += 6) {
        <%call expr="registers.tile('VECTORS', 'count', a, b, 6)">${finish()}</%call>
    }
    for (int tile_row = ${rows} / 12 * 12; tile_row < ${rows}; tile_row += 4) {
        <%call expr="registers.tile('VECTORS', 'count', a, b, 4)">${finish()}</%call>
    }
</%def>

## Relative attention has many narrow tensors, all dense, whose rows would keep the arithmetic
## waiting. So the next head's are fetched during the products: row `token` of the n-th tensor.
<%def name="next_head(*results)">
% if parts > 1:
    <% tensors = ["k", "bk", "v", "bv", "q", *results] %>
    global const float *const ahead[] = {${", ".join(tensors)}};
    const long next = head + 1 < heads ? DIM : (long)(queries * heads - head) * DIM;
#define FETCH_NEXT_HEAD(n, token) \
    if ((n) < ${len(tensors)}) FETCH_AHEAD(ahead[n] + next + (token) * heads * DIM)
% else:
#define FETCH_NEXT_HEAD(n, token)
% endif
</%def>

<%def name="forward()">
    ${next_head("out + DENSE_ROW(queries, 0)")}
    const int first_query = get_group_id(0) % blocks * BLOCK;
    const int end_query = min(first_query + BLOCK, queries);
    const int vectors = VECTORS_FOR(end_query - first_query);
    COLUMNS(query_columns, PARTS * CHUNKS * LANES);
    COLUMNS(output, CHUNKS * LANES);
    real key_rows[TILE][PARTS * CHUNKS];
    real value_rows[TILE][CHUNKS];
    real p[TILE][STRIP(VECTORS)];  // the scores, then their exponentials
    real row_max[VECTORS];
    real row_sum[VECTORS];
    real rescale[VECTORS];
    float offsets[TILE];
    ${load_transposed("query_columns", "PARTS", "first_query", "QUERY(part, token, d)")}
    EACH_VECTOR {
        row_max[vector] = INITIAL_MAX;
        row_sum[vector] = 0;
        for (int d = 0; d < CHUNKS * LANES; d++) AT(output, d) = 0;
    }
% if causal:
    whole starts[VECTORS];
    for (int i = 0; i < vectors * LANES; i++)
        ((int *)starts)[i] = branch_start(first_query + i, shared, branch);
% endif

    ${attention.each_key_tile()} {
        const int in_tile = min(TILE, end_key - first_key);
        for (int j = 0; j < DIVIDE_UP(in_tile, 6) * 6; j++) {
            for (int c = 0; c < PARTS * CHUNKS; c++)
                key_rows[j][c] = KEY(c / CHUNKS, first_key + j, c % CHUNKS * LANES);
            for (int c = 0; c < CHUNKS; c++) value_rows[j][c] = VALUE(first_key + j, c * LANES);
            SET_KEY_OFFSET(offsets[j], first_key + j);
        }
        for (int first_vector = 0; first_vector < vectors; first_vector += STRIP(VECTORS)) {
% if causal:
            const int strip_query = first_query + first_vector * LANES;
            const int count = min(in_tile, strip_query + STRIP(VECTORS) * LANES - first_key);
            if (count <= 0 || (first_key >= shared && first_key + count <= starts[first_vector].x))
                continue;  // the tile is in these queries' future, or in other branches
% else:
            const int count = in_tile;
% endif
            <%registers:strip rows="count" vectors="VECTORS" depth="TERMS"
                              a="FLOATS(key_rows[row])[k]" b="AT(query_columns, k)">
                p[row][v] = sum * scale + offsets[row];
                FETCH_NEXT_HEAD(first_query / LANES + vector, first_key + row);
            </%registers:strip>
% if causal:
            for (int j = max(0, min(strip_query, shared) - first_key); j < count; j++)
                IN_STRIP {
                    const whole key = first_key + j;
                    const whole query = strip_query + v * LANES + LANE_INDEX;
                    p[j][v] = IS_VISIBLE(key, query, starts[vector]) ? p[j][v] : -INFINITY;
                }
% endif
            // The online softmax: the sums so far are rescaled by as much as the maximum has risen.
            real largest[STRIP(VECTORS)];
            real tile_sum[STRIP(VECTORS)] = {0};
            IN_STRIP largest[v] = row_max[vector];
            for (int j = 0; j < count; j++)
                IN_STRIP largest[v] = p[j][v] > largest[v] ? p[j][v] : largest[v];
            for (int j = 0; j < count; j++)
                IN_STRIP {
                    const real weight = softmax_exp(p[j][v] - largest[v]);
                    tile_sum[v] += weight;
                    p[j][v] =
                        weight * KEEP(first_query + vector * LANES + LANE_INDEX, first_key + j);
                }
            IN_STRIP {
                rescale[vector] = softmax_exp(row_max[vector] - largest[v]);
                row_sum[vector] = row_sum[vector] * rescale[vector] + tile_sum[v];
                row_max[vector] = largest[v];
            }
            <%self:over_tile rows="DIM" a="FLOATS(value_rows[k])[row]" b="p[k][v]">
                AT(output, row) = AT(output, row) * rescale[vector] + sum;
            </%self:over_tile>
        }
    }

    EACH_VECTOR {
        const real inverse = INVERSE(row_sum[vector]);
        for (int d = 0; d < DIM; d++) AT(output, d) *= inverse;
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
    <% dense = [f"{x} + DENSE_ROW(queries, 0)" for x in ("g", "out", "dk", "dv", "dbk")] %>
    ${next_head("DQ_ROW(0, 0)", "DQ_ROW(1, 0)", *dense)}
    for (int first_key = split * BLOCK; first_key < keys; first_key += splits * BLOCK) {
        const int in_block = min(BLOCK, keys - first_key);
        const int vectors = VECTORS_FOR(in_block);
        COLUMNS(key_columns, PARTS * CHUNKS * LANES);
        COLUMNS(value_columns, CHUNKS * LANES);
        real key_rows[BLOCK][PARTS * CHUNKS];
        real offsets[VECTORS];
        COLUMNS(d_keys, PARTS * CHUNKS * LANES);
        COLUMNS(d_values, CHUNKS * LANES);
        real d_offsets[VECTORS] = {0};
        EACH_VECTOR {
            for (int d = 0; d < PARTS * CHUNKS * LANES; d++) AT(d_keys, d) = 0;
            for (int d = 0; d < CHUNKS * LANES; d++) AT(d_values, d) = 0;
        }
        for (int j = 0; j < vectors * LANES; j++) {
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
            real p[TILE][STRIP(VECTORS)];  // the scores, then their softmax P
            real ds[TILE][VECTORS];        // dP, then dS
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
            const int horizon = ${"first_query + count" if causal else "keys"};
            const int visible = min(in_block, horizon - first_key);
            for (int first_vector = 0; first_vector * LANES < visible;
                 first_vector += STRIP(VECTORS)) {
                <%registers:strip rows="count" vectors="VECTORS" depth="TERMS"
                                  a="FLOATS(query_rows[row])[k]" b="AT(key_columns, k)">
                    p[row][v] = sum * scale + offsets[vector];
                    FETCH_NEXT_HEAD(2 * (first_key / LANES + vector), first_query + row);
                </%registers:strip>
                <%registers:strip rows="count" vectors="VECTORS" depth="DIM"
                                  a="FLOATS(g_rows[row])[k]" b="AT(value_columns, k)">
                    ds[row][vector] = sum;
                    FETCH_NEXT_HEAD(2 * (first_key / LANES + vector) + 1, first_query + row);
                </%registers:strip>
                real d_offset[STRIP(VECTORS)] = {0};
                for (int i = 0; i < count; i++)
                    IN_STRIP {
                        const whole key = first_key + vector * LANES + LANE_INDEX;
                        const whole query = first_query + i;
                        real weight = softmax_exp(p[i][v] - logsumexp[first_query + i]);
    % if causal:
                        weight = key <= query ? weight : 0.0f;
    % endif
                        const real keep = KEEP(query, key);
                        const real d_score = scale * weight * (keep * ds[i][vector] - delta[i]);
                        p[i][v] = keep * weight;
                        ds[i][vector] = d_score;
                        d_offset[v] += d_score;
                    }
                IN_STRIP d_offsets[vector] += d_offset[v];
                <%self:over_tile rows="DIM" a="FLOATS(g_rows[k])[row]" b="p[k][v]">
                    AT(d_values, row) += sum;
                </%self:over_tile>
                <%self:over_tile rows="TERMS" a="FLOATS(query_rows[k])[row]" b="ds[k][vector]">
                    AT(d_keys, row) += sum;
                </%self:over_tile>
            }
            <%registers:multiply rows="count" vectors="PARTS * CHUNKS" depth="visible"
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
