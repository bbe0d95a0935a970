<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="tiles" file="/include/tiles.cl"/>
## The loops of flash attention on any GPU; include/attention.cl gives the formulas. A work-group
## has a BLOCK of tokens: queries in the forward pass, keys in the backward pass. The other side
## streams past in tiles of TILE tokens. Every product is one of include/tiles.cl, and the scores
## pass from one to the next through local memory.
##
## Local memory holds a SLICE of the head's dimensions at a time. If that is the whole head, the
## block stays there; if not, its slices are read again for each tile. A work-group makes a CHUNK of
## the outputs' dimensions, so a head that is wider still has several, which each sum the scores.

<%def name="declare()">
${real.declare(4, aligned=aligned)}
${teams.declare()}
${attention.declare(4)}
#define BLOCK ${block}
#define TILE ${tile}
#define SLICE ${slice_dim}
#define CHUNK ${chunk}
#define SLICES DIVIDE_UP(DIM, SLICE)
#define LOCAL_FOUR(array, at) (*(local float4 *)((array) + (at)))
</%def>

## Runs the caller's body for each four floats of a tile, which are at `part`, `token` and `d` of
## the tensor.
<%def name="each_piece(of, parts, first_token, first_d)">
    <% statements = capture(caller.body) %>
    <%tiles:each_piece lines="${of.lines}" width="${of.width}">
        const int part = place / ${of.width // parts};
        const int token = ${first_token} + line;
        const int d = ${first_d} + place % ${of.width // parts};
        ${statements}
    </%tiles:each_piece>
</%def>

## Starts to read a tile into the registers `name`. `source` is an expression of `part`, `token`
## and `d`.
<%def name="fetch(name, of, parts, first_token, first_d, source)">
    <%self:each_piece of="${of}" parts="${parts}" first_token="${first_token}" first_d="${first_d}">
        ${name}[turn] = ${source};
    </%self:each_piece>
</%def>

<%def name="registers(name, of)">
    float4 ${name}[DIVIDE_UP(${of.lines * of.width // 4}, ${group})];
</%def>

<%def name="stash(name, to)">
    <%tiles:each_piece lines="${to.lines}" width="${to.width}">
        ${to.four("line", "place")} = ${name}[turn];
    </%tiles:each_piece>
</%def>

<%def name="array(tile)">
    local float ${tile.pointer}[${tile.floats}] __attribute__((aligned(16)));
</%def>

<%def name="fetch_queries(to, first_d)">
    ${fetch("next_queries", to, parts, "first_query", first_d, "QUERY(part, token, d)")}
</%def>

<%def name="fetch_keys(to, first_d)">
    ${fetch("next_keys", to, parts, "first_key", first_d, "KEY(part, token, d)")}
</%def>

<%def name="fetch_values(to, first_d)">
    ${fetch("next_values", to, 1, "first_key", first_d, "VALUE(token, d)")}
</%def>

## On the diagonal of a causal mask, skips the next product if all a work-item's rows are hidden.
<%def name="if_any_query_sees(share)">
    ${f"if (first_query + {share.row(share.item_rows - 1)} >= first_key)" if causal else ""}
</%def>

<%def name="forward()">
    <%
        Tile, Share = tiles.attr.Tile, tiles.attr.Share
        stays = dim <= slice_dim
        queries = Tile("operands", block, parts * slice_dim)
        keys = Tile(f"operands + {queries.floats}", tile, parts * slice_dim)
        values = Tile("value_tile", tile, chunk)
        weights = Tile(keys.pointer if stays else "operands", block, tile)  # once those are used
        floats = max(queries.floats + keys.floats, queries.floats * stays + weights.floats)
        of_scores = Share.among(group, block, tile)
        of_output = Share.among(group, block, chunk)
    %>
    local float operands[${floats}] __attribute__((aligned(16)));
    ${array(values)}
    local float offsets[TILE] __attribute__((aligned(16)));
    local float factors[BLOCK];
    const int first_d = get_group_id(1) * CHUNK;
    // Late queries first: under a causal mask they take longest.
    const int first_query = (blocks - 1 - get_group_id(0) % blocks) * BLOCK;
    const int end_query = min(first_query + BLOCK, queries);
    // In the softmax a work-item has one query. Neighbours take every fourth, for the banks' sake.
    const int item = get_local_id(0);
    const int own_row = item % (BLOCK / 4) * 4 + item / (BLOCK / 4);
    const int query = first_query + own_row;
    const int start = branch_start(query, shared, branch);
    float row_max = INITIAL_MAX;
    float row_sum = 0;
    float4 output${of_output.shape} = {0};
    ${registers("next_queries", queries)}
    ${registers("next_keys", keys)}
    ${registers("next_values", values)}
% if stays:
    ${fetch_queries(queries, 0)}
    ${stash("next_queries", queries)}
% endif

    ${attention.each_key_tile()} {
        float4 scores${of_scores.shape} = {0};
        ${"" if stays else fetch_queries(queries, 0)}
        ${fetch_keys(keys, 0)}
        ${fetch_values(values, "first_d")}
        SPREAD(j, TILE) SET_KEY_OFFSET(offsets[j], first_key + j);
        _Pragma("unroll ${2 if dim <= 2 * slice_dim else 1}")
        for (int slice = 0; slice < SLICES; slice++) {
            SYNC;
            ${"" if stays else stash("next_queries", queries)}
            ${stash("next_keys", keys)}
            if (slice == 0) {
                ${stash("next_values", values)}
            }
            SYNC;
            if (slice + 1 < SLICES) {  // in flight during the arithmetic
                ${fetch_queries(queries, "(slice + 1) * SLICE")}
                ${fetch_keys(keys, "(slice + 1) * SLICE")}
            }
            ${if_any_query_sees(of_scores)}
            ${tiles.multiply("scores", of_scores, queries, keys, keys.width // 4)}
        }
        SYNC;
        <%tiles:each_vector share="${of_scores}">
            ${weights.four("row", "column")} = scores[m][n];
        </%tiles:each_vector>
        SYNC;
        if (${"true" if group == block else "item < BLOCK"}) {
            ${online_softmax(weights)}
        }
        SYNC;
        <%tiles:each_vector share="${of_output}">
            output[m][n] *= factors[row];
        </%tiles:each_vector>
        ${if_any_query_sees(of_output)}
        ${tiles.multiply("output", of_output, weights, values, tile // 4, b_transposed=True)}
    }

    SYNC;
    if (item < BLOCK) {
        factors[own_row] = INVERSE(row_sum);
        if (query < queries && first_d == 0 && logsumexp)
            logsumexp[query] = LOGSUMEXP(row_max, row_sum);
    }
    SYNC;
    <%tiles:each_vector share="${of_output}">
        const int i = first_query + row;
        const int d = first_d + column;
        if (i < queries)
            store(output[m][n] * factors[row], out + DENSE_ROW(queries, i) + d, DIM - d);
    </%tiles:each_vector>
</%def>

## Turns this work-item's row of scores into weights. Where the row's maximum has risen, the sums so
## far shrink by a factor.
<%def name="online_softmax(weights)">
    float4 row[TILE / 4];
    UNROLL for (int n = 0; n < TILE / 4; n++)
        row[n] = ${weights.four("own_row", "4 * n")} * scale + LOCAL_FOUR(offsets, 4 * n);
% if causal:
    if (first_key + TILE > min(first_query, shared))
        UNROLL for (int n = 0; n < TILE / 4; n++)
            row[n] = IS_VISIBLE(first_key + 4 * n + LANE_INDEX, query, start) ? row[n] : -INFINITY;
% endif
    float4 largest = row_max;
    UNROLL for (int n = 0; n < TILE / 4; n++) largest = fmax(largest, row[n]);
    const float new_max = lane_max(largest);
    const float rescale = fast_exp(row_max - new_max).x;
    float4 sums = 0;
    UNROLL for (int n = 0; n < TILE / 4; n++) {
        const float4 weight = fast_exp(row[n] - new_max);
        sums += weight;
        ${weights.four("own_row", "4 * n")} =
            weight * KEEP((int4)query, first_key + 4 * n + LANE_INDEX);
    }
    row_max = new_max;
    row_sum = row_sum * rescale + lane_sum(sums);
    factors[own_row] = rescale;
</%def>

<%def name="backward()">
    <%
        Tile, Share = tiles.attr.Tile, tiles.attr.Share
        stays = dim <= slice_dim <= 16  # if not, values and g take turns with keys and queries
        own_slices = chunk // slice_dim
        keys = Tile("key_block", block, parts * slice_dim)
        queries = Tile("query_tile", tile, parts * slice_dim)
        values = Tile("value_block" if stays else "key_block", block, slice_dim)
        incoming = Tile("g_tile" if stays else "query_tile", tile, slice_dim)
        weights = Tile("weights", block, tile)  # P, then dS, with a line for each key
        of_scores = Share.among(group, block, tile)
        of_keys = Share.among(group, block, keys.width)
        of_values = Share.among(group, block, slice_dim)
        of_queries = Share.among(group, tile, keys.width)
    %>
% for one in (keys, queries, weights, *((values, incoming) if stays else ())):
    ${array(one)}
% endfor
    local float delta_terms[TILE * SLICE / 4];
    local float delta[TILE] __attribute__((aligned(16)));
    local float tile_logsumexp[TILE] __attribute__((aligned(16)));
    local float offsets[BLOCK];
    ${registers("next_keys", keys)}
    ${registers("next_queries", queries)}
    ${registers("next_values", values)}
    ${registers("next_g", incoming)}
    ${registers("next_out", incoming)}
    const int split = get_group_id(0) % splits;
    const int first_d = get_group_id(1) * CHUNK;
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
        float4 d_keys[CHUNK / SLICE]${of_keys.shape} = {0};
        float4 d_values[CHUNK / SLICE]${of_values.shape} = {0};
        float d_offsets[${of_scores.item_rows}] = {0};
        SYNC;
        SPREAD(j, BLOCK) SET_KEY_OFFSET(offsets[j], first_key + j);
% if stays:
        ${fetch_keys(keys, 0)}
        ${fetch_values(values, 0)}
        ${stash("next_keys", keys)}
        ${stash("next_values", values)}
% endif

        const int earliest = ${"first_key" if causal else 0};
        for (int first_query = earliest; first_query < queries; first_query += TILE) {
            // First P. Several work-items take one query: PoCL miscompiles a condition here.
            const int own_query = first_query + get_local_id(0) % TILE;
            const float own_logsumexp = own_query < queries ? logsumexp[own_query] : INFINITY;
            float4 scores${of_scores.shape} = {0};
            _Pragma("unroll 1")
            for (int slice = 0; slice < SLICES; slice++) {
                ${fetch_queries(queries, "slice * SLICE")}
                ${fetch_incoming(incoming, 0) if stays else fetch_keys(keys, "slice * SLICE")}
                SYNC;
                ${stash("next_queries", queries)}
                ${stash_incoming(incoming, "true") if stays else stash("next_keys", keys)}
                tile_logsumexp[own_query - first_query] = own_logsumexp;
                SYNC;
                ${tiles.multiply("scores", of_scores, keys, queries, keys.width // 4)}
            }
            <%tiles:each_vector share="${of_scores}">
                const int4 query = first_query + column + LANE_INDEX;
                const int4 key = first_key + row;
                const float4 weight = fast_exp(
                    scores[m][n] * scale + offsets[row] - LOCAL_FOUR(tile_logsumexp, column));
                scores[m][n] = ${"key > query ? 0.0f : " if causal else ""}weight;
                ${weights.four("row", "column")} = scores[m][n] * KEEP(query, key);
            </%tiles:each_vector>

            // Then dP, over all slices. This work-group's own come first, and add to dv too.
            float4 d_weights${of_scores.shape} = {0};
% for own in [*range(own_slices), *["other"] * (chunks > 1)]:
    % if own == "other":
            for (int other = CHUNK / SLICE; other < ${chunks * own_slices}; other++)
    % endif
            {
    % if not stays:
                const int from_d = (first_d + ${own} * SLICE) % ${chunks * chunk};
                ${fetch_values(values, "from_d")}
                ${fetch_incoming(incoming, "from_d")}
                SYNC;
                ${stash("next_values", values)}
                ${stash_incoming(incoming, f"{own} == 0")}
    % endif
                SYNC;
                ${tiles.multiply("d_weights", of_scores, values, incoming, slice_dim // 4)}
    % if own != "other":
                ${tiles.multiply(f"d_values[{own}]", of_values, weights, incoming, tile // 4,
                                 b_transposed=True)}
    % endif
            }
% endfor
            ${score_gradients(of_scores, weights)}

            // Last, dS gives this work-group's slices of dk and dq.
% for own in range(own_slices):
            {
                const int from_d = first_d + ${own} * SLICE;
    % if not stays:
                ${fetch_keys(keys, "from_d")}
                ${fetch_queries(queries, "from_d")}
                ${"SYNC;" if own else ""}
                ${stash("next_keys", keys)}
                ${stash("next_queries", queries)}
    % endif
                SYNC;
                <%self:add_query_gradient share="${of_queries}" ds="${weights}" keys="${keys}">
                    ${tiles.multiply(f"d_keys[{own}]", of_keys, weights, queries, tile // 4,
                                     b_transposed=True)}
                </%self:add_query_gradient>
            }
% endfor
        }
        ${add_offset_gradients(of_scores) if parts > 1 else ""}
        ${store_key_gradients(of_keys, of_values)}
    }
</%def>

<%def name="fetch_incoming(to, first_d)">
    ${fetch("next_g", to, 1, "first_query", first_d, "OF_OUTPUT(g, token, d)")}
    ${fetch("next_out", to, 1, "first_query", first_d, "OF_OUTPUT(out, token, d)")}
</%def>

## Writes a slice of g to local memory, and adds that slice's terms of delta.
<%def name="stash_incoming(to, is_first)">
    <%tiles:each_piece lines="${to.lines}" width="${to.width}">
        ${to.four("line", "place")} = next_g[turn];
        delta_terms[piece] =
            dot(next_g[turn], next_out[turn]) + (${is_first} ? 0.0f : delta_terms[piece]);
    </%tiles:each_piece>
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

## Adds dSᵀ·keys to a slice of dq. The caller's body runs while dq is on its way.
<%def name="add_query_gradient(share, ds, keys)">
    <% meanwhile = capture(caller.body) %>
    float4 d_queries${share.shape};
    <%tiles:each_vector share="${share}">
        const int i = first_query + row;
        const int d = from_d + column % SLICE;
        d_queries[m][n] =
            load(DQ_ROW(column / SLICE, i) + d, deal > 0 && i < queries ? DIM - d : 0);
    </%tiles:each_vector>
    ${meanwhile}
    ${tiles.multiply("d_queries", share, ds, keys, block // 4, a_transposed=True,
                     b_transposed=True)}
    <%tiles:each_vector share="${share}">
        const int i = first_query + row;
        const int d = from_d + column % SLICE;
        store(d_queries[m][n], DQ_ROW(column / SLICE, i) + d, i < queries ? DIM - d : 0);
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

<%def name="store_key_gradients(of_keys, of_values)">
    UNROLL for (int own = 0; own < CHUNK / SLICE; own++) {
        <%tiles:each_vector share="${of_keys}">
            const int part = column / SLICE;
            const int j = first_key + row;
            const int d = first_d + own * SLICE + column % SLICE;
            if (j < keys) STORE_KEY_GRADIENT(d_keys[own][m][n], offsets[row], part, j, d);
        </%tiles:each_vector>
        <%tiles:each_vector share="${of_values}">
            const int j = first_key + row;
            const int d = first_d + own * SLICE + column;
            if (j < keys) store(d_values[own][m][n], dv + DENSE_ROW(keys, j) + d, DIM - d);
        </%tiles:each_vector>
    }
</%def>
