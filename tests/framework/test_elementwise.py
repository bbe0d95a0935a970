import numpy as np
import pytest

import reference
import rmat_cl as rc
from reference import RAGGED, check, random_arrays
from rmat_cl.launch.tuning import following
from rmat_cl.nn import functional as F

pytestmark = pytest.mark.usefixtures("schedule")

UNARY = {
    "exp": (rc.exp, np.exp),
    "tanh": (rc.tanh, np.tanh),
    "sigmoid": (rc.sigmoid, reference.sigmoid),
    "silu": (F.silu, lambda x: x * reference.sigmoid(x)),
    "relu": (F.relu, lambda x: reference.leaky_relu(x, 0)),
    "leaky_relu": (F.leaky_relu, reference.leaky_relu),
}


@pytest.mark.parametrize("name", UNARY)
def test_activations(name):
    for size in RAGGED:
        check(*UNARY[name], (size,))
    assert np.isnan(UNARY[name][0](rc.tensor([np.nan])).item())


@pytest.mark.parametrize("scale", [1e-6, 0.2, 30])
def test_tanh_at_every_scale(scale):
    (x,) = random_arrays((257,))
    np.testing.assert_allclose(rc.tensor(scale * x).tanh().numpy(), np.tanh(scale * x), rtol=1e-6)


def test_broadcast_arithmetic():
    def function(a, b, c):
        return (a * b - c) / (2 + b * b)

    check(function, function, (5, 1, 52), (9, 1), (52,))


def test_many_elements_give_the_bits_of_few():
    """A CPU has kernels of its own for them."""
    x, column = map(rc.tensor, random_arrays((131, 1003), (131, 1)))
    for op in (rc.mul, lambda x, _: F.softshrink(x[:, 1:])):
        halves = [op(x[rows], column[rows]).numpy() for rows in (slice(70), slice(70, None))]
        np.testing.assert_array_equal(op(x, column).numpy(), np.concatenate(halves))


def test_masks_of_many_elements(schedule):
    """A GPU's work-item takes several, in a replay's joined kernels too."""
    arrays = random_arrays((1031,), (2062,))
    x, y = map(rc.tensor, arrays)
    with following(schedule, {"elementwise.many": 1000}):
        larger = rc.replay(lambda x, y: rc.where(x > y[::2], x, y[1]))
        for _ in range(4):
            assert larger(x, y).tolist() == np.where(arrays[0] > arrays[1][::2], arrays[0], arrays[1][1]).tolist()
        assert rc.arange(1031).add_(5).tolist() == list(range(5, 1036))


@pytest.mark.parametrize("shape", [(size,) for size in RAGGED] + [(300, 257)])
def test_mse_loss(shape):
    check(F.mse_loss, lambda a, b: ((a - b) ** 2).mean(), shape, shape)


@pytest.mark.parametrize("dim", [0, 1, 2, (0, 2)])
def test_sum(dim):
    check(lambda x: x.sum(dim), lambda x: x.sum(dim), (1500, 9, 52))


@pytest.mark.parametrize(("size", "width", "count"), [(1, 1, 9), (9, 52, 1500), (1500, 121, 257)])
def test_embedding(size, width, count, rng):
    ids = rng.integers(size, size=(2, count))
    check(lambda table: F.embedding(rc.tensor(ids), table), lambda table: table[ids], (size, width))


@pytest.mark.parametrize("bad", [-1, 9, 2**40])
def test_embedding_refuses_a_bad_index(bad):
    with pytest.raises(IndexError, match="out of range for an axis of size 9"):
        F.embedding(rc.tensor([0, bad]), rc.zeros(9, 4)).numpy()
    assert rc.ones(1).item() == 1
