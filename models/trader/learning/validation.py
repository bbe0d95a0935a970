"""Judges a policy on the held-back bars.

It has an edge if it earns more than chance would after costs, and if it also beats its own average
exposure held throughout. A market that only drifts passes the first test, and not the second.
Several symbols are judged as one portfolio, with an equal share in each.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..market.returns import (
    equity_returns,
    pool,
    pooled_pace,
    sharpe,
    sharpe_interval,
    timing_returns,
)
from .agent import Agent
from .rollout import Environment, Rollout, rollout

VALIDATION_COLUMNS = ("step", "sharpe", "low", "high", "timing", "timing_low")
FALSE_EDGE_RATE = 0.05  # for the whole run: each round's validation gets an equal share
MIN_PASS_BARS = 256  # the bars are cut into passes, which run side by side


def validate(
    agent: Agent, environment: Environment, bars: Sequence[range], step: int, rounds: int
) -> NDArray[np.float32]:
    """One row of VALIDATION_COLUMNS. All ranks make this call.

    Args:
        agent: The policy.
        environment: The markets and their features.
        bars: The rows at whose close it decides, for each market.
        step: How far training has come.
        rounds: How many checkpoints the best is picked from, which widens the interval.
    """
    traded = [trade(agent, environment, rows) for rows in bars]
    moments, returns, timing = map(np.concatenate, zip(*traded, strict=True))
    returns = pool(moments, returns)
    timing = pool(moments, timing)
    paces = [market.instrument.bars_per_year for market in environment.market.markets]
    bars_per_year = pooled_pace(paces, [len(each[0]) for each in traded], len(returns))
    tail = min(FALSE_EDGE_RATE / rounds, 0.025)
    low, high = sharpe_interval(returns, bars_per_year, tail)
    row = {
        "step": step,
        "sharpe": sharpe(returns, bars_per_year),
        "low": low,
        "high": high,
        "timing": sharpe(timing, bars_per_year),
        "timing_low": sharpe_interval(timing, bars_per_year, tail)[0],
    }
    return np.array([row[name] for name in VALIDATION_COLUMNS], np.float32)


def trade(agent: Agent, environment: Environment, bars: range) -> list[NDArray[Any]]:
    """In one market: each traded bar's moment, its return, and its return beyond the drift."""
    journal = side_by_side(agent, environment, bars).journal().copy()
    market, offset = environment.market.market_at(bars.start)
    journal["before"]["bar"] -= offset
    return [
        market.moments[journal["before"]["bar"] + 1].ravel(),
        equity_returns(journal["equity"], market.balance).ravel(),
        timing_returns(journal, market).ravel(),
    ]


def side_by_side(agent: Agent, environment: Environment, bars: range) -> Rollout:
    """Trade one market's `bars` in several passes, each from a new account."""
    count = max(len(bars) // MIN_PASS_BARS, 1)
    length = len(bars) // count
    accounts = environment.simulator.new_accounts(bars.stop - length * np.arange(count, 0, -1))
    return rollout(agent, environment, accounts, length, across_ranks=True)


def with_all_columns(stored: NDArray[Any]) -> NDArray[np.float32]:
    """A checkpoint's rows. Those of format 1 did not test the timing, and get NaN for it."""
    missing = len(VALIDATION_COLUMNS) - stored.shape[1]
    return np.pad(stored.astype(np.float32), ((0, 0), (0, missing)), constant_values=np.nan)


def best_round(validation: NDArray[np.floating]) -> int:
    """The row of `validation` whose checkpoint the run keeps. Rows of format 1 come last."""
    ratios = validation[:, VALIDATION_COLUMNS.index("sharpe")]
    is_outdated = np.isnan(validation[:, VALIDATION_COLUMNS.index("timing")])
    return int(np.where(is_outdated & ~is_outdated.all(), -np.inf, ratios).argmax())
