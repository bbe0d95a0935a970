"""Normalisation over the last axes, or over the batch."""

from __future__ import annotations

from collections.abc import Sequence

from ..ops.batch_norm import batch_norm
from ..ops.rows import FLOAT32_EPS, layer_norm, rms_norm
from ..tensor import Tensor, as_shape, tensor
from .module import Module, initial


class LayerNorm(Module):
    """(x - mean) / sqrt(variance + eps) · weight + bias (Ba, Kiros and Hinton, 2016).

    Args:
        normalized_shape: The last axes, over which the mean and variance are taken.
        eps: Keeps the divisor from zero.
        elementwise_affine: Whether there are a learned weight and bias.
        bias: With False, there is only the weight.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape = as_shape([normalized_shape])
        self.eps = eps
        self.weight = initial(self.normalized_shape, lambda _: 1.0) if elementwise_affine else None
        has_bias = elementwise_affine and bias
        self.bias = initial(self.normalized_shape, lambda _: 0.0) if has_bias else None

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """x / sqrt(mean(x²) + eps) · weight (Zhang and Sennrich, 2019).

    Args:
        normalized_shape: The last axes, over which the mean is taken.
        eps: Keeps the divisor from zero; by default float32's own, as in PyTorch.
    """

    def __init__(self, normalized_shape: int | Sequence[int], eps: float | None = None) -> None:
        self.normalized_shape = as_shape([normalized_shape])
        self.eps = FLOAT32_EPS if eps is None else eps
        self.weight = initial(self.normalized_shape, lambda _: 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class BatchNorm1d(Module):
    """Normalises each channel of [batch, channels, ...] (Ioffe and Szegedy, 2015).

    Train mode uses the batch's mean and variance, over the whole length, and eval mode their
    running averages.

    Args:
        num_features: Channels.
        eps: Keeps the divisor from zero.
        momentum: How far each batch moves the running averages toward its own.
        affine: Whether each channel has a learned weight and bias.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True
    ) -> None:
        if momentum is None or not 0 <= momentum <= 1:
            raise ValueError(f"expected a momentum in [0, 1], got {momentum}")
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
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
