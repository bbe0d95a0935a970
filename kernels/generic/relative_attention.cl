<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="flash" file="/${context['flash']}"/>
## R-MAT's attention with relative encoding: MHRelativeAttentionOut is the forward pass, and
## MHRelativeAttentionInsideGradients the backward pass. Per head, for query i and key j,
##
##     e[i][j] = (q[i]·k[j] + q[i]·bk[j] + k[j]·bk[j] + gc[i]·k[j] + gp[i]·bk[j]) / sqrt(DIM)
##     out[i]  = sum over j of softmax_j(e[i][j]) * (v[j] + bv[j])
##
## Shapes, all dense:
##
##     q, out, g       [batch][queries][heads][DIM]   g is the gradient of out
##     k, v, bk, bv    [batch][keys][heads][DIM]      bk and bv are the relative biases
##     gc, gp          [queries][heads][DIM]          learned content and position biases
##     logsumexp       [batch][heads][queries]        of each row of e; null without gradients
##     dq              [2][splits][batch][queries][heads][DIM]
##     dk, dv, dbk     as k
##
## The five terms regroup as (q + gc)·k + (q + gp)·bk + k·bk. That is one dot product of a query and
## a key with two parts each, plus an offset that depends on the key alone. So this is ordinary
## flash attention on wider vectors, and shares its softmax and derivatives (include/attention.cl)
## and its loops (cpu/flash_attention.cl and gpu/flash_attention*.cl).
##
## The reduction over keys, on a GPU. A work-group has BLOCK queries, and the keys and values pass
## through its local memory a tile at a time. Its work-items share out the tile's scores and write
## them to local memory. After a barrier, one work-item for each query finds the row's maximum and
## sum there. (On NVIDIA's tensor cores a row lies in the registers of four work-items, which
## combine theirs by shuffles.) Where the maximum has risen, the running sum and output are rescaled
## by exp(old - new), which is the online softmax. After the last tile the sum divides the output.
## The scores never reach global memory, so any length fits, and memory is linear in it.
##
## The backward pass turns this around: a work-group keeps BLOCK keys, and the queries pass by. dk,
## dbk and dv add up in registers. The scores' gradient dS crosses between work-items through local
## memory, to give each tile of dq. No two work-groups add to one address.
##
## A CPU's work-group is one work-item, with a query in each vector lane. It needs no reduction.
${flash.declare()}

#define QUERY(part, i, d) (OF_QUERY(q, q_token, i, d) + OF_QUERY((part) ? gp : gc, q_token, i, d))
#define KEY(part, j, d) OF_KEY((part) ? bk : k, k_token, j, d)
#define VALUE(j, d) (OF_KEY(v, v_token, j, d) + OF_KEY(bv, k_token, j, d))

#define OFFSET_TERMS(j, d) (KEY(0, j, d) * KEY(1, j, d))
#define KEY_OFFSET(j, total) ((j) < keys ? scale * (total) : -INFINITY)

// Through the offset k·bk, each part of a key gets a gradient along the other part.
#define STORE_KEY_GRADIENT(gradient, d_offset, part, j, d) \
    store(gradient + d_offset * KEY(1 - part, j, d), \
          (part ? dbk : dk) + DENSE_ROW(keys, j) + d, DIM - (d))

<%def name="enter_head(groups_per_head)">
    ${attention.enter_head(groups_per_head)}
    bk += sample * k_sample + head * k_head;
    bv += sample * k_sample + head * k_head;
    gc += head * q_head;
    gp += head * q_head;
</%def>

% if name == "MHRelativeAttentionOut":
kernel void MHRelativeAttentionOut(
    global float *out, global float *logsumexp,
    global const float *q, global const float *k, global const float *v,
    global const float *bk, global const float *bv, global const float *gc, global const float *gp,
    ${attention.layout()}
) {
    const int blocks = DIVIDE_UP(queries, BLOCK);
    ${enter_head("blocks")}
    ${flash.forward()}
}
% else:
// dq[0] is the gradient of q + gc, and dq[1] that of q + gp. dv is bv's gradient too.
kernel void MHRelativeAttentionInsideGradients(
    global float *dq, global float *dk, global float *dv, global float *dbk,
    global const float *g, global const float *out, global const float *logsumexp, int splits,
    global const float *q, global const float *k, global const float *v,
    global const float *bk, global const float *bv, global const float *gc, global const float *gp,
    ${attention.layout()}
) {
    ${enter_head("splits")}
    ${flash.backward()}
}
% endif
