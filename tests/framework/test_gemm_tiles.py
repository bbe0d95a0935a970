"""The portable GEMM's choice of tile and splits, for cards that the tests do not run on."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rmat_cl.launch.gemm_common import BLOCK_TERMS
from rmat_cl.launch.gemm_tiles import tiling
from rmat_cl.launch.grid import ceil_div, round_up
from rmat_cl.launch.tuning.gemm import GpuGemmTuning

SIZES = st.integers(0, 5000)


def card(units):
    return GpuGemmTuning.default(SimpleNamespace(units=units))


@given(st.integers(1, 300), st.integers(0, 4), SIZES, SIZES, SIZES | st.integers(0, 1 << 22))
def test_splits_are_aligned_and_bounded(units, matrices, rows, columns, depth):
    tuned = card(units)
    assert tiling(tuned, matrices, rows, columns, depth, may_split=False).split_depth == max(depth, 1)
    tile, split_depth = tiling(tuned, matrices, rows, columns, depth, may_split=True)
    assert split_depth % BLOCK_TERMS == 0
    assert 0 < split_depth <= tuned.max_split_depth
    splits = ceil_div(depth, split_depth)
    if splits > ceil_div(depth, tuned.max_split_depth):  # the partial sums take little memory
        assert splits * matrices * tile.covering(rows, columns) <= tuned.max_rounds * units


@pytest.mark.parametrize("units", [20, 36, 68, 132])
@pytest.mark.parametrize(("rows", "columns", "depth"), [(768, 768, 4096), (512, 512, 4096), (900, 1100, 6000)])
def test_a_long_sum_keeps_every_unit_busy_with_large_tiles(units, rows, columns, depth):
    tuned = card(units)
    tile, split_depth = tiling(tuned, 1, rows, columns, depth, may_split=True)
    groups = tile.covering(rows, columns) * ceil_div(depth, split_depth)
    assert tile == tuned.large
    assert groups > 0.85 * round_up(groups, units)


def test_a_short_sum_or_a_large_output_is_one_launch():
    tuned = card(132)
    assert tiling(tuned, 1, 96, 96, 512, may_split=True) == (tuned.small, 512)
    assert tiling(tuned, 1, 4096, 4096, 4096, may_split=True) == (tuned.large, 4096)
