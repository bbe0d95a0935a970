<%namespace name="branches" file="/include/branches.cl"/>
<%namespace name="random" file="/include/random.cl"/>
## What attention computes, for every schedule. Per head,
##
##     score[i][j] = scale * (QUERY(i) · KEY(j)) + key_offset(j)
##     out[i] = sum over j of softmax_j(score) * VALUE(j)
##
## where QUERY and KEY have PARTS parts of DIM floats. Ordinary attention has one part. R-MAT's score,
## q·k + q·bk + k·bk + gc·k + gp·bk, is (q + gc)·k + (q + gp)·bk in two parts, plus k·bk in the key's offset.
##
## Inputs are [batch][tokens][heads][DIM]. q, k and v have any strides; bk and bv share k's, and gc and gp q's.
## Outputs and gradients are dense. log_totals[batch][heads][queries] lets the backward pass rebuild the softmax.

<%def name="declare(lanes)">
${branches.declare()}
#define DIM ${dim}
#define PARTS ${2 if relative else 1}

// Each gives LANES floats from `d` on, and zeros past the end of the head or of the sequence.
#define OF_QUERY(x, stride, i, d) load((x) + (i) * (stride) + (d), (i) < queries ? DIM - (d) : 0)
#define OF_KEY(x, stride, j, d) load((x) + (j) * (stride) + (d), (j) < keys ? DIM - (d) : 0)
% if relative:
#define QUERY(part, i, d) (OF_QUERY(q, q_token, i, d) + OF_QUERY((part) ? gp : gc, q_token, i, d))
#define KEY(part, j, d) OF_KEY((part) ? bk : k, k_token, j, d)
#define VALUE(j, d) (OF_KEY(v, v_token, j, d) + OF_KEY(bv, k_token, j, d))
% else:
#define QUERY(part, i, d) OF_QUERY(q, q_token, i, d)
#define KEY(part, j, d) OF_KEY(k, k_token, j, d)
#define VALUE(j, d) OF_KEY(v, v_token, j, d)
% endif
#define DENSE_ROW(tokens, token) (((sample * (tokens) + (token)) * heads + head) * DIM)
#define OF_OUTPUT(x, i, d) OF_QUERY((x) + DENSE_ROW(queries, 0), heads * DIM, i, d)

// A running maximum starts finite, so that a query which sees no key gives zeros rather than NaN.
#define NO_PEAK (-FLT_MAX)
#define SHARE(total) ((total) == 0 ? 0.0f : 1 / (total))
#define LOG_TOTAL(peak, total) ((total) == 0 ? INFINITY : (peak) + log(total))

% if dropout:
${random.declare(lanes)}
// The factor on the weights of (query, key) pairs: zero where dropped.
#define KEEP(i, j) (random_uniform(READ_KEY(drop_key), (sample * heads + head) * queries + (i), (j)) < drop_rate \
    ? (real)0 : (real)(1 / (1 - drop_rate)))
% else:
#define KEEP(i, j) ((real)1)
% endif
</%def>

<%def name="parameters()">
    global const float *q, global const float *k, global const float *v,
% if relative:
    global const float *bk, global const float *bv, global const float *gc, global const float *gp,
% else:
    global const float *key_bias,  // [batch][keys], or null
% endif
% if dropout:
    global const int *drop_key, float drop_rate,
% endif
    int q_sample, int q_token, int q_head, int k_sample, int k_token, int k_head, int v_sample, int v_token, int v_head,
    int batch, int heads, int queries, int keys, int shared, int branch, float scale
</%def>

<%def name="forward_parameters()">global float *out, global float *log_totals, ${parameters()}</%def>

## The keys are dealt out among `splits` work-groups per head. Each adds up its share of the queries' gradient in
## dq[PARTS][splits]. For R-MAT, part 0 is also gc's gradient and part 1 gp's, and dv is also bv's.
<%def name="backward_parameters()">
    global float *dq, global float *dk, global float *dv, ${"global float *dbk," if relative else ""}
    global const float *g, global const float *out, global const float *log_totals, int splits, ${parameters()}
</%def>

<%def name="query_gradient(part, i)">\
dq + ((${part}) * splits + split) * batch * queries * heads * DIM + DENSE_ROW(queries, ${i})\
</%def>

## Moves the inputs to one head of one sample.
<%def name="enter_head(index)">
    const int sample = (${index}) / heads, head = (${index}) % heads;
    q += sample * q_sample + head * q_head;
    k += sample * k_sample + head * k_head;
    v += sample * v_sample + head * v_head;
% if relative:
    bk += sample * k_sample + head * k_head, bv += sample * k_sample + head * k_head;
    gc += head * q_head, gp += head * q_head;
% endif
    if (log_totals) log_totals += (sample * heads + head) * queries;
</%def>

<%def name="key_offset(target, j)">
% if relative:
    real overlap = 0;
    for (int d = 0; d < DIM; d += LANES) overlap += KEY(0, ${j}, d) * KEY(1, ${j}, d);
    ${target} = ${j} < keys ? scale * lane_sum(overlap) : -INFINITY;
% else:
    ${target} = ${j} >= keys ? -INFINITY : key_bias ? key_bias[sample * keys + ${j}] : 0.0f;
% endif
</%def>

## Stores LANES floats of the gradient of KEY(part, j). `offset` is the gradient of its k·bk.
<%def name="store_key_gradient(gradient, offset, part, j, d)">
% if relative:
    store(${gradient} + ${offset} * KEY(1 - ${part}, ${j}, ${d}),
          (${part} ? dbk : dk) + DENSE_ROW(keys, ${j}) + ${d}, DIM - (${d}));
% else:
    store(${gradient}, dk + DENSE_ROW(keys, ${j}) + ${d}, DIM - (${d}));
% endif
</%def>

## Loops `first_key` over the tiles that queries from first_query to end_query see. It skips other branches.
<%def name="each_key_tile(tile)">
% if causal:
    const int end_key = min(keys, end_query), own_start = branch_start(first_query, shared, branch);
    for (int first_key = shared ? 0 : own_start; first_key < end_key;
         first_key = first_key + ${tile} >= shared ? max(first_key + ${tile}, own_start) : first_key + ${tile})
% else:
    const int end_key = keys;
    for (int first_key = 0; first_key < end_key; first_key += ${tile})
% endif
</%def>
