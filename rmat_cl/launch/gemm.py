"""GEMM: which schedule and which tiles suit which shape. ops/linear.py has the gradients.

on a CPU               see cpu_gemm.py
a long, narrow matrix  times a vector: elementwise
few rows of a          GEMV, where reading b is the whole cost    launch/gemv.py
large, on NVIDIA       FP16 tensor cores, on operands in halves   gpu/gemm_halves.cl
large, on Hopper       the same with `wgmma`                      gpu/gemm_wgmma.cl
many tiles, on NVIDIA  TF32 tensor cores                          gpu/gemm_tf32.cl
anything else          tiles, with split-K where they are few     gpu/gemm.cl
"""

from __future__ import annotations

import math
from typing import Any

from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate, float32
from .copies import dense, dense_copy
from .cpu_gemm import cpu_gemm
from .derived import derived
from .elementwise import map_new
from .epilogue import PLAIN, Epilogue
from .fallback import with_fallback
from .gemm_common import BLOCK_TERMS, allocate_output, by_elements, terms_per_split, tiled_arguments
from .gemm_tiles import tiling
from .gemv import gemv, suits_gemv
from .grid import GPU_LANES, ceil_div, round_up
from .reduce import column_max_abs, sum_axis
from .rows import normalize_rows
from .tuning import tuning
from .tuning.gemm import GpuGemmTuning, HalvesTuning, Tf32GemmTuning, WgmmaTile
from .watchdog import launch_in_parts

FOUR_WARPS = 128  # the work-group of gpu/gemm_tf32.cl
MAX_TENSOR_CORE_TERMS = 512  # they truncate as they add, so longer sums are kept outside them
WGMMA_ROWS = 16  # of b, that gpu/split_halves.cl reorders together
HALVES_SPEEDUP = 2  # over the portable kernel, on cards where it is the default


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
    if device.is_cpu:
        return cpu_gemm(a, b, epilogue, eps)
    tuned = tuning(device)
    if eps is None and _is_narrow(tuned.gpu_gemm, a, b, epilogue):
        out = by_elements(a, b)
        return out if epilogue.bias is None else map_new("add", "a + b", a=out, b=epilogue.bias)
    if suits_gemv(a, b):
        return gemv(a, b, epilogue, eps)
    if tuned.tensor_cores.products and _suits_halves(tuned.halves, a, b, fixed_b):
        return with_fallback(_gemm_halves, tuned.halves, a, b, epilogue, eps, fixed_b)
    return _tiled_gemm(a, b, epilogue, eps)


def _is_narrow(tuned: GpuGemmTuning, a: Tensor, b: Tensor, epilogue: Epilogue) -> bool:
    """Whether a tile would be nearly empty both ways, and nothing but a bias follows."""
    least, middle, most = sorted((*a.shape[-2:], b.shape[-2]))
    is_narrow = least == 1 and middle <= tuned.max_narrow and most >= tuned.min_narrow_length
    extras = epilogue.activation, epilogue.residual, epilogue.rotation
    is_plain = all(x is None for x in extras)
    has_floats = epilogue.bias is None or epilogue.bias.dtype is float32  # else a tile refuses it
    return is_narrow and len(a.shape) == 2 and is_plain and has_floats


def _tiled_gemm(a: Tensor, b: Tensor, epilogue: Epilogue, eps: float | None) -> Tensor:
    device = a.storage.device
    if eps is not None:
        a = normalize_rows(a, None, None, eps, centered=False)
    tuned = tuning(device)
    if tuned.tensor_cores.products:
        return with_fallback(_tf32_gemm, tuned.tf32_gemm, a, b, epilogue)
    return with_fallback(_gpu_gemm, tuned.gpu_gemm, a, b, epilogue)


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


def _gpu_gemm(tuned: GpuGemmTuning, a: Tensor, b: Tensor, epilogue: Epilogue) -> Tensor:
    batch = math.prod(a.shape[:-2])
    rows, depth = a.shape[-2:]
    columns = b.shape[-2]
    tile, split_depth = tiling(tuned, batch, rows, columns, depth, may_split=epilogue is PLAIN)
    tiles = tile.covering(rows, columns)
    run = epilogue.compile("gpu/gemm.cl", "gemm", b, group=tile.group, tile=tile, **_layout(a, b))
    return _launch_tiles(run, tiles, tile.area, split_depth, a, b, epilogue)


def _tf32_gemm(tuned: Tf32GemmTuning, a: Tensor, b: Tensor, epilogue: Epilogue) -> Tensor:
    rows, depth = a.shape[-2:]
    columns = b.shape[-2]
    layout = _layout(a, b)
    tiles = ceil_div(rows, tuned.tile) * ceil_div(columns, tuned.tile)
    is_wide = 2 * min(rows, columns) > tuned.tile
    if not (layout["aligned"] and is_wide and tiles * math.prod(a.shape[:-2]) >= tuned.min_tiles):
        return with_fallback(_gpu_gemm, tuning(a.storage.device).gpu_gemm, a, b, epilogue)
    run = epilogue.compile(
        "gpu/gemm_tf32.cl",
        "gemm",
        b,
        group=FOUR_WARPS,
        tile=tuned.tile,
        slice_depth=tuned.slice_depth,
        stages=tuned.stages,
        **layout,
    )
    return _launch_tiles(run, tiles, tuned.tile**2, max(depth, 1), a, b, epilogue)


def _layout(a: Tensor, b: Tensor) -> dict[str, bool]:
    return {
        "a_transposed": a.strides[-1] != 1,
        "b_transposed": b.strides[-1] != 1,
        "aligned": _is_aligned(a) and _is_aligned(b),
    }


def _launch_tiles(
    run: Kernel, tiles: int, area: int, split_depth: int, a: Tensor, b: Tensor, epilogue: Epilogue
) -> Tensor:
    """`tiles` of `area` outputs, for each matrix and each split."""
    arguments = tiled_arguments(a, b, epilogue)
    out = allocate_output(a, b, epilogue, ceil_div(a.shape[-1], split_depth))
    deep = arguments["batch"] * out.shape[0]
    work = tiles * deep * area * split_depth
    launch_in_parts(run, (tiles, 1, deep), work, out=out, split_depth=split_depth, **arguments)
    return out


def _suits_halves(tuned: HalvesTuning, a: Tensor, b: Tensor, fixed_b: bool) -> bool:
    if len(a.shape) != 2:
        return False
    rows, depth = a.shape
    columns = b.shape[0]
    min_volume = tuned.min_volume_fixed_b if fixed_b else tuned.min_volume
    return min(rows, columns, depth) >= tuned.min_side and rows * columns * depth >= min_volume


def _split_halves(x: Tensor, tiled: bool = False, eps: float | None = None) -> Tensor:
    """The operand as pairs of FP16 values (gpu/split_halves.cl)."""
    device = x.storage.device
    tuned = tuning(device).halves
    rows, depth = x.shape
    blocks = ceil_div(depth, BLOCK_TERMS)
    stored_rows = round_up(rows, WGMMA_ROWS) if tiled else rows
    halves = allocate((stored_rows * (blocks * BLOCK_TERMS + 1),), device)
    if x.strides[1] != 1 and eps is not None:
        x = dense(x)
    template = "gpu/split_halves.cl"
    values: dict[str, Any] = {"device": device, "aligned": _is_aligned(x), "tiled": tiled}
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
    rows, depth = a.shape
    columns = b.shape[0]
    max_splits = max(1, depth // tuned.split_k.min_depth) if epilogue is PLAIN else 1
    can_be_raw = a.strides[1] == 1 and _is_aligned(a) and (eps is None or max_splits == 1)
    raw_pays = columns <= tuned.max_raw_columns or rows <= tuned.max_raw_rows
    raw = can_be_raw and (raw_pays or bool(tuned.wgmma_tiles))
    if not ((tuned.wgmma_tiles or tuned.raw_tiles) if raw else tuned.tiles):
        return _tiled_gemm(a, b, epilogue, eps)
    tile = tuned.tile_for(rows, columns, max_splits, raw)
    tiles = ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns)
    split_depth = terms_per_split(tuned.split_k, depth, tiles, epilogue)
    splits = ceil_div(depth, split_depth)
    short = split_depth <= MAX_TENSOR_CORE_TERMS * tile.teams
    if isinstance(tile, WgmmaTile) and not short:
        tile = tile.for_long_sums()
    tiled = isinstance(tile, WgmmaTile)
    name = "gemm_wgmma" if tiled else "gemm_halves"
    run = epilogue.compile(
        f"gpu/{name}.cl",
        name,
        b,
        group=tile.group,
        tile=tile,
        raw=raw,
        short=short,
        normalize=raw and eps is not None,
    )
    out = allocate_output(a, b, epilogue, splits)
    launch_in_parts(
        run,
        (tiles, 1, splits),
        tiles * tile.rows * tile.columns * depth // HALVES_SPEEDUP,
        out=out,
        a=a if raw else _split_halves(a, eps=eps),
        b=derived(_split_halves, [b], tiled) if fixed_b else _split_halves(b, tiled),
        a_stride=a.strides[0] if raw else round_up(depth, BLOCK_TERMS),
        rows=rows,
        columns=columns,
        depth=depth,
        split_blocks=split_depth // BLOCK_TERMS,
        eps=eps or 0,
        **epilogue.arguments(),
    )
    return out
