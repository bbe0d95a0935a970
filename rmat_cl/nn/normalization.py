"""Normalisation over the last axes."""

from __future__ import annotations

from collections.abc import Sequence

from ..ops.rows import layer_norm, rms_norm
from ..tensor import Tensor, as_shape
from .module import Module, initial


class LayerNorm(Module):
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axes."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape, self.eps = as_shape([normalized_shape]), eps
        self.weight = initial(self.normalized_shape, lambda _: 1.0) if elementwise_affine else None
        self.bias = initial(self.normalized_shape, lambda _: 0.0) if elementwise_affine and bias else None

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """x / sqrt(mean(x²) + eps) * weight, over the last axes. The default eps is float32's, as in PyTorch."""

    def __init__(self, normalized_shape: int | Sequence[int], eps: float | None = None) -> None:
        self.normalized_shape, self.eps = as_shape([normalized_shape]), 2**-23 if eps is None else eps
        self.weight = initial(self.normalized_shape, lambda _: 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)
