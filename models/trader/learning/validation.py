"""Judges a policy on the held-back bars."""

import numpy as np
from numpy.typing import NDArray

from ..market.returns import equity_returns, sharpe, sharpe_interval
from .agent import Agent
from .rollout import Environment, rollout

VALIDATION_COLUMNS = ("step", "sharpe", "low", "high")
FALSE_EDGE_RATE = 0.05  # for the whole run: each round's validation gets an equal share
MIN_PASS_BARS = 256  # the bars are cut into passes, which run side by side


def validate(
    agent: Agent, environment: Environment, bars: range, step: int, rounds: int
) -> NDArray[np.float32]:
    """One row of VALIDATION_COLUMNS. All ranks make this call.

    Args:
        agent: The policy.
        environment: The market and its features.
        bars: The rows at whose close it decides.
        step: How far training has come.
        rounds: How many checkpoints the best is picked from, which widens the interval.
    """
    count = max(len(bars) // MIN_PASS_BARS, 1)
    length = len(bars) // count
    accounts = environment.simulator.new_accounts(bars.stop - length * np.arange(count, 0, -1))
    journal = rollout(agent, environment, accounts, length, across_ranks=True).journal()
    returns = equity_returns(journal, environment.market.balance).ravel()
    bars_per_year = environment.market.instrument.bars_per_year
    tail = min(FALSE_EDGE_RATE / rounds, 0.025)
    interval = sharpe_interval(returns, bars_per_year, tail)
    return np.array([step, sharpe(returns, bars_per_year), *interval], np.float32)


def best_round(validation: NDArray[np.floating]) -> int:
    """The row of `validation` whose checkpoint the run keeps."""
    return int(validation[:, VALIDATION_COLUMNS.index("sharpe")].argmax())
