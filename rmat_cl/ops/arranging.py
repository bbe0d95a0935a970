"""Repeating, reordering, padding and masking, made of views and look-ups."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..autograd import record
from ..conversions import as_shape
from ..launch import copies, resampling
from ..launch.elementwise import map_new
from ..launch.resampling import Taps
from ..runtime.device import Device
from ..tensor import Shape, Tensor, constant, float32
from .aliases import View, record_view
from .axes import as_axis
from .copying import cat, full, zeros
from .elementwise import apply
from .indexing import take
from .registry import export, op
from .resampling import resample, strided_taps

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
def tile(x: Tensor, *dims: Axes) -> Tensor:
    """Like `repeat`, where the counts may be for the last axes only."""
    times = as_shape(dims)
    return repeat(x, (1,) * (x.ndim - len(times)) + times)


@export("rc", "Tensor")
def repeat_interleave(x: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
    """Each element `repeats` times in a row, along `dim` or by default in the flattened tensor."""
    if dim is None:
        return repeat_interleave(x.flatten(), repeats, 0)
    if isinstance(repeats, Tensor):  # the result's shape depends on them, so they are read back
        return take(x, dim, constant(_positions(x, dim).repeat(repeats.numpy()), x.device))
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


@functools.lru_cache(maxsize=256)
def _padding_taps(size: int, sides: tuple[int, int], mode: str) -> Taps:
    before, after = sides
    if size + before + after < 1:
        raise ValueError(f"the padding {sides} leaves nothing of an axis of size {size}")
    sources = np.pad(np.arange(size), np.maximum(sides, 0), _NUMPY_PAD_MODES[mode])
    return Taps(size, sources[max(-before, 0) : len(sources) + min(after, 0), None])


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
    pad = as_shape([pad])
    given = list(zip(pad[::2], pad[1::2], strict=True))
    sides = [(0, 0)] * (x.ndim - len(given)) + given[::-1]
    for dim, (before, after) in enumerate(sides):
        if (before < 0 or after < 0) and mode in ("constant", "circular"):  # others cut last
            x = x.narrow(dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
            sides[dim] = max(before, 0), max(after, 0)
            if mode == "circular" and max(before, after) > x.shape[dim]:
                raise ValueError(f"the padding {pad} leaves too little to wrap around")
        if mode != "constant" and any(sides[dim]):
            taps = _padding_taps(x.shape[dim], sides[dim], mode)
            if x.dtype is float32:
                x = resample(x, dim, taps)
            else:
                x = take(x, dim, constant(taps.sources[:, 0], x.device))
    if mode == "constant":
        return _pad_constant(x, sides, 0 if value is None else value)
    return x if any(map(any, sides)) else x.clone()


@functools.lru_cache(maxsize=256)
def _counting(first: int, shape: Shape, device: Device) -> Tensor:
    """Whole numbers from `first` on. They are kept, since an upload waits for the device."""
    return constant(first + np.arange(shape[0]).reshape(shape), device)


def _triangle(x: Tensor, comparison: str, diagonal: int) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"expected a matrix or a batch of them, got shape {x.shape}")
    columns = _counting(0, x.shape[-1:], x.device)
    rows = _counting(diagonal, (x.shape[-2], 1), x.device)
    return x.masked_fill(apply(comparison, columns, rows), 0)


@export("rc", "Tensor", "Tensor.tril_")
def tril(x: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies above a `diagonal` of the last two axes, counted up from the main one."""
    return _triangle(x, "gt", diagonal)


@export("rc", "Tensor", "Tensor.triu_")
def triu(x: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies below a `diagonal` of the last two axes, counted up from the main one."""
    return _triangle(x, "lt", diagonal)


@export("rc", "Tensor")
def diag_embed(x: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices of zeros with the last axis of `x` as their `diagonal` of these arguments."""
    side = x.shape[-1] + abs(offset)
    y: Tensor = zeros((*x.shape[:-1], side, side), dtype=x.dtype, device=x.device)
    y.diagonal(offset, -2, -1).copy_(x)
    return y.movedim((-2, -1), (dim1, dim2))


@export("rc", "Tensor")
def diag(x: Tensor, diagonal: int = 0) -> Tensor:
    """A copy of a matrix's `diagonal`, or the matrix that has a vector there."""
    if x.ndim not in (1, 2):
        raise ValueError(f"diag expects a vector or a matrix, got shape {x.shape}")
    return diag_embed(x, diagonal) if x.ndim == 1 else x.diagonal(diagonal).clone()


@export("Tensor")
def fill_diagonal_(x: Tensor, value: float) -> Tensor:
    """Overwrite the main diagonal of a matrix with `value`."""
    if x.ndim != 2:
        raise ValueError(f"fill_diagonal_ expects a matrix, got shape {x.shape}")
    x.diagonal().fill_(value)
    return x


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
        taps = strided_taps(length, 0, (count, step), (size, 1))
        g = g.movedim(-1, dim + 1).flatten(dim, dim + 1)
        return [resampling.resample(g, dim, taps, transposed=True)]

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
