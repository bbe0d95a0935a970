"""Linear maps and look-up tables."""

from __future__ import annotations

from typing import Self

import numpy as np

from ..ops.einsum import bilinear
from ..ops.indexing import embedding
from ..ops.linear import linear
from ..tensor import Tensor
from .activations import Activation
from .building import initial, placeable, redraw, uniform, uninitialized
from .module import Module
from .parameters import ComplexParameter, Parameter


class Linear(Module):
    """x·weightᵀ + bias.

    Args:
        in_features: The size of the input's last axis.
        out_features: The size of the output's last axis.
        bias: Whether to add a learned vector.
    """

    @placeable
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = in_features
        self.out_features = out_features
        self.weight = uniform((out_features, in_features), in_features)
        self.bias = uniform((out_features,), in_features) if bias else None

    def reset_parameters(self) -> None:
        """Draw the initial weights again."""
        redraw(self, self.in_features)

    def forward(self, x: Tensor, then: Activation | None = None) -> Tensor:
        """`then` is an activation to apply in the same kernel."""
        if type(self.weight) is ComplexParameter:
            return _complex_linear(x, self.weight, self.bias, then)
        if then is None:
            return linear(x, self.weight, self.bias)
        slope = then.negative_slope
        return linear(x, self.weight, self.bias, activation=then.formula, slope=slope)


def _complex_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, then: Activation | None
) -> Tensor:
    y = x @ weight.T if bias is None else x @ weight.T + bias
    return y if then is None else then.forward(y)


class Bilinear(Module):
    """x1ᵀ·weight[o]·x2 + bias[o], for each output o.

    Args:
        in1_features: The size of the first input's last axis.
        in2_features: That of the second.
        out_features: That of the output.
        bias: Whether to add a learned vector.
    """

    @placeable
    def __init__(
        self, in1_features: int, in2_features: int, out_features: int, bias: bool = True
    ) -> None:
        self.weight = uniform((out_features, in1_features, in2_features), in1_features)
        self.bias = uniform((out_features,), in1_features) if bias else None

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return bilinear(input1, input2, self.weight, self.bias)


class Embedding(Module):
    """A learned row for each integer: [...] gives [..., embedding_dim].

    Args:
        num_embeddings: Rows in the table.
        embedding_dim: The width of a row.
        padding_idx: This row starts as zeros, and does not learn.
    """

    @placeable
    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = padding_idx
        shape = num_embeddings, embedding_dim
        self.weight = initial(shape, lambda random: random.standard_normal(shape, np.float32))
        if padding_idx is not None:
            self.weight.detach()[padding_idx] = 0

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """The layer whose table is `embeddings`, which with `freeze` does not learn."""
        rows, width = embeddings.shape
        with uninitialized():
            layer = cls(rows, width, padding_idx)
        layer.weight = Parameter(embeddings, not freeze)
        return layer

    def forward(self, ids: Tensor) -> Tensor:
        return embedding(ids, self.weight, self.padding_idx)
