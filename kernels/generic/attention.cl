<%namespace name="attention" file="/include/attention.cl"/>
<%namespace name="flash" file="/${context['flash']}"/>
## Scaled dot-product attention, as flash attention. Per head,
##
##     out[i] = sum over j of softmax_j(scale * q[i]·k[j] + key_bias[j]) * v[j]
##
## with an optional causal mask and dropout. include/attention.cl gives the shapes and the backward
## formulas. key_bias is [batch][keys], or null.
${flash.declare()}

#define QUERY(part, i, d) OF_QUERY(q, q_token, i, d)
#define KEY(part, j, d) OF_KEY(k, k_token, j, d)
#define VALUE(j, d) OF_KEY(v, v_token, j, d)
#define KEY_BIAS(j) (key_bias ? key_bias[sample * keys + j] : 0.0f)
#define OFFSET_TERMS(j, d) ((real)0)
#define KEY_OFFSET(j, total) ((j) < keys ? KEY_BIAS(j) : -INFINITY)
#define STORE_KEY_GRADIENT(gradient, d_offset, part, j, d) \
    store(gradient, dk + DENSE_ROW(keys, j) + d, DIM - (d))

<%def name="inputs()">
    global const float *q, global const float *k, global const float *v,
    global const float *key_bias,
% if dropout:
    global const int *drop_key, float drop_rate,
% endif
    ${attention.layout()}
</%def>

% if name == "attention":
kernel void attention(global float *out, global float *logsumexp, ${inputs()}) {
    const int blocks = DIVIDE_UP(queries, BLOCK);
    ${attention.enter_head("blocks")}
    ${flash.forward()}
}
% else:
kernel void attention_backward(
    global float *dq, global float *dk, global float *dv,
    global const float *g, global const float *out, global const float *logsumexp, int splits,
    ${inputs()}
) {
    ${attention.enter_head("splits")}
    ${flash.backward()}
}
% endif
