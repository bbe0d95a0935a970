<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
## Attention on a GPU. A work-group keeps a BLOCK of tokens in local memory, 16 for each warp: queries in the forward
## pass, keys in the backward pass. The other side streams past in tiles of TILE tokens.
##
## A head wider than CHUNK is cut up. Each chunk has a work-group, which sums the scores over all chunks, its own last.
<%
    parts = 2 if relative else 1
    chunks = -(-dim // chunk)
    wide, narrow, staged = parts * chunk + 4, chunk + 4, tile + 4  # row strides: of q or k, of v or g, and of scores

    def own_rows(array, stride):  # this warp's 16 rows, as an operand of warp.product
        return f"{array} + 16 * WARP * {stride}", stride, False
%>
${real.declare(4, aligned=aligned)}
${teams.declare()}
${warp.declare()}
${attention.declare(4)}
#define BLOCK ${group // 2}
#define TILE ${tile}
#define CHUNK ${chunk}
#define CHUNKS ${chunks}
#define LOCAL_ARRAY __attribute__((aligned(16)))
// The token of each element of a block of sums.
#define ROWS_OF_SUMS(first) ((first) + 16 * WARP + QUAD + (int4)(0, 0, 8, 8))
#define COLUMNS_OF_SUMS(first, n) ((first) + 8 * (n) + PAIR + (int4)(0, 1, 0, 1))
#define LOCAL_PAIR(array, n) vload2(0, (array) + 8 * (n) + PAIR).xyxy

INLINE void store_pair(float2 pair, global float *to, int count) {
    if (DIM % 2 == 0 && count > 0) *(global float2 *)to = pair;
    if (DIM % 2 == 1 && count > 0) to[0] = pair.x;
    if (DIM % 2 == 1 && count > 1) to[1] = pair.y;
}

## Runs the caller's body for each four floats of a tile: `at` in local memory; `part`, `token` and `d` in the tensor.
<%def name="each_piece(rows, parts, first, chunk_index)">
    <% per_row = parts * chunk // 4 %>
    UNROLL for (int turn = 0; turn < DIVIDE_UP(${rows} * ${per_row}, ${group}); turn++) {
        const uint piece = turn * ${group} + get_local_id(0), row = piece / ${per_row}, column = piece % ${per_row} * 4;
        const int part = column / CHUNK, token = ${first} + row, d = ${chunk_index} * CHUNK + column % CHUNK;
        const int at = row * ${parts * chunk + 4} + column;
        if (${rows} * ${per_row} % ${group} == 0 || row < ${rows}) {
            ${caller.body()}
        }
    }
</%def>

<%def name="fill(array, rows, parts, first, chunk_index, source)">
    <%self:each_piece rows="${rows}" parts="${parts}" first="${first}" chunk_index="${chunk_index}">
        *(local float4 *)(${array} + at) = ${source};
    </%self:each_piece>
</%def>

<%def name="stage(sums, array, blocks, stride)">
    <%warp:each_pair sums="${sums}" high="1" wide="${blocks}">
        *(local float2 *)(${array} + (16 * WARP + row) * ${stride} + column) = pair;
    </%warp:each_pair>
</%def>

% if not backward:
kernel void ${name}(${attention.forward_parameters()}) {
    local float query_block[BLOCK * ${wide}] LOCAL_ARRAY;
    local float key_tile[TILE * ${wide}] LOCAL_ARRAY;
    local float value_tile[TILE * ${narrow}] LOCAL_ARRAY;
    local float staging[${1 if ptx else f"BLOCK * {staged}"}] LOCAL_ARRAY;
    local float offsets[TILE], scratch[${group}];
    const int blocks = DIVIDE_UP(queries, BLOCK), own_chunk = get_group_id(1);
    ${attention.enter_head("get_group_id(0) / blocks")}
    // Late queries first: under a causal mask they take longest.
    const int first_query = (blocks - 1 - get_group_id(0) % blocks) * BLOCK;
    const int end_query = min(first_query + BLOCK, queries);
    const int4 query = ROWS_OF_SUMS(first_query);
    const int4 start = (int2)(branch_start(query.x, shared, branch), branch_start(query.z, shared, branch)).xxyy;
    float4 mixed[1][CHUNK / 8] = {0}, totals = 0;
    float2 peaks = NO_PEAK;
    % if chunks == 1:
    ${fill("query_block", "BLOCK", parts, "first_query", 0, "QUERY(part, token, d)")}
    % endif

    ${attention.each_key_tile("TILE")} {
        float4 weights[1][TILE / 8] = {0};
        for (int pass = 1; pass <= CHUNKS; pass++) {
            const int chunk = (own_chunk + pass) % CHUNKS;
            SYNC;
    % if chunks > 1:
            ${fill("query_block", "BLOCK", parts, "first_query", "chunk", "QUERY(part, token, d)")}
    % endif
            ${fill("key_tile", "TILE", parts, "first_key", "chunk", "KEY(part, token, d)")}
            if (pass == CHUNKS) {
                ${fill("value_tile", "TILE", 1, "first_key", "chunk", "VALUE(token, d)")}
                SPREAD(j, TILE) { ${attention.key_offset("offsets[j]", "first_key + j")} }
            }
            SYNC;
            ${warp.product("weights", 1, tile // 8, parts * chunk,
                           own_rows("query_block", wide), ("key_tile", wide, False), add=chunks > 1)}
        }

        float4 highest = NO_PEAK;
        UNROLL for (int n = 0; n < TILE / 8; n++) {
            weights[0][n] = weights[0][n] * scale + LOCAL_PAIR(offsets, n);
    % if causal:
            if (first_key + TILE > min(first_query, shared))
                weights[0][n] = IS_VISIBLE(COLUMNS_OF_SUMS(first_key, n), query, start) ? weights[0][n] : -INFINITY;
    % endif
            highest = fmax(highest, weights[0][n]);
        }
        // The online softmax: what has been summed so far fades by as much as the maximum has risen.
        const float2 before = peaks;
        peaks.x = team_max(fmax(peaks.x, fmax(highest.x, highest.y)), 4, scratch);
        peaks.y = team_max(fmax(peaks.y, fmax(highest.z, highest.w)), 4, scratch);
        const float4 fade = fast_exp((before - peaks).xxyy);
        totals *= fade;
        UNROLL for (int n = 0; n < CHUNK / 8; n++) mixed[0][n] *= fade;
        UNROLL for (int n = 0; n < TILE / 8; n++) {
            const float4 weight = fast_exp(weights[0][n] - peaks.xxyy);
            totals += weight;
            weights[0][n] = weight * KEEP(query, COLUMNS_OF_SUMS(first_key, n));
        }
    % if not ptx:
        ${stage("weights", "staging", "TILE / 8", staged)}
        SYNC;
    % endif
        ${warp.product("mixed", 1, chunk // 8, tile,
                       own_rows("staging", staged), ("value_tile", narrow, True), held="weights")}
    }

    const float2 total = (float2)(team_sum(totals.x + totals.y, 4, scratch), team_sum(totals.z + totals.w, 4, scratch));
    const float2 share = SHARE(total), log_total = LOG_TOTAL(peaks, total);
    <%warp:each_pair sums="mixed" high="1" wide="CHUNK / 8">
        const int i = first_query + 16 * WARP + row, d = own_chunk * CHUNK + column;
        if (i < queries) store_pair(pair * (lower ? share.y : share.x), out + DENSE_ROW(queries, i) + d, DIM - d);
        if (i < queries && d == 0 && log_totals) log_totals[i] = lower ? log_total.y : log_total.x;
    </%warp:each_pair>
}

% else:
<%def name="fill_keys(chunk_index)">
    ${fill("key_block", "BLOCK", parts, "first_key", chunk_index, "KEY(part, token, d)")}
    ${fill("value_block", "BLOCK", 1, "first_key", chunk_index, "VALUE(token, d)")}
</%def>
<%
    # The queries' gradient is shared out among the warps in strips of 16 queries by `strip` blocks of 8 columns.
    blocks_across = parts * chunk // 8
    strip = max([1, *(n for n in (2, 4) if blocks_across % n == 0 and 2 * tile * blocks_across // n >= group)])
    strips = blocks_across // strip
%>
kernel void ${name}(${attention.backward_parameters()}) {
    local float key_block[BLOCK * ${wide}] LOCAL_ARRAY;
    local float value_block[BLOCK * ${narrow}] LOCAL_ARRAY;
    local float query_tile[TILE * ${wide}] LOCAL_ARRAY;
    local float g_tile[TILE * ${narrow}] LOCAL_ARRAY;
    local float staging[BLOCK * ${staged}] LOCAL_ARRAY;
    local float overlap_terms[TILE * ${narrow // 4}], overlaps[TILE], tile_log_totals[TILE];
    local float offsets[BLOCK], scratch[${group}];
    ${attention.enter_head("get_group_id(0) / splits")}
    const int split = get_group_id(0) % splits, own_chunk = get_group_id(1);

    for (int first_key = split * BLOCK; first_key < keys; first_key += splits * BLOCK) {
        const int4 key = ROWS_OF_SUMS(first_key);
        float4 key_sums[1][PARTS * CHUNK / 8] = {0}, value_sums[1][CHUNK / 8] = {0}, offset_sums = 0;
        SYNC;
        SPREAD(j, BLOCK) { ${attention.key_offset("offsets[j]", "first_key + j")} }
    % if chunks == 1:
        ${fill_keys(0)}
    % endif

        for (int first_query = ${"first_key" if causal else 0}; first_query < queries; first_query += TILE) {
            float4 weights[1][TILE / 8] = {0}, slopes[1][TILE / 8] = {0};
            for (int pass = 1; pass <= CHUNKS; pass++) {
                const int chunk = (own_chunk + pass) % CHUNKS;
                SYNC;
    % if chunks > 1:
                ${fill_keys("chunk")}
    % endif
                ${fill("query_tile", "TILE", parts, "first_query", "chunk", "QUERY(part, token, d)")}
                <%self:each_piece rows="TILE" parts="${1}" first="first_query" chunk_index="chunk">
                    const float4 incoming = OF_OUTPUT(g, token, d);
                    *(local float4 *)(g_tile + at) = incoming;
                    overlap_terms[at / 4] = dot(incoming, OF_OUTPUT(out, token, d));
                </%self:each_piece>
                // Several work-items write the same value: PoCL miscompiles a condition here.
                const int token = first_query + get_local_id(0) % TILE;
                tile_log_totals[token - first_query] = token < queries ? log_totals[token] : INFINITY;
                SYNC;
                SPREAD(i, TILE) {  // g · out, the mean of the weights' gradients under the softmax
                    float overlap = pass == 1 ? 0 : overlaps[i];
                    for (int term = 0; term < CHUNK / 4; term++) overlap += overlap_terms[i * ${narrow // 4} + term];
                    overlaps[i] = overlap;
                }
                ${warp.product("weights", 1, tile // 8, parts * chunk,
                               own_rows("key_block", wide), ("query_tile", wide, False), add=chunks > 1)}
                ${warp.product("slopes", 1, tile // 8, chunk,
                               own_rows("value_block", narrow), ("g_tile", narrow, False), add=chunks > 1)}
            }
            SYNC;

            // weights become the softmax, and slopes the gradient of the unscaled scores.
            const float4 offset = (float2)(offsets[16 * WARP + QUAD], offsets[16 * WARP + QUAD + 8]).xxyy;
            UNROLL for (int n = 0; n < TILE / 8; n++) {
                const int4 query = COLUMNS_OF_SUMS(first_query, n);
                float4 weight = fast_exp(weights[0][n] * scale + offset - LOCAL_PAIR(tile_log_totals, n));
    % if causal:
                weight = key <= query ? weight : 0.0f;
    % endif
                const float4 keep = KEEP(query, key);
                weights[0][n] = keep * weight;
                slopes[0][n] = scale * weight * (keep * slopes[0][n] - LOCAL_PAIR(overlaps, n));
                offset_sums += slopes[0][n];
            }
    % if not ptx:
            ${stage("weights", "staging", "TILE / 8", staged)}
            SYNC;
    % endif
            ${warp.product("value_sums", 1, chunk // 8, tile,
                           own_rows("staging", staged), ("g_tile", narrow, True), held="weights")}
            ${"" if ptx else "SYNC;"}
            ${stage("slopes", "staging", "TILE / 8", staged)}
            SYNC;
            ${warp.product("key_sums", 1, parts * chunk // 8, tile,
                           own_rows("staging", staged), ("query_tile", wide, True), held="slopes")}

            for (int share = WARP; share < TILE / 16 * ${strips}; share += ${group // 32}) {
                const int top = share / ${strips} * 16, side = share % ${strips} * ${8 * strip};
                float4 query_sums[1][${strip}] = {0};
                ${warp.product("query_sums", 1, strip, "BLOCK",
                               ("staging + top", staged, True), ("key_block + side", wide, True), add=False)}
                <%warp:each_pair sums="query_sums" high="1" wide="${strip}">
                    const int i = first_query + top + row, d = own_chunk * CHUNK + (side + column) % CHUNK;
                    global float *to = ${attention.query_gradient("(side + column) / CHUNK", "i")} + d;
                    if (i < queries && d < DIM)
                        store_pair(first_key == split * BLOCK ? pair : pair + (float2)(to[0], to[d + 1 < DIM]),
                                   to, DIM - d);
                </%warp:each_pair>
            }
        }

        // The keys' and values' gradients leave through local memory, as whole rows.
        const float upper = team_sum(offset_sums.x + offset_sums.y, 4, scratch);
        const float lower = team_sum(offset_sums.z + offset_sums.w, 4, scratch);
        SYNC;
        if (PAIR == 0) offsets[16 * WARP + QUAD] = upper, offsets[16 * WARP + QUAD + 8] = lower;
        ${stage("key_sums", "key_block", "PARTS * CHUNK / 8", wide)}
        ${stage("value_sums", "value_block", "CHUNK / 8", narrow)}
        SYNC;
        <%self:each_piece rows="BLOCK" parts="${parts}" first="first_key" chunk_index="own_chunk">
            if (token < keys) ${attention.store_key_gradient("*(local float4 *)(key_block + at)", "offsets[row]",
                                                             "part", "token", "d")}
        </%self:each_piece>
        <%self:each_piece rows="BLOCK" parts="${1}" first="first_key" chunk_index="own_chunk">
            if (token < keys) store(*(local float4 *)(value_block + at), dv + DENSE_ROW(keys, token) + d, DIM - d);
        </%self:each_piece>
    }
}
% endif
