<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
## The loops of flash attention on NVIDIA's tensor cores; include/attention.cl gives the formulas.
## A work-group keeps a BLOCK of tokens in local memory, 16 for each warp: queries in the forward
## pass, keys in the backward pass. The other side streams past in tiles of TILE tokens.
##
## A head wider than CHUNK is cut up. Each chunk has a work-group, which sums the scores over all
## chunks, its own last.
<%!
def own_rows(array, stride):  # this warp's 16 rows, as an operand of warp.multiply
    return f"{array} + 16 * WARP * {stride}", stride, False
%>

<%def name="declare()">
${real.declare(4, aligned=aligned)}
${teams.declare()}
${warp.declare()}
${attention.declare(4)}
#define BLOCK ${block}
#define TILE ${tile}
#define CHUNK ${chunk}
#define CHUNKS ${chunks}
// Row strides in local memory: of queries and keys, of values and g, and of scores.
#define QK_STRIDE ${parts * chunk + 4}
#define V_STRIDE ${chunk + 4}
#define P_STRIDE ${tile + 4}
// The token of each element of a block of sums.
#define ROWS_OF_SUMS(first) ((first) + 16 * WARP + QUAD + (int4)(0, 0, 8, 8))
#define COLUMNS_OF_SUMS(first, n) ((first) + 8 * (n) + PAIR + (int4)(0, 1, 0, 1))
#define LOCAL_PAIR(array, n) vload2(0, (array) + 8 * (n) + PAIR).xyxy

INLINE void store_pair(float2 pair, global float *to, int count) {
    if (DIM % 2 == 0 && count > 0) *(global float2 *)to = pair;
    if (DIM % 2 == 1 && count > 0) to[0] = pair.x;
    if (DIM % 2 == 1 && count > 1) to[1] = pair.y;
}
</%def>

## Runs the caller's body for each four floats of a tile: `at` in local memory; `part`, `token` and
## `d` in the tensor.
<%def name="each_piece(rows, parts, first, chunk_index)">
    <% per_row = parts * chunk // 4 %>
    UNROLL for (int turn = 0; turn < DIVIDE_UP(${rows} * ${per_row}, ${group}); turn++) {
        const uint piece = turn * ${group} + get_local_id(0);
        const uint row = piece / ${per_row};
        const uint column = piece % ${per_row} * 4;
        const int part = column / CHUNK;
        const int token = ${first} + row;
        const int d = ${chunk_index} * CHUNK + column % CHUNK;
        const int at = row * ${parts * chunk + 4} + column;
        if (${rows} * ${per_row} % ${group} == 0 || row < ${rows}) {
            ${caller.body()}
        }
    }
</%def>

## Fills a local array from `source`, an expression of `part`, `token` and `d`.
<%def name="fill(array, rows, parts, first, chunk_index, source)">
    <%self:each_piece rows="${rows}" parts="${parts}" first="${first}" chunk_index="${chunk_index}">
        *(local float4 *)(${array} + at) = ${source};
    </%self:each_piece>
</%def>

## Writes this warp's sums to its rows of a local array.
<%def name="stage(sums, array, blocks, stride)">
    <%warp:each_pair sums="${sums}" high="1" wide="${blocks}">
        *(local float2 *)(${array} + (16 * WARP + row) * ${stride} + column) = pair;
    </%warp:each_pair>
</%def>

<%def name="forward()">
    local float query_block[BLOCK * QK_STRIDE] __attribute__((aligned(16)));
    local float key_tile[TILE * QK_STRIDE] __attribute__((aligned(16)));
    local float value_tile[TILE * V_STRIDE] __attribute__((aligned(16)));
    local float offsets[TILE];
    local float scratch[${group}];
    const int own_chunk = get_group_id(1);
    // Late queries first: under a causal mask they take longest.
    const int first_query = (blocks - 1 - task % blocks) * BLOCK;
    const int end_query = min(first_query + BLOCK, queries);
    const int4 query = ROWS_OF_SUMS(first_query);
    const int4 start = (int2)(branch_start(query.x, shared, branch),
                              branch_start(query.z, shared, branch)).xxyy;
    float4 output[1][CHUNK / 8] = {0};
    float4 sums = 0;  // this work-item's terms of its two rows' sums
    float2 row_max = INITIAL_MAX;
    % if chunks == 1:
    ${fill("query_block", "BLOCK", parts, "first_query", 0, "QUERY(part, token, d)")}
    % endif

    ${attention.each_key_tile()} {
        float4 p[1][TILE / 8] = {0};  // the scores, then their exponentials
        for (int pass = 1; pass <= CHUNKS; pass++) {
            const int chunk = (own_chunk + pass) % CHUNKS;
            SYNC;
    % if chunks > 1:
            ${fill("query_block", "BLOCK", parts, "first_query", "chunk", "QUERY(part, token, d)")}
    % endif
            ${fill("key_tile", "TILE", parts, "first_key", "chunk", "KEY(part, token, d)")}
            if (pass == CHUNKS) {
                ${fill("value_tile", "TILE", 1, "first_key", "chunk", "VALUE(token, d)")}
                SPREAD(j, TILE) SET_KEY_OFFSET(offsets[j], first_key + j);
            }
            SYNC;
            ${warp.multiply("p", 1, tile // 8, parts * chunk, own_rows("query_block", "QK_STRIDE"),
                            ("key_tile", "QK_STRIDE", False), add=chunks > 1)}
        }

        float4 tile_max = INITIAL_MAX;
        UNROLL for (int n = 0; n < TILE / 8; n++) {
            p[0][n] = p[0][n] * scale + LOCAL_PAIR(offsets, n);
    % if causal:
            if (first_key + TILE > min(first_query, shared)) {
                const int4 key = COLUMNS_OF_SUMS(first_key, n);
                p[0][n] = IS_VISIBLE(key, query, start) ? p[0][n] : -INFINITY;
            }
    % endif
            tile_max = fmax(tile_max, p[0][n]);
        }
        // The online softmax: the sums so far are rescaled by as much as the maximum has risen.
        // Four work-items share a row.
        const float2 old_max = row_max;
        row_max.x = team_max(fmax(row_max.x, fmax(tile_max.x, tile_max.y)), 4, scratch);
        row_max.y = team_max(fmax(row_max.y, fmax(tile_max.z, tile_max.w)), 4, scratch);
        const float4 rescale = fast_exp((old_max - row_max).xxyy);
        sums *= rescale;
        UNROLL for (int n = 0; n < CHUNK / 8; n++) output[0][n] *= rescale;
        UNROLL for (int n = 0; n < TILE / 8; n++) {
            const float4 weight = fast_exp(p[0][n] - row_max.xxyy);
            sums += weight;
            p[0][n] = weight * KEEP(query, COLUMNS_OF_SUMS(first_key, n));
        }
        ${warp.multiply("output", 1, chunk // 8, tile, None,
                        ("value_tile", "V_STRIDE", True), held="p")}
    }

    const float2 row_sum = (float2)(team_sum(sums.x + sums.y, 4, scratch),
                                    team_sum(sums.z + sums.w, 4, scratch));
    const float2 inverse = INVERSE(row_sum);
    const float2 lse = LOGSUMEXP(row_max, row_sum);
    <%warp:each_pair sums="output" high="1" wide="CHUNK / 8">
        const int i = first_query + 16 * WARP + row;
        const int d = own_chunk * CHUNK + column;
        if (i < queries)
            store_pair(pair * (lower ? inverse.y : inverse.x),
                       out + DENSE_ROW(queries, i) + d, DIM - d);
        if (i < queries && d == 0 && logsumexp) logsumexp[i] = lower ? lse.y : lse.x;
    </%warp:each_pair>
</%def>

<%def name="fill_keys(chunk_index)">
    ${fill("key_block", "BLOCK", parts, "first_key", chunk_index, "KEY(part, token, d)")}
    ${fill("value_block", "BLOCK", 1, "first_key", chunk_index, "VALUE(token, d)")}
</%def>

## Adds dSᵀ·keys, from `staging`, to a tile of dq. The warps share it out in strips of 16 queries by
## `strip` blocks of 8 columns: the widest strips that leave none of them idle.
<%def name="add_query_gradient()">
    <%
        across = parts * chunk // 8
        fitting = [n for n in (2, 4) if across % n == 0 and 2 * tile * across // n >= group]
        strip = max(fitting, default=1)
        strips = across // strip
    %>
    for (int share = WARP; share < TILE / 16 * ${strips}; share += ${group // 32}) {
        const int top = share / ${strips} * 16;
        const int side = share % ${strips} * ${8 * strip};
        float4 d_queries[1][${strip}] = {0};
        ${warp.multiply("d_queries", 1, strip, "BLOCK", ("staging + top", "P_STRIDE", True),
                        ("key_block + side", "QK_STRIDE", True), add=False)}
        <%warp:each_pair sums="d_queries" high="1" wide="${strip}">
            const int i = first_query + top + row;
            const int d = own_chunk * CHUNK + (side + column) % CHUNK;
            global float *to = DQ_ROW((side + column) / CHUNK, i) + d;
            if (i < queries && d < DIM) {
                const bool is_first = first_key == split * BLOCK;
                store_pair(is_first ? pair : pair + (float2)(to[0], to[d + 1 < DIM]), to, DIM - d);
            }
        </%warp:each_pair>
    }
</%def>

<%def name="backward()">
    local float key_block[BLOCK * QK_STRIDE] __attribute__((aligned(16)));
    local float value_block[BLOCK * V_STRIDE] __attribute__((aligned(16)));
    local float query_tile[TILE * QK_STRIDE] __attribute__((aligned(16)));
    local float g_tile[TILE * V_STRIDE] __attribute__((aligned(16)));
    local float staging[BLOCK * P_STRIDE] __attribute__((aligned(16)));
    local float delta_terms[TILE * V_STRIDE / 4];
    local float delta[TILE];
    local float tile_logsumexp[TILE];
    local float offsets[BLOCK];
    local float scratch[${group}];
    const int split = get_group_id(0) % splits;
    const int own_chunk = get_group_id(1);

    for (int first_key = split * BLOCK; first_key < keys; first_key += splits * BLOCK) {
        const int4 key = ROWS_OF_SUMS(first_key);
        float4 d_keys[1][PARTS * CHUNK / 8] = {0};
        float4 d_values[1][CHUNK / 8] = {0};
        float4 d_offsets = 0;
        SYNC;
        SPREAD(j, BLOCK) SET_KEY_OFFSET(offsets[j], first_key + j);
    % if chunks == 1:
        ${fill_keys(0)}
    % endif

        const int earliest = ${"first_key" if causal else 0};
        for (int first_query = earliest; first_query < queries; first_query += TILE) {
            float4 p[1][TILE / 8] = {0};   // the scores, then their softmax P
            float4 ds[1][TILE / 8] = {0};  // dP, then dS
            for (int pass = 1; pass <= CHUNKS; pass++) {
                const int chunk = (own_chunk + pass) % CHUNKS;
                SYNC;
    % if chunks > 1:
                ${fill_keys("chunk")}
    % endif
                ${fill("query_tile", "TILE", parts, "first_query", "chunk",
                       "QUERY(part, token, d)")}
                <%self:each_piece rows="TILE" parts="${1}" first="first_query" chunk_index="chunk">
                    const float4 incoming = OF_OUTPUT(g, token, d);
                    *(local float4 *)(g_tile + at) = incoming;
                    delta_terms[at / 4] = dot(incoming, OF_OUTPUT(out, token, d));
                </%self:each_piece>
                // Several work-items write the same value: PoCL miscompiles a condition here.
                const int token = first_query + get_local_id(0) % TILE;
                tile_logsumexp[token - first_query] = token < queries ? logsumexp[token] : INFINITY;
                SYNC;
                SPREAD(i, TILE) {
                    float g_dot_out = pass == 1 ? 0 : delta[i];
                    for (int term = 0; term < CHUNK / 4; term++)
                        g_dot_out += delta_terms[i * (V_STRIDE / 4) + term];
                    delta[i] = g_dot_out;
                }
                ${warp.multiply("p", 1, tile // 8, parts * chunk,
                                own_rows("key_block", "QK_STRIDE"),
                                ("query_tile", "QK_STRIDE", False), add=chunks > 1)}
                ${warp.multiply("ds", 1, tile // 8, chunk, own_rows("value_block", "V_STRIDE"),
                                ("g_tile", "V_STRIDE", False), add=chunks > 1)}
            }
            SYNC;

            const float4 offset =
                (float2)(offsets[16 * WARP + QUAD], offsets[16 * WARP + QUAD + 8]).xxyy;
            UNROLL for (int n = 0; n < TILE / 8; n++) {
                const int4 query = COLUMNS_OF_SUMS(first_query, n);
                float4 weight = fast_exp(p[0][n] * scale + offset - LOCAL_PAIR(tile_logsumexp, n));
    % if causal:
                weight = key <= query ? weight : 0.0f;
    % endif
                const float4 keep = KEEP(query, key);
                p[0][n] = keep * weight;
                ds[0][n] = scale * weight * (keep * ds[0][n] - LOCAL_PAIR(delta, n));
                d_offsets += ds[0][n];
            }
            ${warp.multiply("d_values", 1, chunk // 8, tile, None,
                            ("g_tile", "V_STRIDE", True), held="p")}
            ${stage("ds", "staging", "TILE / 8", "P_STRIDE")}
            SYNC;
            ${warp.multiply("d_keys", 1, parts * chunk // 8, tile, None,
                            ("query_tile", "QK_STRIDE", True), held="ds")}
            ${add_query_gradient()}
        }

        // The keys' and values' gradients leave through local memory, as whole rows.
        const float upper = team_sum(d_offsets.x + d_offsets.y, 4, scratch);
        const float lower = team_sum(d_offsets.z + d_offsets.w, 4, scratch);
        SYNC;
        if (PAIR == 0) {
            offsets[16 * WARP + QUAD] = upper;
            offsets[16 * WARP + QUAD + 8] = lower;
        }
        ${stage("d_keys", "key_block", "PARTS * CHUNK / 8", "QK_STRIDE")}
        ${stage("d_values", "value_block", "CHUNK / 8", "V_STRIDE")}
        SYNC;
        <%self:each_piece rows="BLOCK" parts="${parts}" first="first_key" chunk_index="own_chunk">
            if (token < keys)
                STORE_KEY_GRADIENT(*(local float4 *)(key_block + at), offsets[row], part, token, d);
        </%self:each_piece>
        <%self:each_piece rows="BLOCK" parts="${1}" first="first_key" chunk_index="own_chunk">
            if (token < keys)
                store(*(local float4 *)(value_block + at), dv + DENSE_ROW(keys, token) + d,
                      DIM - d);
        </%self:each_piece>
    }
</%def>
