"""Launching the sort of each row."""

from __future__ import annotations

import math

from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Tensor, allocate, int64
from .copies import dense
from .grid import ceil_div
from .tuning import tuning


def sort_rows(x: Tensor, keep: int, descending: bool) -> Tensor:
    """The positions of each row's first `keep` elements, in stable order. `x` is not int64."""
    device = x.device
    tuned = tuning(device).sort
    *outer, length = x.shape
    rows = math.prod(outer)
    if rows * keep == 0:
        return allocate((*outer, keep), device, int64)
    tile = min(1 << (length - 1).bit_length(), tuned.capacity)
    runs = ceil_div(length, tile)
    entries = allocate((*outer, runs * min(tile, keep)), device, int64)
    sort_tiles = kernel(
        "generic/sort.cl",
        "sort_tiles",
        device=device,
        group=tuned.group,
        element=C_NAMES[x.dtype],
        lanes=tuned.lanes,
        capacity=tuned.capacity,
    )
    sort_tiles(
        ceil_div(rows * runs, tuned.lanes if device.is_cpu else tuned.capacity // tile),
        out=entries,
        x=dense(x),
        tiles=rows * runs,
        length=length,
        tile=tile,
        keep=min(tile, keep),
        descending=descending,
        is_last=runs == 1,
    )
    while runs > 1:
        entries = _merge_pairs(entries, runs, keep)
        runs = ceil_div(runs, 2)
    return entries


def _merge_pairs(entries: Tensor, runs: int, keep: int) -> Tensor:
    """Each row holds `runs` sorted runs of one length."""
    device = entries.device
    tuned = tuning(device).sort
    *outer, total = entries.shape
    length = total // runs
    keep = min(keep, 2 * length)
    pairs = ceil_div(runs, 2)
    merged = allocate((*outer, pairs * keep), device, int64)
    span = tuned.merge_span
    run = kernel("generic/sort.cl", "merge_runs", device=device, group=tuned.group, span=span)
    groups = math.prod(outer) * pairs * ceil_div(keep, tuned.group * span)
    run(
        groups, out=merged, entries=entries, runs=runs, length=length, keep=keep, is_last=pairs == 1
    )
    return merged
