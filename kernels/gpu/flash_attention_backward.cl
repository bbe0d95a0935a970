<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="tiles" file="/include/tiles.cl"/>
<%namespace name="staging" file="/include/attention_tiles.cl"/>
## The backward pass of flash attention on any GPU (include/attention_tiles.cl). Each tile of
## queries takes five products:
##
##     scores = keys·queriesᵀ,  dv += P·g,  dP = values·gᵀ,  dk += dS·queries,  dq += dSᵀ·keys
##
## Local memory has P and then dS, with a line for each key.
<%!
from types import SimpleNamespace
%>

<%def name="declare()">
${staging.declare()}
</%def>

<%def name="backward()">
    <%
        Tile, Share = tiles.attr.Tile, tiles.attr.Share
        stays = dim <= slice_dim == chunk <= 16
        weights = Tile("weights", block, tile)
        shares = SimpleNamespace(
            scores=Share.among(group, block, tile),
            keys=Share.among(group, block, parts * chunk),
            values=Share.among(group, block, chunk),
            queries=Share.among(group, tile, parts * chunk),
        )
    %>
    local float weights[${weights.floats}] __attribute__((aligned(16)));
    local float delta_terms[TILE * SLICE / 4];
    local float delta[TILE] __attribute__((aligned(16)));
    local float tile_logsumexp[TILE] __attribute__((aligned(16)));
    local float offsets[BLOCK];
    const int split = get_group_id(0) % splits;
    const int first_d = get_group_id(1) * CHUNK;
    ${(whole_heads if stays else sliced_heads)(shares, weights)}
</%def>

## Runs `start` for each of this work-group's blocks of keys, and the caller's body for each tile of
## queries that sees it.
<%def name="each_tile(shares, start)">
% if causal:
    SPREAD(piece, min(split * BLOCK, queries) * (CHUNK / 4)) {  // these see none of our keys
        const int d = first_d + piece % (CHUNK / 4) * 4;
        for (int part = 0; part < PARTS; part++)
            store(0, DQ_ROW(part, piece / (CHUNK / 4)) + d, DIM - d);
    }
% endif

    // The blocks are dealt out back and forth: under a causal mask the early ones take longest.
    for (int deal = 0;; deal++) {
        const int first_key = (deal * splits + (deal % 2 ? splits - 1 - split : split)) * BLOCK;
        if (first_key >= keys) break;
        const int earliest = ${"first_key" if causal else 0};
        float4 d_keys${shares.keys.shape} = {0};
        float4 d_values${shares.values.shape} = {0};
        float d_offsets[${shares.scores.item_rows}] = {0};
        SYNC;
        SPREAD(j, BLOCK) SET_KEY_OFFSET(offsets[j], first_key + j);
        ${start}
        for (int first_query = earliest; first_query < queries; first_query += TILE) {
            // Several work-items take one query: PoCL miscompiles a condition here.
            const int own_query = first_query + get_local_id(0) % TILE;
            const float own_logsumexp = own_query < queries ? logsumexp[own_query] : INFINITY;
            float4 scores${shares.scores.shape} = {0};
            float4 d_weights${shares.scores.shape} = {0};
            float4 d_queries${shares.queries.shape};
            ${caller.body()}
            ${store_query_gradient(shares.queries)}
        }
        ${add_offset_gradients(shares.scores) if parts > 1 else ""}
        ${store_key_gradients(shares)}
    }
</%def>

## For a narrow head, which is one slice. Each operand is read once.
<%def name="whole_heads(shares, weights)">
    <%
        Tile = tiles.attr.Tile
        keys = Tile("key_block", block, parts * chunk)
        values = Tile("value_block", block, chunk)
        queries = Tile("query_tile", tile, parts * chunk)
        incoming = Tile("g_tile", tile, chunk)
    %>
% for one in (keys, values, queries, incoming):
    local float ${one.pointer}[${one.floats}] __attribute__((aligned(16)));
% endfor
    ${staging.registers("next_keys", keys)}
    ${staging.registers("next_values", values)}
    ${staging.registers("next_queries", queries)}
    ${staging.registers("next_g", incoming)}
    ${staging.registers("next_out", incoming)}
    <%def name="read_block()">
        ${staging.fetch("next_keys", keys, parts, "first_key", 0, "KEY(part, token, d)")}
        ${staging.fetch("next_values", values, 1, "first_key", 0, "VALUE(token, d)")}
        ${staging.stash("next_keys", keys)}
        ${staging.stash("next_values", values)}
    </%def>
    <%self:each_tile shares="${shares}" start="${capture(read_block)}">
        ${staging.fetch("next_queries", queries, parts, "first_query", 0, "QUERY(part, token, d)")}
        ${fetch_incoming("next_g", "next_out", incoming, 0)}
        SYNC;
        ${staging.stash("next_queries", queries)}
        ${stash_incoming("next_g", "next_out", incoming, "true")}
        tile_logsumexp[own_query - first_query] = own_logsumexp;
        SYNC;
        ${tiles.multiply("scores", shares.scores, keys, queries, keys.width // 4)}
        ${softmax(shares.scores, weights)}
        SYNC;
        ${tiles.multiply("d_weights", shares.scores, values, incoming, chunk // 4)}
        ${tiles.multiply("d_values", shares.values, weights, incoming, tile // 4,
                         b_transposed=True)}
        ${score_gradients(shares.scores, weights)}
        SYNC;
        ${load_query_gradient(shares.queries)}
        ${tiles.multiply("d_keys", shares.keys, weights, queries, tile // 4, b_transposed=True)}
        ${tiles.multiply("d_queries", shares.queries, weights, keys, block // 4, a_transposed=True,
                         b_transposed=True)}
    </%self:each_tile>
</%def>

## For any other. Each product's operands pass through local memory in stages along its terms, so
## that a work-item has a large block of every sum. The next stage waits in the registers `next`.
<%def name="sliced_heads(shares, weights)">
    <%
        Tile = tiles.attr.Tile
        keys = Tile("operands", block, parts * slice_dim)
        queries = Tile(f"operands + {keys.floats}", tile, parts * slice_dim)
        values = Tile("operands", block, slice_dim)
        incoming = Tile(f"operands + {values.floats}", tile, slice_dim)

        def turns(of):
            return -(-of.lines * of.width // (4 * group))

        def rows_of(tokens, width):  # as many as take no more room than the slices
            fitting = (block + tile) * parts * slice_dim // width
            return Tile("operands", min(tokens, 1 << fitting.bit_length() - 1), width)

        g_rows = rows_of(tile, chunk)
        query_rows = rows_of(tile, parts * chunk)
        key_rows = rows_of(block, parts * chunk)
        next_queries = f"(next + {turns(keys)})"
        next_g = f"(next + {turns(values)})"
        next_out = f"(next + {turns(values) + turns(incoming)})"
        most_turns = max(turns(keys) + turns(queries), turns(values) + 2 * turns(incoming),
                         *map(turns, (g_rows, query_rows, key_rows)))
    %>
    <%def name="fetch_for_scores(stage, first_query='first_query')">
        ${staging.fetch("next", keys, parts, "first_key", f"({stage}) * SLICE",
                        "KEY(part, token, d)")}
        ${staging.fetch(next_queries, queries, parts, first_query, f"({stage}) * SLICE",
                        "QUERY(part, token, d)")}
    </%def>
    <%def name="fetch_for_dv(stage)">
        ${staging.fetch("next", g_rows, 1, f"first_query + ({stage}) * {g_rows.lines}", "first_d",
                        "OF_OUTPUT(g, token, d)")}
    </%def>
    <%def name="fetch_for_dp(stage)">
        ${staging.fetch("next", values, 1, "first_key", f"({stage}) * SLICE", "VALUE(token, d)")}
        ${fetch_incoming(next_g, next_out, incoming, f"({stage}) * SLICE")}
    </%def>
    <%def name="fetch_for_dk(stage)">
        ${staging.fetch("next", query_rows, parts, f"first_query + ({stage}) * {query_rows.lines}",
                        "first_d", "QUERY(part, token, d)")}
    </%def>
    <%def name="fetch_for_dq(stage)">
        ${staging.fetch("next", key_rows, parts, f"first_key + ({stage}) * {key_rows.lines}",
                        "first_d", "KEY(part, token, d)")}
    </%def>
    <%def name="fetch_for_next_tile(stage)">
        ${fetch_for_scores(stage, "first_query + TILE")}
    </%def>
    local float operands[${keys.floats + queries.floats}] __attribute__((aligned(16)));
    float4 next[${most_turns}];

    <%self:each_tile shares="${shares}" start="${capture(fetch_for_scores, 0, 'earliest')}">
        <%self:in_stages count="SLICES" fetch="${fetch_for_scores}" then="${fetch_for_dv}"
                        args="advance">
            ${staging.stash("next", keys)}
            ${staging.stash(next_queries, queries)}
            tile_logsumexp[own_query - first_query] = own_logsumexp;
            ${advance}
            ${tiles.multiply("scores", shares.scores, keys, queries, keys.width // 4)}
        </%self:in_stages>
        ${softmax(shares.scores, weights)}
        ${by_rows("d_values", shares.values, weights, g_rows, fetch_for_dv, fetch_for_dp)}
        <%self:in_stages count="SLICES" fetch="${fetch_for_dp}" then="${fetch_for_dk}"
                        args="advance">
            ${staging.stash("next", values)}
            ${stash_incoming(next_g, next_out, incoming, "stage == 0")}
            ${advance}
            ${tiles.multiply("d_weights", shares.scores, values, incoming, slice_dim // 4)}
        </%self:in_stages>
        ${score_gradients(shares.scores, weights)}
        ${load_query_gradient(shares.queries)}
        ${by_rows("d_keys", shares.keys, weights, query_rows, fetch_for_dk, fetch_for_dq)}
        ${by_rows("d_queries", shares.queries, weights, key_rows, fetch_for_dq, fetch_for_next_tile,
                  transposed=True)}
    </%self:each_tile>
</%def>

## Runs the caller's body `count` times. It writes `next` to local memory, says `advance`, and
## multiplies. By then the next stage's operands are on their way: from `fetch`, and at last `then`.
<%def name="in_stages(count, fetch, then)">
    <%def name="advance()">
        SYNC;
        if (stage + 1 < ${count}) {
            ${fetch("stage + 1")}
        } else {
            ${then(0)}
        }
    </%def>
    _Pragma("unroll 1")
    for (int stage = 0; stage < ${count}; stage++) {
        SYNC;
        ${caller.body(advance=capture(advance))}
    }
</%def>

## sums += weights·x, or with `transposed` weightsᵀ·x, where x comes in stages of `rows`.
<%def name="by_rows(sums, share, weights, rows, fetch, then, transposed=False)">
    <%
        first = f"stage * {rows.lines}"
        corner = weights.at(first, 0) if transposed else weights.at(0, first)
        part = weights._replace(pointer=corner)
        count = (weights.lines if transposed else weights.width) // rows.lines
    %>
    <%self:in_stages count="${count}" fetch="${fetch}" then="${then}" args="advance">
        ${staging.stash("next", rows)}
        ${advance}
        ${tiles.multiply(sums, share, part, rows, rows.lines // 4, a_transposed=transposed,
                         b_transposed=True)}
    </%self:in_stages>
</%def>

<%def name="fetch_incoming(next_g, next_out, to, first_d)">
    ${staging.fetch(next_g, to, 1, "first_query", first_d, "OF_OUTPUT(g, token, d)")}
    ${staging.fetch(next_out, to, 1, "first_query", first_d, "OF_OUTPUT(out, token, d)")}
</%def>

## Writes a slice of g to local memory, and adds that slice's terms of delta.
<%def name="stash_incoming(next_g, next_out, to, is_first)">
    <%tiles:each_piece lines="${to.lines}" width="${to.width}">
        ${to.four("line", "place")} = ${next_g}[turn];
        delta_terms[piece] =
            dot(${next_g}[turn], ${next_out}[turn]) + (${is_first} ? 0.0f : delta_terms[piece]);
    </%tiles:each_piece>
</%def>

## Turns the scores into P.
<%def name="softmax(share, weights)">
    <%tiles:each_vector share="${share}">
        const int4 query = first_query + column + LANE_INDEX;
        const int4 key = first_key + row;
        const float4 weight =
            fast_exp(scores[m][n] * scale + offsets[row] - LOCAL_FOUR(tile_logsumexp, column));
        scores[m][n] = ${"key > query ? 0.0f : " if causal else ""}weight;
        ${weights.four("row", "column")} = scores[m][n] * KEEP(query, key);
    </%tiles:each_vector>
</%def>

## Puts dS in the place of P.
<%def name="score_gradients(share, weights)">
    SPREAD(i, TILE) {
        float g_dot_out = 0;
        for (int term = 0; term < SLICE / 4; term++)
            g_dot_out += delta_terms[i * (SLICE / 4) + term];
        delta[i] = g_dot_out;
    }
    SYNC;
    <%tiles:each_vector share="${share}">
        const float4 keep = KEEP(first_query + column + LANE_INDEX, (int4)(first_key + row));
        // Without dropout, local memory has P as it is, which frees the scores' registers.
        const float4 weight = ${"scores[m][n]" if dropout else weights.four("row", "column")};
        const float4 ds = scale * weight * (keep * d_weights[m][n] - LOCAL_FOUR(delta, column));
        d_offsets[m] += lane_sum(ds);
        ${weights.four("row", "column")} = ds;
    </%tiles:each_vector>
</%def>

<%def name="load_query_gradient(share)">
    <%tiles:each_vector share="${share}">
        const int i = first_query + row;
        const int d = first_d + column % CHUNK;
        d_queries[m][n] =
            load(DQ_ROW(column / CHUNK, i) + d, deal > 0 && i < queries ? DIM - d : 0);
    </%tiles:each_vector>
</%def>

<%def name="store_query_gradient(share)">
    <%tiles:each_vector share="${share}">
        const int i = first_query + row;
        const int d = first_d + column % CHUNK;
        store(d_queries[m][n], DQ_ROW(column / CHUNK, i) + d, i < queries ? DIM - d : 0);
    </%tiles:each_vector>
</%def>

## Puts each offset's gradient in its place: the sum over the work-items that share its key.
<%def name="add_offset_gradients(share)">
    SYNC;
    UNROLL for (int m = 0; m < ${share.item_rows}; m++)
        weights[${share.place[1]} * BLOCK + ${share.row("m")}] = d_offsets[m];
    SYNC;
    SPREAD(j, BLOCK) {
        float sum = 0;
        for (int x = 0; x < ${share.across}; x++) sum += weights[x * BLOCK + j];
        offsets[j] = sum;
    }
    SYNC;
</%def>

<%def name="store_key_gradients(shares)">
    <%tiles:each_vector share="${shares.keys}">
        const int part = column / CHUNK;
        const int j = first_key + row;
        const int d = first_d + column % CHUNK;
        if (j < keys) STORE_KEY_GRADIENT(d_keys[m][n], offsets[row], part, j, d);
    </%tiles:each_vector>
    <%tiles:each_vector share="${shares.values}">
        const int j = first_key + row;
        const int d = first_d + column;
        if (j < keys) store(d_values[m][n], dv + DENSE_ROW(keys, j) + d, DIM - d);
    </%tiles:each_vector>
</%def>
