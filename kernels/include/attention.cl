<%namespace name="branches" file="/include/branches.cl"/>
<%namespace name="random" file="/include/random.cl"/>
## What flash attention computes, for both kinds of attention and for every schedule. Per head,
##
##     score[i][j] = scale * (QUERY(i) · KEY(j)) + KEY_OFFSET(j)
##     out[i] = sum over j of softmax_j(score) * VALUE(j)
##
## where QUERY and KEY have PARTS parts of DIM floats. generic/attention.cl (one part) and
## generic/relative_attention.cl (two) hold the kernels, and define these macros:
##
##     QUERY(part, i, d), KEY(part, j, d), VALUE(j, d)    LANES floats from dimension d on
##     OFFSET_TERMS(j, d)                                 likewise; `total` is their sum over d
##     KEY_OFFSET(j, total)                               -INFINITY past the last key
##     STORE_KEY_GRADIENT(gradient, d_offset, part, j, d) d_offset is the gradient of the offset
##
## cpu/flash_attention.cl and gpu/flash_attention*.cl hold the loops. The scores are never stored:
## the backward pass rebuilds the softmax P from logsumexp[batch][heads][queries]. With g as the
## gradient of out,
##
##     dP[i][j] = g[i] · VALUE(j)      delta[i] = g[i] · out[i]      dS = scale * P * (dP - delta)
##
## Inputs are [batch][tokens][heads][DIM], and q, k and v have any strides. The rest are dense.

<%def name="declare(lanes)">
${branches.declare()}
#define DIM ${dim}
#define PARTS ${parts}

// Each gives LANES floats from `d` on, and zeros past the end of the head or of the sequence.
#define OF_QUERY(x, stride, i, d) load((x) + (i) * (stride) + (d), (i) < queries ? DIM - (d) : 0)
#define OF_KEY(x, stride, j, d) load((x) + (j) * (stride) + (d), (j) < keys ? DIM - (d) : 0)
#define DENSE_ROW(tokens, token) (((sample * (tokens) + (token)) * heads + head) * DIM)
#define OF_OUTPUT(x, i, d) OF_QUERY((x) + DENSE_ROW(queries, 0), heads * DIM, i, d)

#define SET_KEY_OFFSET(target, j) { \
    real offset_terms = 0; \
    for (int d = 0; d < DIM; d += LANES) offset_terms += OFFSET_TERMS(j, d); \
    target = KEY_OFFSET(j, lane_sum(offset_terms)); \
}

// In the backward pass the keys are dealt out among `splits` work-groups per head. Each adds up its
// share of the queries' gradient in dq[PARTS][splits], so no atomics are needed.
#define DQ_ROW(part, i) \
    (dq + ((part) * splits + split) * batch * queries * heads * DIM + DENSE_ROW(queries, i))

// A row's maximum starts finite, so that a query which sees no key gives zeros rather than NaN.
#define INITIAL_MAX (-FLT_MAX)
#define INVERSE(row_sum) ((row_sum) == 0 ? 0.0f : 1 / (row_sum))
#define LOGSUMEXP(row_max, row_sum) ((row_sum) == 0 ? INFINITY : (row_max) + log(row_sum))

% if dropout:
${random.declare(lanes)}
// The factor on the weights of (query, key) pairs: zero where dropped.
#define KEEP(i, j) \
    (random_uniform(READ_KEY(drop_key), (sample * heads + head) * queries + (i), (j)) < drop_rate \
     ? (real)0 : (real)(1 / (1 - drop_rate)))
% else:
#define KEEP(i, j) ((real)1)
% endif
</%def>

## The last parameters of every attention kernel. `shared` and `branch` are those of branches.cl.
<%def name="layout()">
    int q_sample, int q_token, int q_head,
    int k_sample, int k_token, int k_head,
    int v_sample, int v_token, int v_head,
    int batch, int heads, int queries, int keys, int shared, int branch, float scale
</%def>

## Declares this work-group's `task`, which counts through each head's groups in turn. Moves q, k, v
## and logsumexp to its sample and head.
##
## A head's first tasks take longest under a causal mask, and one that started last would leave the
## device idle. So work-groups go through a band of heads at once, about `band_groups` of them,
## whose keys then stay in the cache. The bands are counted from the end, so that the last is full.
<%def name="enter_head(groups_per_head)">
    <% each = groups_per_head %>
% if causal and band_groups:
    const uint band = DIVIDE_UP(${band_groups}u, ${each});
    const uint groups_left = batch * heads * ${each} - 1 - (uint)get_group_id(0);
    const uint later_heads = groups_left / (band * ${each}) * band;
    const uint band_heads = min(band, batch * heads - later_heads);
    const uint left_in_band = groups_left - later_heads * ${each};
    const int task = (batch * heads - later_heads - left_in_band % band_heads) * ${each} - 1
                     - left_in_band / band_heads;
% else:
    const int task = get_group_id(0);
% endif
    const int sample = task / ${each} / heads;
    const int head = task / ${each} % heads;
    q += sample * q_sample + head * q_head;
    k += sample * k_sample + head * k_head;
    v += sample * v_sample + head * v_head;
    if (logsumexp) logsumexp += (sample * heads + head) * queries;
</%def>

## Loops `first_key` over the tiles that the queries from first_query to end_query see. It skips
## other branches.
<%def name="each_key_tile()">
% if causal:
    const int end_key = min(keys, end_query);
    const int own_start = branch_start(first_query, shared, branch);
    for (int first_key = shared ? 0 : own_start; first_key < end_key;
         first_key = first_key + TILE >= shared ? max(first_key + TILE, own_start)
                                                : first_key + TILE)
% else:
    const int end_key = keys;
    for (int first_key = 0; first_key < end_key; first_key += TILE)
% endif
</%def>
