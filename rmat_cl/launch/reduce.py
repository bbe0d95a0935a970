"""Sums, means, maxima and minima over axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Shape, Tensor, allocate, dense_strides, float32
from .copies import dense, dense_copy
from .grid import CPU_LANES, GPU_LANES, ceil_div
from .plans import planned
from .tuning import tuning
from .tuning.reductions import team_size

Operation = Literal["sum", "mean", "max", "min", "max_abs"]
CPU_COLUMN_VECTORS = 4  # neighbouring vectors of columns that a CPU's work-item keeps in registers


def reduce_axes(operation: Operation, x: Tensor, axes: Sequence[int], scale: float = 1) -> Tensor:
    """Reduce over `axes`, which ascend and are kept with size one, and multiply by `scale`.

    Each run of neighbouring axes is one pass. "mean" is a sum whose `scale` is one over the count
    of terms, and which is exact where they are all equal.
    """
    return _reduce(operation, x, tuple(axes), scale) if axes else dense_copy(x)


@planned
def _reduce(operation: Operation, x: Tensor, axes: Shape, scale: float) -> Tensor:
    x = dense(x)
    shape = x.shape
    rest = list(axes)
    levels = None
    while rest:
        start = rest.pop()
        end = start + 1
        while rest and rest[-1] == start - 1:
            start = rest.pop()
        sizes = math.prod(shape[:start]), math.prod(shape[start:end]), math.prod(shape[end:])
        x, levels = _reduce_middle(operation, x, levels, sizes, None if rest else scale)
        shape = (*shape[:start], *[1] * (end - start), *shape[end:])
    return _with_shape(x, shape)


@planned
def sum_axis(x: Tensor, axis: int = 0) -> Tensor:
    """The sum over one axis, counted from the front, which is dropped."""
    return _with_shape(reduce_axes("sum", x, [axis]), x.shape[:axis] + x.shape[axis + 1 :])


def sum_to_shape(x: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from `shape`."""
    if x.shape == shape:
        return x
    added = len(x.shape) - len(shape)
    axes = [dim for dim, size in enumerate((1,) * added + shape) if size != x.shape[dim]]
    y = reduce_axes("sum", x, axes) if axes else x
    return y.restride(shape, y.strides[added:])


def column_max_abs(x: Tensor) -> Tensor:
    """The largest magnitude in each column of a matrix, as [1, columns]."""
    return reduce_axes("max_abs", x, [0])


def _with_shape(x: Tensor, shape: Shape) -> Tensor:
    return x.restride(shape, dense_strides(shape))


def _reduce_middle(
    operation: Operation, x: Tensor, levels: Tensor | None, sizes: Shape, scale: float | None
) -> tuple[Tensor, Tensor | None]:
    """A dense [outer, length, inner] gives [outer, 1, inner], and a mean's levels.

    `scale` is None if another pass follows. A long axis is itself split into parts and takes two
    passes, for speed and for accuracy.
    """
    outer, length, inner = sizes
    device = x.storage.device
    tuned = tuning(device).reduce
    if inner == 1:
        team = team_size(tuned.row_teams, length, tuned.group)
        terms = tuned.row_terms
    else:
        team = team_size(tuned.column_teams, length, tuned.long_column_team)
        terms = tuned.column_terms
    if outer * inner < tuned.few_outputs:
        terms = tuned.few_outputs_terms
    parts = max(ceil_div(length, team * terms), 1)
    lanes = CPU_LANES if device.is_cpu and x.dtype is float32 else 1
    is_wide = team == 1 and inner > 1 and outer * inner >= tuned.many_columns
    aligned = is_wide and x.dtype is float32 and math.gcd(inner, x.offset) % GPU_LANES == 0
    if aligned:
        lanes = GPU_LANES
    is_short = inner == 1 and length <= tuning(device).rows.max_short_row
    if is_short:
        lanes = 1
    vectors = CPU_COLUMN_VECTORS if device.is_cpu else 1
    run = kernel(
        "generic/reduce.cl",
        f"{operation}_rows" if inner == 1 else f"{operation}_columns",
        device=device,
        group=tuned.group,
        operation=operation,
        element=C_NAMES[x.dtype],
        lanes=lanes,
        aligned=aligned,
        team=team,
        vectors=vectors,
        short_length=length if is_short else 0,
        carried=levels is not None,
    )
    out = allocate((outer, parts, inner), device, x.dtype)
    is_last = parts == 1 and scale is not None
    shared: dict[str, Any] = {"length": length, "parts": parts, "scale": scale if is_last else 1}
    if operation == "mean":
        shared["levels"] = levels
        levels = shared["out_levels"] = None if is_last else allocate(out.shape, device)
    if inner == 1:
        rows = outer * parts
        per_group = tuned.group // team
        if device.is_cpu:
            per_group = max(1, tuned.elements // (length or 1))
        run(ceil_div(rows, per_group), out=out, x=x, rows=rows, rows_per_group=per_group, **shared)
    else:
        groups = outer * parts * ceil_div(inner, tuned.group // team * vectors * lanes)
        run(groups, out=out, x=x, inner=inner, **shared)
    if parts == 1:
        return out, levels
    return _reduce_middle(operation, out, levels, (outer, parts, inner), scale)
