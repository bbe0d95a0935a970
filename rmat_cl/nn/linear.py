"""Linear maps and look-up tables."""

from __future__ import annotations

import numpy as np

from ..ops.indexing import embedding
from ..ops.linear import linear
from ..tensor import Tensor
from .activations import Activation
from .module import Module, initial, uniform


class Linear(Module):
    """x·weightᵀ + bias.

    Args:
        in_features: The size of the input's last axis.
        out_features: The size of the output's last axis.
        bias: Whether to add a learned vector.
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = in_features
        self.out_features = out_features
        self.weight = uniform((out_features, in_features), in_features)
        self.bias = uniform((out_features,), in_features) if bias else None

    def forward(self, x: Tensor, then: Activation | None = None) -> Tensor:
        """`then` is an activation to apply in the same kernel."""
        if then is None:
            return linear(x, self.weight, self.bias)
        slope = then.negative_slope
        return linear(x, self.weight, self.bias, activation=then.formula, slope=slope)


class Embedding(Module):
    """A learned row for each integer: [...] gives [..., embedding_dim].

    Args:
        num_embeddings: Rows in the table.
        embedding_dim: The width of a row.
    """

    def __init__(self, num_embeddings: int, embedding_dim: int) -> None:
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        shape = num_embeddings, embedding_dim
        self.weight = initial(shape, lambda random: random.standard_normal(shape, np.float32))

    def forward(self, ids: Tensor) -> Tensor:
        return embedding(ids, self.weight)
