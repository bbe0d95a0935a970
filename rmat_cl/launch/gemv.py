"""GEMV on a GPU: a product with an `a` of few rows (kernels/include/gemv.cl)."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from ..runtime.device import Device
from ..tensor import Tensor, allocate
from .epilogue import Epilogue
from .fallback import with_fallback
from .grid import GPU_LANES, ceil_div
from .tuning import tuning
from .tuning.gemv import GemvTuning

TENSOR_TERMS = 16  # that a warp takes in a turn


class _Plan(NamedTuple):
    template: str
    tile_rows: int
    tile_columns: int
    terms_per_turn: int  # of a whole sum
    vectors_per_turn: int  # of b, for each work-item
    values: dict[str, int]


def _has_aligned_rows(x: Tensor) -> bool:
    if len(x.shape) != 2 or x.strides[1] != 1:
        return False
    return math.gcd(x.offset, x.shape[1], x.strides[0]) % GPU_LANES == 0


def _section(device: Device) -> GemvTuning:
    tuned = tuning(device)
    if tuned.gemv.tensor_tiles and not tuned.tensor_cores.products:
        return replace(tuned.gemv, tensor_tiles=())
    return tuned.gemv


def max_rows(device: Device) -> int:
    """The most rows of `a` that GEMV takes."""
    tuned = tuning(device)
    return tuned.gemv.max_tensor_rows if tuned.tensor_cores.products else tuned.gemv.max_rows


def takes_rows(rows: int, b: Tensor) -> bool:
    """Whether GEMV suits that many aligned rows, against `b` [columns, depth]."""
    device = b.storage.device
    if rows > max_rows(device) or not _has_aligned_rows(b):
        return False
    return b.shape[1] >= tuning(device).gemv.min_depth


def suits_gemv(a: Tensor, b: Tensor) -> bool:
    """Whether `gemv` is the way to a·bᵀ."""
    return takes_rows(a.shape[0], b) and _has_aligned_rows(a)


def gemv(a: Tensor, b: Tensor, epilogue: Epilogue, eps: float | None = None) -> Tensor:
    """As `gemm`, but with a first axis of 1. `a` may also be the parts of a `SplitAttention`."""
    return with_fallback(_gemv, _section(b.storage.device), a, b, epilogue, eps)


def _plan(tuned: GemvTuning, rows: int, columns: int, depth: int, max_groups: int) -> _Plan:
    def fits(tile_rows: int, tile_columns: int) -> bool:
        return ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns) <= max_groups

    if tuned.tensor_tiles and rows > tuned.tile_rows:
        lowest = tuned.tensor_tiles[0][0]
        tiles = [tile for tile in tuned.tensor_tiles if tile[0] < rows + lowest]
        high, wide = next((tile for tile in tiles if fits(*tile)), tiles[-1])
        terms = tuned.group // 32 * TENSOR_TERMS
        values = {"tile_rows": high, "tile_columns": wide}
        return _Plan("gpu/gemv_tf32.cl", high, wide, terms, wide // 8, values)
    high = max(1, min(rows, tuned.tile_rows))
    team = tuned.min_team
    wide = GPU_LANES * tuned.group // team
    while 2 * team <= min(tuned.group, ceil_div(depth, GPU_LANES)) and fits(high, wide // 2):
        team *= 2
        wide //= 2
    stacked = 1
    while 2 * stacked <= min(tuned.max_stacked, tuned.group // team, rows // high):
        stacked *= 2
    values = {"team": team, "stacked": stacked, "tile_rows": high}
    terms = GPU_LANES * team
    return _Plan("gpu/gemv.cl", high * stacked, wide // stacked, terms, GPU_LANES, values)


def _gemv(tuned: GemvTuning, a: Tensor, b: Tensor, epilogue: Epilogue, eps: float | None) -> Tensor:
    device = b.storage.device
    rows = a.shape[0]
    columns, depth = b.shape
    plan = _plan(tuned, rows, columns, depth, tuned.groups_per_unit * device.units)
    turns = ceil_div(depth, plan.terms_per_turn)
    rounds = ceil_div(turns, max(1, tuned.vectors_ahead // plan.vectors_per_turn))
    splits, heads = a.shape[1:3] if len(a.shape) == 4 else (1, 1)
    run = epilogue.compile(
        plan.template,
        "gemv",
        b,
        group=tuned.group,
        depth=depth,
        ahead=ceil_div(turns, rounds),
        normalize=eps is not None,
        splits=splits,
        head=depth // heads,
        **plan.values,
    )
    out = allocate((1, rows, columns // epilogue.columns_per_output), device)
    run(
        (ceil_div(columns, plan.tile_columns), ceil_div(rows, plan.tile_rows)),
        out=out,
        a=a,
        b=b,
        rows=rows,
        columns=columns,
        a_stride=a.strides[0],
        b_stride=b.strides[0],
        eps=eps or 0,
        **epilogue.arguments(),
    )
    return out
