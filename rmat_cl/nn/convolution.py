"""Layers that slide filters along the axes after [batch, channels]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, get_args

from ..ops.arranging import pad
from ..ops.convolution import Size, as_size, conv1d
from ..ops.convolution_forms import (
    all_padding_sides,
    as_sizes,
    conv2d,
    conv_transpose1d,
    conv_transpose2d,
)
from ..tensor import Tensor
from .activations import Activation
from .building import placeable, redraw, uniform
from .module import Module

PaddingMode = Literal["zeros", "replicate", "reflect", "circular"]


class _Convolution(Module):
    """Filters that slide along the axes after [batch, in_channels].

    Args:
        in_channels: Channels of the input.
        out_channels: Filters, each of which makes one channel of the output.
        kernel_size: Elements in a filter's window.
        stride: How far the window moves at each step.
        padding: A number of elements on each side, or "valid", "same" or "causal".
        dilation: The distance between the window's elements.
        groups: Splits the channels into this many sets, which do not mix.
        bias: Whether each filter adds a learned number.
        padding_mode: The padding is "zeros", or as in `F.pad` "replicate", "reflect" or "circular".
    """

    _axes: ClassVar[int]
    transposed = False

    @placeable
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
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        axes = self._axes
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = as_sizes(kernel_size, axes, "kernel_size")
        self.stride = as_sizes(stride, axes, "stride")
        self.padding = (
            padding if isinstance(padding, str) else as_sizes(padding, axes, "padding", 0)
        )
        self.dilation = as_sizes(dilation, axes, "dilation")
        self.groups = as_size(groups, "groups")
        self.padding_mode = padding_mode
        all_padding_sides(padding, self.kernel_size, self.dilation)
        if padding_mode not in get_args(PaddingMode):
            raise ValueError(f"expected one of {get_args(PaddingMode)}, got {padding_mode!r}")
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{groups} groups must divide both channel counts, {in_channels} and {out_channels}"
            )
        first, second = (out_channels, in_channels)[:: -1 if self.transposed else 1]
        shape = first, second // groups, *self.kernel_size
        self.weight = uniform(shape, math.prod(shape[1:]))
        self.bias = uniform((out_channels,), math.prod(shape[1:])) if bias else None

    def reset_parameters(self) -> None:
        """Draw the initial weights again."""
        redraw(self, math.prod(self.weight.shape[1:]))

    def _arguments(self, x: Tensor) -> tuple[Any, ...]:
        padding: Size | str = self.padding
        if self.padding_mode != "zeros":
            sides = all_padding_sides(padding, self.kernel_size, self.dilation)
            x = pad(x, [count for side in sides[::-1] for count in side], self.padding_mode)
            padding = 0
        return x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups


class Conv1d(_Convolution):
    __doc__ = _Convolution.__doc__
    _axes = 1

    def forward(self, x: Tensor, then: Activation | None = None) -> Tensor:
        """[batch, in_channels, length]. `then` is an activation to apply in the same kernel."""
        if then is None:
            return conv1d(*self._arguments(x))
        return conv1d(*self._arguments(x), activation=then.formula, slope=then.negative_slope)


class Conv2d(_Convolution):
    """For [batch, in_channels, rows, columns]. The arguments are `Conv1d`'s, or pairs of them."""

    _axes = 2

    def forward(self, x: Tensor) -> Tensor:
        return conv2d(*self._arguments(x))


class _Transposed(_Convolution):
    transposed = True

    @placeable
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        )
        self.output_padding = as_sizes(output_padding, self._axes, "output_padding", 0)

    def _extras(self, x: Tensor, output_size: Sequence[int]) -> list[int]:
        """The output padding that gives these last sizes."""
        extras = []
        for axis in range(-self._axes, 0):
            reach = self.dilation[axis] * (self.kernel_size[axis] - 1)
            least = (
                (x.shape[axis] - 1) * self.stride[axis] + reach + 1 - 2 * int(self.padding[axis])
            )
            extras.append(output_size[axis] - least)
            if not 0 <= extras[-1] < self.stride[axis]:
                raise ValueError(f"an input of shape {x.shape} cannot give the size {output_size}")
        return extras

    def forward(self, x: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` takes the place of the output padding."""
        extras = self.output_padding if output_size is None else self._extras(x, output_size)
        function: Any = conv_transpose1d if self._axes == 1 else conv_transpose2d
        sizes = self.stride, self.padding, extras, self.groups, self.dilation
        y: Tensor = function(x, self.weight, self.bias, *sizes)
        return y


class ConvTranspose1d(_Transposed):
    """Lengthens [batch, in_channels, length]. See `Conv1d` and `F.conv_transpose1d`."""

    _axes = 1


class ConvTranspose2d(_Transposed):
    """For [batch, in_channels, rows, columns]. The arguments are `ConvTranspose1d`'s, or pairs."""

    _axes = 2
