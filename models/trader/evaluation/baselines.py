"""What the trader has to beat. All go through the same simulator and pay the same costs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..market.quotes import CENTS
from ..market.simulator import Passes, Simulator

RANDOM_PASSES = 199


def hold(simulator: Simulator, sides: NDArray[np.floating], start: int) -> NDArray[np.void]:
    """The journal of holding the first bar's full position on the given side of each bar."""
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
    simulator: Simulator, decisions: NDArray[Any], start: int, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.void]]:
    """The trader's own decisions at random times: its exposure and turnover, without the timing.

    Returns each pass's final balance, and the journal of the median one.
    """
    # A decision that a pause ignored must not count elsewhere; the one before it stands.
    counted = simulator.market.can_trade[start : start + len(decisions)]
    actions = decisions[np.maximum.accumulate(np.where(counted, np.arange(len(decisions)), 0))]
    # An action moved only a little would still know its bars, or their future.
    margin = max(len(actions) // 8, 1)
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
