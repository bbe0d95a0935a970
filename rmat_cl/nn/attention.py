"""PyTorch's attention layers, and attention pooling."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence

from ..ops import elementwise
from ..ops.linear import linear
from ..ops.masked_attention import as_bias, attention_weights, scaled_dot_product_attention
from ..ops.random import check_probability, dropout
from ..tensor import Tensor
from .activations import Dropout
from .containers import ModuleList
from .linear import Linear
from .module import Module, initial, uniform
from .normalization import LayerNorm


def _padding_bias(mask: Tensor, batch: int, keys: int) -> Tensor:
    if mask.shape != (batch, keys):
        raise ValueError(f"expected a padding mask of shape {(batch, keys)}, got {mask.shape}")
    return as_bias(mask, true_hides=True)


class MultiheadAttention(Module):
    """Self- or cross-attention on [tokens, batch, embed_dim], or [batch, tokens, embed_dim] with `batch_first`."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
    ) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(
                f"expected a width that {num_heads} heads can share equally, got {embed_dim}"
            )
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.dropout, self.batch_first = check_probability(dropout), batch_first
        self.in_proj_weight = uniform(
            (3 * embed_dim, embed_dim), embed_dim / 1.5
        )  # Xavier's bound, √(6 / 4·width)
        self.in_proj_bias = initial((3 * embed_dim,), lambda _: 0.0) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        self.out_proj.bias = initial((embed_dim,), lambda _: 0.0) if bias else None

    def _heads(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """The three projections, each [batch, heads, tokens, dim]. A shared input takes one product."""
        weight, bias, parts = self.in_proj_weight, self.in_proj_bias, []
        if query is key is value:
            parts.append(linear(query, weight, bias))
        else:
            sizes = [self.embed_dim, 2 * self.embed_dim] if key is value else [self.embed_dim] * 3
            biases: Sequence[Tensor | None] = [None] * 3 if bias is None else bias.split(sizes)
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
        """The output and, if needed, the weights. In both masks, True hides a key; floats are added to the scores.

        `is_causal` needs no `attn_mask`, and takes the place of one. With need_weights=False and no other
        `attn_mask`, the fused kernel runs, and memory is linear in length.
        """
        batch_axis = 0 if self.batch_first else 1
        if (
            query.ndim != 3
            or key.ndim != 3
            or key.shape != value.shape
            or query.shape[batch_axis] != key.shape[batch_axis]
        ):
            axes = "batch, tokens" if self.batch_first else "tokens, batch"
            raise ValueError(
                f"expected inputs of shape [{axes}, {self.embed_dim}], got {query.shape}, {key.shape} and {value.shape}"
            )
        q, k, v = self._heads(query, key, value)
        (batch, heads, queries, _), keys = q.shape, k.shape[2]
        bias, weights, p = None, None, self.dropout if self.training else 0.0
        if key_padding_mask is not None:
            bias = _padding_bias(key_padding_mask, batch, keys).reshape(batch, 1, 1, keys)
        if attn_mask is not None and not is_causal:
            if attn_mask.shape not in (shapes := [(queries, keys), (batch * heads, queries, keys)]):
                raise ValueError(
                    f"expected an attn_mask of shape {shapes[0]} or {shapes[1]}, got {attn_mask.shape}"
                )
            pairs = as_bias(
                attn_mask if attn_mask.ndim == 2 else attn_mask.unflatten(0, (batch, heads)),
                true_hides=True,
            )
            bias = pairs if bias is None else bias + pairs
        if need_weights:
            weights = dropout(attention_weights(q, k, bias, is_causal), p)
            mixed, weights = weights @ v, weights.mean(1) if average_attn_weights else weights
        else:
            mixed = scaled_dot_product_attention(q, k, v, bias, p, is_causal)
        return self.out_proj(
            mixed.permute((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)).flatten(2)
        ), weights


class TransformerEncoderLayer(Module):
    """Self-attention, then a two-layer MLP. Each is added to its input, with a LayerNorm after or, by choice, first."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise ValueError(
                f"expected the activation 'relu', 'gelu' or a function, got {activation!r}"
            )
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first)
        self.linear1, self.linear2 = (
            Linear(d_model, dim_feedforward, bias),
            Linear(dim_feedforward, d_model, bias),
        )
        self.norm1, self.norm2 = (LayerNorm(d_model, layer_norm_eps, bias=bias) for _ in range(2))
        self.dropout, self.dropout1, self.dropout2 = (Dropout(dropout) for _ in range(3))
        self.activation, self.norm_first = activation, norm_first

    def _feed_forward(self, x: Tensor) -> Tensor:
        x = self.linear1(x)
        x = (
            elementwise.apply(self.activation, x)
            if isinstance(self.activation, str)
            else self.activation(x)
        )
        y: Tensor = self.dropout2(self.linear2(self.dropout(x)))
        return y

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            mixed, _ = self.self_attn(
                x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal
            )
            y: Tensor = self.dropout1(mixed)
            return y

        for block, norm in ((attend, self.norm1), (self._feed_forward, self.norm2)):
            src = src + block(norm(src)) if self.norm_first else norm(src + block(src))
        return src


class TransformerEncoder(Module):
    """`num_layers` copies of a layer, then `norm` if given."""

    def __init__(self, encoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.norm = norm

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        for layer in self.layers:
            src = layer(src, mask, src_key_padding_mask, is_causal)
        return src if self.norm is None else self.norm(src)


class AttentionPooling(Module):
    """The R-MAT paper's pooling, softmax(W2·tanh(W1·Hᵀ))·H: [batch, tokens, width] gives [batch, heads · width].

    Each head is a learned weighted mean of the tokens. True in `padding_mask`, [batch, tokens], leaves a token out.
    """

    def __init__(self, width: int, hidden: int, heads: int = 1) -> None:
        self.w1, self.w2 = Linear(width, hidden, bias=False), Linear(hidden, heads, bias=False)

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        if x.ndim != 3:
            raise ValueError(
                f"expected an input of shape [batch, tokens, {self.w1.in_features}], got {x.shape}"
            )
        scores: Tensor = self.w2(linear(x, self.w1.weight, activation="tanh")).mT
        if padding_mask is not None:
            scores = scores + _padding_bias(padding_mask, *x.shape[:2]).unsqueeze(1)
        return (scores.softmax(-1) @ x).flatten(1)
