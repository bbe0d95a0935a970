"""Means and maxima over windows of the last axis of [batch, channels, length]."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from ..autograd import record
from ..launch.grid import ceil_div
from ..launch.pooling import Pooling
from ..launch.resampling import Taps
from ..tensor import Tensor, constant
from .arranging import pad
from .convolution import Size, as_size
from .convolution_forms import as_sizes
from .registry import export, op
from .resampling import resample


@op(name="pool")
def _pool(
    x: Tensor, largest: bool, windows: int, size: int = 0, step: int = 0, padding: int = 0
) -> Tensor:
    pooling = Pooling(largest, x.shape, windows, size, step, padding)
    y, winners = pooling.forward(x)
    return record(y, [x], lambda g: [pooling.backward(g, winners)], ())


def _length(x: Tensor) -> int:
    if x.ndim not in (2, 3) or x.shape[-1] == 0:
        raise ValueError(f"expected an input of shape [batch, channels, length], got {x.shape}")
    return x.shape[-1]


class _Windows(NamedTuple):
    """In the order of `_pool`'s arguments."""

    number: int
    size: int  # from the first element to the last
    step: int
    padding: int


def _windows(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    ceil_mode: bool,
    dilation: int = 1,
) -> _Windows:
    taps = as_size(kernel_size, "kernel_size")
    size = dilation * (taps - 1) + 1
    padding = as_size(padding, "padding", 0)
    step = taps if stride is None else as_size(stride, "stride")
    padded = _length(x) + 2 * padding
    count = (padded - size) // step + 1
    if ceil_mode:  # a last window may run past the end, if it starts within the input
        count = min(ceil_div(padded - size, step) + 1, ceil_div(padded - padding, step))
    if 2 * padding > taps or count < 1:
        raise ValueError(
            f"expected a window from twice the padding to the padded length {padded}, got {size}"
        )
    return _Windows(count, size, step, padding)


@export("F")
def max_pool1d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window.

    Args:
        x: [batch, channels, length].
        kernel_size: Elements in a window.
        stride: The distance between windows; by default they do not overlap.
        padding: Elements added on each side, which never win.
        dilation: The distance between a window's elements.
        ceil_mode: Keep a last window that runs past the end.
        return_indices: Also give where each maximum is.
    """
    dilation = as_size(dilation, "dilation")
    count, size, step, padding = _windows(x, kernel_size, stride, padding, ceil_mode, dilation)
    after = (count - 1) * step + size - padding - x.shape[-1]
    if dilation == 1 and not return_indices:
        if after <= padding:
            return _pool(x, True, count, size, step, padding)
        return _pool(pad(x, (padding, after), value=-math.inf), True, count, size, step, 0)
    padded = pad(x, (padding, after), value=-math.inf)
    values, places = padded.unfold(-1, size, step)[..., ::dilation].max(-1)
    if not return_indices:
        return values
    return values, places * dilation + constant(np.arange(count) * step - padding, x.device)


@functools.lru_cache(maxsize=256)
def _uneven_means(length: int, windows: _Windows, counted_padding: int) -> Taps:
    sources = (
        np.arange(windows.number)[:, None] * windows.step
        + np.arange(windows.size)
        - windows.padding
    )
    is_counted = (sources >= -counted_padding) & (sources < length + counted_padding)
    return Taps(length, sources, 1 / is_counted.sum(1, keepdims=True))


@export("F")
def avg_pool1d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window, as in `max_pool1d`. With `count_include_pad`, padding is zeros."""
    windows = _windows(x, kernel_size, stride, padding, ceil_mode)
    counted = windows.padding if count_include_pad else 0
    end = (windows.number - 1) * windows.step + windows.size - windows.padding
    if counted == windows.padding and end <= x.shape[-1] + counted:
        return _pool(x, False, *windows)
    return resample(x, x.ndim - 1, _uneven_means(x.shape[-1], windows, counted))


@export("F")
def adaptive_max_pool1d(x: Tensor, output_size: Size) -> Tensor:
    """The maxima of `output_size` windows that cover the input, whatever its length."""
    windows = as_size(output_size, "output_size")
    if _length(x) and windows == 1:
        return cast(Tensor, x.max(-1, keepdim=True).values)
    return _pool(x, largest=True, windows=windows)


@export("F")
def adaptive_avg_pool1d(x: Tensor, output_size: Size) -> Tensor:
    """The means of `output_size` windows that cover the input, whatever its length."""
    windows = as_size(output_size, "output_size")
    if _length(x) and windows == 1:
        return x.mean(-1, keepdim=True)
    return _pool(x, largest=False, windows=windows)


def _over_two_axes(
    pool: Callable[..., Tensor], x: Tensor, sizes: dict[str, Any], **flags: bool
) -> Tensor:
    """Pool the columns of [batch, channels, rows, columns], and then the rows."""
    if x.ndim not in (3, 4):
        raise ValueError(
            f"expected an input of shape [batch, channels, rows, columns], got {x.shape}"
        )
    pairs = {name: as_sizes(size, 2, name, 0) for name, size in sizes.items() if size is not None}
    y = x.flatten(0, -3)
    for axis in (1, 0):
        y = pool(y, **{name: pair[axis] for name, pair in pairs.items()}, **flags).mT
    return y.unflatten(0, x.shape[:-2]).contiguous()


@export("F")
def max_pool2d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """`max_pool1d` over the last two axes. Sizes may be pairs."""
    sizes = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
    return _over_two_axes(max_pool1d, x, sizes, ceil_mode=ceil_mode)


@export("F")
def avg_pool2d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """`avg_pool1d` over the last two axes. Sizes may be pairs."""
    sizes = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
    return _over_two_axes(
        avg_pool1d, x, sizes, ceil_mode=ceil_mode, count_include_pad=count_include_pad
    )


@export("F")
def adaptive_avg_pool2d(x: Tensor, output_size: Size) -> Tensor:
    """`adaptive_avg_pool1d` over the last two axes. `output_size` may be a pair."""
    return _over_two_axes(adaptive_avg_pool1d, x, {"output_size": output_size})
