"""A small case of each family of kernels that the commands use, against float64 NumPy.

A case raises AssertionError if the device is wrong. Sizes are ragged, and large enough for a second
tile or work-group.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

import rmat_cl as rc
from rmat_cl import Tensor, nn, optim
from rmat_cl.nn import functional as F

from .kronos import Kronos, KronosTokenizer
from .kronos.generation import Generator
from .trader import Instrument
from .trader.market.ledger import Ledger
from .trader.market.quotes import Market
from .trader.market.simulator import Simulator

TOLERANCE = 1e-5  # of the relative L2 error
COMPOUND_TOLERANCE = 1e-4  # for several layers or steps, and for a gradient along one direction
CASES: dict[str, Callable[[], None]] = {}

Array = NDArray[np.float64]


def _case(name: str) -> Callable[[Callable[[], None]], Callable[[], None]]:
    return lambda function: CASES.setdefault(name, function)


def _normal(*shapes: tuple[int, ...], seed: int = 0) -> list[Array]:
    """Values that float32 holds exactly."""
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32).astype(np.float64) for shape in shapes]


def _expect(what: str, error: float, tolerance: float) -> None:
    if not error <= tolerance:
        raise AssertionError(f"{what} is off by {error:.0e}")


def _expect_close(what: str, found: Any, exact: Any, tolerance: float = TOLERANCE) -> None:
    error = np.linalg.norm(np.asarray(found, np.float64) - exact) / np.linalg.norm(exact)
    _expect(what, float(error), tolerance)


def _expect_op(
    what: str, op: Callable[..., Tensor], formula: Callable[..., Any], *shapes: tuple[int, ...]
) -> None:
    """Check an op's value, and each gradient against the formula's slope in a random direction."""
    arrays = _normal(*shapes)
    inputs = [rc.tensor(array, requires_grad=True) for array in arrays]
    result = op(*inputs)
    _expect_close(what, result, formula(*arrays))
    (g,) = _normal(result.shape, seed=1)
    result.backward(rc.tensor(g))
    step = 1e-6
    for number, direction in enumerate(_normal(*shapes, seed=2)):
        above, below = (
            formula(*arrays[:number], arrays[number] + shift * direction, *arrays[number + 1 :])
            for shift in (step, -step)
        )
        slope = np.sum(g * (above - below)) / (2 * step)
        gradient = np.asarray(inputs[number].grad, np.float64)
        size = max(float(np.linalg.norm(gradient)), TOLERANCE)
        error = abs(np.sum(gradient * direction) - slope) / size
        _expect(f"a gradient of {what}", error, COMPOUND_TOLERANCE)


def _linear(x: Array, weight: Array, bias: Array | float = 0.0) -> Array:
    return x @ weight.T + bias


def _layer_norm(x: Array) -> Array:
    normalized: Array = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return normalized


def _dots(a: Array, b: Array) -> Any:
    """[batch, tokens, heads, dim] twice gives [batch, heads, queries, keys]."""
    return np.einsum("bihd,bjhd->bhij", a, b)


def _attend(scores: Array, v: Array) -> Any:
    weights = special.softmax(scores / math.sqrt(v.shape[-1]), -1)
    return np.einsum("bhij,bjhd->bihd", weights, v)


@_case("matrix products")
def _products() -> None:
    _expect_op("a small product", F.linear, _linear, (70, 21), (35, 21), (35,))
    _expect_op("a product of few rows", F.linear, _linear, (3, 68), (37, 68), (37,))


@_case("large matrix products")
def _large_products() -> None:
    # Tensor cores take over in training only from a thousand million multiply-adds.
    depth = 1028 if rc.current_device().has_ptx else 132
    _expect_op("a large product", F.linear, _linear, (1028, depth), (1028, depth))
    x, weight = _normal((516, 260), (516, 260))
    with rc.no_grad():
        found = F.linear(rc.tensor(x), rc.tensor(weight))
    _expect_close("a product with fixed weights", found, _linear(x, weight))


@_case("elementwise ops and sums")
def _elementwise() -> None:
    _expect_op(
        "a sum",
        lambda a, b: rc.cat([(a * b).tanh(), a], 1).sum(0),
        lambda a, b: np.concatenate([np.tanh(a * b), a], 1).sum(0),
        (301, 9),
        (9,),
    )
    (x,) = _normal((37, 301))
    _expect_close("a transpose", rc.tensor(x).T.contiguous(), x.T)
    _expect_close("a maximum's place", rc.tensor(x).argmax(1), x.argmax(1))


@_case("normalisations, look-ups and losses")
def _rows() -> None:
    ids = np.arange(11) * 3 % 7

    def loss(table: Tensor) -> Tensor:
        logits = F.layer_norm(F.embedding(rc.tensor(ids), table), 52).softmax(-1)
        return F.cross_entropy(logits, rc.tensor(ids))

    def exact_loss(table: Array) -> Any:
        logits = special.softmax(_layer_norm(table[ids]), -1)
        return -special.log_softmax(logits, -1)[np.arange(len(ids)), ids].mean()

    _expect_op("a loss", loss, exact_loss, (7, 52))


@_case("attention")
def _attention() -> None:
    future = np.triu(np.full((70, 70), -np.inf), 1)
    _expect_op(
        "causal attention",
        lambda q, k, v: F.attention(q, k, v, causal=True),
        lambda q, k, v: _attend(_dots(q, k) + future, v),
        *[(1, 70, 2, 64)] * 3,
    )


@_case("convolution and recurrence")
def _sequences() -> None:
    def convolved(x: Array, weight: Array) -> Any:
        windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[-1], -1)
        return np.einsum("bctk,fck->bft", windows, weight)

    _expect_op("a convolution", F.conv1d, convolved, (2, 5, 70), (19, 5, 3))
    gru = nn.GRU(5, 21)
    w_input, w_state, b_input, b_state = (np.asarray(x, np.float64) for x in gru.parameters())

    def states(x: Array) -> Any:
        found = [np.zeros((x.shape[1], 21))]
        for step in x:
            new = np.split(_linear(step, w_input, b_input), 3, -1)
            old = np.split(_linear(found[-1], w_state, b_state), 3, -1)
            reset = special.expit(new[0] + old[0])
            update = special.expit(new[1] + old[1])
            found.append((1 - update) * np.tanh(new[2] + reset * old[2]) + update * found[-1])
        return np.stack(found[1:])

    _expect_op("a GRU", lambda x: gru(x)[0], states, (4, 9, 5))


@_case("R-MAT")
def _rmat() -> None:
    def relative(q: Array, k: Array, v: Array, bk: Array, bv: Array, gc: Array, gp: Array) -> Any:
        offsets = np.einsum("bjhd,bjhd->bhj", k, bk)[:, :, None]
        return _attend(_dots(q + gc, k) + _dots(q + gp, bk) + offsets, v + bv)

    def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return rc.fuse(lambda x: F.layer_norm(x + F.linear(x, weight, bias).tanh(), 9), x)

    shapes = [(2, 70, 2, 16)] * 5 + [(70, 2, 16)] * 2
    _expect_op("relative attention", F.relative_attention, relative, *shapes)
    _expect_op(
        "a map of the Gram matrix",
        lambda x, weight, bias: F.gram_linear(x, [weight], [bias])[0],
        lambda x, weight, bias: _linear(x @ x.mT, weight, bias),
        *[(2, 70, 9), (9, 70), (9,)],
    )
    _expect_op(
        "a fused layer",
        layer,
        lambda x, weight, bias: _layer_norm(x + np.tanh(_linear(x, weight, bias))),
        *[(2, 70, 9), (9, 9), (9,)],
    )


@_case("a replayed training step")
def _training() -> None:
    x, exact = _normal((70, 21), (35, 21))
    inputs = rc.tensor(x)
    weight = nn.Parameter(exact)
    adam = optim.Adam([weight], lr=0.1)

    @rc.replay
    def train() -> None:
        adam.zero_grad()
        F.linear(inputs, weight).square().mean().backward()
        nn.utils.clip_grad_norm_([weight], 0.1)
        adam.step()

    mean = np.zeros_like(exact)
    square = np.zeros_like(exact)
    for step in range(1, 5):
        train()
        g = _linear(x, exact).T @ x
        g *= 0.1 / np.linalg.norm(g)
        mean += 0.1 * (g - mean)
        square += 0.001 * (g * g - square)
        spread = np.sqrt(square / (1 - 0.999**step)) + 1e-8
        exact = exact - 0.1 * mean / (1 - 0.9**step) / spread
    _expect_close("a trained weight", weight, exact, COMPOUND_TOLERANCE)


@_case("random draws")
def _draws() -> None:
    count = 4096
    noise = rc.randn(count).numpy()
    chances = np.array([0.5, 0.3, 0.15, 0.05])
    logits = rc.tensor(np.tile(np.log(chances), (1, count, 1)))
    drawn = F.sample(logits, rc.tensor([1]), top_p=0.9).numpy().ravel()
    shares = np.bincount(drawn, minlength=4)[:4] / count
    allowed = 5 / math.sqrt(count)  # five standard errors
    _expect("normal noise", max(abs(noise.mean()), abs(noise.std() - 1)), allowed)
    _expect("a sampled share", np.abs(shares - chances * [1, 1, 1, 0] / 0.95).max(), allowed / 2)


@_case("Kronos")
def _kronos() -> None:
    """Greedy generation, with its KV cache and merged launches, against plain forward passes."""
    sizes: dict[str, Any] = {"d_model": 64, "n_heads": 1, "ff_dim": 64, "s1_bits": 3, "s2_bits": 3}
    sizes |= dict.fromkeys(["ffn_dropout_p", "attn_dropout_p", "resid_dropout_p"], 0.0)
    quantiser: dict[str, Any] = {"beta": 0, "gamma0": 1, "gamma": 1, "zeta": 0, "group_size": 3}
    tokenizer = KronosTokenizer(d_in=6, n_enc_layers=1, n_dec_layers=1, **quantiser, **sizes)
    model = Kronos(n_layers=1, token_dropout_p=0, learn_te=True, **sizes)
    lookback = 37
    horizon = 6
    (bars,) = _normal((1, lookback, 6))
    stamps = np.ones((1, lookback + horizon, 5), np.int32)
    generator = Generator(tokenizer, model, max_context=64)
    for _ in range(2):  # the second may take a persistent kernel
        found = generator.generate(bars, stamps, np.zeros(1, np.uint64), paths=1, top_k=1)

    s1, s2 = (ids.tolist()[0] for ids in tokenizer.encode(rc.tensor(bars), half=True))
    for length in range(lookback, lookback + horizon):
        past = rc.tensor([s1], rc.int32), rc.tensor([s2], rc.int32), rc.tensor(stamps[:, :length])
        s1_logits, _ = model(*past, rc.tensor([[0]], rc.int32))
        s1.append(s1_logits.numpy().argmax())
        _, s2_logits = model(*past, rc.tensor([s1[-1:]], rc.int32))
        s2.append(s2_logits.numpy().argmax())
    decoded = tokenizer.decode([rc.tensor([ids], rc.int32) for ids in (s1, s2)], half=True)
    _expect_close("a forecast", found[0, 0], decoded.numpy()[0, lookback:], COMPOUND_TOLERANCE)


@_case("the simulator")
def _simulator() -> None:
    """Longs and shorts, each closed by a target and by a stop that are 20 points away."""
    flat = 1000, 1000, 1000, 1000
    up = 1000, 1030, 995, 1000
    down = 1000, 1005, 970, 1000
    times = pd.date_range("2024-01-02", periods=6, freq="h")
    rows = [flat, up, down, down, up, flat]
    bars = pd.DataFrame(rows, index=times, columns=["open", "high", "low", "close"], dtype=float)
    market = Market(bars, Instrument.plain(spread=2, slippage=1))
    orders = np.array([(side, 20, 20) for side in (1, 1, -1, -1, 0)])
    trades = Ledger(Simulator(market).play(orders, 0), market).trades
    found = list(zip(trades["closed_by"], trades["profit"], strict=True))
    expected = [("target", 17), ("stop", -24), ("target", 17), ("stop", -24)]
    if found != expected:
        raise AssertionError(f"two longs and two shorts ended as {found}, not as {expected}")
