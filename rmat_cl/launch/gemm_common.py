"""What the planners of every GEMM schedule share."""

from __future__ import annotations

from typing import Any

from ..tensor import Tensor, allocate, dense_strides
from .copies import dense
from .elementwise import map_new
from .epilogue import PLAIN, Epilogue
from .grid import ceil_div
from .reduce import sum_axis
from .tuning.gemm import SplitK

BLOCK_TERMS = 32  # a split, and a block of halves, holds a multiple of these


def allocate_output(a: Tensor, b: Tensor, epilogue: Epilogue, splits: int) -> Tensor:
    outputs = b.shape[-2] // epilogue.columns_per_output
    return allocate((max(splits, 1), *a.shape[:-1], outputs), a.storage.device)


def by_elements(a: Tensor, b: Tensor) -> Tensor:
    """a·bᵀ, as one partial sum, for matrices of which some side is 1."""
    a, b = a.detach(), b.detach()
    vector, matrix = (a, b) if len(a) == 1 else (b, a)
    if a.shape[1] == 1:
        out = map_new("outer_product", "a * b", a=a, b=dense(b.T))
    elif matrix.strides[1] == 1:
        out = sum_axis(map_new("mul", "a * b", a=vector, b=matrix), 1)
    else:
        out = sum_axis(map_new("mul", "a * b", a=vector.T, b=matrix.T))
    return as_partials(out, a, b)


def as_partials(out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The dense elements of a·bᵀ, as one partial sum."""
    shape = 1, len(a), len(b)
    return out.restride(shape, dense_strides(shape))


def terms_per_split(split_k: SplitK, depth: int, tiles: int, epilogue: Epilogue) -> int:
    """The terms in each split. An epilogue needs whole sums."""
    splits = 1
    if epilogue is PLAIN:
        splits = max(1, min(split_k.groups // max(tiles, 1), depth // split_k.min_depth))
    return max(BLOCK_TERMS, ceil_div(depth, BLOCK_TERMS * splits) * BLOCK_TERMS)


def tiled_arguments(a: Tensor, b: Tensor, epilogue: Epilogue) -> dict[str, Any]:
    """What the kernels that are written with include/gemm.cl take, but for the split."""
    batched = len(a.shape) == 3
    return {
        "a": a,
        "b": b,
        "batch": a.shape[0] if batched else 1,
        "rows": a.shape[-2],
        "columns": b.shape[-2],
        "depth": a.shape[-1],
        "a_batch_stride": a.strides[0] if batched else 0,
        "a_row_stride": a.strides[-2],
        "a_depth_stride": a.strides[-1],
        "b_batch_stride": b.strides[0] if batched else 0,
        "b_row_stride": b.strides[-2],
        "b_depth_stride": b.strides[-1],
        **epilogue.arguments(),
    }
