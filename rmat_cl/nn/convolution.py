"""Layers that slide a window along the last axis of [batch, channels, length]."""

from __future__ import annotations

from ..ops import pooling
from ..ops.convolution import Size, as_size, conv1d, padding_sides
from ..runtime.recording import assume
from ..tensor import Tensor
from .activations import Activation
from .module import Module, uniform


class Conv1d(Module):
    """`out_channels` filters, each over a window of `kernel_size` elements that moves `stride` elements a step.

    `dilation` spaces the window's elements, and `groups` splits the channels into sets that do not mix.
    `padding` is a number of zeros on each side, "valid", "same" or "causal".
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride = (
            as_size(kernel_size, "kernel_size"),
            as_size(stride, "stride"),
        )
        self.padding, self.dilation, self.groups = (
            padding,
            as_size(dilation, "dilation"),
            as_size(groups, "groups"),
        )
        padding_sides(padding, 0)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{groups} groups must divide both channel counts, {in_channels} and {out_channels}"
            )
        inputs = in_channels // groups * self.kernel_size
        self.weight = uniform((out_channels, in_channels // groups, self.kernel_size), inputs)
        self.bias = uniform((out_channels,), inputs) if bias else None

    def forward(self, x: Tensor, then: Activation | None = None) -> Tensor:
        settings = self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        if then is None:
            return conv1d(x, *settings)
        return conv1d(x, *settings, activation=then.formula, slope=assume(then, "negative_slope"))


class _Pool(Module):
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding


class MaxPool1d(_Pool):
    def forward(self, x: Tensor) -> Tensor:
        return pooling.max_pool1d(x, self.kernel_size, self.stride, self.padding)


class AvgPool1d(_Pool):
    def forward(self, x: Tensor) -> Tensor:
        return pooling.avg_pool1d(x, self.kernel_size, self.stride, self.padding)


class _AdaptivePool(Module):
    def __init__(self, output_size: Size) -> None:
        self.output_size = output_size


class AdaptiveMaxPool1d(_AdaptivePool):
    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_max_pool1d(x, self.output_size)


class AdaptiveAvgPool1d(_AdaptivePool):
    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(x, self.output_size)
