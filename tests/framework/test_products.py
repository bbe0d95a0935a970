import sys

import numpy as np
import pytest

import rmat_cl as rc
from reference import RAGGED, assert_close, check, leaky_relu, random_arrays, sigmoid
from rmat_cl.inference.projections import Norm, gated, residual_linear
from rmat_cl.launch.tuning import following, tuning
from rmat_cl.nn import functional as F

pytestmark = pytest.mark.usefixtures("schedule")


def linear_gradients(g, x, weight, bias):
    return g @ weight, g.T @ x, g.sum(0)


@pytest.mark.parametrize("shift", range(3))
@pytest.mark.parametrize("first", range(6))
def test_linear_on_ragged_sizes(first, shift):
    rows, inputs, outputs = (RAGGED[(first + k * (shift + 1)) % 6] for k in range(3))
    check(
        F.linear, lambda x, w, b: x @ w.T + b, (rows, inputs), (outputs, inputs), (outputs,), gradients=linear_gradients
    )


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 512, 70), (7, 208, 52), (32, 1080, 256), (600, 384, 520)])
def test_linear_on_aligned_sizes(rows, inputs, outputs):
    check(
        F.linear, lambda x, w, b: x @ w.T + b, (rows, inputs), (outputs, inputs), (outputs,), gradients=linear_gradients
    )


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [(1, 77, 1100), (3, 832, 70), (5, 77, 1100), (28, 203, 301), (55, 1100, 83)]
)
def test_linear_on_few_rows(rows, inputs, outputs):
    x, weight = random_arrays((rows, inputs), (outputs, inputs))
    assert_close(F.linear(rc.tensor(x), rc.tensor(weight)).numpy(), x.astype(np.float64) @ weight.T)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1500, 1028, 772), (4501, 257, 1027)])
def test_linear_large_enough_for_split_halves(rows, inputs, outputs, schedule):
    if not schedule.has_ptx:
        pytest.skip("only NVIDIA's tensor cores take this path")
    shapes = (rows, inputs), (outputs, inputs), (outputs,)
    check(F.linear, lambda x, w, b: x @ w.T + b, *shapes, gradients=linear_gradients)


@pytest.mark.parametrize(("inputs", "outputs"), [(132, 1021), (2100, 260)])
def test_every_tile_of_wgmma(inputs, outputs, schedule):
    """On sizes that no tile divides, with short sums and long ones, and with terms that keep growing."""
    tiles = tuning(schedule).halves.wgmma_tiles
    if not (tiles and schedule.has_ptx):
        pytest.skip("only Hopper has this instruction")
    x, weight, bias, skip = random_arrays((531, inputs), (outputs, inputs), (outputs,), (531, outputs))
    x *= np.logspace(-6, 0, inputs, dtype=np.float32)
    wide = x.astype(np.float64)
    product = wide @ weight.T
    gate = product / np.sqrt(np.mean(wide**2, 1, keepdims=True) + 1e-5)
    x, w, b, residual = map(rc.tensor, (x, weight, bias, skip))
    for tile in tiles:
        with following(schedule, {"halves.wgmma_tiles": (tile._replace(max_tiles=sys.maxsize),)}), rc.profile() as ran:
            assert_close(residual_linear(x, w, b, residual).numpy(), product + bias + skip)
            assert_close(gated(x, Norm(rc.ones(inputs), 1e-5), w, -w).numpy(), -gate * sigmoid(gate) * gate)
        assert ran.kernels["gemm_wgmma"][0] == 2


@pytest.mark.parametrize(("name", "function"), [("tanh", np.tanh), ("sigmoid", sigmoid), ("leaky_relu", leaky_relu)])
def test_fused_activation(name, function):
    check(lambda *t: F.linear(*t, activation=name), lambda x, w, b: function(x @ w.T + b), (3, 17, 9), (52, 9), (52,))


def test_fused_activation_refuses_a_slope_whose_gradient_would_be_wrong():
    x = rc.empty(2, 2)

    def mapped(rows):
        return F.linear(rows, x, activation="leaky_relu", slope=-0.5)

    for misuse in (
        lambda: mapped(x),
        lambda: rc.fuse(mapped, x),
        lambda: F.conv1d(x, x[..., None], activation="leaky_relu", slope=-0.5),
    ):
        with pytest.raises(ValueError, match="slope of at least 0"):
            misuse()


@pytest.mark.parametrize(
    ("a", "b"), [((9,), (9,)), ((5, 9), (9,)), ((9,), (2, 9, 5)), ((3, 52, 9), (3, 9, 121)), ((2, 1, 7, 9), (3, 9, 5))]
)
def test_matmul_follows_numpy(a, b):
    check(rc.matmul, np.matmul, a, b)


def test_more_matrices_than_a_gpu_grid_is_deep():
    a, b = random_arrays((66000, 2, 3), (66000, 3, 2))
    if rc.current_device().kind == "cpu":  # the limit is a GPU's, and this many work-groups are slow to emulate
        a, b = a[:100], b[:100]
    assert_close((rc.tensor(a) @ rc.tensor(b)).numpy(), a.astype(np.float64) @ b)


@pytest.mark.parametrize("layout", ["NT", "NN", "TN", "TT"])
def test_the_medium_tile_reads_nothing_beside_its_operands(layout, schedule):
    """The terms that do not fill a vector come first, so the first slice starts before them."""

    def among_nans(x, transposed):
        padded = rc.tensor(np.pad(x.T if transposed else x, 3, constant_values=np.nan))[3:-3, 3:-3]
        return padded.T if transposed else padded

    medium = tuning(schedule).gpu_gemm.medium
    with following(schedule, {"gpu_gemm.small": medium, "gpu_gemm.large": medium}):
        for depth in (1, 2, 31, 32, 33, 70, 2051):
            a, b = random_arrays((67, depth), (depth, 35))
            found = among_nans(a, layout[0] == "T") @ among_nans(b, layout[1] == "T")
            assert_close(found.numpy(), a.astype(np.float64) @ b)


@pytest.mark.parametrize("skip", [0, 1])
def test_many_short_columns_as_in_the_sum_of_splits(schedule, skip):
    """A GPU takes four at a time if they are aligned."""
    shape = 2, 5, 512 * schedule.units
    (flat,) = random_arrays((np.prod(shape) + skip,))
    x = flat[skip:].reshape(shape)
    x[0, :, 6] = 0.1
    x[1, 2, 9] = np.nan
    ours = rc.tensor(flat)[skip:].view(shape)
    for reduce, expected in ((rc.sum, np.sum), (rc.mean, np.mean), (rc.amax, np.max), (rc.amin, np.min)):
        np.testing.assert_allclose(reduce(ours, 1).numpy(), expected(x.astype(np.float64), 1), rtol=1e-6, atol=1e-6)
    assert ours.mean(1)[0, 6].item() == x[0, 0, 6]


def test_views_as_operands():
    check(lambda a, b: a.T[1:] @ b[::2, 3:], lambda a, b: a.T[1:] @ b[::2, 3:], (21, 53), (42, 40))


@pytest.mark.parametrize(("rows", "inner", "columns"), [(0, 3, 4), (3, 0, 4), (3, 4, 0)])
def test_empty_products(rows, inner, columns):
    check(rc.matmul, np.matmul, (rows, inner), (inner, columns), gradients=lambda g, a, b: (g @ b.T, a.T @ g))


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("size", "depth"), [(128, 32768), (512, 512)])
def test_long_sums_stay_accurate(positive, size, depth):
    a, b = (np.abs(x) if positive else x for x in random_arrays((size, depth), (size, depth)))
    assert_close(F.linear(rc.tensor(a), rc.tensor(b), rc.zeros(size)).numpy(), a.astype(np.float64) @ b.T)


def test_rows_of_very_different_magnitudes_each_stay_accurate():
    a, b = random_arrays((512, 512), (512, 512))
    scales = np.logspace(-8, 8, 512, dtype=np.float32)
    found = F.linear(rc.tensor(a * scales[:, None]), rc.tensor(b * scales[:, None])).numpy()
    assert_close(found / np.outer(scales, scales), a.astype(np.float64) @ b.T)


@pytest.mark.parametrize("powers", [(-20, 10), (10, -20)])
def test_terms_of_very_different_magnitudes_stay_accurate(powers, schedule):
    if not schedule.has_ptx:
        pytest.skip("only NVIDIA's tensor cores scale their operands")
    a, b = random_arrays((4096, 512), (512, 512))
    a *= np.logspace(*powers, 512, dtype=np.float32)
    assert_close(F.linear(rc.tensor(a), rc.tensor(b)).numpy(), a.astype(np.float64) @ b.T)


@pytest.mark.parametrize("rows", [1, 40, 512])
def test_nan_reaches_its_row_and_no_other(rows):
    a, b = random_arrays((rows, 512), (512, 512))
    a[-1, 3] = np.nan
    found = np.isnan(F.linear(rc.tensor(a), rc.tensor(b), activation="relu").numpy())
    assert found[-1].all()
    assert not found[:-1].any()


def test_wrong_shape_names_both():
    with pytest.raises(ValueError, match=r"\(5, 4\).*\[\.\.\., 4\], got \(2, 3\)"):
        F.linear(rc.zeros(2, 3), rc.zeros(5, 4))


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 3), (5, 1)])
def test_a_narrow_layer_on_very_many_rows(schedule, inputs, outputs):
    check(
        F.linear,
        lambda x, w, b: x @ w.T + b,
        (270_001, inputs),
        (outputs, inputs),
        (outputs,),
        gradients=lambda g, x, w, b: [g @ w, g.T @ x, g.sum(0)],
    )
