"""Sums, means and extremes over any axes.

`dim` is one axis, several, or None for all. With `keepdim` they stay, with size one.
"""

from __future__ import annotations

import math

from ..autograd import record
from ..launch.elementwise import map_new
from ..launch.plans import planned
from ..launch.reduce import Operation, reduce_axes
from ..tensor import DType, Shape, Tensor, boolean, dense_strides, float32, int64
from .axes import Dims, as_axes
from .registry import export, op


def _result(y: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    """A new view of the dense `y`, without the reduced axes unless `keepdim`."""
    if keepdim:
        return y.detach()
    shape = tuple(size for dim, size in enumerate(y.shape) if dim not in axes)
    return y.restride(shape, dense_strides(shape))


@planned
def _spread(g: Tensor, scale: float, kept: Shape, shape: Shape) -> Tensor:
    return (g if scale == 1 else g * scale).reshape(kept).expand(shape)


@op(name="sum")
def scaled_sum(x: Tensor, axes: list[int], keepdim: bool, correction: float | None) -> Tensor:
    """The sum over `axes`, divided by (count of elements - correction) unless that is None."""
    shape = x.shape
    scale: float = 1
    if correction is not None:
        degrees_of_freedom = math.prod(shape[dim] for dim in axes) - correction
        scale = 1 / degrees_of_freedom if degrees_of_freedom > 0 else math.inf
    y = reduce_axes("mean" if correction == 0 else "sum", x, axes, scale)
    kept = y.shape

    def backward(g: Tensor) -> list[Tensor]:
        return [_spread(g, scale, kept, shape)]

    return record(_result(y, axes, keepdim), [x], backward, ())


@export("rc", "Tensor")
def sum(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum over the axes `dim`, by default all. Integers and bools give int64, or `dtype`."""
    if dtype is not None:
        return sum(x.to(dtype), dim, keepdim).to(dtype)
    terms = x if x.dtype is float32 else x.to(int64)
    return scaled_sum(terms, as_axes(dim, x.ndim), keepdim, None)


@export("rc", "Tensor")
def mean(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean over the axes `dim`, by default all. That of equal numbers is exact."""
    if dtype is not None and dtype != float32:
        raise TypeError(f"a mean is float32, got the dtype {dtype}")
    terms = x if x.dtype is float32 else x.to(float32)
    return scaled_sum(terms, as_axes(dim, x.ndim), keepdim, 0)


def _extreme(operation: Operation, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = as_axes(dim, x.ndim)
    if 0 in [x.shape[one] for one in axes]:
        raise ValueError(f"an empty axis has no {operation}imum; got shape {x.shape}")
    y = reduce_axes(operation, x, axes)

    def backward(g: Tensor) -> list[Tensor]:
        hits = map_new("hits", "a == y ? (value)1 : (value)0", a=x, y=y)
        return [hits * (g.reshape(y.shape) / reduce_axes("sum", hits, axes))]

    return record(_result(y, axes, keepdim), [x], backward, [x, y])


@op("rc", "Tensor")
def amax(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The maximum over the axes `dim`, by default all. Ties share the gradient."""
    return _extreme("max", x, dim, keepdim)


@op("rc", "Tensor")
def amin(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The minimum over the axes `dim`, by default all. Ties share the gradient."""
    return _extreme("min", x, dim, keepdim)


def _of_flags(operation: Operation, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = [] if dim in ((), []) else as_axes(dim, x.ndim)  # unlike the others, as in PyTorch
    return _result(reduce_axes(operation, x.to(boolean), axes), axes, keepdim)


@op("rc", "Tensor")
def any(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is not zero, over the axes `dim`, by default all."""
    return _of_flags("max", x, dim, keepdim)


@op("rc", "Tensor")
def all(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero, over the axes `dim`, by default all."""
    return _of_flags("min", x, dim, keepdim)
