"""Launching attention over a KV cache (kernels/include/cached_attention.cl).

on a CPU                      cpu/cached_attention.cl
one path, on NVIDIA           gpu/cached_attention_single.cl
a tile of paths, on NVIDIA    gpu/cached_attention_tf32.cl
anything else                 gpu/cached_attention.cl
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate
from .fallback import with_fallback
from .gemv import max_rows
from .grid import GPU_LANES, WARP, ceil_div, round_up
from .tuning import tuning
from .tuning.inference import MAX_TEAM, MIN_TEAM, CachedAttentionTuning

MAX_CACHED_HEAD = 512
TENSOR_PATHS = 8  # in a fragment of gpu/cached_attention_tf32.cl
MAX_TENSOR_HEAD = 128  # whose keys and values fit its registers
SOFTMAX_FLOATS = 4  # after each part of a split: its row maximum, its row sum, and padding


class _Plan(NamedTuple):
    run: Kernel
    tile_paths: int  # that a work-group takes
    splits: int = 1  # work-groups that share out their keys


def _tile_paths(
    numbers: CachedAttentionTuning, device: Device, paths: int, groups: int, most: int
) -> int:
    """As many as leave the device busy, if each tile of them makes `groups` work-groups."""
    count = 1
    while 2 * count <= min(most, numbers.max_tile_paths) and count < paths:
        if 100 * groups * ceil_div(paths, 2 * count) < device.units * numbers.min_fill_percent:
            break
        count *= 2
    return count


def _gpu_plan(
    numbers: CachedAttentionTuning,
    device: Device,
    histories: int,
    paths: int,
    dim: int,
    aligned: bool,
    max_splits: int,
) -> _Plan:
    room = numbers.groups_per_unit * device.units
    tiles = histories * ceil_div(paths, numbers.max_tile_paths)
    crowded = tiles > room
    group = numbers.crowded_group if crowded else numbers.group
    if tiles >= numbers.packed_per_unit * device.units:
        group = numbers.packed_group
    team = MIN_TEAM if dim <= GPU_LANES * MIN_TEAM else MAX_TEAM
    chunks = ceil_div(dim, GPU_LANES * team)
    by_warps = aligned and numbers.by_warps
    if by_warps and dim <= MAX_TENSOR_HEAD:
        template = "gpu/cached_attention_tf32.cl"
        most = min(TENSOR_PATHS, numbers.max_merged_floats // (group // WARP * round_up(dim, WARP)))
    else:  # each path's weight for each of a block's keys needs a work-item
        template = "gpu/cached_attention.cl"
        most = min(team // GPU_LANES, numbers.max_merged_floats // (group * chunks * GPU_LANES))
    if by_warps and histories * paths * numbers.single_splits <= room:
        most = 1
    tile_paths = _tile_paths(numbers, device, paths, histories * max_splits, most)
    splits = 1
    while 2 * splits <= min(max_splits, room // (histories * ceil_div(paths, tile_paths))):
        splits *= 2
    values = {"dim": dim, "team": team, "aligned": aligned, "tile_paths": tile_paths}
    if by_warps and tile_paths == 1:
        template = "gpu/cached_attention_single.cl"
        values["batch"] = max(1, numbers.keys_per_warp * team // WARP // chunks)
    elif by_warps:
        values["streams"] = crowded
    run = kernel(template, "cached_attention", device=device, group=group, splits=splits, **values)
    return _Plan(run, tile_paths, splits)


def _cpu_plan(numbers: CachedAttentionTuning, device: Device, paths: int, dim: int) -> _Plan:
    tile_paths = numbers.max_tile_paths if paths >= numbers.min_cpu_tile_paths else 1
    run = kernel(
        "cpu/cached_attention.cl",
        "cached_attention",
        device=device,
        group=1,
        dim=dim,
        tile_paths=tile_paths,
    )
    return _Plan(run, tile_paths)


def attend_to_cache(
    q: Tensor, cache: Sequence[Tensor], new: Sequence[Tensor], step: Tensor | None, may_split: bool
) -> Tensor:
    """Attention of one query per path, as [series, paths, heads, dim].

    Args:
        q: Dense rows [series * paths, heads * dim].
        cache: The history's keys and values, then the paths' own, as in `Cache`.
        new: Nothing, or one more key and value, shaped like q.
        step: How many of a path's slots are filled; None for all.
        may_split: Allows parts in its place, [series, paths, splits, heads, dim + SOFTMAX_FLOATS].
    """
    numbers = tuning(q.device).cached_attention
    return with_fallback(_attend, numbers, q, cache, new, step, may_split)


def _attend(
    numbers: CachedAttentionTuning,
    q: Tensor,
    cache: Sequence[Tensor],
    new: Sequence[Tensor],
    step: Tensor | None,
    may_split: bool,
) -> Tensor:
    past_k, past_v, own_k, own_v = cache
    series, paths, slots, heads, dim = own_k.shape
    new_k, new_v = new or (None, None)
    strides = {
        "q_row": q.strides[0],
        "new_row": new[0].strides[0] if new else 0,
        "past_series": past_k.strides[0],
        "past_token": past_k.strides[1],
        "past_head": past_k.strides[2],
        "own_series": own_k.strides[0],
        "own_path": own_k.strides[1],
        "own_token": own_k.strides[2],
        "own_head": own_k.strides[3],
    }
    offsets = [x.offset for x in (q, *new, *cache)]
    aligned = all(number % GPU_LANES == 0 for number in (dim, *strides.values(), *offsets))
    device = q.device
    if device.is_cpu:
        plan = _cpu_plan(numbers, device, paths, dim)
    else:
        may_split = may_split and aligned and len(q) <= max_rows(device)
        max_splits = numbers.max_splits if may_split else 1
        plan = _gpu_plan(numbers, device, series * heads, paths, dim, aligned, max_splits)
    each = (heads, dim) if plan.splits == 1 else (plan.splits, heads, dim + SOFTMAX_FLOATS)
    out = allocate((series, paths, *each), device)
    plan.run(
        (series * heads * ceil_div(paths, plan.tile_paths), plan.splits),
        out=out,
        q=q,
        past_k=past_k,
        past_v=past_v,
        own_k=own_k,
        own_v=own_v,
        new_k=new_k,
        new_v=new_v,
        step=step,
        **strides,
        paths=paths,
        heads=heads,
        past=past_k.shape[1],
        own_count=slots if step is None else 0,
        slots=slots,
        scale=dim**-0.5,
    )
    return out
