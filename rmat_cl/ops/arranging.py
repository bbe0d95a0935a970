"""Repeating, reordering, padding and masking, made of views and look-ups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..autograd import record
from ..launch.elementwise import map_new
from ..tensor import Tensor, as_shape, constant, int32
from . import copying, elementwise, gathering, indexing, views
from .registry import export

Axes = int | Sequence[int]


def _take(x: Tensor, dim: int, positions: Any) -> Tensor:
    return indexing.index_select(x, dim, constant(np.asarray(positions, int32), x.device))


def _positions(x: Tensor, dim: int) -> Any:
    return np.arange(x.shape[views.axis(dim, x.ndim)])


@export("Tensor")
def repeat(x: Tensor, *counts: Axes) -> Tensor:
    """Tile `x` this many times along each axis. More counts than axes add leading ones."""
    times = as_shape(counts)
    if len(times) < x.ndim or any(count < 0 for count in times):
        raise ValueError(f"expected a count of at least 0 for each axis of {x.shape}, got {times}")
    pairs = list(zip(times, (1,) * (len(times) - x.ndim) + x.shape, strict=True))
    tiles = x.reshape([n for _, size in pairs for n in (1, size)]).expand(
        [n for pair in pairs for n in pair]
    )
    return tiles.clone().reshape([count * size for count, size in pairs])


@export("rc", "Tensor")
def repeat_interleave(x: Tensor, repeats: int, dim: int | None = None) -> Tensor:
    """Each element `repeats` times in a row."""
    if dim is None:
        x, dim = x.flatten(), 0
    after = views.axis(dim, x.ndim) + 1
    return (
        x.unsqueeze(after)
        .expand(*x.shape[:after], repeats, *x.shape[after:])
        .clone()
        .flatten(after - 1, after)
    )


@export("rc", "Tensor")
def flip(x: Tensor, dims: Axes, *more: int) -> Tensor:
    axes = (
        {views.axis(dim, x.ndim) for dim in (*as_shape([dims]), *more)} if x.numel() > 1 else set()
    )
    strides = tuple(-stride if dim in axes else stride for dim, stride in enumerate(x.strides))
    backwards = x.restride(
        x.shape, strides, sum((x.shape[dim] - 1) * x.strides[dim] for dim in axes)
    )
    return record(
        map_new("copy", "a", x.dtype, a=backwards), [x], lambda g: [flip(g, dims, *more)], ()
    )


@export("rc", "Tensor")
def roll(x: Tensor, shifts: Axes, dims: Axes | None = None) -> Tensor:
    """Move elements toward the end; those that pass it come back at the start."""
    if dims is None:
        return roll(x.flatten(), shifts, 0).reshape(x.shape)
    for shift, dim in zip(as_shape([shifts]), as_shape([dims]), strict=True):
        length = x.shape[views.axis(dim, x.ndim)]
        wrapped = shift % (length or 1)
        x = copying.cat(views.split(x, [length - wrapped, wrapped], dim)[::-1], dim)
    return x


@export("F")
def pad(
    x: Tensor,
    pad: Sequence[int],
    mode: Literal["constant", "replicate", "reflect", "circular"] = "constant",
    value: float = 0,
) -> Tensor:
    """Add (before, after) elements to the last axis, then to the one before it, and so on. Negative counts cut."""
    modes: dict[str, Any] = {
        "constant": None,
        "replicate": "edge",
        "reflect": "reflect",
        "circular": "wrap",
    }
    if len(pad) % 2 or len(pad) > 2 * x.ndim or mode not in modes:
        raise ValueError(
            f"expected up to {x.ndim} pairs of counts and one of {list(modes)}, got {pad} and {mode!r}"
        )
    sides = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    for dim, (before, after) in enumerate(sides):
        if before < 0 or after < 0:
            x = views.narrow(x, dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
            sides[dim] = max(before, 0), max(after, 0)
        if modes[mode] and any(sides[dim]):
            x = _take(x, dim, np.pad(_positions(x, dim), sides[dim], modes[mode]))
    if modes[mode]:
        return x
    shape = [size + sum(side) for size, side in zip(x.shape, sides, strict=True)]
    inside = tuple(
        slice(before, before + size) for size, (before, _) in zip(x.shape, sides, strict=True)
    )
    out = copying.full(shape, value, x.dtype, device=x.device)
    out[inside] = x.detach()
    return record(out, [x], lambda g: [g[inside]], ())


def _triangle(x: Tensor, comparison: str, diagonal: int) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"expected a matrix or a batch of them, got shape {x.shape}")
    columns, rows = (
        constant(at, x.device) for at in (_positions(x, -1), _positions(x, -2)[:, None] + diagonal)
    )
    return elementwise.masked_fill(x, elementwise.apply(comparison, columns, rows), 0)


@export("rc", "Tensor")
def tril(x: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies above a diagonal of the last two axes."""
    return _triangle(x, "gt", diagonal)


@export("rc", "Tensor")
def triu(x: Tensor, diagonal: int = 0) -> Tensor:
    return _triangle(x, "lt", diagonal)


@export("Tensor")
def unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows of `size` elements along an axis, `step` apart. Their elements form a new last axis."""
    dim = views.axis(dimension, x.ndim)
    length, stride = x.shape[dim], x.strides[dim]
    if not 1 <= size <= length or step < 1:
        raise ValueError(
            f"expected a window of 1 to {length} elements and a positive step, got {size} and {step}"
        )
    count = (length - size) // step + 1
    shape = (*x.shape[:dim], count, *x.shape[dim + 1 :], size)
    y = x.restride(shape, (*x.strides[:dim], stride * step, *x.strides[dim + 1 :], stride))

    def backward(g: Tensor) -> list[Tensor]:
        g = g.movedim(dim, -2).flatten(-2)
        sources = constant((step * np.arange(count)[:, None] + np.arange(size)).ravel(), g.device)
        blank = copying.zeros_of((*g.shape[:-1], length), g.device)
        return [gathering.scatter_add(blank, -1, sources.expand(g.shape), g).movedim(-1, dim)]

    return record(y, [x], backward, ())


@export("rc")
def windows(series: Tensor, starts: Tensor, length: int) -> Tensor:
    """series[start : start + length] for each start, in one launch: [steps, ...] gives [len(starts), length, ...].

    A window that does not lie inside the series raises at the next read.
    """
    return indexing.index_select(
        unfold(series.contiguous(), 0, length, 1).movedim(-1, 1), 0, starts
    )
