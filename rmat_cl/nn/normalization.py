"""Normalisation over the last axes, or over the batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ..conversions import as_shape
from ..ops.batch_norm import batch_norm
from ..ops.group_norm import group_norm, instance_norm
from ..ops.rows import FLOAT32_EPS, layer_norm, rms_norm
from ..tensor import Tensor, tensor
from .building import initial, placeable
from .module import Module


class LayerNorm(Module):
    """(x - mean) / sqrt(variance + eps) · weight + bias (Ba, Kiros and Hinton, 2016).

    Args:
        normalized_shape: The last axes, over which the mean and variance are taken.
        eps: Keeps the divisor from zero.
        elementwise_affine: Whether there are a learned weight and bias.
        bias: With False, there is only the weight.
    """

    @placeable
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape = as_shape([normalized_shape])
        self.eps = eps
        self.elementwise_affine = elementwise_affine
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
        elementwise_affine: Whether there is a learned weight.
    """

    weight: Any

    @placeable
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
    ) -> None:
        self.normalized_shape = as_shape([normalized_shape])
        self.eps = FLOAT32_EPS if eps is None else eps
        self.weight = initial(self.normalized_shape, lambda _: 1.0) if elementwise_affine else None

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Module):
    """Normalises groups of channels of [batch, channels, ...] in each sample (Wu and He, 2018).

    Args:
        num_groups: The channels are cut into this many equal groups.
        num_channels: Channels.
        eps: Keeps the divisor from zero.
        affine: Whether each channel has a learned weight and bias.
    """

    @placeable
    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_groups} groups must divide the {num_channels} channels")
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine
        self.weight = initial((num_channels,), lambda _: 1.0) if affine else None
        self.bias = initial((num_channels,), lambda _: 0.0) if affine else None

    def forward(self, x: Tensor) -> Tensor:
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class _ChannelNorm(Module):
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    @placeable
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        if momentum is not None and not 0 <= momentum <= 1:
            raise ValueError(f"expected a momentum in [0, 1], got {momentum}")
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        self.weight = initial((num_features,), lambda _: 1.0) if affine else None
        self.bias = initial((num_features,), lambda _: 0.0) if affine else None
        first = {"running_mean": [0.0] * num_features, "running_var": [1.0] * num_features}
        for name, values in (first | {"num_batches_tracked": 0}).items():
            self.register_buffer(name, tensor(values) if track_running_stats else None)


class _BatchNorm(_ChannelNorm):
    def forward(self, x: Tensor) -> Tensor:
        running = self.running_mean, self.running_var
        is_learning = self.training and self.track_running_stats
        if self.training and not is_learning:
            running = None, None
        momentum = self.momentum
        if momentum is None:
            momentum = 1 / (int(self.num_batches_tracked) + 1) if is_learning else 0
        uses_batch = self.training or self.running_mean is None
        y = batch_norm(x, *running, self.weight, self.bias, uses_batch, momentum, self.eps)
        if is_learning:
            self.num_batches_tracked.add_(1)
        return y


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of [batch, channels, ...] (Ioffe and Szegedy, 2015).

    Train mode uses the batch's mean and variance, over the whole length, and eval mode their
    running averages.

    Args:
        num_features: Channels.
        eps: Keeps the divisor from zero.
        momentum: How far each batch moves the running averages toward its own. With None, all
            batches count alike.
        affine: Whether each channel has a learned weight and bias.
        track_running_stats: With False, eval mode uses the batch's too.
    """


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d`, for [batch, channels, rows, columns]."""


class InstanceNorm1d(_ChannelNorm):
    """Normalises each channel of each sample of [batch, channels, length] (Ulyanov et al., 2016).

    The arguments are `BatchNorm1d`'s, with other defaults.
    """

    _axes: ClassVar[int] = 1

    @placeable
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == self._axes + 1:
            return self.forward(x.unsqueeze(0)).squeeze(0)
        uses_input = self.training or not self.track_running_stats
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        return instance_norm(x, *tensors, uses_input, self.momentum or 0, self.eps)


class InstanceNorm2d(InstanceNorm1d):
    """`InstanceNorm1d`, for [batch, channels, rows, columns]."""

    _axes = 2
