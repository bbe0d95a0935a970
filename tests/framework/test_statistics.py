import numpy as np
import pytest

import rmat_cl as rc
from reference import check, random_arrays


@pytest.mark.parametrize(
    ("shape", "dim"), [((1,), 0), ((52, 9), 1), ((257, 9, 3), 0), ((3, 70_001), 1), ((9, 52), None)]
)
def test_argmax_takes_the_first_of_equals(schedule, shape, dim, rng):
    x = rng.integers(-400, 400, shape) // (1 if max(shape) > 1000 else 50)
    assert np.array_equal(rc.tensor(x, rc.float32).argmax(dim), x.argmax(dim))


def test_argmin_nan_and_integers():
    x = rc.tensor([[3.0, np.nan, -1, np.nan], [np.inf] * 4, [2, 1, 1, 5]])
    assert x.argmin(1).tolist() == [1, 0, 1]
    assert x.argmax(1, keepdim=True).tolist() == [[1], [0], [3]]
    assert rc.tensor([2**60, 2**60 + 1, 5]).argmax().item() == 1


def test_max_and_min_as_in_pytorch():
    def picked(x, dim):
        return np.take_along_axis(x, x.real.argmax(dim, keepdims=True), dim)

    check(lambda x: x.max(1).values, lambda x: picked(x, 1)[:, 0], (4, 9, 3))
    check(lambda x: rc.min(x, 0, keepdim=True)[0], lambda x: -picked(-x, 0), (9, 5))
    check(rc.max, lambda x: picked(x.ravel(), 0)[0], (9, 5))
    check(rc.min, lambda a, b: np.where(a.real < b.real, a, b), (9,), (9,))


@pytest.mark.parametrize(("dim", "shape"), [(0, (121, 9, 4)), (1, (3, 52, 2)), (2, (5, 9, 1))])
def test_gather(schedule, dim, shape, rng):
    ids = rng.integers((5, 9, 4)[dim], size=shape)
    corner = tuple(slice(None if at == dim else size) for at, size in enumerate(shape))
    check(lambda x: x.gather(dim, rc.tensor(ids)), lambda x: np.take_along_axis(x[corner], ids, dim), (5, 9, 4))


def test_scatter():
    ids = np.array([[2, 0], [1, 3]])

    def expected(x, source, keep):
        out = x + 0 * source.sum()
        np.put_along_axis(out[:2], ids, source + keep * np.take_along_axis(x[:2], ids, 1), 1)
        return out

    check(lambda x, s: x.scatter(1, rc.tensor(ids), s), lambda x, s: expected(x, s, 0), (3, 4), (2, 2))
    check(lambda x, s: x.scatter_add(1, rc.tensor(ids), s), lambda x, s: expected(x, s, 1), (3, 4), (2, 2))


@pytest.mark.parametrize("bad", [-1, 4, 2**40])
def test_gather_and_scatter_refuse_a_bad_index(bad):
    x, ids = rc.zeros(2, 4), rc.tensor([[0], [bad]])
    for run in (lambda: x.gather(1, ids), lambda: x.scatter(1, ids, 1.0)):
        with pytest.raises(IndexError, match="out of range for an axis of size 4"):
            run().numpy()


@pytest.mark.parametrize("dim", [None, 1, (0, 2)])
def test_variance_norm_and_logsumexp(dim):
    def variance(x, correction):
        return ((x - x.mean(dim, keepdims=True)) ** 2).sum(dim) / (x.size / x.sum(dim).size - correction)

    shape = 5, 9, 52
    check(lambda x: x.var(dim), lambda x: variance(x, 1), shape)
    check(lambda x: x.std(dim, unbiased=False), lambda x: variance(x, 0) ** 0.5, shape)
    check(lambda x: x.norm(dim=dim), lambda x: (x * x).sum(dim) ** 0.5, shape)
    check(lambda x: (x + 100).logsumexp(dim), lambda x: np.log(np.exp(x + 100).sum(dim)), shape)


def test_deviation_of_prices_and_of_a_constant():
    prices = 30_000 + random_arrays((1500,))[0]
    assert rc.tensor(prices).std().item() == pytest.approx(prices.astype(float).std(ddof=1), rel=1e-4)
    flat = rc.ones(8, requires_grad=True)
    flat.std().backward()
    assert flat.grad.tolist() == [0] * 8


def test_any_and_all():
    x = rc.tensor([[0.0, 1.0], [0.0, 0.0], [2.0, 3.0]])
    assert x.any(1).tolist() == [True, False, True]
    assert x.all(1).tolist() == [False, False, True]
    assert rc.zeros(0).all() and not rc.zeros(0).any()
    assert rc.equal(x, x.clone()) and rc.allclose(x, x * 1.000001) and not rc.allclose(x, x + 1e-3)


@pytest.mark.parametrize("count", [70_001, 200_003])
def test_every_block_of_normal_numbers_is_normal_and_its_own(schedule, count):
    x, block = rc.randn(count).numpy(), 65_536
    for part in (x, x[:block], x[-4000:]):
        assert abs(part.mean()) < 0.06 and abs(part.std() - 1) < 0.06
    assert abs(np.corrcoef(x[:-block], x[block:])[0, 1]) < 0.06


def test_large_gradients_accumulate(schedule):
    weight, bias = rc.zeros(1100, 1000, requires_grad=True), rc.zeros(1000, requires_grad=True)
    for factor in (1, 2):
        ((weight + bias) * factor).sum().backward()
    assert (weight.grad == 3).all() and (bias.grad == 3300).all()


@pytest.mark.slow
def test_a_look_up_with_many_indices(schedule, rng):
    ids = rng.integers(-1500, 1500, 9001)
    check(lambda table: table[rc.tensor(ids)], lambda table: table[ids], (1500, 1500))
