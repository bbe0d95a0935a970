"""Sums, maxima and minima over axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Shape, Tensor, allocate, dense_strides, float32
from .copies import dense, dense_copy
from .grid import CPU_LANES, ceil_div
from .tuning import tuning
from .tuning.reductions import team_size

Operation = Literal["sum", "max", "min", "max_abs"]
CPU_COLUMN_VECTORS = 4  # neighbouring vectors of columns that a CPU's work-item keeps in registers


def reduce_axes(operation: Operation, x: Tensor, axes: Sequence[int], scale: float = 1) -> Tensor:
    """Reduce over `axes`, which ascend and are kept with size one, and multiply by `scale`.

    Each run of neighbouring axes is one pass.
    """
    x = dense(x)
    if not axes:
        return dense_copy(x)
    end = axes[-1] + 1
    start = axes[-1]
    while start - 1 in axes:
        start -= 1
    rest = [dim for dim in axes if dim < start]
    before = x.shape[:start]
    after = x.shape[end:]
    sizes = math.prod(before), math.prod(x.shape[start:end]), math.prod(after)
    y = _reduce_middle(operation, x, *sizes, 1 if rest else scale)
    y = _with_shape(y, (*before, *[1] * (end - start), *after))
    return reduce_axes(operation, y, rest, scale) if rest else y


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
    operation: Operation, x: Tensor, outer: int, length: int, inner: int, scale: float
) -> Tensor:
    """A dense [outer, length, inner] gives [outer, 1, inner].

    A long axis is split into parts and takes two passes, for speed and for accuracy.
    """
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
    vectors = CPU_COLUMN_VECTORS if device.is_cpu else 1
    run = kernel(
        "generic/reduce.cl",
        f"{operation}_rows" if inner == 1 else f"{operation}_columns",
        device=device,
        group=tuned.group,
        operation=operation,
        element=C_NAMES[x.dtype],
        lanes=lanes,
        team=team,
        vectors=vectors,
    )
    out = allocate((outer, parts, inner), device, x.dtype)
    factor = scale if parts == 1 else 1
    if inner == 1:
        rows = outer * parts
        per_group = (
            max(1, tuned.elements // (length or 1)) if device.is_cpu else tuned.group // team
        )
        run(
            ceil_div(rows, per_group),
            out=out,
            x=x,
            rows=rows,
            rows_per_group=per_group,
            length=length,
            parts=parts,
            scale=factor,
        )
    else:
        groups = outer * parts * ceil_div(inner, tuned.group // team * vectors * lanes)
        run(groups, out=out, x=x, length=length, inner=inner, parts=parts, scale=factor)
    return out if parts == 1 else _reduce_middle(operation, out, outer, parts, inner, scale)
