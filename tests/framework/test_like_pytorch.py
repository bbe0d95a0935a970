"""Values, dtypes and gradients beside PyTorch's stored ones."""

from pathlib import Path

import numpy as np
import pytest

import rmat_cl as rc
from framework.pytorch_cases import QUICK, SLOW, prepared, results

STORED = rc.load_arrays(Path(__file__).with_name("pytorch_results.safetensors"))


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
@pytest.mark.parametrize("name", ["assignment", "LSTM", "running extremes", "solving"])
def test_so_are_those_of_the_portable_gpu_kernels(schedule, name):
    """The Oclgrind cases hold the other GPU kernels to the CPU's results."""
    check(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["assignment", "weight_norm"])
def test_replays_give_the_plain_bits(name, python_runs):
    run, leaves = prepared((QUICK | SLOW)[name], rc, np.random.default_rng(1))

    def step():
        outputs = run()
        gradients = rc.autograd.grad(sum(y.square().sum() for y in outputs if y.requires_grad), leaves)
        return [x.detach() for x in (*outputs, *gradients)]

    replayed = rc.replay(step)
    for _ in range(5):
        for x in leaves:
            x.data.mul_(1.01)
        for found, expected in zip(replayed(), step(), strict=True):
            np.testing.assert_array_equal(found.numpy(), expected.numpy())
    assert python_runs(step) == 5 + 2
