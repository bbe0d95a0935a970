"""Launching attention over a KV cache (kernels/include/cached_attention.cl)."""

from __future__ import annotations

from collections.abc import Sequence

from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate
from .fallback import with_fallback
from .grid import GPU_LANES, ceil_div
from .tuning import tuning
from .tuning.inference import CachedAttentionTuning

MAX_CACHED_HEAD = 512


def _gpu_plan(
    numbers: CachedAttentionTuning,
    device: Device,
    histories: int,
    paths: int,
    dim: int,
    aligned: bool,
) -> tuple[Kernel, int]:
    team = numbers.min_team
    while team < numbers.max_team and team * numbers.floats_per_member < dim:
        team *= 2
    chunks = ceil_div(dim, GPU_LANES * team)

    def may_share(count: int) -> bool:
        fills = histories * paths >= count * device.units * numbers.min_fill_percent // 100
        fits = count * chunks <= numbers.max_query_vectors
        return count <= min(paths, numbers.max_tile_paths) and fits and fills

    tile_paths = 1
    while may_share(2 * tile_paths):
        tile_paths *= 2
    groups = histories * ceil_div(paths, tile_paths)
    per_unit = numbers.crowded_groups_per_unit
    crowded = per_unit is not None and groups > per_unit * device.units
    alone = tile_paths == 1 and not crowded
    in_flight = numbers.keys_in_flight if alone else numbers.shared_keys_in_flight
    run = kernel(
        "gpu/cached_attention.cl",
        "cached_attention",
        device=device,
        group=numbers.small_group if crowded or dim > numbers.max_narrow_head else numbers.group,
        dim=dim,
        team=team,
        aligned=aligned,
        batch=max(1, in_flight // chunks),
        tile_paths=tile_paths,
    )
    return run, tile_paths


def _plan(
    numbers: CachedAttentionTuning,
    device: Device,
    histories: int,
    paths: int,
    dim: int,
    aligned: bool,
) -> tuple[Kernel, int]:
    """The kernel, and how many paths one of its work-groups takes."""
    if not device.is_cpu:
        return _gpu_plan(numbers, device, histories, paths, dim, aligned)
    tile_paths = numbers.max_tile_paths if paths >= numbers.min_cpu_tile_paths else 1
    run = kernel(
        "cpu/cached_attention.cl",
        "cached_attention",
        device=device,
        group=1,
        dim=dim,
        tile_paths=tile_paths,
    )
    return run, tile_paths


def attend_to_cache(
    q: Tensor, cache: Sequence[Tensor], new: Sequence[Tensor], step: Tensor | None
) -> Tensor:
    """Attention of one query per path, as [series, paths, heads, dim].

    Args:
        q: Dense rows [series * paths, heads * dim].
        cache: The history's keys and values, then the paths' own, as in `Cache`.
        new: Nothing, or one more key and value, shaped like q.
        step: How many of a path's slots are filled; None for all.
    """
    return with_fallback(_attend, tuning(q.device).cached_attention, q, cache, new, step)


def _attend(
    numbers: CachedAttentionTuning,
    q: Tensor,
    cache: Sequence[Tensor],
    new: Sequence[Tensor],
    step: Tensor | None,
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
    run, tile_paths = _plan(numbers, q.device, series * heads, paths, dim, aligned)
    out = allocate((series, paths, heads, dim), q.device)
    run(
        series * heads * ceil_div(paths, tile_paths),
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
