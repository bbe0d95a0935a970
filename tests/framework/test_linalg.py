"""Factorisations at sizes that take several panels or blocks. pytorch_cases.py has the small ones."""

import numpy as np
import pytest

import rmat_cl as rc
from reference import assert_close, check, random_arrays


def well_conditioned(rng, *shape):
    """Its rows are shuffled, so that elimination without pivoting would fail."""
    size = shape[-1]
    return (rng.standard_normal((*shape, size)) + 3 * size**0.5 * np.eye(size))[..., rng.permutation(size), :]


def with_singular_values(rng, values, columns):
    left, right = (np.linalg.qr(rng.standard_normal((side, len(values))))[0] for side in (len(values), columns))
    return (left * values @ right.T).astype(np.float32)


@pytest.mark.parametrize("shape, columns", [((1,), 1), ((2, 32), 3), ((3, 33), 17), ((101,), 2)])
def test_solve(schedule, rng, shape, columns):
    check(rc.linalg.solve, np.linalg.solve, well_conditioned(rng, *shape), (*shape, columns))


def test_a_repeated_solve_follows_its_inputs(rng):
    for _ in range(5):  # from the fourth call on, a plan launches it
        a = well_conditioned(rng, 2, 40)
        assert_close(rc.linalg.inv(rc.tensor(a)).numpy(), np.linalg.inv(a))


def test_cholesky_reads_one_triangle(schedule, rng):
    a = well_conditioned(rng, 2, 70)
    a = a @ a.mT
    found = rc.linalg.cholesky(rc.tensor(np.where(np.tri(70), a, np.nan)))
    assert_close(found.numpy(), np.linalg.cholesky(a))


def test_a_zero_pivot_in_a_later_panel_raises(schedule):
    a = rc.tensor(np.diag(np.arange(70) != 66).astype(float))
    for function in (rc.linalg.inv, rc.linalg.cholesky):
        with pytest.raises(ValueError, match="singular"):
            function(a).numpy()


def test_a_nan_stays_in_its_matrix(schedule, rng):
    a = well_conditioned(rng, 2, 40)
    a[0, 35, 3] = np.nan
    found = rc.linalg.inv(rc.tensor(a)).numpy()
    assert np.isnan(found[0]).any()
    assert_close(found[1], np.linalg.inv(a[1]))


def test_svd_of_matrices_that_converge_at_different_sweeps(schedule, rng):
    spectra = np.ones(67), np.logspace(0, -6, 67), np.arange(67) < 5
    a = np.stack([with_singular_values(rng, values, 75) for values in spectra])
    u, s, vh = (x.numpy() for x in rc.linalg.svd(rc.tensor(a), full_matrices=False))
    assert_close(s, np.stack(spectra))
    assert_close(u * s[:, None] @ vh, a)
    for square in (u.mT @ u, vh @ vh.mT):
        assert_close(square, np.broadcast_to(np.eye(67), square.shape))


@pytest.mark.slow
def test_svd_of_columns_of_very_unlike_scales_converges(rng):
    """A GPU takes about fifty sweeps."""
    a = rc.tensor(rng.standard_normal((700, 700)) * np.logspace(0, -10, 700))
    vh = rc.linalg.svd(a).Vh.numpy()
    assert_close(vh @ vh.T, np.eye(700), 1e-4)


def test_a_replayed_svd_gives_the_same_bits(rng):
    replayed = rc.replay(rc.linalg.svdvals)
    for decades in (0, 0, 0, 0, 9):
        a = rc.tensor(rng.standard_normal((130, 130)) * np.logspace(0, -decades, 130))
        np.testing.assert_array_equal(replayed(a).numpy(), rc.linalg.svdvals(a).numpy())


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (2, 3, 0)])
def test_an_empty_matrix_has_no_singular_values(shape):
    a = np.zeros(shape, np.float32)
    assert [x.shape for x in rc.linalg.svd(rc.tensor(a))] == [x.shape for x in np.linalg.svd(a)]
    assert rc.linalg.pinv(rc.tensor(a)).shape == np.linalg.pinv(a).shape


def test_columns_of_zeros_stay_out_of_the_pseudo_inverse(rng):
    a = rng.standard_normal((200, 30))
    a[:, [0, 1, 5]] = 0
    assert_close(rc.pinverse(rc.tensor(a)).numpy(), np.linalg.pinv(a, rtol=1e-9))


def test_singular_values_of_a_tall_matrix_have_gradients():
    def gradients(g, a):
        u, _, vh = np.linalg.svd(a, full_matrices=False)
        return [u * g @ vh]

    (a,) = random_arrays((150, 131))
    check(rc.linalg.svdvals, np.linalg.svdvals, a, gradients=gradients, tolerance=1e-4)


def test_a_singular_matrix_raises():
    with pytest.raises(ValueError, match="singular"):
        rc.linalg.inv(rc.ones(3, 3)).numpy()
    with pytest.raises(ValueError, match="singular"):
        rc.linalg.solve_triangular(1 - rc.eye(3), rc.ones(3, 1), upper=True).numpy()
    with pytest.raises(ValueError, match="not positive definite"):
        rc.linalg.cholesky(1 - rc.eye(3)).numpy()


@pytest.mark.slow
def test_a_full_svd_is_orthogonal_whatever_the_rank(rng):
    a = rng.standard_normal((3, 4, 7)).astype(np.float32)
    a[0] = 0
    a[1, 2:] = a[1, :2]
    u, s, vh = (x.numpy() for x in rc.linalg.svd(rc.tensor(a)))
    np.testing.assert_allclose(u * s[:, None] @ vh[:, :4], a, atol=1e-5)
    for square in (u, vh):
        np.testing.assert_allclose(square @ square.mT - np.eye(square.shape[1]), 0, atol=1e-5)
