"""Layers that shorten or lengthen the axes after [batch, channels], and learn nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ..conversions import as_shape
from ..ops import pooling
from ..ops.arranging import PadMode, pad
from ..ops.convolution import Size
from ..ops.resampling import interpolate
from ..tensor import Tensor
from .activations import Configured
from .module import Module


class _Pool(Configured):
    def __init__(
        self, function: Any, kernel_size: Size, stride: Size | None, **settings: Any
    ) -> None:
        step = kernel_size if stride is None else stride
        super().__init__(function, kernel_size=kernel_size, stride=step, **settings)


class MaxPool1d(_Pool):
    """The maximum of each window. See `F.max_pool1d` for the arguments."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(
            pooling.max_pool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            return_indices=return_indices,
            ceil_mode=ceil_mode,
        )


class AvgPool1d(_Pool):
    """The mean of each window. See `F.avg_pool1d` for the arguments."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(
            pooling.avg_pool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
        )


class MaxPool2d(_Pool):
    """`MaxPool1d` over the last two axes. Sizes may be pairs."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(
            pooling.max_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            ceil_mode=ceil_mode,
        )


class AvgPool2d(_Pool):
    """`AvgPool1d` over the last two axes. Sizes may be pairs."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(
            pooling.avg_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
        )


class AdaptiveMaxPool1d(Configured):
    """The maxima of `output_size` windows that cover the input, whatever its length."""

    def __init__(self, output_size: Size) -> None:
        super().__init__(pooling.adaptive_max_pool1d, output_size=output_size)


class AdaptiveAvgPool1d(Configured):
    """The means of `output_size` windows that cover the input, whatever its length."""

    def __init__(self, output_size: Size) -> None:
        super().__init__(pooling.adaptive_avg_pool1d, output_size=output_size)


class AdaptiveAvgPool2d(Configured):
    """`AdaptiveAvgPool1d` over the last two axes. `output_size` may be a pair."""

    def __init__(self, output_size: Size) -> None:
        super().__init__(pooling.adaptive_avg_pool2d, output_size=output_size)


class Upsample(Configured):
    """Stretches its input. See `F.interpolate` for the arguments."""

    def __init__(
        self,
        size: Size | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__(
            interpolate,
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
            recompute_scale_factor=recompute_scale_factor,
        )


class _Pad(Module):
    """`padding` is one count for all ends, or as in `F.pad` (before, after) from the last axis."""

    _axes: ClassVar[int] = 1
    _mode: ClassVar[PadMode] = "constant"
    value = 0.0

    def __init__(self, padding: Size) -> None:
        counts = as_shape([padding])
        self.padding = counts if isinstance(padding, Sequence) else counts * 2 * self._axes

    def forward(self, x: Tensor) -> Tensor:
        return pad(x, self.padding, self._mode, self.value)


class ZeroPad1d(_Pad):
    """Adds `padding` zeros to the last axis: one count for both ends, or (before, after)."""


class ConstantPad1d(_Pad):
    """Like `ZeroPad1d`, with `value` in place of zero."""

    def __init__(self, padding: Size, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ReplicationPad1d(_Pad):
    """Like `ZeroPad1d`, with copies of the first and the last element."""

    _mode = "replicate"


class ReflectionPad1d(_Pad):
    """Like `ZeroPad1d`, with the mirror image of each end."""

    _mode = "reflect"


class CircularPad1d(_Pad):
    """Like `ZeroPad1d`, with the elements of the other end."""

    _mode = "circular"


class ZeroPad2d(_Pad):
    """Adds `padding` zeros to the last two axes: one count, or (left, right, top, bottom)."""

    _axes = 2


class ReplicationPad2d(_Pad):
    """Like `ZeroPad2d`, with copies of the edges."""

    _axes = 2
    _mode = "replicate"
