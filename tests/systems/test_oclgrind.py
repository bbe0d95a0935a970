"""The portable kernels under Oclgrind, a simulator that reports races, overruns and divergent barriers."""

import functools
import os
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

import numpy as np
import pytest

from reference import assert_close
from systems import kernel_cases

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")]

CASES = [name for name in kernel_cases.CASES if name != "faulty"]
NVIDIA_ONLY = {
    "gpu/gemm_halves.cl",
    "gpu/gemm_wgmma.cl",
    "gpu/split_halves.cl",
    "fusion/chain_fragments.cl",
    "gpu/gemv_tf32.cl",
    "gpu/gemm_tf32.cl",
    "gpu/cached_attention_single.cl",
    "gpu/cached_attention_tf32.cl",
}
OPTIONS = [
    *("--data-races", "--max-errors", "3"),
    *("--max-wgsize", "256", "--local-mem-size", "32768"),
    # Oclgrind 21.10 lacks the optimiser's rotations, and silently gets its negated vector comparisons wrong.
    *("--build-options", "-cl-opt-disable"),
]


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    @functools.cache
    def run(case, schedule):
        """What Oclgrind reported, the case's results, and the templates that it used."""
        folder = tmp_path_factory.mktemp(case)
        log, out = folder / "log.txt", folder / "out.npz"
        command = ["oclgrind", *OPTIONS, "--log", log, sys.executable, kernel_cases.__file__, case, schedule, out]
        # pyopencl's cache does not know of those build options.
        subprocess.run(command, env=os.environ | {"PYOPENCL_NO_CACHE": "1"}, check=True, timeout=900)
        templates, *results = np.load(out).values()
        return log.read_text(), results, set(templates)

    return run


@pytest.mark.parametrize("family", ["gpu", "cpu"])
@pytest.mark.parametrize("case", CASES)
def test_kernels_run_clean_and_agree_with_the_real_device(case, family, simulate):
    log, results, _ = simulate(case, family)
    assert not log, log
    for found, wanted in zip(results, kernel_cases.run(case), strict=True):
        assert_close(found, wanted)


def test_the_cases_reach_every_template(simulate):
    root = Path(str(resources.files("rmat_kernels")))
    templates = {path.relative_to(root).as_posix() for path in root.rglob("*.cl") if "kernel void" in path.read_text()}
    reached = {name for case in CASES for family in ("gpu", "cpu") for name in simulate(case, family)[2]}
    assert templates - reached == NVIDIA_ONLY, "add a case to kernel_cases.py"


def test_a_race_and_an_overrun_would_be_caught(simulate):
    log = simulate("faulty", "gpu")[0]
    assert "data race" in log
    assert "Invalid write" in log
