"""Sorting, and the statistics of order. Equal elements keep their order, and NaN is the largest."""

from __future__ import annotations

import math
from typing import Any, Literal

from ..autograd import record
from ..launch import copies, indexing
from ..launch.sort import radix_sort, sort_rows, suits_radix_sort
from ..tensor import Tensor, float32, int32, int64
from .axes import as_axis
from .copying import cat, full
from .elementwise import where
from .extremes import Extremes
from .registry import export, op

Interpolation = Literal["linear", "lower", "higher", "midpoint", "nearest"]


def _order(rows: Tensor, keep: int, descending: bool) -> Tensor:
    if rows.dtype is not int64:
        return sort_rows(rows, keep, descending)
    low = ((rows & 0xFFFFFFFF) - 2**31).to(int32)  # keys have 32 bits: the low half goes first
    by_low = sort_rows(low, rows.shape[-1], descending)
    high = (rows >> 32).to(int32).gather(-1, by_low)
    return by_low.gather(-1, sort_rows(high, keep, descending))


@op(name="topk")
def _first(x: Tensor, k: int, dim: int, descending: bool) -> Extremes:
    """The first `k` elements along the axis `dim`, once sorted."""
    rows = copies.dense(x.detach().movedim(dim, -1))
    shape = rows.shape
    last = rows.ndim - 1
    if suits_radix_sort(rows, k):
        values, order = (part[..., :k] for part in radix_sort(rows, descending, with_order=True))
    else:
        order = _order(rows, k, descending)
        values = indexing.gather(rows, last, order)

    def backward(g: Tensor) -> list[Tensor]:
        table = copies.zeros(shape, g.device)
        indexing.scatter("scatter_distinct", table, last, order, g.movedim(dim, -1))
        return [table.movedim(-1, dim)]

    values = values.movedim(-1, dim).contiguous().detach()
    return Extremes(record(values, [x], backward, [order]), order.movedim(-1, dim).contiguous())


@export("rc", "Tensor")
def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Extremes:
    """The `k` largest elements along `dim`, or the smallest, and their indices. Always sorted."""
    dim = as_axis(dim, x.ndim)
    size = x.shape[dim] if x.ndim else 1
    if not 0 <= int(k) <= size:
        raise ValueError(f"expected k from 0 to the {size} elements of axis {dim}, got {k}")
    if x.ndim == 0:
        return Extremes(*(part.reshape(()) for part in _first(x.reshape(1), 1, 0, largest)))
    return _first(x, int(k), dim, largest)


@export("rc", "Tensor")
def sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Extremes:
    """The elements along `dim` in order, and their indices. Always stable."""
    return topk(x, x.shape[as_axis(dim, x.ndim)] if x.ndim else 1, dim, descending)


@export("rc", "Tensor")
def argsort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """The indices that put the elements along `dim` in order. Always stable."""
    return sort(x.detach(), dim, descending).indices


def _picked(x: Tensor, dim: int, indices: Tensor, keepdim: bool) -> Extremes:
    found = Extremes(x.gather(dim, indices), indices)
    return found if keepdim else Extremes(*(part.squeeze(dim) for part in found))


@export("rc", "Tensor")
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Extremes:
    """The `k`-th smallest element along `dim`, counted from one, and its index."""
    if k < 1:
        raise ValueError(f"k counts from one, got {k}")
    if x.ndim == 0:
        return topk(x, k)
    order = topk(x.detach(), k, dim, largest=False).indices
    return _picked(x, dim, order.narrow(dim, k - 1, 1), keepdim)


def _median(x: Tensor, dim: int | None, keepdim: bool, skip_nan: bool) -> Any:
    if dim is None:
        if x.numel() == 0:
            return full((), math.nan, device=x.device)
        middle = _median(x.detach().flatten(), 0, False, skip_nan).values
        if not x.requires_grad:
            return middle
        return where((x == middle) | middle.isnan(), x, -math.inf).amax()  # ties share the gradient
    if x.ndim == 0:
        return topk(x, 1)
    size = x.shape[as_axis(dim, x.ndim)]
    if size == 0:
        raise ValueError(f"an empty axis has no median; got shape {x.shape}")
    numbers = size - x.isnan().sum(dim, keepdim=True)
    if skip_nan:
        place = (numbers - 1).clamp(min=0) // 2
    else:
        place = where(numbers < size, numbers, (size - 1) // 2)
    return _picked(x, dim, argsort(x, dim).gather(dim, place), keepdim)


@export("rc", "Tensor")
def median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of two; NaN if there is one. With `dim`, and its index."""
    return _median(x, dim, keepdim, skip_nan=False)


@export("rc", "Tensor")
def nanmedian(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Like `median`, of the elements that are not NaN."""
    return _median(x, dim, keepdim, skip_nan=True)


def _levels(q: Tensor | float, x: Tensor) -> Tensor:
    if not isinstance(q, Tensor):
        if not 0 <= q <= 1:
            raise ValueError(f"expected a level from 0 to 1, got {q}")
        return full((), float(q), device=x.device)
    if q.ndim > 1:
        raise ValueError(f"expected one level or a vector of them, got shape {q.shape}")
    return q


def _quantile(
    x: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, how: str, skip_nan: bool
) -> Tensor:
    if x.dtype is not float32 or x.numel() == 0:
        raise ValueError(f"quantiles need some float32 elements, got {x.dtype} of shape {x.shape}")
    levels = _levels(q, x)
    whole = dim is None or x.ndim == 0
    rows = (x.reshape(1, -1) if whole else x.movedim(dim or 0, -1)).contiguous()
    numbers = (rows == rows).sum(-1, keepdim=True)
    rank = levels.reshape(-1) * (numbers - 1).clamp(min=0)  # [..., levels]
    if not skip_nan:
        rank = where(numbers < rows.shape[-1], numbers, rank)  # where the first NaN lies
    if levels is q:  # a bad index raises at the next read
        rank = where((levels >= 0) & (levels <= 1), rank, -1)
    order = argsort(rows)

    def at(place: Tensor) -> Tensor:
        return rows.gather(-1, order.gather(-1, place.long().clamp(max=rows.shape[-1] - 1)))

    roundings = {"lower": Tensor.floor, "higher": Tensor.ceil, "nearest": Tensor.round}
    if how in roundings:
        y = at(roundings[how](rank.detach()))
    elif how in ("linear", "midpoint"):
        below = rank.detach().floor()
        low, high = at(cat([below, rank.detach().ceil()], -1)).chunk(2, -1)
        y = low.lerp(high, rank - below if how == "linear" else 0.5)
    else:
        raise ValueError(f"expected linear, midpoint, {', '.join(roundings)}; got {how!r}")
    kept = [1 if whole or at == as_axis(dim or 0, x.ndim) else n for at, n in enumerate(x.shape)]
    shape = kept if keepdim else [] if whole else rows.shape[:-1]
    return y.movedim(-1, 0).reshape(*levels.shape, *shape)


@export("rc", "Tensor")
def quantile(
    x: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Interpolation = "linear",
) -> Tensor:
    """The values below which a share `q` of the elements lie; NaN if there is one.

    Args:
        x: A float tensor.
        q: A level from 0 to 1, or a vector of them, which gives the result a first axis.
        dim: The axis; by default all elements.
        keepdim: Keep that axis, with size one.
        interpolation: What a level between two elements gets.
    """
    return _quantile(x, q, dim, keepdim, interpolation, skip_nan=False)


@export("rc", "Tensor")
def nanquantile(
    x: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Interpolation = "linear",
) -> Tensor:
    """Like `quantile`, of the elements that are not NaN."""
    return _quantile(x, q, dim, keepdim, interpolation, skip_nan=True)
