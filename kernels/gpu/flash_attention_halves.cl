<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="squares" file="/include/squares.cl"/>
## The loops of flash attention on NVIDIA's FP16 tensor cores, for narrow heads without a mask or
## dropout; include/attention.cl gives the formulas. Each warp loads 16 tokens of either side and
## splits them into halves once (include/squares.cl). It keeps one side in registers, and shares the
## other through local memory. Scores are in units of ln 2.

<%def name="declare()">
${real.declare(4, aligned=aligned)}
${teams.declare()}
${squares.declare()}
${attention.declare(4)}
#pragma max_registers ${max_registers}
#define BLOCK ${block}
#define WARPS (BLOCK / 16)
#define V_SQUARES DIVIDE_UP(DIM, 16)  // across a value
#define K_SQUARES (PARTS * V_SQUARES)  // and across a query or a key
#define EACH(n, count) UNROLL for (int n = 0; n < (count); n++)

// The softmax is kept GAIN times larger, which brings its small weights into FP16's range. That is
// done by lowering what is subtracted from the scores, unless that is so large that it would round.
#define LOG2_GAIN 12.0f
#define GAIN 4096.0f
INLINE float2 with_gain(float2 subtracted) {
    return fabs(subtracted) < 0x1p23f ? subtracted - LOG2_GAIN : subtracted;
}
</%def>

## Declares `array`: this warp's squares of `source`, an expression of `part`, `token` and `d`.
<%def name="load_squares(array, count, first, source)">
    square ${array}[${count}];
    EACH(n, ${count}) {
        const int part = n / V_SQUARES;
        LOAD_SQUARE(${array}[n], ${first} + 16 * WARP, n % V_SQUARES * 16, ${source});
    }
</%def>

## Runs the caller's body on each `four` floats of `array`, at `part`, `token` and `d`.
<%def name="each_piece(array, count, first, limit)">
    EACH(n, ${count}) EACH(lower, 2) {
        const int part = n / V_SQUARES;
        const int token = ${first} + 16 * WARP + QUAD + 8 * lower;
        const int d = n % V_SQUARES * 16 + 2 * PAIR;
        const float4 four = ROW_OF(${array}[n], lower);
        if (token < ${limit}) {
            ${caller.body()}
        }
    }
</%def>

## Declares this warp's keys and values as halves with their factors, and its keys' `offset`.
<%def name="load_keys()">
    ${load_squares("own_keys", "K_SQUARES", "first_key", "KEY(part, token, d)")}
    ${load_squares("own_values", "V_SQUARES", "first_key", "VALUE(token, d)")}
    ${load_squares("terms", "V_SQUARES", "first_key", "OFFSET_TERMS(token, d)")}
    EACH(n, V_SQUARES - 1) terms[0] += terms[n + 1];
    const float2 totals = row_totals(terms[0]);
    const int upper_key = first_key + 16 * WARP + QUAD;
    const float2 offset = M_LOG2E_F * (float2)(KEY_OFFSET(upper_key, totals.x),
                                               KEY_OFFSET(upper_key + 8, totals.y));
    halves key_halves[K_SQUARES];
    halves value_halves[V_SQUARES];
    const float key_factor = split_squares(key_halves, own_keys, K_SQUARES);
    const float value_factor = split_squares(value_halves, own_values, V_SQUARES);
</%def>

## Writes a pair, for this work-item's two rows, to a local array with a number for each token.
<%def name="put_rows(array, pair)">
    if (PAIR < 4) ${array}[16 * WARP + QUAD + 4 * PAIR] = PAIR ? ${pair}.y : ${pair}.x;
</%def>

<%def name="forward()">
    <% at_once = max(n for n in (1, 2, 3, 4) if block // 16 % n == 0) %>
    local stored_halves key_tile[WARPS][K_SQUARES] __attribute__((aligned(16)));
    local stored_halves value_tile[WARPS][V_SQUARES] __attribute__((aligned(16)));
    local float offsets[BLOCK] __attribute__((aligned(16)));
    local float2 factors[WARPS];  // of each warp's keys and values
    const int first_query = get_group_id(0) % blocks * BLOCK;
    ${load_squares("own_queries", "K_SQUARES", "first_query", "QUERY(part, token, d)")}
    halves query_halves[K_SQUARES];
    float query_factor;
    square output[V_SQUARES] = {0};
    float4 sums = 0;  // this work-item's terms of its two rows' sums
    float2 row_max = INITIAL_MAX;

    ## The first tile stands apart, so that its loads overlap the queries'.
% for is_first in (True, False):
    % if is_first:
    {
        const int first_key = 0;
    % else:
    for (int first_key = BLOCK; first_key < keys; first_key += BLOCK) {
    % endif
        ${load_keys()}
    % if is_first:
        query_factor = split_squares(query_halves, own_queries, K_SQUARES) * scale * M_LOG2E_F;
    % else:
        SYNC;
    % endif
        EACH(n, K_SQUARES) put_halves(key_tile[WARP][n], key_halves[n]);
        EACH(n, V_SQUARES) put_halves(value_tile[WARP][n], value_halves[n]);
        ${put_rows("offsets", "offset")}
        if (LANE == 0) factors[WARP] = (float2)(key_factor, value_factor);
        SYNC;

        #pragma unroll 1
        for (int first = 0; first < WARPS && first_key + 16 * first < keys; first += ${at_once}) {
            square scores[${at_once}];
            square largest = INITIAL_MAX;
            EACH(m, ${at_once}) {
                square dots = 0;
                EACH(n, K_SQUARES)
                    dots = product(query_halves[n], as_right(key_tile[first + m][n]), dots);
                scores[m] = dots * (query_factor * factors[first + m].x)
                            + BY_COLUMN(offsets + 16 * (first + m));
                largest = m ? fmax(largest, scores[m]) : scores[m];
            }
            // The online softmax: the sums so far are rescaled by as much as the maximum has risen.
            const float2 old_max = row_max;
            row_max = fmax(row_max, with_gain(row_maxima(largest)));
            EACH(step, 2)
                row_max = fmax(row_max, (float2)(exchange(row_max.x, 1 << step, 0),
                                                 exchange(row_max.y, 1 << step, 0)));
            const square rescale = powers_of_two(BY_ROW(old_max - row_max));
            sums *= rescale.lo;
            EACH(n, V_SQUARES) output[n] *= rescale;
            EACH(m, ${at_once}) {
                const square weights = powers_of_two(scores[m] - BY_ROW(row_max));
                const halves p = as_halves(weights);
                sums += weights.lo + weights.hi;
                EACH(n, V_SQUARES)
                    output[n] += factors[first + m].y
                                 * product(p, transposed_as_right(value_tile[first + m][n]), 0);
            }
        }
    }
% endfor

    const float2 row_sum = row_totals((square)(sums, (float4)0));
    const float2 inverse = INVERSE(row_sum);
    const float2 lse = LOGSUMEXP(row_max * M_LN2_F, row_sum);
    <%self:each_piece array="output" count="V_SQUARES" first="first_query" limit="queries">
        store(four * (lower ? inverse.y : inverse.x), out + DENSE_ROW(queries, token) + d, DIM - d);
        if (d == 0 && logsumexp) logsumexp[token] = lower ? lse.y : lse.x;
    </%self:each_piece>
</%def>

## A warp sums the gradients of its 16 keys and of its 16 queries. At each step its keys meet
## another warp's queries, and it hands that square of dS over through local memory.
<%def name="backward()">
    local stored_halves key_tile[WARPS][K_SQUARES] __attribute__((aligned(16)));
    local stored_halves query_tile[WARPS][K_SQUARES] __attribute__((aligned(16)));
    local stored_halves g_tile[WARPS][V_SQUARES] __attribute__((aligned(16)));
    local stored_halves handed[2][WARPS] __attribute__((aligned(16)));
    local float tile_logsumexp[BLOCK] __attribute__((aligned(16)));
    local float delta[BLOCK] __attribute__((aligned(16)));
    local float2 factors[WARPS];  // of each warp's queries and g
    local float handed_factors[2][WARPS];
    const int split = get_group_id(0) % splits;

    for (int first_key = split * BLOCK; first_key < keys; first_key += splits * BLOCK) {
        ${load_keys()}
        square d_keys[K_SQUARES] = {0};
        square d_values[V_SQUARES] = {0};
        float4 d_offsets = 0;

        for (int first_query = 0; first_query < queries; first_query += BLOCK) {
            ${load_squares("own_queries", "K_SQUARES", "first_query", "QUERY(part, token, d)")}
            ${load_squares("incoming", "V_SQUARES", "first_query", "OF_OUTPUT(g, token, d)")}
            ${load_squares("outputs", "V_SQUARES", "first_query", "OF_OUTPUT(out, token, d)")}
            const int2 query = first_query + 16 * WARP + QUAD + (int2)(0, 8);
            const float2 lse = (float2)(query.x < queries ? logsumexp[query.x] : INFINITY,
                                        query.y < queries ? logsumexp[query.y] : INFINITY)
                               * M_LOG2E_F - LOG2_GAIN;
            square products = 0;
            EACH(n, V_SQUARES) products += incoming[n] * outputs[n];
            const float2 g_dot_out = row_totals(products);
            halves query_halves[K_SQUARES];
            halves g_halves[V_SQUARES];
            const float2 own_factors = (float2)(split_squares(query_halves, own_queries, K_SQUARES),
                                                split_squares(g_halves, incoming, V_SQUARES));
            SYNC;
            if (first_query == 0) EACH(n, K_SQUARES) put_halves(key_tile[WARP][n], key_halves[n]);
            EACH(n, K_SQUARES) put_halves(query_tile[WARP][n], query_halves[n]);
            EACH(n, V_SQUARES) put_halves(g_tile[WARP][n], g_halves[n]);
            ${put_rows("tile_logsumexp", "lse")}
            ${put_rows("delta", "g_dot_out")}
            if (LANE == 0) factors[WARP] = own_factors;
            SYNC;

            square d_queries[K_SQUARES] = {0};
            #pragma unroll 1
            for (uint step = 0; step < WARPS; step++) {
                const uint met = (WARP + step) % WARPS;
                const uint giver = (WARP + WARPS - step) % WARPS;
                const float2 factor = factors[met];
                square dots = 0;  // rows are keys, and columns queries
                square dp = 0;
                EACH(n, K_SQUARES)
                    dots = product(key_halves[n], as_right(query_tile[met][n]), dots);
                EACH(n, V_SQUARES) dp = product(value_halves[n], as_right(g_tile[met][n]), dp);
                const square weights = powers_of_two(
                    dots * (factor.x * scale * M_LOG2E_F * key_factor) + BY_ROW(offset)
                    - BY_COLUMN(tile_logsumexp + 16 * met));
                const square ds =
                    weights * (dp * (factor.y * value_factor) - BY_COLUMN(delta + 16 * met));
                d_offsets += ds.lo + ds.hi;
                halves ds_halves;
                const float ds_factor = scale / GAIN * split_squares(&ds_halves, &ds, 1);
                put_halves(handed[step % 2][met], ds_halves);
                if (LANE == 0) handed_factors[step % 2][met] = ds_factor * key_factor;

                const halves p = as_halves(weights);
                EACH(n, V_SQUARES)
                    d_values[n] +=
                        factor.y / GAIN * product(p, transposed_as_right(g_tile[met][n]), 0);
                EACH(n, K_SQUARES)
                    d_keys[n] += ds_factor * factor.x
                                 * product(ds_halves, transposed_as_right(query_tile[met][n]), 0);
                SYNC;
                const halves received = transposed_as_left(handed[step % 2][WARP]);
                EACH(n, K_SQUARES)
                    d_queries[n] += handed_factors[step % 2][WARP]
                                    * product(received, transposed_as_right(key_tile[giver][n]), 0);
            }
            <%self:each_piece array="d_queries" count="K_SQUARES" first="first_query"
                              limit="queries">
                global float *to = DQ_ROW(part, token) + d;
                store(first_key == split * BLOCK ? four : four + load(to, DIM - d), to, DIM - d);
            </%self:each_piece>
        }

        const float2 d_offset = scale / GAIN * row_totals((square)(d_offsets, (float4)0));
        <%self:each_piece array="d_keys" count="K_SQUARES" first="first_key" limit="keys">
            STORE_KEY_GRADIENT(four, (lower ? d_offset.y : d_offset.x), part, token, d);
        </%self:each_piece>
        <%self:each_piece array="d_values" count="V_SQUARES" first="first_key" limit="keys">
            store(four, dv + DENSE_ROW(keys, token) + d, DIM - d);
        </%self:each_piece>
    }
</%def>
