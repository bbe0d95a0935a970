"""Repeating, reordering, padding and masking, made of views and look-ups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..autograd import record
from ..launch import copies
from ..launch.elementwise import map_new
from ..tensor import Tensor, as_shape, constant, int32
from .aliases import View, record_view
from .axes import as_axis
from .copying import cat, full
from .elementwise import apply
from .indexing import take
from .registry import export, op

Axes = int | Sequence[int]
PadMode = Literal["constant", "replicate", "reflect", "circular"]
_NUMPY_PAD_MODES: dict[str, Any] = {
    "constant": None,
    "replicate": "edge",
    "reflect": "reflect",
    "circular": "wrap",
}


def _positions(x: Tensor, dim: int) -> Any:
    return np.arange(x.shape[as_axis(dim, x.ndim)])


@export("Tensor")
def repeat(x: Tensor, *counts: Axes) -> Tensor:
    """Tile `x` this many times along each axis. More counts than axes add leading ones."""
    times = as_shape(counts)
    if len(times) < x.ndim or any(count < 0 for count in times):
        raise ValueError(f"expected a count of at least 0 for each axis of {x.shape}, got {times}")
    sizes = (1,) * (len(times) - x.ndim) + x.shape
    pairs = list(zip(times, sizes, strict=True))
    spaced = x.reshape([n for size in sizes for n in (1, size)])
    tiles = spaced.expand([n for pair in pairs for n in pair])
    return tiles.clone().reshape([count * size for count, size in pairs])


@export("rc", "Tensor")
def repeat_interleave(x: Tensor, repeats: int, dim: int | None = None) -> Tensor:
    """Each element `repeats` times in a row, along `dim` or by default in the flattened tensor."""
    if dim is None:
        return repeat_interleave(x.flatten(), repeats, 0)
    after = as_axis(dim, x.ndim) + 1
    repeated = x.unsqueeze(after).expand(*x.shape[:after], repeats, *x.shape[after:])
    return repeated.clone().flatten(after - 1, after)


@op("rc", "Tensor")
def flip(x: Tensor, dims: Axes, *more: int) -> Tensor:
    """A copy with the order reversed along these axes."""
    listed = (*as_shape([dims]), *more) if x.numel() > 1 else ()
    axes = {as_axis(dim, x.ndim) for dim in listed}
    strides = tuple(-stride if dim in axes else stride for dim, stride in enumerate(x.strides))
    last = sum((x.shape[dim] - 1) * x.strides[dim] for dim in axes)
    y = map_new("copy", "a", x.dtype, a=x.restride(x.shape, strides, last))
    return record(y, [x], lambda g: [flip(g, dims, *more)], ())


@export("rc", "Tensor")
def roll(x: Tensor, shifts: Axes, dims: Axes | None = None) -> Tensor:
    """Move elements toward the end; those that pass it come back at the start.

    Args:
        x: Any tensor.
        shifts: How far, for each of `dims`.
        dims: The axes; by default the tensor is rolled as if flattened.
    """
    if dims is None:
        return roll(x.flatten(), shifts, 0).reshape(x.shape)
    for shift, dim in zip(as_shape([shifts]), as_shape([dims]), strict=True):
        length = x.shape[as_axis(dim, x.ndim)]
        wrapped = shift % (length or 1)
        x = cat(x.split([length - wrapped, wrapped], dim)[::-1], dim)
    return x


@op(name="pad")
def _pad_constant(x: Tensor, sides: list[tuple[int, int]], value: float) -> Tensor:
    """`sides` has (before, after) for every axis."""
    axes = list(zip(x.shape, sides, strict=True))
    shape = [before + size + after for size, (before, after) in axes]
    inside = tuple(slice(before, before + size) for size, (before, _) in axes)
    out = full(shape, value, x.dtype, device=x.device)
    copies.copy_into(out[inside], x)
    return record(out, [x], lambda g: [g[inside]], ())


@export("F")
def pad(
    x: Tensor, pad: Sequence[int], mode: PadMode = "constant", value: float | None = None
) -> Tensor:
    """Add elements at the ends of the last axes.

    Args:
        x: Any tensor.
        pad: (before, after) for the last axis, then for the one before it, and so on. Negative
            counts cut.
        mode: The new elements are `value`, the edge's, its mirror image, or the other end's.
        value: For the "constant" mode; by default zero.
    """
    if len(pad) % 2 or len(pad) > 2 * x.ndim or mode not in _NUMPY_PAD_MODES:
        raise ValueError(
            f"expected up to {x.ndim} pairs of counts and one of {list(_NUMPY_PAD_MODES)}, "
            f"got {pad} and {mode!r}"
        )
    given = list(zip(pad[::2], pad[1::2], strict=True))
    sides = [(0, 0)] * (x.ndim - len(given)) + given[::-1]
    for dim, (before, after) in enumerate(sides):
        if before < 0 or after < 0:
            x = x.narrow(dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
            sides[dim] = max(before, 0), max(after, 0)
        if mode != "constant" and any(sides[dim]):
            sources = np.pad(_positions(x, dim), sides[dim], _NUMPY_PAD_MODES[mode])
            x = take(x, dim, constant(sources.astype(int32), x.device))
    if mode == "constant":
        return _pad_constant(x, sides, 0 if value is None else value)
    return x if any(map(any, sides)) else x.clone()


def _triangle(x: Tensor, comparison: str, diagonal: int) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"expected a matrix or a batch of them, got shape {x.shape}")
    columns = constant(_positions(x, -1), x.device)
    rows = constant(_positions(x, -2)[:, None] + diagonal, x.device)
    return x.masked_fill(apply(comparison, columns, rows), 0)


@export("rc", "Tensor")
def tril(x: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies above a `diagonal` of the last two axes, counted up from the main one."""
    return _triangle(x, "gt", diagonal)


@export("rc", "Tensor")
def triu(x: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies below a `diagonal` of the last two axes, counted up from the main one."""
    return _triangle(x, "lt", diagonal)


@op("Tensor")
def unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of sliding windows, whose elements form a new last axis.

    Args:
        x: Any tensor.
        dimension: The axis to slide along, which then counts the windows.
        size: Elements in a window.
        step: The distance between windows.
    """
    dim = as_axis(dimension, x.ndim)
    length = x.shape[dim]
    if not 1 <= size <= length or step < 1:
        raise ValueError(
            f"expected a window of 1 to {length} elements and a positive step, "
            f"got {size} and {step}"
        )
    count = (length - size) // step + 1
    stride = x.strides[dim]
    shape = (*x.shape[:dim], count, *x.shape[dim + 1 :], size)
    strides = (*x.strides[:dim], stride * step, *x.strides[dim + 1 :], stride)

    def backward(g: Tensor) -> list[Tensor]:
        g = g.movedim(dim, -2).flatten(-2)
        sources = constant((step * np.arange(count)[:, None] + np.arange(size)).ravel(), g.device)
        blank = copies.broadcast_zeros((*g.shape[:-1], length), g.device)
        return [blank.scatter_add(-1, sources.expand(g.shape), g).movedim(-1, dim)]

    return record_view(View(x, shape, strides), x, backward)


@export("rc")
def windows(series: Tensor, starts: Tensor, length: int) -> Tensor:
    """series[start : start + length] for each start, in one launch.

    Args:
        series: [steps, ...], which gives [len(starts), length, ...].
        starts: Integers. A window that does not lie inside the series raises at the next read.
        length: Steps in a window.
    """
    return take(unfold(series.contiguous(), 0, length, 1).movedim(-1, 1), 0, starts)
