"""Linear maps and look-up tables."""

from __future__ import annotations

import numpy as np

from ..ops.indexing import embedding
from ..ops.linear import linear
from ..runtime.recording import assume
from ..tensor import Tensor
from .activations import Activation
from .module import Module, initial, uniform


class Linear(Module):
    """x·weightᵀ + bias: [..., in_features] gives [..., out_features]."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = uniform((out_features, in_features), in_features)
        self.bias = uniform((out_features,), in_features) if bias else None

    def forward(self, x: Tensor, then: Activation | None = None) -> Tensor:
        if then is None:
            return linear(x, self.weight, self.bias)
        return linear(
            x, self.weight, self.bias, activation=then.formula, slope=assume(then, "negative_slope")
        )


class Embedding(Module):
    """A row of `weight` for each integer: [...] gives [..., embedding_dim]."""

    def __init__(self, num_embeddings: int, embedding_dim: int) -> None:
        self.num_embeddings, self.embedding_dim = shape = num_embeddings, embedding_dim
        self.weight = initial(shape, lambda random: random.standard_normal(shape, np.float32))

    def forward(self, ids: Tensor) -> Tensor:
        return embedding(ids, self.weight)
