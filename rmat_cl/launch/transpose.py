"""Copying between tensors that are dense along different axes."""

import functools
from typing import NamedTuple

from ..runtime.kernel import kernel
from ..runtime.recording import state
from ..tensor import Shape, Tensor, allocate, dense_strides, float32
from .grid import ceil_div
from .strides import merge_axes
from .tuning import tuning


class _Transposition(NamedTuple):
    """The sizes and strides of generic/transpose.cl."""

    matrices: int
    rows: int
    columns: int
    out_matrix_stride: int
    x_matrix_stride: int
    out_row_stride: int
    x_column_stride: int


@functools.lru_cache(maxsize=4096)
def _as_transposition(shape: Shape, out_strides: Shape, x_strides: Shape) -> _Transposition | None:
    axes = merge_axes(shape, [out_strides, x_strides])
    if not 2 <= len(axes) <= 3:
        return None
    columns, (out_column_stride, x_column_stride) = axes.pop()
    axes.sort(key=lambda axis: axis[1][1] == 1)  # the source's dense axis comes last
    rows, (out_row_stride, x_row_stride) = axes.pop()
    if out_column_stride != 1 or x_row_stride != 1:
        return None
    matrices, (out_matrix_stride, x_matrix_stride) = axes[0] if axes else (1, (0, 0))
    return _Transposition(
        matrices, rows, columns, out_matrix_stride, x_matrix_stride, out_row_stride, x_column_stride
    )


def transposed_copy(target: Tensor, source: Tensor) -> bool:
    """Copy tile by tile, if the two are dense along different axes."""
    layout = _as_transposition(target.shape, target.strides, source.strides)
    if layout is None or source.dtype is not float32:
        return False
    device = target.storage.device
    tuned = tuning(device).copy
    if min(layout.rows, layout.columns) < tuned.min_transpose_side:
        return False
    if state.recording and target.numel() < tuned.min_transpose_elements:
        return False
    tile = tuned.transpose_tile
    group = tuned.transpose_group
    run = kernel("generic/transpose.cl", "transposed_copy", device=device, group=group, tile=tile)
    run(
        layout.matrices * ceil_div(layout.rows, tile) * ceil_div(layout.columns, tile),
        out=target,
        x=source,
        rows=layout.rows,
        columns=layout.columns,
        out_matrix_stride=layout.out_matrix_stride,
        x_matrix_stride=layout.x_matrix_stride,
        out_row_stride=layout.out_row_stride,
        x_column_stride=layout.x_column_stride,
    )
    return True


def along_rows(x: Tensor) -> Tensor:
    """A dense copy of `x` if that is a transposition, or else `x`."""
    layout = _as_transposition(x.shape, dense_strides(x.shape), x.strides)
    if layout is None or abs(layout.x_column_stride) <= 1:  # broadcast, or overlapping windows
        return x
    copy = allocate(x.shape, x.storage.device, x.dtype)
    return copy if transposed_copy(copy, x) else x
