import math

import numpy as np
import pytest

import reference
import rmat_cl as rc
from reference import assert_close, check, random_arrays
from rmat_cl import nn
from rmat_cl.launch.tuning import following
from rmat_cl.nn import functional as F


def erf(x):
    """Exact for a real argument, and to first order in a complex step."""
    slope = 2 / np.pi**0.5 * np.exp(-(x.real**2))
    return np.vectorize(math.erf)(x.real) + (1j * x.imag * slope if np.iscomplexobj(x) else 0)


SMOOTH = {
    "gelu": (nn.GELU(), lambda x: x * (1 + erf(x / 2**0.5)) / 2),
    "gelu_tanh": (nn.GELU("tanh"), lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2),
    "elu": (nn.ELU(0.5), lambda x: np.where(x.real > 0, x, 0.5 * (np.exp(x) - 1))),
    "softplus": (nn.Softplus(2), lambda x: np.log(1 + np.exp(2 * x)) / 2),
    "logsigmoid": (F.logsigmoid, lambda x: np.log(reference.sigmoid(x))),
    "erf": (rc.erf, erf),
    "atan": (rc.atan, np.arctan),
    "expm1": (rc.expm1, np.expm1),
    "sin": (rc.sin, np.sin),
    "cos": (rc.cos, np.cos),
}
OF_POSITIVES = {
    **{name: (getattr(rc, name), getattr(np, name)) for name in ("log", "log1p", "log2", "log10", "tan", "sqrt")},
    "reciprocal": (rc.reciprocal, np.reciprocal),
    "rsqrt": (rc.rsqrt, lambda x: x**-0.5),
    "pow": (lambda x: x**x, lambda x: x**x),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_functions(name):
    check(*SMOOTH[name], np.linspace(-6, 6, 257))
    assert np.isnan(SMOOTH[name][0](rc.tensor([np.nan])).item())


@pytest.mark.parametrize("name", OF_POSITIVES)
def test_functions_of_positive_numbers(name):
    check(*OF_POSITIVES[name], np.linspace(0.01, 1.5, 257))


@pytest.mark.parametrize(
    "name", ["floor", "ceil", "round", "trunc", "sign", "isnan", "isinf", "isfinite", "nan_to_num"]
)
def test_exact_functions(name):
    x = np.array([-np.inf, -2.5, -0.5, 0, 1.5, 2.5, 2.7, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(getattr(rc, name)(rc.tensor(x)), getattr(np, name)(x))


ARRANGED = {
    "repeat": (lambda x: x.repeat(2, 1, 3, 2), lambda x: np.tile(x, (2, 1, 3, 2))),
    "repeat_interleave": (lambda x: x.repeat_interleave(3, 1), lambda x: x.repeat(3, 1)),
    "flip": (lambda x: x.flip(0, 2), lambda x: x[::-1, :, ::-1]),
    "roll": (lambda x: x.roll((1, -2), (0, 2)), lambda x: np.roll(x, (1, -2), (0, 2))),
    "pad": (
        lambda x: F.pad(x, (2, -1, 0, 3), value=7),
        lambda x: np.pad(x[..., :-1], [(0, 0), (0, 3), (2, 0)], constant_values=7),
    ),
    "reflect": (lambda x: F.pad(x, (2, 1), "reflect"), lambda x: np.pad(x, [(0, 0), (0, 0), (2, 1)], "reflect")),
    "glu": (lambda x: F.glu(x.mT[:, :2], -2), lambda x: x.mT[:, :1] / (1 + np.exp(-x.mT[:, 1:2]))),
    "tril": (lambda x: x.tril(1), lambda x: np.tril(x, 1)),
    "triu": (rc.triu, np.triu),
    "unfold": (lambda x: x.unfold(1, 3, 2), lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, 1)[:, ::2]),
    "diff": (lambda x: x.diff(dim=1), lambda x: np.diff(x, axis=1)),
    "movedim": (lambda x: x.movedim(0, -1).narrow(0, -3, 2), lambda x: np.moveaxis(x, 0, -1)[-3:-1]),
    "masked_fill": (lambda x: x.masked_fill(x > 0, 2), lambda x: np.where(x.real > 0, 2, x)),
    "lerp": (lambda x: x[0].lerp(x[1], x[0]), lambda x: x[0] + x[0] * (x[1] - x[0])),
    "two indices": (lambda x: x[:, [[1], [-2]], rc.tensor([0, 3, 3])], lambda x: x[:, [[1], [-2]], [0, 3, 3]]),
    "mask": (lambda x: x[x > 0], lambda x: x[x.real > 0]),
    "mask of rows": (lambda x: x[x[..., 0] > 0, 1:], lambda x: x[x.real[..., 0] > 0, 1:]),
    "mask of columns": (lambda x: x[..., x[0] > 0], lambda x: x[..., x[0].real > 0]),
    "outer and dot": (
        lambda x: rc.outer(x[0, 0], x[1, 0]) + rc.dot(x[0, 1], x[1, 1]),
        lambda x: np.outer(x[0, 0], x[1, 0]) + x[0, 1] @ x[1, 1],
    ),
    "normalize": (F.normalize, lambda x: x / (x * x).sum(1, keepdims=True) ** 0.5),
}


@pytest.mark.parametrize("name", ARRANGED)
def test_arranging(name):
    check(*ARRANGED[name], (2, 7, 4))


@pytest.mark.parametrize(("shape", "dim"), [((9, 121), 1), ((1500, 3), 0), ((300_001,), 0), ((0, 3), 0)])
def test_cumsum(schedule, shape, dim):
    check(lambda x: x.cumsum(dim), lambda x: x.cumsum(dim), shape)


def test_scans_of_rows_that_are_cut_into_parts(schedule):
    ties = (np.arange(1203) // 100 + random_arrays((3, 1203))[0]).round().astype(np.float32)
    peaks = np.maximum.accumulate(ties, 1)
    with following(schedule, {"scan.min_part": 300}):
        check(lambda x: x.cumsum(1), lambda x: x.cumsum(1), (3, 1203))
        check(lambda x: (1 + x / 50).cumprod(1), lambda x: (1 + x / 50).cumprod(1), (3, 1203))
        values, places = rc.tensor(ties).cummax(1)
        counts = rc.tensor(ties > 5).cumsum(1)
    np.testing.assert_array_equal(values.numpy(), peaks)
    np.testing.assert_array_equal(places.numpy(), np.maximum.accumulate((ties == peaks) * np.arange(1203), 1))
    np.testing.assert_array_equal(counts.numpy(), (ties > 5).cumsum(1))


@pytest.mark.parametrize("shape", [(1, 3, 21), (5, 7, 21), (1, 17, 1024), (1, 17, 1025)])
def test_resampling_few_and_many_rows(schedule, shape):
    check(lambda x: F.pad(x, (2, 19), "replicate"), lambda x: np.pad(x, [(0, 0), (0, 0), (2, 19)], "edge"), shape)


def test_cumsum_of_masks_and_infinities():
    assert rc.tensor([True, False, True]).cumsum(0).tolist() == [1, 1, 2]
    assert rc.tensor([1, np.inf, *[1] * 9]).cumsum(0).tolist() == [1, *[np.inf] * 10]


@pytest.mark.parametrize("equation", ["ij->ji", "ijk->j", "i,j->ij", "bij,bkj->kbi", "ijk,kl->il", "bi,ijk,bj->bk"])
def test_einsum(equation):
    shapes = [tuple(2 + "bijkl".index(letter) for letter in term) for term in equation.split("->")[0].split(",")]
    check(lambda *x: rc.einsum(equation, *x), lambda *x: np.einsum(equation, *x), *shapes)


def test_windows_are_gathered_in_one_launch_and_stay_inside_the_series():
    (series,) = random_arrays((52, 3))
    on_device, starts = rc.tensor(series), rc.tensor([0, 47, 9])
    with rc.profile() as profile:
        found = rc.windows(on_device, starts, 5)
    assert_close(found, [series[start : start + 5] for start in (0, 47, 9)], 0)
    assert len(profile.events) == 1
    for bad in (48, -1):
        with pytest.raises(IndexError, match="out of range"):
            rc.windows(on_device, rc.tensor([bad]), 5).numpy()


def test_each_of_several_indices_is_checked_against_its_own_axis():
    with pytest.raises(IndexError, match="index 4 is out of range for an axis of size 4"):
        rc.zeros(3, 4)[[0], [4]].numpy()


def test_in_place_methods_write_through_views_and_refuse_a_leaf():
    x = rc.ones(2, 3)
    x[0].add_(rc.arange(3), alpha=2).mul_(2).clamp_(max=7)
    x[x == 1] = -1
    assert x.tolist() == [[2, 6, 7], [-1, -1, -1]]
    weight = nn.Parameter([1.0])
    with pytest.raises(RuntimeError, match="in place"):
        weight.add_(1)
    with rc.no_grad():
        assert weight.sub_(3).item() == -2
    with pytest.raises(ValueError, match="does not fit"):
        rc.arange(3).div_(2)


def test_gradcheck_passes_a_right_gradient_and_names_a_wrong_one():
    def cube(x, factor):
        return rc.record(x.detach() ** 3, [x], lambda g: [g * factor * x.detach() ** 2])

    x = rc.randn(5, 30, requires_grad=True)
    assert rc.gradcheck(cube, (x, 3)) and x.grad is None
    with pytest.raises(AssertionError, match=r"input 0 at \[\d+, \d+\]: backward gives"):
        rc.gradcheck(cube, (x, 2.9))


def test_a_compile_error_shows_the_offending_line():
    source = "kernel void broken(global float *y,\n    int n) {\n    y[0] = 1;\n    y[1] = missing * 2;\n}"
    with pytest.raises(rc.CompileError, match=r"line 4: .*missing.*\n +y\[1\] = missing \* 2;"):
        rc.kernel_from_source(source, "broken")
