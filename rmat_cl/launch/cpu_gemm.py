"""GEMM on a CPU.

few rows of a                    cpu/gemv.cl
a large matrix and a vector      cpu/gemv.cl, or elementwise
a batch of small, thin matrices  cpu/thin_gemm.cl
anything else                    cpu/gemm.cl, in tiles
"""

from __future__ import annotations

import math

from ..runtime.kernel import kernel
from ..tensor import Tensor
from .copies import dense
from .epilogue import PLAIN, Epilogue
from .gemm_common import allocate_output, as_partials, by_elements, terms_per_split, tiled_arguments
from .grid import CPU_LANES, ceil_div, round_up
from .reduce import sum_axis
from .rows import normalize_rows
from .tuning import tuning

REGISTER_ROWS = 6  # of include/registers.cl
GEMV_COLUMNS = 4  # in a turn of cpu/gemv.cl


def cpu_gemm(a: Tensor, b: Tensor, epilogue: Epilogue, eps: float | None) -> Tensor:
    """`gemm_partials` on a CPU."""
    tuned = tuning(a.storage.device).cpu_gemm
    if len(a.shape) == 2 and a.strides[1] == b.strides[1] == 1:
        rows, depth = a.shape
        min_depth = max(tuned.min_gemv_depth, rows * tuned.gemv_depth_per_row)
        if rows <= tuned.max_gemv_rows and depth >= min_depth:
            return _gemv(a, b, epilogue, eps)
    if eps is not None:
        a = normalize_rows(a, None, None, eps, centered=False)
    if epilogue is PLAIN:
        sides = *a.shape[-2:], b.shape[-2]
        volume = math.prod(sides)
        if len(a.shape) == 2 and 1 in sides and volume >= tuned.min_vector_volume:
            return _with_vector(a, b, tuned.min_gemv_depth)
        is_thin = 0 < min(sides) <= tuned.max_thin_side and volume <= tuned.max_thin_volume
        if len(a.shape) == 3 and len(a) >= tuned.min_thin_batch and is_thin:
            return _thin(a, b)
    return _tiled(a, b, epilogue)


def _with_vector(a: Tensor, b: Tensor, min_gemv_depth: int) -> Tensor:
    """a·bᵀ where one side is 1, and would leave a register tile nearly empty."""
    vector, matrix = (a, b) if len(a) == 1 else (b, a)
    is_transposed = matrix.strides[1] != 1
    if a.shape[1] == 1 or (is_transposed and len(matrix) >= CPU_LANES):
        return by_elements(a, b)
    vector = dense(vector.detach())
    if is_transposed:
        return as_partials(sum_axis(_tiled(vector, matrix, PLAIN)), a, b)
    if a.shape[1] < min_gemv_depth:
        return as_partials(_tiled(vector, matrix, PLAIN), a, b)
    return as_partials(_gemv(vector, matrix, PLAIN, None), a, b)


def _thin(a: Tensor, b: Tensor) -> Tensor:
    device = a.storage.device
    out = allocate_output(a, b, PLAIN, 1)
    out_row_stride, out_column_stride = out.strides[2:]
    if a.shape[1] > b.shape[1]:  # the transpose has the longer rows
        a, b = b, a
        out_row_stride, out_column_stride = out_column_stride, out_row_stride
    batch, rows, depth = a.shape
    columns = b.shape[1]
    along_depth = a.strides[2] == b.strides[2] == 1 and 2 * depth >= CPU_LANES
    per_group = ceil_div(tuning(device).cpu_gemm.max_thin_volume, rows * columns * depth)
    run = kernel("cpu/thin_gemm.cl", "thin_gemm", device=device, group=1, along_depth=along_depth)
    run(
        ceil_div(batch, per_group),
        out=out,
        a=a,
        b=b,
        batch=batch,
        per_group=per_group,
        rows=rows,
        columns=columns,
        depth=depth,
        out_row_stride=out_row_stride,
        out_column_stride=out_column_stride,
        a_batch_stride=a.strides[0],
        a_row_stride=a.strides[1],
        a_depth_stride=a.strides[2],
        b_batch_stride=b.strides[0],
        b_row_stride=b.strides[1],
        b_depth_stride=b.strides[2],
    )
    return out


def _gemv(a: Tensor, b: Tensor, epilogue: Epilogue, eps: float | None) -> Tensor:
    rows, depth = a.shape
    columns = b.shape[0]
    tuned = tuning(a.storage.device).cpu_gemm
    vectors = max(1, min(tuned.max_gemv_vectors, columns // (CPU_LANES * tuned.groups)))
    run = epilogue.compile(
        "cpu/gemv.cl",
        "gemv",
        b,
        group=1,
        lone_row=rows == 1,
        max_rows=tuned.max_gemv_rows,
        max_turns=tuned.max_gemv_vectors * CPU_LANES // GEMV_COLUMNS,
        normalize=eps is not None,
    )
    out = allocate_output(a, b, epilogue, 1)
    run(
        ceil_div(columns, vectors * CPU_LANES),
        turns=vectors * CPU_LANES // GEMV_COLUMNS,
        in_streams=rows <= tuned.max_streaming_rows,
        out=out,
        a=a,
        b=b,
        rows=rows,
        columns=columns,
        depth=depth,
        a_stride=a.strides[0],
        b_stride=b.strides[0],
        eps=eps or 0,
        **epilogue.arguments(),
    )
    return out


def _tiled(a: Tensor, b: Tensor, epilogue: Epilogue) -> Tensor:
    tuned = tuning(a.storage.device).cpu_gemm
    arguments = tiled_arguments(a, b, epilogue)
    batch = arguments["batch"]
    rows, depth = a.shape[-2:]
    columns = b.shape[-2]
    vectors = tuned.panel_vectors if columns > tuned.narrow_columns else 1
    panels = ceil_div(columns, CPU_LANES * vectors)
    for_all_cores = ceil_div(tuned.groups, max(panels * batch, 1))
    blocks = max(
        1, ceil_div(rows, tuned.max_block_rows), min(for_all_cores, rows // tuned.min_block_rows)
    )
    block_rows = round_up(max(1, ceil_div(rows, blocks)), REGISTER_ROWS)
    split_depth = terms_per_split(tuned.split_k, depth, panels * blocks * batch, epilogue)
    a_transposed = a.strides[-1] != 1
    run = epilogue.compile(
        "cpu/gemm.cl",
        "gemm",
        b,
        group=1,
        vectors=vectors,
        a_transposed=a_transposed,
        panel_depth=tuned.transposed_panel_depth if a_transposed else tuned.panel_depth,
        max_rows=tuned.max_block_rows,
        skips_zeros=not a_transposed and vectors > 1 and depth >= tuned.min_sparse_depth,
        max_used_terms=tuned.max_used_terms,
    )
    out = allocate_output(a, b, epilogue, ceil_div(depth, split_depth))
    grid = panels, ceil_div(rows, block_rows), batch * out.shape[0]
    run(grid, out=out, block_rows=block_rows, split_depth=split_depth, **arguments)
    return out
