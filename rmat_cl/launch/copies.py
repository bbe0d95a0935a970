"""Copies that have kernels of their own. Each returns False if the layout is not its kind. Outside autograd."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..runtime.kernel import kernel
from ..tensor import Shape, Tensor, float32
from .elementwise import merge_axes

JOINED_AT_ONCE = 8


@functools.lru_cache(maxsize=4096)
def _as_transposition(shape: Shape, target_strides: Shape, source_strides: Shape) -> Shape | None:
    """The number of matrices, then the sizes and strides of generic/transpose.cl."""
    axes = merge_axes(shape, [target_strides, source_strides])
    if not 2 <= len(axes) <= 3:
        return None
    columns, (unit, column_stride) = axes.pop()
    *batch, (rows, (row_stride, other_unit)) = sorted(axes, key=lambda axis: axis[1][1] == 1)
    if unit != 1 or other_unit != 1 or min(rows, columns) < 8:
        return None
    matrices, matrix_strides = batch[0] if batch else (1, (0, 0))
    return matrices, rows, columns, *matrix_strides, row_stride, column_stride


def transposed_copy(target: Tensor, source: Tensor) -> bool:
    layout = _as_transposition(target.shape, target.strides, source.strides)
    if layout is None:
        return False
    (matrices, rows, columns, *strides), device = layout, target.storage.device
    group, tile = (1, 128) if device.is_cpu else (128, 32)
    launch = kernel(
        "generic/transpose.cl", "transposed_copy", device=device, group=group, tile=tile
    )
    launch(
        matrices * -(-rows // tile) * -(-columns // tile), target, source, rows, columns, *strides
    )
    return True


@functools.lru_cache(maxsize=4096)
def _as_rows(shape: Shape, strides: Shape, dim: int) -> Shape | None:
    """The width and stride of rows that hold the axes from `dim` on, if those are dense and evenly spaced."""
    outer, inner = (
        merge_axes(shape[:dim], [strides[:dim]]),
        merge_axes(shape[dim:], [strides[dim:]]),
    )
    if len(outer) > 1 or any(step != (1,) for _, step in inner):
        return None
    return math.prod(shape[dim:]), outer[0][1][0] if outer else 0


def join(out: Tensor, tensors: Sequence[Tensor], dim: int) -> bool:
    """Fill `out` with the tensors side by side along `dim`, several to a launch."""
    layouts: list[Any] = [x.dtype is float32 and _as_rows(x.shape, x.strides, dim) for x in tensors]
    if not all(layouts):
        return False
    device, rows, width = out.storage.device, math.prod(out.shape[:dim]), math.prod(out.shape[dim:])
    aligned = all(
        n % 4 == 0 for x, layout in zip(tensors, layouts, strict=True) for n in (x.offset, *layout)
    )
    group, lanes, per_group = (1, 16, 16384) if device.is_cpu else (256, 4 if aligned else 1, 2048)
    launch = kernel(
        "generic/join.cl", "join", device=device, group=group, lanes=lanes, slots=JOINED_AT_ONCE
    )
    sources: list[Any] = [(x, *layout) for x, layout in zip(tensors, layouts, strict=True)]
    skip = 0
    for first in range(0, len(sources), JOINED_AT_ONCE):
        batch = sources[first : first + JOINED_AT_ONCE]
        widths, slots = (
            [source[1] for source in batch],
            batch + [(None, 0, 0)] * (JOINED_AT_ONCE - len(batch)),
        )
        grid = -(-rows * max(widths) // per_group), len(batch)
        launch(
            grid,
            out.restride((), (), skip),
            rows,
            width,
            per_group,
            *(value for slot in slots for value in slot),
        )
        skip += sum(widths)
    return True
