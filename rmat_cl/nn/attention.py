"""PyTorch's attention layers, and attention pooling."""

from __future__ import annotations

from collections.abc import Sequence

from ..ops.linear import linear
from ..ops.masked_attention import as_bias, attention_weights, scaled_dot_product_attention
from ..ops.random import check_probability, dropout
from ..tensor import Tensor
from .building import initial, placeable, uniform
from .fused import is_stock
from .linear import Linear
from .module import Module


def _padding_bias(mask: Tensor, batch: int, keys: int) -> Tensor:
    if mask.shape != (batch, keys):
        raise ValueError(f"expected a padding mask of shape {(batch, keys)}, got {mask.shape}")
    return as_bias(mask, true_hides=True)


def _pair_bias(mask: Tensor, batch: int, heads: int, queries: int, keys: int) -> Tensor:
    shared = queries, keys
    per_head = batch * heads, queries, keys
    if mask.shape not in (shared, per_head):
        raise ValueError(f"expected an attn_mask of shape {shared} or {per_head}, got {mask.shape}")
    return as_bias(mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads)), true_hides=True)


def _xavier(outputs: int, inputs: int) -> Tensor:
    """A weight that is uniform within ±√(6 / (inputs + outputs))."""
    return uniform((outputs, inputs), (inputs + outputs) / 6)


class MultiheadAttention(Module):
    """Self- or cross-attention with several heads (Vaswani et al., "Attention Is All You Need").

    Args:
        embed_dim: Features of a token, which the heads share equally.
        num_heads: The number of heads.
        dropout: The share of the attention weights to drop in training.
        bias: Whether the projections have biases.
        kdim: Features of a key, if they are not embed_dim.
        vdim: Features of a value, likewise.
        batch_first: Inputs are [batch, tokens, embed_dim], and not [tokens, batch, embed_dim].
    """

    @placeable
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(
                f"expected a width that {num_heads} heads can share equally, got {embed_dim}"
            )
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.dropout = check_probability(dropout)
        self.batch_first = batch_first
        self.head_dim = embed_dim // num_heads
        self.kdim = kdim or embed_dim
        self.vdim = vdim or embed_dim
        self.in_proj_weight = None
        if self.kdim == self.vdim == embed_dim:
            self.in_proj_weight = _xavier(3 * embed_dim, embed_dim)
        else:
            self.q_proj_weight = _xavier(embed_dim, embed_dim)
            self.k_proj_weight = _xavier(embed_dim, self.kdim)
            self.v_proj_weight = _xavier(embed_dim, self.vdim)
        self.in_proj_bias = initial((3 * embed_dim,), lambda _: 0.0) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        self.out_proj.bias = initial((embed_dim,), lambda _: 0.0) if bias else None

    def _heads(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """The three projections, each [batch, heads, tokens, dim]. A shared input is one GEMM."""
        weight = self.in_proj_weight
        bias = self.in_proj_bias
        parts: list[Tensor] = []
        biases: Sequence[Tensor | None]
        if weight is None:
            weights = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
            biases = [None] * 3 if bias is None else bias.chunk(3)
            parts += map(linear, (query, key, value), weights, biases)
        elif query is key is value:
            parts.append(linear(query, weight, bias))
        else:
            sizes = [self.embed_dim, 2 * self.embed_dim] if key is value else [self.embed_dim] * 3
            biases = [None] * 3 if bias is None else bias.split(sizes)
            parts += map(linear, (query, key, value), weight.split(sizes), biases)
        order = (0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3)
        stacks = [part.unflatten(2, (-1, self.embed_dim // self.num_heads)) for part in parts]
        return [
            heads.permute(order) for stack in stacks for heads in stack.split(self.num_heads, 2)
        ]

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, shaped like the query, and the attention weights if they are needed.

        With need_weights=False and no `attn_mask`, flash attention runs, and memory is linear in
        length. In both masks True hides a key, and floats are added to the scores.

        Args:
            query: The tokens that attend.
            key: The tokens that they attend to.
            value: Shaped like `key`.
            key_padding_mask: [batch, keys].
            need_weights: Whether to return the weights, [batch, queries, keys].
            attn_mask: [queries, keys] or [batch · heads, queries, keys].
            average_attn_weights: If False, the weights keep an axis of heads after the batch.
            is_causal: Query i sees only the keys up to i. It takes the place of `attn_mask`.
        """
        if query.ndim == key.ndim == value.ndim == 2:  # one sequence
            axis = 0 if self.batch_first else 1
            q, k, v = (x.unsqueeze(axis) for x in (query, key, value))
            padding = None if key_padding_mask is None else key_padding_mask.unsqueeze(0)
            settings = need_weights, attn_mask, average_attn_weights, is_causal
            y, weights = MultiheadAttention.forward(self, q, k, v, padding, *settings)
            return y.squeeze(axis), None if weights is None else weights.squeeze(0)
        self._check(query, key, value)
        q, k, v = self._heads(query, key, value)
        batch, _, queries, _ = q.shape
        keys = k.shape[2]
        bias = None
        if key_padding_mask is not None:
            bias = _padding_bias(key_padding_mask, batch, keys).reshape(batch, 1, 1, keys)
        if attn_mask is not None and not is_causal:
            pairs = _pair_bias(attn_mask, batch, self.num_heads, queries, keys)
            bias = pairs if bias is None else bias + pairs
        dropout_p = self.dropout if self.training else 0.0
        weights = None
        if need_weights:
            weights = dropout(attention_weights(q, k, bias, is_causal), dropout_p)
            mixed = weights @ v
            if average_attn_weights:
                weights = weights.mean(1)
        else:
            mixed = scaled_dot_product_attention(q, k, v, bias, dropout_p, is_causal)
        order = (0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)
        return self.out_proj(mixed.permute(order).flatten(2)), weights

    def _check(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        batch_axis = 0 if self.batch_first else 1
        are_sequences = query.ndim == key.ndim == 3 and key.shape[:2] == value.shape[:2]
        if not are_sequences or query.shape[batch_axis] != key.shape[batch_axis]:
            axes = "batch, tokens" if self.batch_first else "tokens, batch"
            raise ValueError(
                f"expected inputs of shape [{axes}, {self.embed_dim}], "
                f"got {query.shape}, {key.shape} and {value.shape}"
            )


class AttentionPooling(Module):
    """The R-MAT paper's pooling, softmax(W2·tanh(W1·xᵀ))·x: learned weighted means of the tokens.

    [batch, tokens, width] gives [batch, heads · width].

    Args:
        width: Features of a token.
        hidden: The rows of W1.
        heads: The number of means.
    """

    def __init__(self, width: int, hidden: int, heads: int = 1) -> None:
        self.w1 = Linear(width, hidden, bias=False)
        self.w2 = Linear(hidden, heads, bias=False)

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """True in `padding_mask`, [batch, tokens], leaves a token out."""
        if x.ndim != 3:
            raise ValueError(
                f"expected an input of shape [batch, tokens, {self.w1.in_features}], got {x.shape}"
            )
        is_plain = is_stock(self.w1, Linear)
        hidden = (
            linear(x, self.w1.weight, self.w1.bias, activation="tanh")
            if is_plain
            else self.w1(x).tanh()
        )
        scores: Tensor = self.w2(hidden).mT
        if padding_mask is not None:
            scores = scores + _padding_bias(padding_mask, *x.shape[:2]).unsqueeze(1)
        return (scores.softmax(-1) @ x).flatten(1)
