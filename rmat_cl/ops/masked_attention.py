"""Attention with PyTorch's layout and masks.

It runs as flash attention unless a mask varies in more than batch and key.
"""

from __future__ import annotations

import math

from ..launch.elementwise import broadcast_shapes
from ..tensor import Tensor, boolean, float32
from .arranging import triu
from .attention import attention
from .copying import full
from .elementwise import where
from .random import dropout
from .registry import export


def as_bias(mask: Tensor, true_hides: bool) -> Tensor:
    """A mask as numbers to add to the scores.

    PyTorch's layers and its function disagree on what True means.
    """
    if mask.dtype is boolean:
        return where(mask, -math.inf, 0.0) if true_hides else where(mask, 0.0, -math.inf)
    if mask.dtype is not float32:
        raise TypeError(f"expected a bool or float32 mask, got {mask.dtype}")
    return mask


def attention_weights(
    q: Tensor, k: Tensor, bias: Tensor | None, causal: bool, scale: float | None = None
) -> Tensor:
    """The whole [..., queries, keys] matrix of weights. A query that sees no key gets zeros."""
    scores = (q * (q.shape[-1] ** -0.5 if scale is None else scale)) @ k.mT
    if causal:
        future = triu(full(scores.shape[-2:], -math.inf, device=q.device), 1)
        bias = future if bias is None else bias + future
    if bias is None:
        return scores.softmax(-1)
    sees_any = (bias != -math.inf).any(-1, keepdim=True)
    weights: Tensor = (scores + where(sees_any, bias, 0.0)).softmax(-1) * sees_any
    return weights


@export("F")
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(query·keyᵀ · scale + attn_mask)·value, as [..., queries, width].

    Args:
        query: [..., queries, dim], where the first axes are usually batch and heads.
        key: [..., keys, dim].
        value: [..., keys, width].
        attn_mask: Broadcasts to [..., queries, keys]. True takes part; floats are added.
        dropout_p: The share of the weights to drop.
        is_causal: Whether query i sees only the keys up to i.
        scale: By default 1 / sqrt(dim).
    """
    are_matrices = min(query.ndim, key.ndim, value.ndim) >= 2
    if not are_matrices or key.shape[-2:] != (value.shape[-2], query.shape[-1]):
        raise ValueError(
            "expected query [..., queries, dim], key [..., keys, dim] and value "
            f"[..., keys, width], got {query.shape}, {key.shape} and {value.shape}"
        )
    bias = None if attn_mask is None else as_bias(attn_mask, true_hides=False)
    scores = (*broadcast_shapes(query.shape[:-2], key.shape[:-2]), query.shape[-2], key.shape[-2])
    if bias is not None and broadcast_shapes(scores, bias.shape) != scores:
        raise ValueError(f"expected a mask that broadcasts to {scores}, got {bias.shape}")
    same_heads = key.shape == value.shape and query.shape[:-2] == key.shape[:-2]
    per_key = bias is None or (math.prod(bias.shape[-3:-1]) == 1 and not bias.requires_grad)
    if not (query.ndim <= 4 and same_heads and per_key):
        return dropout(attention_weights(query, key, bias, is_causal, scale), dropout_p) @ value
    lead = (1,) * (4 - query.ndim)
    q, k, v = (
        (x.reshape(*lead, *x.shape) if lead else x).transpose(1, 2) for x in (query, key, value)
    )
    key_bias = None if bias is None else bias.expand(len(k), 1, 1, k.shape[1]).flatten(1)
    y = attention(q, k, v, is_causal, key_bias, dropout_p, scale).transpose(1, 2)
    return y.reshape(query.shape) if lead else y
