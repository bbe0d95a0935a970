"""The main jobs' kernels fit an NVIDIA card with 48 KB of local memory, and compile for it."""

import subprocess
import sys

import pytest

from rmat_cl.launch.tuning import tuning
from systems import fake_card

needs_tools = pytest.mark.skipif(not fake_card.HAS_TOOLS, reason="needs clang, libclc and ptxas")


def test_the_budget_leaves_room_for_the_drivers_own_bytes():
    card = fake_card.card(8)
    assert card.limits.max_local_bytes == 49_152
    assert card.local_bytes == 49_024
    tiles = tuning(card).halves.tiles
    assert [tile.stages * tile.teams * 128 * (tile.rows + tile.columns) for tile in tiles] == [32_768, 36_864]


@pytest.mark.slow
@needs_tools
@pytest.mark.parametrize("major", fake_card.ARCHITECTURES)
def test_every_kernel_of_the_main_jobs_compiles(major):
    command = [sys.executable, fake_card.__file__, str(major), *fake_card.JOBS]
    child = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert child.returncode == 0, child.stderr
    compiled = {line.partition(":")[0] for line in child.stdout.splitlines()}
    assert {"gemm", "gemv", "cached_attention", "MHRelativeAttentionOut", "gru", "simulate"} <= compiled
    assert major < 8 or {"gemm_halves", "split_columns", "merged_gemm", "persistent"} <= compiled


@needs_tools
def test_a_kernel_that_fills_the_reported_size_is_rejected(tmp_path):
    source = """kernel void full(global float *x) {
        local float held[12288];
        held[(int)x[0]] = x[1];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[2] = held[(int)x[3]];
    }"""
    with pytest.raises(subprocess.CalledProcessError) as rejection:
        fake_card.assembled_bytes(source, ["sm_86"], tmp_path)
    assert "too much shared data" in rejection.value.stderr
