"""What the trader has to beat. All go through the same simulator and pay the same costs."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..market.quotes import CENTS
from ..market.simulator import ACTIONS, Passes, Simulator

RANDOM_PASSES = 199
RIDGE_INPUTS = 2048  # of a wider window, only the latest bars are used
RIDGE_BARS = 50_000
RIDGE_PENALTIES = (0.01, 0.1, 1, 10, 100)  # for each bar fitted


def position_actions(positions: NDArray[np.floating]) -> NDArray[np.float32]:
    """Actions for positions from -1 to 1, with the widest stop and target."""
    actions = np.ones((len(positions), ACTIONS), np.float32)
    actions[:, 0], actions[:, 3] = positions.clip(0, 1), (-positions).clip(0, 1)
    return actions


def hold(simulator: Simulator, sides: NDArray[np.floating], start: int) -> NDArray[np.void]:
    """The journal of holding a fixed size, the first bar's full position, on the given side of each bar."""
    market = simulator.market
    size = market.balance * market.instrument.risk / market.table["move"][start]
    affordable = (
        market.balance
        * market.instrument.leverage
        / (max(abs(market.table["close"][start]), 1) * CENTS)
    )
    orders = np.zeros((len(sides), 3), np.int64)
    orders[:, 0] = np.sign(sides) * max(int(min(size, affordable)), 1)
    return simulator.play(orders, start)


def random_trading(
    simulator: Simulator, actions: NDArray[np.float32], start: int, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.void]]:
    """The trader's own actions, moved to random times: the same exposure, sizes and turnover, without the timing.

    Returns each pass's final balance, and the journal of the median one.
    """
    margin = max(
        len(actions) // 8, 1
    )  # an action moved only a little would still know its bars, or their future
    shifts = np.random.default_rng(seed).integers(
        margin, len(actions) - margin, RANDOM_PASSES, endpoint=True
    )
    passes = Passes(
        simulator,
        simulator.new_accounts(np.full(RANDOM_PASSES, start)),
        len(actions),
        journal=False,
    )
    passes.follow(actions, shifts)
    balances = passes.accounts()["balance"]
    median = shifts[np.argsort(balances)[RANDOM_PASSES // 2]]
    return balances, simulator.play(np.roll(actions, -median, axis=0), start)


def fit_ridge(
    features: NDArray[np.float32],
    returns: NDArray[np.float32],
    window: int,
    studied: range,
    validated: range,
) -> NDArray[np.float64]:
    """Weights, [lags, features], scaled to a deviation of half a full position. Validation picks the penalty."""
    lags = min(window, RIDGE_INPUTS // features.shape[1])
    windows = sliding_window_view(features, (lags, features.shape[1]))[:, 0]
    studied = studied[-RIDGE_BARS:]
    gram, moment = np.zeros((windows[0].size,) * 2), np.zeros(windows[0].size)
    for first in studied[::4096]:
        bars = np.arange(first, min(first + 4096, studied.stop))
        inputs = windows[bars - lags + 1].reshape(len(bars), -1)
        gram += inputs.T @ inputs / len(studied)
        moment += returns[bars] @ inputs / len(studied)

    values, vectors = np.linalg.eigh(gram)
    candidates = [vectors @ (moment @ vectors / (values + penalty)) for penalty in RIDGE_PENALTIES]

    def error(weights: NDArray[np.float64]) -> float:
        return float(
            np.mean(
                (
                    ridge_forecast(features, weights.reshape(lags, -1), validated)
                    - returns[validated]
                )
                ** 2
            )
        )

    best: NDArray[np.float64] = min(candidates, key=error)
    return best.reshape(lags, -1) / (2 * float(np.sqrt(best @ gram @ best)) or 1)


def ridge_forecast(
    features: NDArray[np.float32], weights: NDArray[np.float64], bars: range
) -> NDArray[np.float64]:
    seen = features[bars.start - len(weights) + 1 : bars.stop].astype(np.float64)
    forecast: NDArray[np.float64] = np.sum(
        [np.correlate(*pair) for pair in zip(seen.T, weights.T, strict=True)], axis=0
    )
    return forecast
