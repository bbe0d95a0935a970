"""Huge, tiny, infinite and NaN values side by side; exact integers; flat windows; bad targets."""

import itertools

import numpy as np
import pytest
from scipy import special

import rmat_cl as rc
from rmat_cl.launch.formulas import FORMULAS
from rmat_cl.nn import functional as F
from rmat_cl.ops.elementwise import apply

pytestmark = pytest.mark.usefixtures("schedule")

SIZES = [0, 1e-30, 1e-4, 0.3, 1, 2.5, 20, 100, 3e4, 1e7, 1e18, 3e38, np.inf]
VALUES = np.array([*SIZES, *(-float(size) for size in SIZES), np.nan], np.float32)
FEW = np.array([0, 1e-4, 0.5, 3, 1e7, np.inf, -1e-4, -1, -2.5, -1e18, -np.inf, np.nan], np.float32)


def gelu_tanh(a):
    return a * special.expit(2 * np.sqrt(2 / np.pi) * (a + 0.044715 * a**3))


def huber(a, b, c):
    return np.where(abs(a - b) > c, c * (abs(a - b) - c / 2), (a - b) ** 2 / 2)


def binary_cross_entropy(a, b):
    return -b * np.maximum(np.log(a), -100) - (1 - b) * np.maximum(np.log1p(-a), -100)


def logistic(a, b, c):
    return (1 - b) * np.logaddexp(0, a) + c * b * np.logaddexp(0, -a)


SAME_IN_NUMPY = "abs sign square sqrt reciprocal floor ceil trunc round exp log expm1 log1p log2"
SAME_IN_NUMPY += " log10 sin cos tan atan tanh isnan isinf isfinite logical_not"
SAME_IN_NUMPY += " asin acos sinh cosh asinh acosh atanh exp2"
UNARY = {name: getattr(np, name) for name in SAME_IN_NUMPY.split()} | {
    "copy": np.copy,
    "neg": np.negative,
    "cube": lambda a: a**3,
    "root": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "erf": special.erf,
    "erfc": special.erfc,
    "number_or_zero": lambda a: np.where(np.isnan(a), 0, a),
    "is_number": lambda a: a == a,
    "erfinv": special.erfinv,
    "lgamma": lambda a: np.where(np.isinf(a), np.inf, special.gammaln(a)),
    "sinc": lambda a: np.where(a == 0, 1, np.sin(a) / a),
    "mish": lambda a: a * np.tanh(np.logaddexp(0, a)),
    "logit": special.logit,
    "hardswish": lambda a: a * np.clip(a / 6 + 0.5, 0, 1),
    "hardsigmoid": lambda a: np.clip(a / 6 + 0.5, 0, 1),
    "sigmoid": special.expit,
    "logsigmoid": special.log_expit,
    "relu": lambda a: np.maximum(a, 0),
    "silu": lambda a: a * special.expit(a),
    "gelu": lambda a: a * special.ndtr(a),
    "gelu_tanh": gelu_tanh,
}
SAME_IN_NUMPY = "add pow floor_divide remainder maximum minimum logical_and logical_or atan2 fmod logaddexp"
BINARY = {name: getattr(np, name) for name in SAME_IN_NUMPY.split()} | {
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "modulus": np.hypot,
    "angle": lambda a, b: np.atan2(b, a),
    "xlogy": special.xlogy,
    "glu": lambda a, b: a * special.expit(b),
    "swiglu": lambda a, b: a * special.expit(a) * b,
    "squared_error": lambda a, b: (a - b) ** 2,
    "absolute_error": lambda a, b: abs(a - b),
}
UNIT = np.array([0, 1e-30, 1e-4, 0.3, 1, np.nan], np.float32)
# A name has its exact function, then for each operand the values to combine, or one number.
CASES = {name: (function, VALUES) for name, function in UNARY.items()}
CASES |= {name: (function, FEW, FEW) for name, function in BINARY.items()}
CASES |= {
    "small_power": (np.pow, VALUES, 0.75),
    "leaky_relu": (lambda a, b: np.where(a > 0, a, a * b), VALUES, 0.25),
    "elu": (lambda a, b: np.where(a > 0, a, b * np.expm1(a)), VALUES, 1.5),
    "softplus": (lambda a, b: np.logaddexp(0, a * b) / b, VALUES, 2.0),
    "nan_to_num": (lambda a, *to: np.nan_to_num(a, True, *to), VALUES, 1.0, np.inf, -3.0),
    "hardtanh": (np.clip, VALUES, -1.0, 2.5),
    "softshrink": (lambda a, b: a - np.clip(a, -b, b), VALUES, 0.5),
    "hardshrink": (lambda a, b: np.where(abs(a) <= b, 0, a), VALUES, 0.5),
    "threshold": (lambda a, b, c: np.where(a <= b, c, a), VALUES, 1.0, -2.0),
    "scaled_elu": (lambda a, b, c, d: np.where(a > 0, b * a, c * np.expm1(d * a)), VALUES, 0.5, 1.5, 0.25),
    "prelu": (lambda a, b: np.where(a > 0, a, a * b), FEW, FEW),
    "clamp": (np.clip, FEW, FEW, FEW),
    "where": (np.where, FEW, FEW, FEW),
    "lerp": (lambda a, b, c: (1 - c) * a + c * b, FEW[:5], FEW[6:10], UNIT[[0, 3, 4, 5]]),
    "huber": (huber, FEW, FEW, 2.0),
    "pinball": (lambda a, b, c: np.maximum(c * (b - a), (c - 1) * (b - a)), FEW, FEW, 0.25),
    "binary_cross_entropy": (binary_cross_entropy, UNIT, UNIT),
    "bernoulli": (np.less, UNIT, UNIT),
    "logistic": (logistic, VALUES[abs(VALUES) < 1e30], UNIT, 2.0),
    "checked_logistic": (logistic, VALUES[abs(VALUES) < 1e30], UNIT, 1.0),
}
SMALLEST = {"gelu": 3e-7, "lgamma": 2e-6}  # their fits have an absolute error


@pytest.mark.parametrize("name", ["elu", "scaled_elu", "softplus"])
def test_series_keep_their_relative_accuracy(name):
    exact, _, *numbers = CASES[name]
    sizes = np.geomspace(1e-9, 8, 4000, dtype=np.float32)
    a = np.concatenate([sizes, -sizes])
    np.testing.assert_allclose(apply(name, rc.tensor(a), *numbers).numpy(), exact(a.astype(float), *numbers), rtol=3e-6)


@pytest.mark.parametrize("name", ["fmod", "remainder"])
def test_remainders_are_exact_beside_whole_multiples(name, rng):
    b = rng.standard_normal(4096).astype(np.float32)
    multiples = (np.geomspace(1, 1e9, 4096).round() * rng.choice([-1, 1], 4096) * b).astype(np.float32)
    for a in (multiples, np.nextafter(multiples, 0), np.nextafter(multiples, np.inf), multiples * np.float32(1.37)):
        np.testing.assert_array_equal(apply(name, rc.tensor(a), rc.tensor(b)).numpy(), getattr(np, name)(a, b))


def test_every_float_formula_has_a_case():
    assert set(CASES) == {name for name in FORMULAS if not name.startswith("bitwise")}


def values_and_gradients(name, operands):
    pairs = zip(operands, FORMULAS[name].gradients, strict=True)
    inputs = [rc.tensor(x, requires_grad=bool(gradient)) if np.ndim(x) else x for x, gradient in pairs]
    y = apply(name, *inputs)
    if y.requires_grad:
        y.backward(rc.ones(y.shape))
    return [y, *(x.grad for x in inputs if getattr(x, "grad", None) is not None)]


def mixed(choices, rng):
    """Every combination four times, shuffled, so that all sizes meet in one vector."""
    rows = rng.permutation(list(itertools.product(*map(np.atleast_1d, choices))) * 4)
    return [
        column.astype(np.float32) if np.ndim(choice) else choice for column, choice in zip(rows.T, choices, strict=True)
    ]


@pytest.mark.parametrize("name", CASES)
def test_values_side_by_side(name, rng):
    exact, *choices = CASES[name]
    operands = mixed(choices, rng)
    found = apply(name, *(rc.tensor(x) if np.ndim(x) else x for x in operands)).numpy()
    with np.errstate(all="ignore"):
        expected = exact(*map(np.float64, operands)).astype(found.dtype)
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=SMALLEST.get(name, 1e-36))
    if name == "abs":
        assert not np.signbit(found[found == 0]).any()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("sin", "cos", "tan") else pytest.mark.slow)
        for name in CASES
        if FORMULAS[name].gradients
    ],
)
def test_gradients_do_not_depend_on_neighbours(name, rng):
    operands = mixed(CASES[name][1:], rng)
    apart = [np.repeat(x, 16) if np.ndim(x) else x for x in operands]
    for found, alone in zip(values_and_gradients(name, operands), values_and_gradients(name, apart), strict=True):
        np.testing.assert_allclose(found.numpy(), alone.numpy()[::16], rtol=2e-6)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_of_every_size_and_beside_every_zero(name, rng):
    sizes = np.exp2(rng.uniform(-30, 40, 20_000)) * rng.choice([-1, 1], 20_000)
    x = rng.permutation(np.concatenate([sizes, np.arange(90_000) * np.pi / 2])).astype(np.float32)
    found = getattr(rc, name)(rc.tensor(x)).numpy()
    np.testing.assert_allclose(found, getattr(np, name)(np.float64(x)), rtol=6e-7)


def test_a_fused_sine_is_right_beside_a_huge_value():
    x = np.full((32, 2), 1e-4, np.float32)
    x[3] = 1e7
    found = rc.fuse(lambda x: x.sin() * x.cos(), rc.tensor(x)).numpy()
    np.testing.assert_allclose(found, np.sin(2 * np.float64(x)) / 2, rtol=1e-5)


def test_fused_formulas_of_several_operands_agree_with_plain_ones():
    def function(x):
        return x.nan_to_num(1, 2, -3).clamp(-9, 9).abs().lerp(F.softplus(x.nan_to_num(0, 0, 0)), 0.75)

    results = []
    for run in (function, lambda x: rc.fuse(function, x)):
        x = rc.tensor(FEW.reshape(4, 3), requires_grad=True)
        with rc.profile() as profile:
            y = run(x)
        y.sum().backward()
        results.append([y.numpy(), x.grad.numpy()])
    assert "fused_function" in str(profile)
    np.testing.assert_allclose(*results, rtol=1e-6)


def test_integers_stay_exact():
    large = 2**60 + 1
    x = rc.tensor([large, -large])
    assert (rc.tensor([3, -3]) ** 20).tolist() == [3**20] * 2
    assert (3 ** rc.tensor([0, 39])).tolist() == [1, 3**39]
    assert (rc.tensor([2], rc.int32) ** 30).dtype == rc.int32
    assert [(rc.tensor([4]) ** power).dtype for power in (2.0, 0.5, -1)] == [rc.float32] * 3
    assert x.relu().tolist() == [large, 0]
    assert x.masked_fill(x < 0, 0.0).tolist() == [large, 0]
    assert F.hardtanh(x, 0, large).tolist() == F.threshold(x, 0.5, 0).tolist() == [large, 0]
    assert (x // 7).tolist() == [large // 7, -large // 7]
    assert (rc.tensor([-(2**63)]) // 3).item() == -(2**63) // 3
    assert rc.tensor([-(2**63)]).clamp(max=0).item() == -(2**63)
    assert (x << 64).tolist() == [0, 0]
    assert (x >> 64).tolist() == [0, -1]


@pytest.mark.parametrize(
    ("compute", "error"),
    [
        (lambda x: x // 0, ZeroDivisionError),
        (lambda x: x % 0, ZeroDivisionError),
        (lambda x: 5 // x, ZeroDivisionError),
        (lambda x: x % x, ZeroDivisionError),
        (lambda x: x ** (x - 1), ValueError),
        (lambda x: -(x > 0), TypeError),
        (lambda x: (x > 0) - (x > 1), TypeError),
        (lambda x: x[True], IndexError),
        (lambda x: x.fill_(None), TypeError),
        (lambda x: x.reshape(1.5, 3), TypeError),
        (lambda x: x.chunk(-1)[0], ValueError),
        (lambda x: x[None].flatten(1, 0), ValueError),
        (lambda x: rc.arange(0, 3, 0.5, dtype=rc.int64), ValueError),
        (lambda x: x.split(0)[0], ValueError),
        (lambda x: x.index_add(0, x[:2] * 0, x[:1]), ValueError),
        (lambda x: x.index_add(0, x[None] * 0, x), ValueError),
        (lambda x: x.index_add(0, x * 0, x, alpha=0.5), TypeError),
        (lambda x: x.index_add(0, x - 1, x), IndexError),
        (lambda x: x.index_copy(0, x - 1, x), IndexError),
        (lambda x: x.index_copy(0, x * 0, x / 2), TypeError),
        (lambda x: rc.randint(2**40, (1,), dtype=rc.int32), OverflowError),
        (lambda x: F.leaky_relu(x, rc.ones(1, requires_grad=True)), TypeError),
        (lambda x: rc.tensor([2**40], rc.int32), OverflowError),
        (lambda x: rc.tensor([2**63]), OverflowError),
        (lambda x: rc.tensor([np.nan], rc.int64), OverflowError),
    ],
)
def test_what_has_no_answer_raises(compute, error):
    x = rc.tensor([3, 0, 2])
    with pytest.raises(error):
        compute(x).numpy()
    assert (x // 1).tolist() == [3, 0, 2]


@pytest.mark.parametrize("bad", [-1, 1.001])
def test_binary_cross_entropy_refuses_what_is_no_probability(bad):
    good = rc.full((40,), 0.5)
    spoilt = good.clone()
    spoilt[33] = bad
    replayed = rc.replay(F.binary_cross_entropy)
    for _ in range(3):
        assert replayed(good, good).item() == pytest.approx(np.log(2))
    for loss, *operands in [
        (replayed, good, spoilt),
        (F.binary_cross_entropy, spoilt, good),
        (F.binary_cross_entropy_with_logits, good, spoilt),
        (lambda *pair: rc.fuse(lambda a, b: F.binary_cross_entropy(a, b, None, "none"), *pair), good, spoilt),
    ]:
        with pytest.raises(ValueError, match=r"\[0, 1\]"):
            loss(*operands).numpy()
    masked = F.binary_cross_entropy_with_logits(good * 0, spoilt, weight=(spoilt == 0.5).float())
    assert masked.item() == pytest.approx(np.log(2) * 39 / 40)


def test_loss_weights_cannot_enlarge_the_errors():
    x = rc.full((4,), 0.5)
    for name in ("weight", "pos_weight"):
        with pytest.raises(ValueError, match="broadcast"):
            F.binary_cross_entropy_with_logits(x, x, **{name: rc.ones(4, 1)})


@pytest.mark.parametrize(
    ("shape", "dim"),
    [((4, 96, 7), 1), ((3, 1501, 70), 1), ((5, 97), 1), ((3, 40001), 1), ((37, 3, 53), (0, 2))],
)
def test_a_flat_window_has_its_own_value_as_mean_and_no_deviation(shape, dim, rng):
    levels = (4321.7 * rng.random(np.zeros(shape).sum(dim, keepdims=True).shape)).astype(np.float32)
    values = np.broadcast_to(levels, shape).copy()
    x = rc.tensor(values, requires_grad=True)
    np.testing.assert_array_equal(x.mean(dim, keepdim=True).numpy(), levels)
    x.std(dim).sum().backward()
    assert not x.std(dim).numpy().any() and not x.grad.numpy().any()
    for place in (0, values.size // 2, -1):  # one element is enough to end it
        bumped = values.copy()
        bumped.flat[place] += 1e6
        np.testing.assert_allclose(rc.tensor(bumped).mean(dim).numpy(), np.float64(bumped).mean(dim), rtol=1e-4)


def test_normalising_a_flat_input_gives_zero():
    x = rc.full((50, 7, 97), 4321.7)
    assert not F.layer_norm(x, 97).numpy().any()
    assert not rc.fuse(lambda x: F.layer_norm(x, 13), x[..., :13]).numpy().any()
    for channels in (x, x[..., 0]):
        assert not F.batch_norm(channels, None, None, training=True).numpy().any()


def test_corners_where_pytorch_has_an_answer():
    flags = rc.tensor([True, False, False])
    assert rc.ones(2, 3).sum(()).item() == 6
    assert flags.any(()).tolist() == flags.tolist()
    assert (flags**2 + flags.square()).tolist() == [2, 0, 0]
    assert flags.diff().tolist() == [True, False]
    assert np.isnan(rc.tensor(2.0).std().item())
    assert F.pad(rc.ones(1), (1, 0), value=None).tolist() == [0, 1]
    assert rc.ones(2, 3).index_select(0, rc.tensor(1)).shape == (1, 3)
