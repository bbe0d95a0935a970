import itertools

import numpy as np
import pytest
from tests.reference import assert_close, check, random_arrays

import rmat_cl as rc
from rmat_cl.launch.tuning import following

pytestmark = pytest.mark.usefixtures("schedule")


def stable_order(x, axis, descending):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@pytest.mark.parametrize("shape", [(1,), (3, 2), (300, 9), (5, 96), (2, 2048), (3, 2049), (11_000,), (0, 4), (4, 0)])
@pytest.mark.parametrize("descending", [False, True])
def test_sorting_is_stable_with_nan_the_largest(shape, descending):
    x = random_arrays(shape)[0].round(1)
    x.reshape(-1)[1::7] = np.resize([np.nan, np.inf, -0.0, -np.nan, -np.inf], x.reshape(-1)[1::7].size)
    values, indices = rc.tensor(x).sort(descending=descending)
    order = stable_order(x, -1, descending)
    np.testing.assert_array_equal(indices.numpy(), order)
    np.testing.assert_array_equal(values.numpy(), np.take_along_axis(x, order, -1))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_sort_over_their_whole_range(dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (70, 2), dtype)
    x[:6, 0] = limits.max, limits.min, 0, -1, 1, limits.max
    for descending in (False, True):
        np.testing.assert_array_equal(rc.tensor(x).argsort(0, descending).numpy(), stable_order(x, 0, descending))


@pytest.mark.parametrize(("length", "k"), [(9, 0), (9, 3), (7000, 5), (40_001, 100), (7000, 2500)])
def test_topk_gives_the_start_of_the_order(schedule, length, k):
    (x,) = random_arrays((2, length))
    np.testing.assert_array_equal(rc.topk(rc.tensor(x), k).indices.numpy(), stable_order(x, -1, True)[:, :k])


@pytest.fixture
def by_radix(schedule):
    """Rows of any length take the radix sort. A long one is shared by several bands of work-groups."""
    choices = {"min_radix_length": 1, "min_radix_elements": 1, "radix_groups": 5, "radix_band": 2}
    with following(schedule, {f"sort.{name}": value for name, value in choices.items()}):
        yield


def keys(kind, shape):
    """Elements that need from one pass of the radix sort to all eight."""
    rng = np.random.default_rng(0)
    if kind == "floats":
        x = rng.standard_normal(shape, np.float32).round(3)
        x.reshape(-1)[1::7] = np.resize([np.nan, np.inf, -0.0, -np.nan, -np.inf], x.reshape(-1)[1::7].size)
        return x
    if kind in ("int32", "int64"):
        limits = np.iinfo(kind)
        x = rng.integers(limits.min, limits.max, shape, kind)
        x.reshape(-1)[:2] = limits.max, limits.min
        return x
    return {
        "whole floats": rng.integers(-300, 300, shape).astype(np.float32),
        "equal floats": np.full(shape, -2.5, np.float32),
        "close floats": 1 + rng.integers(999, size=shape).astype(np.float32) / 2**20,
        "small int64": rng.integers(-20, 20, shape),
        "high int64": (rng.integers(-20, 20, shape) << 57) + 3,
        "bool": rng.random(shape) < 0.3,
    }[kind]


OTHER_TYPES = ["int32", "int64", "small int64", "high int64", "bool"]
KINDS = ["floats", "whole floats", "equal floats", "close floats"]
KINDS += [pytest.param(kind, marks=pytest.mark.slow) for kind in OTHER_TYPES]


@pytest.mark.parametrize("kind", KINDS)
def test_a_few_of_a_long_row_are_the_start_of_its_order(kind):
    for shape, k in [((700, 200), 1), ((3, 5000), 100), ((2**18 + 3,), 7)]:  # the last has a tile of three
        unsorted = keys(kind, shape)
        for x, largest in itertools.product([unsorted, np.sort(unsorted)], [False, True]):
            found = rc.tensor(x).topk(k, largest=largest).indices.numpy()
            np.testing.assert_array_equal(found, stable_order(x, -1, largest)[..., :k])


@pytest.mark.parametrize("kind", KINDS)
def test_the_radix_sort_is_stable(kind, by_radix):
    for shape in [(2,), (3, 300), (2, 8192), (37_001,)]:
        x = keys(kind, shape)
        for descending in (False, True):
            with rc.profile() as profile:
                values, indices = rc.tensor(x).sort(descending=descending)
            assert "move_by_digit" in str(profile)
            order = stable_order(x, -1, descending)
            np.testing.assert_array_equal(indices.numpy(), order)
            np.testing.assert_array_equal(values.numpy(), np.take_along_axis(x, order, -1), strict=True)


def test_the_radix_sort_has_gradients(by_radix):
    check(lambda x: x.sort(1).values, lambda x: ordered(x, 1), (2, 9, 3))
    check(lambda x: x.topk(4, largest=False)[0], lambda x: ordered(x, 1)[:, :4], (3, 7))


def test_a_planned_or_replayed_radix_sort_makes_the_passes_that_each_input_needs(by_radix, python_runs):
    replayed = rc.replay(lambda x: tuple(x.sort()))
    for kind in ["equal floats"] * 4 + ["floats", "close floats", "whole floats"]:
        x = keys(kind, (5000,))
        for values, indices in (rc.sort(rc.tensor(x)), replayed(rc.tensor(x))):
            np.testing.assert_array_equal(indices.numpy(), stable_order(x, 0, False))
            np.testing.assert_array_equal(values.numpy(), np.sort(x))
    assert python_runs(replayed) <= 4


@pytest.mark.slow
def test_a_million_elements_sort_by_radix_with_the_default_tiles():
    x = keys("floats", (1_100_003,))
    with rc.profile() as profile:
        indices = rc.tensor(x).argsort()
    assert "move_by_digit" in str(profile)
    np.testing.assert_array_equal(indices.numpy(), stable_order(x, 0, False))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["floats", "whole floats", "equal floats", "small int64"])
def test_unique_matches_numpy(kind, by_radix):
    x = keys(kind, (7, 3001))
    values, counts = np.unique(x, return_counts=True, equal_nan=False)
    np.testing.assert_array_equal(rc.tensor(x).unique().numpy(), values, strict=True)
    np.testing.assert_array_equal(rc.tensor(x).unique(return_counts=True)[1].numpy(), counts)
    found, inverse = rc.tensor(x).unique(return_inverse=True)
    np.testing.assert_array_equal(found.numpy()[inverse.numpy()], x)


def ordered(x, axis):
    return np.take_along_axis(x, x.real.argsort(axis), axis)


def test_gradients_reach_the_elements_that_were_picked():
    check(lambda x: x.sort(1).values, lambda x: ordered(x, 1), (2, 9, 3))
    check(lambda x: x.topk(2, 0, largest=False)[0], lambda x: ordered(x, 0)[:2], (7, 5))
    check(lambda x: x.kthvalue(3)[0], lambda x: ordered(x, 1)[:, 2], (5, 7))
    check(lambda x: x.median(0)[0], lambda x: ordered(x, 0)[2], (6, 5))
    check(lambda x: x.quantile(0.3, 1), lambda x: ordered(x, 1)[:, 1:3].mean(1), (4, 6))


def test_ties_share_the_gradient_of_the_whole_median():
    x = rc.tensor([3.0, 1, 3, 7, 3, 9], requires_grad=True)
    x.median().backward()
    assert_close(x.grad.numpy(), np.array([1, 0, 1, 0, 1, 0]) / 3)


def test_medians_with_gaps():
    x = rc.tensor([[4, np.nan, 1, 2], [4, 3, 1, 2], [np.nan] * 4])
    np.testing.assert_array_equal(x.median(1).values.numpy(), [np.nan, 2, np.nan])
    np.testing.assert_array_equal(x.nanmedian(1).values.numpy(), [2, 2, np.nan])
    assert x.median(1).indices.tolist() == [1, 3, 0]
    assert np.isnan(x.median().item())
    assert x.nanmedian().item() == 2


@pytest.mark.parametrize("how", ["linear", "lower", "higher", "midpoint", "nearest"])
@pytest.mark.parametrize(("dim", "keepdim"), [(None, False), (None, True), (1, True), (-1, False)])
def test_quantiles_match_numpy(how, dim, keepdim):
    (x,) = random_arrays((2, 8, 5))
    x[0, 1, 2] = np.nan
    for q in (0.37, np.array([0, 0.125, 0.8, 1], np.float32)):
        for ours, theirs in ((rc.quantile, np.quantile), (rc.nanquantile, np.nanquantile)):
            found = ours(rc.tensor(x), q if np.isscalar(q) else rc.tensor(q), dim, keepdim, interpolation=how)
            expected = theirs(x, q, dim, keepdims=keepdim, method=how)
            np.testing.assert_allclose(found.numpy(), expected, atol=1e-6, strict=True)


def test_bad_requests_are_refused():
    x = rc.ones(5)
    with pytest.raises(ValueError, match="k from 0 to the 5"):
        x.topk(6)
    with pytest.raises(ValueError, match="level from 0 to 1"):
        x.quantile(50)
    with pytest.raises(IndexError):
        x.quantile(rc.tensor([1.01])).numpy()
