"""Choosing the portable GEMM's tile and splits, by an estimate of their time.

A launch lasts as long as its busiest compute unit. Large tiles are the quickest for each
multiply-add, but few of them share out unevenly. Splitting the sum makes more and shorter
work-groups, at the price of adding up their results.
"""

import functools
from typing import NamedTuple

from .gemm_common import BLOCK_TERMS
from .grid import ceil_div, round_up
from .tuning.gemm import GemmTile, GpuGemmTuning


class Tiling(NamedTuple):
    """How a product is cut into work-groups."""

    tile: GemmTile
    split_depth: int


@functools.lru_cache(maxsize=4096)
def tiling(
    tuned: GpuGemmTuning, matrices: int, rows: int, columns: int, depth: int, may_split: bool
) -> Tiling:
    """The quickest for `matrices` outputs of [rows, columns], each a sum of `depth` terms."""
    costs = {tuned.small: tuned.small_cost, tuned.medium: tuned.medium_cost, tuned.large: 1.0}
    if columns <= tuned.narrow.columns and rows >= tuned.narrow.rows:
        costs = {tuned.narrow: tuned.small_cost}
    depth = max(depth, 1)
    times = {}
    for tile, cost in costs.items():
        tiles = matrices * tile.covering(rows, columns)
        for split_depth in _split_depths(tuned, tiles, depth) if may_split else [depth]:
            splits = ceil_div(depth, split_depth)
            time = _rounds(tuned, tile, tiles * splits) * tile.area * split_depth * cost
            if splits > 1:
                partials = splits * matrices * rows * columns
                time += tuned.launch_cost + tuned.partial_cost * partials / tuned.units
            times[Tiling(tile, split_depth)] = time
    return min(times, key=times.__getitem__)


def _rounds(tuned: GpuGemmTuning, tile: GemmTile, groups: int) -> float:
    """The busiest unit's work-groups. It holds several at once, and the last may be left alone."""
    rounds = ceil_div(groups, tuned.units)
    resident = max(1, tuned.resident_sums // (tile.area * tile.teams))
    return rounds + tuned.alone * ((rounds - 1) % resident == 0)


def _split_depths(tuned: GpuGemmTuning, tiles: int, depth: int) -> list[int]:
    """The whole sum, and the splits that just fill one round of the device, or two, and so on."""
    fewest = ceil_div(depth, tuned.max_split_depth)
    most = depth // tuned.min_split_depth
    filling = (rounds * tuned.units // max(tiles, 1) for rounds in range(tuned.max_rounds + 1))
    counts = (max(fewest, min(splits, most)) for splits in filling)
    return [round_up(ceil_div(depth, splits), BLOCK_TERMS) for splits in counts]
