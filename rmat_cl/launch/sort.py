"""Launching the sort of each row."""

from __future__ import annotations

import functools
import math
from typing import Any

from ..runtime.kernel import kernel
from ..tensor import C_NAMES, DType, Tensor, allocate, int32, int64
from .copies import dense, zeros
from .grid import ceil_div, round_up
from .plans import planned
from .tuning import tuning

_DIGITS = 256  # of a pass of the radix sort


def sort_rows(x: Tensor, keep: int, descending: bool) -> Tensor:
    """The positions of each row's first `keep` elements, in stable order. `x` is not int64."""
    device = x.device
    tuned = tuning(device).sort
    *outer, length = x.shape
    if math.prod(outer) * keep == 0:
        return allocate((*outer, keep), device, int64)
    sieve = 1 << (keep * tuned.sieve_ratio - 1).bit_length()
    if not device.is_cpu and sieve < tuned.capacity < length:  # short tiles are quicker to sort
        x = _sort_tiles(x, sieve, keep, descending, selects=False)
        length = x.shape[-1]
    selects = device.is_cpu and length >= keep * tuned.min_elements_per_selected
    tile = min(1 << (length - 1).bit_length(), tuned.selection_tile if selects else tuned.capacity)
    entries = _sort_tiles(x, tile, keep, descending, selects)
    runs = ceil_div(length, tile)
    while runs > 1:
        entries = _merge_pairs(entries, runs, keep)
        runs = ceil_div(runs, 2)
    return entries


def _sort_tiles(x: Tensor, tile: int, keep: int, descending: bool, selects: bool) -> Tensor:
    """The first `keep` entries of each tile. Where a row is one tile, only their positions.

    An `x` of int64 holds entries already.
    """
    device = x.device
    tuned = tuning(device).sort
    *outer, length = x.shape
    runs = ceil_div(length, tile)
    tiles = math.prod(outer) * runs
    entries = allocate((*outer, runs * min(tile, keep)), device, int64)
    template = functools.partial(
        kernel, "generic/sort.cl", device=device, group=tuned.group, element=C_NAMES[x.dtype]
    )
    if selects:
        per_group = tuned.selection_tile // tile
        run = template("select_from_tiles")
    else:
        per_group = tuned.lanes if device.is_cpu else tuned.capacity // tile
        sizes: dict[str, Any] = {"lanes": tuned.lanes, "capacity": tuned.capacity}
        run = template("sort_tiles", takes_entries=x.dtype is int64, **sizes)
    run(
        ceil_div(tiles, per_group),
        out=entries,
        x=dense(x),
        tiles=tiles,
        length=length,
        tile=tile,
        keep=min(tile, keep),
        descending=descending,
        is_last=runs == 1,
    )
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


def suits_radix_sort(x: Tensor, keep: int) -> bool:
    """Whether `radix_sort` beats `sort_rows`, whose merges drop all but `keep` of each run."""
    tuned = tuning(x.device).sort
    return keep >= tuned.min_radix_length and x.numel() >= tuned.min_radix_elements


@planned
def radix_sort(x: Tensor, descending: bool, with_order: bool) -> tuple[Tensor, ...]:
    """Each row of `x` in stable order, and if asked, the positions that its elements had."""
    device = x.device
    tuned = tuning(device).sort
    length = x.shape[-1]
    rows = x.numel() // length
    items = tuned.radix_items // (2 if x.dtype is int64 else 1)
    span = round_up(ceil_div(x.numel(), tuned.radix_groups), tuned.radix_group * items)
    span = min(span, length)
    per_row = ceil_div(length, span)
    groups = rows * per_row
    passes = x.dtype.itemsize
    # One launch clears the spread's two words and the bands' counts.
    bands = passes * rows * ceil_div(per_row, tuned.radix_band)
    spread = zeros((2 + bands * _DIGITS,), device, int32)
    shared: dict[str, Any] = {"x": dense(x), "spread": spread, "length": length, "span": span}
    template = functools.partial(
        kernel,
        "generic/radix_sort.cl",
        device=device,
        group=tuned.radix_group,
        element=C_NAMES[x.dtype],
        band=tuned.radix_band,
    )
    template("find_spread")(groups, **shared)

    shared |= {
        "out": allocate(x.shape, device, x.dtype),
        "spare": allocate(x.shape, device, x.dtype),
        "counts": allocate((groups, _DIGITS), device, int32),
        "band_counts": spread.restride((bands, _DIGITS), (_DIGITS, 1), skip=2),
        "descending": descending,
    }
    kinds: dict[str, DType] = {"order": int64, "even": int32, "odd": int32} if with_order else {}
    positions = {name: allocate(x.shape, device, dtype) for name, dtype in kinds.items()}
    count = template("count_digits")
    move = template("move_by_digit", items=items, with_order=with_order)
    for number in range(passes):
        count(groups, **shared, pass_number=number)
        move(groups, **shared, **positions, pass_number=number)
    return (shared["out"], positions["order"]) if with_order else (shared["out"],)
