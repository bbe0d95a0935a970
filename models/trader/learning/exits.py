"""Closer stops and targets than the actor's wide ones, where held-back bars show that they pay.

The critic's gradient is too faint to move the actor's distances. So the policy's own positions are
simulated again with each of a few closer targets and stops.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..market.returns import equity_returns, pool
from ..market.simulator import ACTION_SIZE, EXIT_REASONS, Passes
from .agent import Agent
from .rollout import Environment
from .sizing import t_statistic
from .validation import side_by_side

# Shares of the widest distance, which by default is 20 typical moves.
DISTANCES = np.array([0.025, 0.05, 0.075, 0.1, 0.15, 0.25], np.float32)
HURDLE = 3.5  # the t-statistic of the gain, which chance all but never reaches
# The simulator cannot see inside a bar, and fills at the order's own price. So the gain must remain
# if every such fill is worse by this many typical moves.
WORSE_FILL = 0.25


def best_exits(agent: Agent, environment: Environment, bars: Sequence[range]) -> list[float]:
    """The target and the stop, as shares of the widest: 1 where no closer one pays.

    Args:
        agent: The policy, with its own wide distances.
        environment: The markets and their features.
        bars: The rows at whose close it decides, for each market.
    """
    limits = np.ones((2, len(DISTANCES), ACTION_SIZE), np.float32)
    for kind in range(2):
        limits[kind, :, 1 + kind :: 3] = DISTANCES[:, None]
    trials = np.vstack([np.ones(ACTION_SIZE, np.float32), *limits])
    tried = [_returns(agent, environment, rows, trials) for rows in bars]
    moments, returns = (np.concatenate(parts, axis=-1) for parts in zip(*tried, strict=True))
    best = []
    for gains in np.split(returns[1:] - returns[0], 2):
        is_proven = np.array([t_statistic(pool(moments, each)) > HURDLE for each in gains])
        earned = np.where(is_proven, gains.sum(axis=1), -np.inf)
        best.append(float(DISTANCES[earned.argmax()]) if is_proven.any() else 1.0)
    return best


def _returns(
    agent: Agent, environment: Environment, bars: range, trials: NDArray[np.float32]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """In one market: each traded bar's moment, and its return with each trial's caps."""
    own = side_by_side(agent, environment, bars)
    decided = own.journal()["before"]["bar"]
    simulator = environment.simulator
    starts = np.tile(decided[:, 0], len(trials))
    passes = Passes(simulator, simulator.new_accounts(starts), own.length)
    actions = np.minimum(own.actions(), trials[:, None, None]).reshape(-1, ACTION_SIZE)
    passes.follow(actions, first_rows=np.arange(passes.count) * own.length)

    journal = passes.journal()
    exits = [EXIT_REASONS.index(reason) for reason in ("stop", "target")]
    closed = np.abs(journal["exit"]["steps"]) * np.isin(journal["exit_reason"], exits)
    market = environment.market
    balance = market.market_at(bars.start)[0].balance
    lost = WORSE_FILL * closed * market.table["move"][journal["before"]["bar"]] / balance
    returns = equity_returns(journal["equity"], balance) - lost
    return market.moments[decided.ravel() + 1], returns.reshape(len(trials), -1)
