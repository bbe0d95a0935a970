"""Long launches are cut into parts, which give the same bits."""

import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl.launch.tuning import following
from rmat_cl.nn import functional as F
from systems.kernel_cases import both_ways, normal


@pytest.fixture
def gpu():
    native = rc.current_device()
    yield rc.set_device(native, "gpu")
    rc.set_device(native)


def product(many):
    return [normal(3, 37 * many, 21) @ normal(3, 21, 35)]


def attention(many):
    return both_ways(lambda *qkv: F.attention(*qkv, causal=True), *[(many, 70, 2, 9)] * 3)


def convolution(many):
    return both_ways(F.conv1d, (many, 3, 137), (37 * many, 3, 3), (37 * many,))


@pytest.mark.parametrize(
    "case", [product, *(pytest.param(case, marks=pytest.mark.slow) for case in (attention, convolution))]
)
def test_the_parts_give_the_bits_of_the_whole(gpu, case):
    def run():
        rc.manual_seed(0)
        with rc.profile() as profile:
            return [x.numpy() for x in case(gpu.units + 1)], len(profile.events)

    whole, launches = run()
    with following(gpu, {"watchdog.max_work": 1000}):
        parts, more_launches = run()
    assert more_launches > launches
    assert all(map(np.array_equal, parts, whole))


def test_a_replay_keeps_every_part(gpu):
    b = normal(3, 21, 35)
    step = rc.replay(lambda a: (a @ b).relu())
    inputs = [normal(3, 37 * (gpu.units + 1), 21) + turn for turn in range(4)]
    expected = [(a @ b).relu().numpy() for a in inputs]
    with following(gpu, {"watchdog.max_work": 1000}):
        assert all(map(np.array_equal, [step(a).numpy() for a in inputs], expected))
