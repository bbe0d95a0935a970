"""GEMM: which schedule and which tiles suit which shape. ops/linear.py has the gradients.

few rows of a          GEMV, where reading b is the whole cost    generic/gemv.cl
large, on NVIDIA       FP16 tensor cores, on operands in halves   gpu/gemm_halves.cl
anything else          tiles, with split-K where they are few     cpu/gemm.cl, gpu/gemm.cl
"""

from __future__ import annotations

import math
from typing import Any

from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, float32
from .copies import dense, dense_copy
from .derived import derived
from .epilogue import PLAIN, Epilogue
from .fallback import with_fallback
from .grid import CPU_LANES, GPU_LANES, ceil_div, round_up
from .reduce import column_max_abs, sum_axis
from .rows import normalize_rows
from .tuning import tuning
from .tuning.gemm import GemvTuning, GpuGemmTuning, HalvesTuning, SplitK

FOUR_WARPS = 128  # the work-group of gpu/gemm.cl
REGISTER_ROWS = 6  # of include/registers.cl
BLOCK_TERMS = 32  # a split, and a block of halves, holds a multiple of these
MAX_TENSOR_CORE_TERMS = 512  # they truncate as they add, so longer sums are kept outside them


def gemm(
    a: Tensor,
    b: Tensor,
    epilogue: Epilogue = PLAIN,
    *,
    eps: float | None = None,
    fixed_b: bool = False,
) -> Tensor:
    """epilogue(a·bᵀ), as [rows, columns].

    Args:
        a: [rows, depth], with any strides. Both operands may have a batch axis in front.
        b: [columns, depth].
        epilogue: What to do with the sums.
        eps: If given, each row of `a` is first divided by sqrt(mean(a²) + eps).
        fixed_b: Whether b rarely changes, so that its prepared form is worth keeping.
    """
    partials = gemm_partials(a, b, epilogue, eps=eps, fixed_b=fixed_b)
    if partials.shape[0] > 1:
        return sum_axis(partials)
    return partials.restride(partials.shape[1:], partials.strides[1:])


def gemm_partials(
    a: Tensor,
    b: Tensor,
    epilogue: Epilogue = PLAIN,
    *,
    eps: float | None = None,
    fixed_b: bool = False,
) -> Tensor:
    """Like `gemm`, but the partial sums of split-K are left along a first axis."""
    a = _with_unit_stride(a)
    b = _with_unit_stride(b)
    device = a.storage.device
    tuned = tuning(device)
    if _suits_gemv(tuned.gemv, a, b):
        return with_fallback(_gemv, tuned.gemv, a, b, epilogue, eps)
    if device.has_ptx and _suits_halves(tuned.halves, a, b, fixed_b):
        return with_fallback(_gemm_halves, tuned.halves, a, b, epilogue, eps, fixed_b)
    return _tiled_gemm(a, b, epilogue, eps)


def _tiled_gemm(a: Tensor, b: Tensor, epilogue: Epilogue, eps: float | None) -> Tensor:
    device = a.storage.device
    if eps is not None:
        a = normalize_rows(a, None, None, eps, centered=False)
    if device.is_cpu:
        return _cpu_gemm(a, b, epilogue)
    return with_fallback(_gpu_gemm, tuning(device).gpu_gemm, a, b, epilogue)


def _with_unit_stride(x: Tensor) -> Tensor:
    """`x`, or a copy of it, that can be read along its rows or along its columns."""
    if x.dtype is not float32:
        raise TypeError(f"a matrix product expects float32 tensors, got {x.dtype}")
    if x.strides[-1] == 1:
        return x
    if x.shape[-1] == 1:
        return x.restride(x.shape, (*x.strides[:-1], 1))
    return x if x.strides[-2] == 1 else dense_copy(x)


def _is_aligned(x: Tensor) -> bool:
    """Whether `x` can be read four floats at a time."""
    along, across = (-1, -2) if x.strides[-1] == 1 else (-2, -1)
    sizes = x.offset, x.shape[along], x.strides[across], *x.strides[:-2]
    return math.gcd(*sizes) % GPU_LANES == 0


def _allocate_output(a: Tensor, b: Tensor, epilogue: Epilogue, splits: int) -> Tensor:
    outputs = b.shape[-2] // epilogue.columns_per_output
    return allocate((max(splits, 1), *a.shape[:-1], outputs), a.storage.device)


def _split_depth(split_k: SplitK, depth: int, tiles: int, epilogue: Epilogue) -> int:
    """The terms in each split. An epilogue needs whole sums."""
    splits = 1
    if epilogue is PLAIN:
        splits = max(1, min(split_k.groups // max(tiles, 1), depth // split_k.min_depth))
    return max(BLOCK_TERMS, ceil_div(depth, BLOCK_TERMS * splits) * BLOCK_TERMS)


def _suits_gemv(tuned: GemvTuning, a: Tensor, b: Tensor) -> bool:
    if len(a.shape) != 2 or a.strides[1] != 1 or b.strides[1] != 1:
        return False
    device = a.storage.device
    rows, depth = a.shape
    if rows > tuned.max_rows or depth < tuned.min_depth:
        return False
    return device.is_cpu or (_is_aligned(a) and _is_aligned(b))


def _gemv_team(tuned: GemvTuning, rows: int, columns: int, depth: int) -> int:
    team = tuned.team
    if rows == 1:
        largest = tuned.max_wide_team if columns > tuned.wide_columns else tuned.max_team
        while 2 * team <= min(largest, tuned.group, depth // GPU_LANES):
            team *= 2
    return team


def _gemv(tuned: GemvTuning, a: Tensor, b: Tensor, epilogue: Epilogue, eps: float | None) -> Tensor:
    device = a.storage.device
    rows, depth = a.shape
    columns = b.shape[0]
    tile_rows = tuned.tall_tile_rows if rows > tuned.tall_rows else tuned.tile_rows
    if rows == 1:
        tile_rows = 1
    values: dict[str, Any] = {"tile_rows": tile_rows, "normalize": eps is not None}
    if device.is_cpu:
        grid: tuple[int, ...] = (ceil_div(columns, CPU_LANES),)
    else:
        team = _gemv_team(tuned, rows, columns, depth)
        values |= {"team": team, "fixed_depth": depth}
        grid = ceil_div(columns, GPU_LANES * tuned.group // team), ceil_div(rows, tile_rows)
    run = epilogue.compile("generic/gemv.cl", "gemv", b, group=tuned.group, **values)
    out = _allocate_output(a, b, epilogue, 1)
    run(
        grid,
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


def _tiled_arguments(a: Tensor, b: Tensor, epilogue: Epilogue) -> dict[str, Any]:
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


def _cpu_gemm(a: Tensor, b: Tensor, epilogue: Epilogue) -> Tensor:
    tuned = tuning(a.storage.device).cpu_gemm
    arguments = _tiled_arguments(a, b, epilogue)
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
    split_depth = _split_depth(tuned.split_k, depth, panels * blocks * batch, epilogue)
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
    )
    out = _allocate_output(a, b, epilogue, ceil_div(depth, split_depth))
    grid = panels, ceil_div(rows, block_rows), batch * out.shape[0]
    run(grid, out=out, block_rows=block_rows, split_depth=split_depth, **arguments)
    return out


def _gpu_gemm(tuned: GpuGemmTuning, a: Tensor, b: Tensor, epilogue: Epilogue) -> Tensor:
    arguments = _tiled_arguments(a, b, epilogue)
    batch = arguments["batch"]
    rows, depth = a.shape[-2:]
    columns = b.shape[-2]
    tile = tuned.large
    tiles = ceil_div(rows, tile.size) * ceil_div(columns, tile.size)
    if min(rows, columns) <= tuned.small.size or tiles * batch < tuned.min_large_tiles:
        tile = tuned.small
        tiles = ceil_div(rows, tile.size) * ceil_div(columns, tile.size)
    split_depth = _split_depth(tuned.split_k, depth, tiles * batch, epilogue)
    run = epilogue.compile(
        "gpu/gemm.cl",
        "gemm",
        b,
        group=FOUR_WARPS,
        tile=tile.size,
        slice_depth=tile.slice_depth,
        stages=tile.stages,
        a_transposed=a.strides[-1] != 1,
        b_transposed=b.strides[-1] != 1,
        aligned=_is_aligned(a) and _is_aligned(b),
    )
    out = _allocate_output(a, b, epilogue, ceil_div(depth, split_depth))
    run((tiles, 1, batch * out.shape[0]), out=out, split_depth=split_depth, **arguments)
    return out


def _suits_halves(tuned: HalvesTuning, a: Tensor, b: Tensor, fixed_b: bool) -> bool:
    if len(a.shape) != 2:
        return False
    rows, depth = a.shape
    columns = b.shape[0]
    min_volume = tuned.min_volume_fixed_b if fixed_b else tuned.min_volume
    return min(rows, columns, depth) >= tuned.min_side and rows * columns * depth >= min_volume


def _split_halves(x: Tensor, eps: float | None = None) -> Tensor:
    """The operand as pairs of FP16 values (gpu/split_halves.cl)."""
    device = x.storage.device
    tuned = tuning(device).halves
    rows, depth = x.shape
    blocks = ceil_div(depth, BLOCK_TERMS)
    halves = allocate((rows * (blocks * BLOCK_TERMS + 1),), device)
    if x.strides[1] != 1 and eps is not None:
        x = dense(x)
    template = "gpu/split_halves.cl"
    values: dict[str, Any] = {"device": device, "aligned": _is_aligned(x)}
    arguments = {"halves": halves, "x": x, "rows": rows, "depth": depth}
    if x.strides[1] == 1:
        team = tuned.row_group if depth > tuned.long_row else tuned.row_team
        run = kernel(template, "split_rows", group=tuned.row_group, team=team, **values)
        groups = ceil_div(rows * team, tuned.row_group)
        run(groups, stride=x.strides[0], eps=-1 if eps is None else eps, **arguments)
    else:  # a work-group transposes a square
        run = kernel(template, "split_columns", group=BLOCK_TERMS**2 // GPU_LANES, **values)
        absmax = column_max_abs(x.restride((depth, rows), x.strides[::-1]))
        run((blocks, ceil_div(rows, BLOCK_TERMS)), absmax=absmax, stride=x.strides[1], **arguments)
    return halves


def _gemm_halves(
    tuned: HalvesTuning, a: Tensor, b: Tensor, epilogue: Epilogue, eps: float | None, fixed_b: bool
) -> Tensor:
    if not tuned.tiles:
        return _tiled_gemm(a, b, epilogue, eps)
    rows, depth = a.shape
    columns = b.shape[0]
    max_splits = max(1, depth // tuned.split_k.min_depth) if epilogue is PLAIN else 1
    area = rows * columns * max_splits
    filled = (tile for tile in tuned.tiles if area >= tile.min_tiles * tile.rows * tile.columns)
    tile = next(filled, tuned.tiles[-1])
    tiles = ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns)
    split_depth = _split_depth(tuned.split_k, depth, tiles, epilogue)
    run = epilogue.compile(
        "gpu/gemm_halves.cl",
        "gemm_halves",
        b,
        group=tile.rows // tile.warp_rows * tile.columns,
        tile_rows=tile.rows,
        tile_columns=tile.columns,
        warp_rows=tile.warp_rows,
        stages=tile.stages,
        short=split_depth <= MAX_TENSOR_CORE_TERMS,
    )
    out = _allocate_output(a, b, epilogue, ceil_div(depth, split_depth))
    run(
        (tiles, 1, out.shape[0]),
        out=out,
        a=_split_halves(a, eps),
        b=derived(_split_halves, [b]) if fixed_b else _split_halves(b),
        rows=rows,
        columns=columns,
        blocks=ceil_div(depth, BLOCK_TERMS),
        split_blocks=split_depth // BLOCK_TERMS,
        **epilogue.arguments(),
    )
    return out
