"""R-MAT: self-attention with relative encoding, in D. Gizlyk's form for price series.

It comes from Maziarka et al., "Relative Molecule Self-Attention Transformer". See docs/rmat.md.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from ..fusion.chain import fuse, weighted_sum
from ..ops.attention import relative_attention
from ..ops.gram import gram_linear
from ..ops.rows import layer_norm
from ..tensor import Tensor
from .activations import LeakyReLU, Tanh
from .building import initial
from .containers import Sequential
from .fused import is_stock
from .linear import Linear
from .module import Module
from .normalization import LayerNorm


def _mlp(width_in: int, hidden: int, activation: Module, width_out: int) -> Sequential:
    return Sequential(Linear(width_in, hidden), activation, Linear(hidden, width_out))


class RelativeSelfAttention(Module):
    """Attention whose keys and values are biased by each token's row of x·xᵀ.

    A small MLP weighs the heads of each token, another scales their sum back to the width, and the
    residual sum is normalised. `F.relative_attention` gives the scores. The input and the output
    are [batch, tokens, width].

    Args:
        width: Features of a token.
        key_dim: The size of a head.
        tokens: The length of a sequence. It is fixed, since weights belong to positions.
        heads: The number of heads.
    """

    def __init__(self, width: int, key_dim: int, tokens: int, heads: int) -> None:
        self.width = width
        self.tokens = tokens
        self.heads = heads
        inner = heads * key_dim
        table = tokens, heads, key_dim
        self.query = Linear(width, inner)
        self.key = Linear(width, inner)
        self.value = Linear(width, inner)
        self.key_bias = _mlp(tokens, width, Tanh(), inner)
        self.value_bias = _mlp(tokens, width, Tanh(), inner)
        self.content_bias = initial(table, lambda random: 0.02 * random.standard_normal(table))
        self.position_bias = initial(table, lambda random: 0.02 * random.standard_normal(table))
        self.pool = _mlp(inner, width, Tanh(), heads)
        self.scale = _mlp(key_dim, 4 * width, LeakyReLU(0.01), width)

    def forward(self, x: Tensor, then: Callable[[Tensor], Tensor] = lambda y: y) -> Tensor:
        """`then` is a per-token layer to apply to the result, in the same kernel."""
        if x.shape[1:] != (self.tokens, self.width):
            raise ValueError(
                f"expected an input of shape [batch, {self.tokens}, {self.width}], got {x.shape}"
            )

        def mix_heads(x: Tensor, heads: Tensor) -> Tensor:
            pooled = weighted_sum(self.pool(heads).softmax(-1), heads)
            return then(layer_norm(x + self.scale(pooled), self.width))

        q, k, v, bk, bv = (part.unflatten(-1, (self.heads, -1)) for part in self._project(x))
        heads = relative_attention(q, k, v, bk, bv, self.content_bias, self.position_bias)
        return fuse(mix_heads, x, heads.flatten(2))

    def _project(self, x: Tensor) -> tuple[Tensor, ...]:
        """q, k, v, bk and bv. x·xᵀ is formed only for layers that were replaced or have hooks."""
        mlps = self.key_bias, self.value_bias
        if not all(is_stock(mlp, Sequential) and is_stock(mlp[0], Linear) for mlp in mlps):
            gram = x @ x.mT
            return self.query(x), self.key(x), self.value(x), *(mlp(gram) for mlp in mlps)
        key_mix, key_squash, key_out = self.key_bias
        value_mix, value_squash, value_out = self.value_bias

        def project(x: Tensor, for_keys: Tensor, for_values: Tensor) -> tuple[Tensor, ...]:
            for_keys = key_squash(for_keys)
            for_values = value_squash(for_values)
            q = self.query(x)
            k = self.key(x)
            v = self.value(x)
            return q, k, v, key_out(for_keys), value_out(for_values)

        weights = [key_mix.weight, value_mix.weight]
        return fuse(project, x, *gram_linear(x, weights, [key_mix.bias, value_mix.bias]))


class ResidualConv(Module):
    """Per-token maps of two layers and of one, summed and normalised.

    Args:
        width_in: The size of the input's last axis.
        width_out: That of the output's.
    """

    def __init__(self, width_in: int, width_out: int) -> None:
        self.main = Sequential(
            Linear(width_in, width_out),
            LayerNorm(width_out),
            LeakyReLU(0.01),
            Linear(width_out, width_out),
            LayerNorm(width_out),
        )
        self.skip = Sequential(Linear(width_in, width_out), LayerNorm(width_out))

    def forward(self, x: Tensor) -> Tensor:
        def residual_conv(x: Tensor) -> Tensor:
            y = self.main(x) + self.skip(x)
            return layer_norm(y, y.shape[-1])

        return fuse(residual_conv, x)


class RMAT(Module):
    """`layers` times RelativeSelfAttention, then ResidualConv: [batch, tokens, width] in and out.

    Args:
        width: Features of a token.
        key_dim: The size of a head.
        tokens: The fixed length of a sequence.
        heads: Heads in each layer.
        layers: The number of layers.
    """

    def __init__(self, width: int, key_dim: int, tokens: int, heads: int, layers: int) -> None:
        self.layers = Sequential()
        for _ in range(layers):
            self.layers.append(RelativeSelfAttention(width, key_dim, tokens, heads))
            self.layers.append(ResidualConv(width, width))

    def forward(self, x: Tensor) -> Tensor:
        layers = list(self.layers)
        attentions = (is_stock(layer, RelativeSelfAttention) for layer in layers[::2])
        if self.layers.has_hooks() or not all(attentions):  # they must see their own outputs
            return cast(Tensor, self.layers(x))
        for attention, convolution in zip(layers[::2], layers[1::2], strict=True):
            x = attention(x, then=convolution)
        return x
