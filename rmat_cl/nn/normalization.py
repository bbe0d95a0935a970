"""Normalisation over the last axes, or over the batch."""

from __future__ import annotations

from collections.abc import Sequence

from ..ops.batch_norm import batch_norm
from ..ops.rows import layer_norm, rms_norm
from ..tensor import Tensor, as_shape, tensor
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
        self.bias = (
            initial(self.normalized_shape, lambda _: 0.0) if elementwise_affine and bias else None
        )

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """x / sqrt(mean(x²) + eps) * weight, over the last axes. The default eps is float32's, as in PyTorch."""

    def __init__(self, normalized_shape: int | Sequence[int], eps: float | None = None) -> None:
        self.normalized_shape, self.eps = (
            as_shape([normalized_shape]),
            2**-23 if eps is None else eps,
        )
        self.weight = initial(self.normalized_shape, lambda _: 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class BatchNorm1d(Module):
    """Normalises each channel of [batch, channels] or [batch, channels, length].

    Train mode uses the batch's mean and variance, over the whole length, and eval mode their running averages.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True
    ) -> None:
        if momentum is None or not 0 <= momentum <= 1:
            raise ValueError(f"expected a momentum in [0, 1], got {momentum}")
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = initial((num_features,), lambda _: 1.0) if affine else None
        self.bias = initial((num_features,), lambda _: 0.0) if affine else None
        self.register_buffer("running_mean", tensor([0.0] * num_features))
        self.register_buffer("running_var", tensor([1.0] * num_features))
        self.register_buffer("num_batches_tracked", tensor(0))

    def forward(self, x: Tensor) -> Tensor:
        running = self.running_mean, self.running_var
        y = batch_norm(x, *running, self.weight, self.bias, self.training, self.momentum, self.eps)
        if self.training:
            self.num_batches_tracked.add_(1)
        return y
