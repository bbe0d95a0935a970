"""Layers that slide a window along the last axis of [batch, channels, length]."""

from __future__ import annotations

from ..ops import pooling
from ..ops.convolution import Size, as_size, conv1d, padding_sides
from ..tensor import Tensor
from .activations import Activation
from .module import Module, uniform


class Conv1d(Module):
    """Filters that slide along [batch, in_channels, length].

    Args:
        in_channels: Channels of the input.
        out_channels: Filters, each of which makes one channel of the output.
        kernel_size: Elements in a filter's window.
        stride: How far the window moves at each step.
        padding: A number of zeros on each side, or "valid", "same" or "causal".
        dilation: The distance between the window's elements.
        groups: Splits the channels into this many sets, which do not mix.
        bias: Whether each filter adds a learned number.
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
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = as_size(kernel_size, "kernel_size")
        self.stride = as_size(stride, "stride")
        self.padding = padding
        self.dilation = as_size(dilation, "dilation")
        self.groups = as_size(groups, "groups")
        padding_sides(padding, 0)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{groups} groups must divide both channel counts, {in_channels} and {out_channels}"
            )
        inputs = in_channels // groups * self.kernel_size
        self.weight = uniform((out_channels, in_channels // groups, self.kernel_size), inputs)
        self.bias = uniform((out_channels,), inputs) if bias else None

    def forward(self, x: Tensor, then: Activation | None = None) -> Tensor:
        """`then` is an activation to apply in the same kernel."""
        settings = self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        if then is None:
            return conv1d(x, *settings)
        return conv1d(x, *settings, activation=then.formula, slope=then.negative_slope)


class _Pool(Module):
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        self.kernel_size = kernel_size
        self.stride = stride
        self.padding = padding


class MaxPool1d(_Pool):
    """The maximum of each window.

    Args:
        kernel_size: Elements in a window.
        stride: The distance between windows; by default they do not overlap.
        padding: Elements added on each side, which never win.
    """

    def forward(self, x: Tensor) -> Tensor:
        return pooling.max_pool1d(x, self.kernel_size, self.stride, self.padding)


class AvgPool1d(_Pool):
    """The mean of each window.

    Args:
        kernel_size: Elements in a window.
        stride: The distance between windows; by default they do not overlap.
        padding: Elements added on each side, which count as zeros.
    """

    def forward(self, x: Tensor) -> Tensor:
        return pooling.avg_pool1d(x, self.kernel_size, self.stride, self.padding)


class _AdaptivePool(Module):
    def __init__(self, output_size: Size) -> None:
        self.output_size = output_size


class AdaptiveMaxPool1d(_AdaptivePool):
    """The maxima of `output_size` windows that cover the input, whatever its length."""

    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_max_pool1d(x, self.output_size)


class AdaptiveAvgPool1d(_AdaptivePool):
    """The means of `output_size` windows that cover the input, whatever its length."""

    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(x, self.output_size)
