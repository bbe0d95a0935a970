"""Flash attention, ordinary and of R-MAT's relative kind. Memory is linear in length."""

from __future__ import annotations

from ..autograd import Gradient, Summands, Terms, is_tracked, record, wants_grad
from ..launch.attention import MAX_HEAD, Dropout, FlashAttention, Fork, RelativeBiases
from ..launch.copies import dense
from ..launch.random import next_key
from ..tensor import Tensor
from .linear import dense_rows, summed
from .registry import op


def _check(q: Tensor, k: Tensor, v: Tensor) -> None:
    same_heads = k.shape[:1] == q.shape[:1] and k.shape[2:] == q.shape[2:]
    if q.ndim != 4 or k.shape != v.shape or not same_heads:
        raise ValueError(
            "attention expects q [batch, queries, heads, dim], and k and v "
            f"[batch, keys, heads, dim], got {q.shape}, {k.shape} and {v.shape}"
        )
    if not 0 < q.shape[3] <= MAX_HEAD:
        raise ValueError(f"attention expects a head size from 1 to {MAX_HEAD}, got {q.shape[3]}")


@op("F")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = False,
    key_bias: Tensor | None = None,
    dropout_p: float = 0.0,
    scale: float | None = None,
    fork: Fork | None = None,
) -> Tensor:
    """softmax(q·kᵀ · scale + key_bias)·v for each head. A query that sees no key gives zeros.

    Args:
        q: [batch, queries, heads, dim], which is the result's shape too.
        k: [batch, keys, heads, dim].
        v: Like k.
        causal: Whether query i sees only the keys up to i.
        key_bias: [batch, keys], where -inf hides a key. It gets no gradient.
        dropout_p: The share of the weights to drop.
        scale: By default 1 / sqrt(dim).
        fork: With `causal`, a query sees only the history and its own branch. For inference.
    """
    _check(q, k, v)
    if key_bias is not None and (key_bias.shape != k.shape[:2] or wants_grad(key_bias)):
        raise ValueError(
            f"expected a key_bias of shape {k.shape[:2]} that needs no gradient, "
            f"got {key_bias.shape}"
        )
    if not 0 <= dropout_p < 1:
        raise ValueError(f"expected a dropout_p in [0, 1), got {dropout_p}")
    tracked = is_tracked(q, k, v)
    if fork and (tracked or not causal or fork.branch < 1 or fork.shared < 0):
        raise ValueError(
            f"a fork needs causal=True, rc.no_grad() and branches of at least one token, got {fork}"
        )
    call = FlashAttention(
        dense_rows(q),
        dense_rows(k),
        dense_rows(v),
        scale=q.shape[3] ** -0.5 if scale is None else scale,
        key_bias=None if key_bias is None else dense(key_bias),
        causal=causal,
        fork=fork,
        dropout=Dropout(next_key(q.device), dropout_p) if dropout_p else None,
    )
    out, logsumexp = call.forward(tracked)

    def backward(g: Tensor) -> list[Gradient]:
        dq, dk, dv, _ = call.backward(g, out, logsumexp)
        return [summed(dq[0]), dk, dv]

    return record(out.detach(), [q, k, v], backward, [q, k, v, key_bias, out])


@op("F")
def relative_attention(
    q: Tensor, k: Tensor, v: Tensor, bk: Tensor, bv: Tensor, gc: Tensor, gp: Tensor
) -> Tensor:
    """R-MAT's attention, by the kernels of generic/relative_attention.cl. For each head,

        e[i, j] = (q[i]·k[j] + q[i]·bk[j] + k[j]·bk[j] + gc[i]·k[j] + gp[i]·bk[j]) / sqrt(dim)
        out[i] = sum over j of softmax_j(e[i, j]) · (v[j] + bv[j])

    Args:
        q: [batch, queries, heads, dim], which is the result's shape too.
        k: [batch, keys, heads, dim].
        v: Like k.
        bk: The keys' relative biases, like k.
        bv: The values' relative biases, like k.
        gc: The content bias of each query position, [queries, heads, dim].
        gp: The position bias, like gc.
    """
    _check(q, k, v)
    if not (bk.shape == bv.shape == k.shape and gc.shape == gp.shape == q.shape[1:]):
        raise ValueError(
            f"relative attention expects bk and bv of shape {k.shape}, and gc and gp of shape "
            f"{q.shape[1:]}, got {bk.shape}, {bv.shape}, {gc.shape} and {gp.shape}"
        )
    inputs = [q, k, v, bk, bv, gc, gp]
    call = FlashAttention(
        dense(q),
        dense(k),
        dense(v),
        scale=q.shape[3] ** -0.5,
        relative=RelativeBiases(dense(bk), dense(bv), dense(gc), dense(gp)),
    )
    out, logsumexp = call.forward(is_tracked(*inputs))

    def backward(g: Tensor) -> list[Gradient]:
        # The kernel's queries have two parts, q + gc and q + gp: [2, splits, batch, ...].
        d_parts, dk, dv, dbk = call.backward(g, out, logsumexp)
        dgc, dgp = (Summands(part) for part in d_parts.flatten(1, 2))
        is_split = d_parts.shape[1] > 1
        dq = Summands(d_parts.flatten(0, 1)) if is_split else Terms(d_parts[:, 0])
        return [dq, dk, dv, dbk, dv, dgc, dgp]

    return record(out.detach(), inputs, backward, [*inputs, out])
