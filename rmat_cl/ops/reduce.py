"""Sums, means and extremes over any axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..autograd import record
from ..launch.elementwise import map_new
from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Shape, Tensor, allocate, as_shape, boolean, float32, int64
from . import views

Dims = int | Sequence[int] | None
GPU_GROUP = 256


def as_axes(dim: Dims, rank: int) -> list[int]:
    if dim is None or rank == 0:
        return list(range(rank))
    axes = sorted(views.axis(one, rank) for one in (as_shape([dim])))
    if len(set(axes)) < len(axes):
        raise ValueError(f"each axis can be reduced once, got {dim}")
    return axes


def _reduce_middle(name: str, x: Tensor, scale: float) -> Tensor:
    """A dense [outer, length, inner] gives [outer, inner]. Long axes take two passes, for speed and for accuracy."""
    (outer, length, inner), device = x.shape, x.device
    if device.is_cpu:
        lanes = 16 if x.dtype is float32 else 1
        group, team, columns = 1, 1, 4 * lanes
        parts = -(-length // (16384 if inner == 1 else 512))
    else:
        lanes, group = 1, GPU_GROUP
        team = 8 if inner > 1 or length <= 32 else 32 if length <= 1024 else GPU_GROUP
        team = 1 if inner > 1 and length <= 32 else team  # a short column is not worth sharing
        columns = GPU_GROUP // team
        parts = -(-length // (team * (32 if outer * inner < 65536 else 512)))
    parts = max(parts, 1)
    out = allocate((outer, parts, inner), device, x.dtype)
    layout = "rows" if inner == 1 else "columns"
    launch = kernel(
        "generic/reduce.cl",
        f"{name}_{layout}",
        device=device,
        group=group,
        operation="max" if name == "peak" else name,
        element=C_NAMES[x.dtype],
        lanes=lanes,
        team=team,
    )
    if inner == 1:
        rows_per_group = max(1, 4096 // max(length, 1)) if device.is_cpu else columns
        groups = -(-outer * parts // rows_per_group)
        launch(
            groups, out, x, outer * parts, rows_per_group, length, parts, scale if parts == 1 else 1
        )
    else:
        launch(
            outer * parts * -(-inner // columns),
            out,
            x,
            length,
            inner,
            parts,
            scale if parts == 1 else 1,
        )
    return out if parts == 1 else _reduce_middle(name, out, scale)


def _reduce(name: str, x: Tensor, axes: list[int], scale: float = 1) -> Tensor:
    """Reduce, keeping the axes with size one. Each run of neighbouring axes is one pass."""
    x = x.detach().contiguous()
    if not axes:
        return x.clone()
    start = end = axes[-1]
    while start - 1 in axes:
        start -= 1
    before, after = x.shape[:start], x.shape[end + 1 :]
    rest = [dim for dim in axes if dim < start]
    flat = x.reshape(math.prod(before), math.prod(x.shape[start : end + 1]), math.prod(after))
    y = _reduce_middle(name, flat, 1 if rest else scale).reshape(
        (*before, *[1] * (end + 1 - start), *after)
    )
    return _reduce(name, y, rest, scale) if rest else y


def _drop(y: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    return (
        y.detach()
        if keepdim
        else y.reshape([size for dim, size in enumerate(y.shape) if dim not in axes])
    )


def scaled_sum(x: Tensor, axes: list[int], keepdim: bool, scale: float) -> Tensor:
    y, shape = _reduce("sum", x, axes, scale), x.shape
    kept = y.shape
    return record(
        _drop(y, axes, keepdim),
        [x],
        lambda g: [(g if scale == 1 else g * scale).reshape(kept).expand(shape)],
        (),
    )


def sum(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return scaled_sum(x if x.dtype is float32 else x.to(int64), as_axes(dim, x.ndim), keepdim, 1)


def mean(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    axes = as_axes(dim, x.ndim)
    count = math.prod(x.shape[one] for one in axes)
    return scaled_sum(x.to(float32), axes, keepdim, 1 / count if count else math.nan)


def _extreme(name: str, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = as_axes(dim, x.ndim)
    if 0 in [x.shape[one] for one in axes]:
        raise ValueError(f"an empty axis has no {name}imum; got shape {x.shape}")
    y = _reduce(name, x, axes)

    def backward(g: Tensor) -> list[Tensor]:  # ties share the gradient
        hits = map_new("hits", "a == y ? (value)1 : (value)0", a=x, y=y)
        return [hits * (g.reshape(y.shape) / _reduce("sum", hits, axes))]

    return record(_drop(y, axes, keepdim), [x], backward, [x, y])


def amax(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme("max", x, dim, keepdim)


def amin(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme("min", x, dim, keepdim)


def _of_flags(name: str, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = as_axes(dim, x.ndim)
    return _drop(_reduce(name, x.to(boolean), axes), axes, keepdim)


def any(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _of_flags("max", x, dim, keepdim)


def all(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _of_flags("min", x, dim, keepdim)


def sum_to_shape(g: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from `shape`."""
    if g.shape == shape:
        return g
    padded = (1,) * (g.ndim - len(shape)) + shape
    axes = [dim for dim, size in enumerate(padded) if size != g.shape[dim]]
    return (_reduce("sum", g, axes) if axes else g).reshape(shape)


def column_peaks(x: Tensor) -> Tensor:
    """The largest magnitude in each column of a matrix. Outside autograd."""
    return _reduce("peak", x, [0])
