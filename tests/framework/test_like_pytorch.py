"""Values, dtypes and gradients beside PyTorch's stored ones."""

from pathlib import Path

import numpy as np
import pytest

import rmat_cl as rc
from framework.pytorch_cases import QUICK, SLOW, results

STORED = rc.load_arrays(Path(__file__).with_name("pytorch_results.safetensors"))
WITH_KERNELS = "masks", "assignment", "interpolate", "LSTM", "running products", "running extremes", "positions"
WITH_KERNELS += "searching", "solving", "least squares", "group norms"


def check(name):
    found = results((QUICK | SLOW)[name], rc)
    assert len(found) == sum(key.startswith(f"{name}/") for key in STORED)
    for number, array in enumerate(found):
        expected = STORED[f"{name}/{number}"]
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype), number
        size = np.abs(np.nan_to_num(expected.astype(float))).max(initial=1)
        np.testing.assert_allclose(array, expected, rtol=0, atol=1e-5 * size, err_msg=f"result {number}")


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_results_are_pytorchs(name):
    check(name)


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["portable-gpu"], indirect=True)
@pytest.mark.parametrize("name", WITH_KERNELS)
def test_so_are_those_of_the_portable_gpu_kernels(schedule, name):
    check(name)
