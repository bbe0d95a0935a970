<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="tiles" file="/include/tiles.cl"/>
<%namespace name="staging" file="/include/attention_tiles.cl"/>
## The forward pass of flash attention on any GPU (include/attention_tiles.cl).

<%def name="declare()">
${staging.declare()}
</%def>

<%def name="fetch_queries(to, first_d)">
    ${staging.fetch("next_queries", to, parts, "first_query", first_d, "QUERY(part, token, d)")}
</%def>

<%def name="fetch_keys(to, first_d)">
    ${staging.fetch("next_keys", to, parts, "first_key", first_d, "KEY(part, token, d)")}
</%def>

<%def name="fetch_values(to, first_d)">
    ${staging.fetch("next_values", to, 1, "first_key", first_d, "VALUE(token, d)")}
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
    local float value_tile[${values.floats}] __attribute__((aligned(16)));
    local float offsets[TILE] __attribute__((aligned(16)));
    local float factors[BLOCK];
    const int first_d = get_group_id(1) * CHUNK;
    // Late queries first: under a causal mask they take longest.
    const int first_query = (blocks - 1 - task % blocks) * BLOCK;
    const int end_query = min(first_query + BLOCK, queries);
    // In the softmax a work-item has one query. Neighbours take every fourth, for the banks' sake.
    const int item = get_local_id(0);
    const int own_row = item % (BLOCK / 4) * 4 + item / (BLOCK / 4);
    const int query = first_query + own_row;
    const int start = branch_start(query, shared, branch);
    float row_max = INITIAL_MAX;
    float row_sum = 0;
    float4 output${of_output.shape} = {0};
    ${staging.registers("next_queries", queries)}
    ${staging.registers("next_keys", keys)}
    ${staging.registers("next_values", values)}
% if stays:
    ${fetch_queries(queries, 0)}
    ${staging.stash("next_queries", queries)}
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
            ${"" if stays else staging.stash("next_queries", queries)}
            ${staging.stash("next_keys", keys)}
            if (slice == 0) {
                ${staging.stash("next_values", values)}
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
