"""Means and maxima over windows of the last axis of [batch, channels, length]."""

from __future__ import annotations

from typing import cast

from ..autograd import record
from ..launch.pooling import Pooling
from ..tensor import Tensor
from .convolution import Size, as_size
from .registry import export, op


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


def _sliding(
    x: Tensor, kernel_size: Size, stride: Size | None, padding: Size, *, largest: bool
) -> Tensor:
    size = as_size(kernel_size, "kernel_size")
    padding = as_size(padding, "padding", 0)
    step = size if stride is None else as_size(stride, "stride")
    padded = _length(x) + 2 * padding
    if not 2 * padding <= size <= padded:
        raise ValueError(
            f"expected a window from twice the padding to the padded length {padded}, got {size}"
        )
    return _pool(x, largest, (padded - size) // step + 1, size, step, padding)


@export("F")
def max_pool1d(
    x: Tensor, kernel_size: Size, stride: Size | None = None, padding: Size = 0
) -> Tensor:
    """The maximum of each window.

    Args:
        x: [batch, channels, length].
        kernel_size: Elements in a window.
        stride: The distance between windows; by default they do not overlap.
        padding: Elements added on each side, which never win.
    """
    return _sliding(x, kernel_size, stride, padding, largest=True)


@export("F")
def avg_pool1d(
    x: Tensor, kernel_size: Size, stride: Size | None = None, padding: Size = 0
) -> Tensor:
    """The mean of each window. The arguments are `max_pool1d`'s, but padding counts as zeros."""
    return _sliding(x, kernel_size, stride, padding, largest=False)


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
