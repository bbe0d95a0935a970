"""An account's returns, their Sharpe ratio, and its confidence interval."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .quotes import CENTS, Market
from .simulator import EXIT_REASONS

RESAMPLES = 2000


def equity_returns(equity: NDArray[Any], balance: float) -> NDArray[np.float64]:
    """Each bar's relative change in equity, along the last axis. A ruined account returns 0."""
    equity = equity.astype(np.float64).clip(min=0)
    before = np.insert(equity[..., :-1], 0, balance, axis=-1)
    returns: NDArray[np.float64] = np.divide(
        equity - before, before, out=np.zeros_like(equity), where=before > 0
    )
    return returns


def timing_returns(journal: NDArray[np.void], market: Market) -> NDArray[np.float64]:
    """Each bar's return after trading costs, less that of holding the average exposure throughout.

    A market that only drifts gives these no positive mean, whatever the positions. Exposure and
    price changes are counted in typical moves, as position sizes are. Swaps and what happens in a
    pause are left out: the price steps by the interest differential there, which is no edge.

    Args:
        journal: [bars], or [passes, bars], of accounts that start with the market's balance.
        market: What they traded.
    """
    decided = journal["before"]["bar"]
    table = market.table
    before = np.insert(journal["equity"][..., :-1], 0, market.balance, axis=-1).astype(np.float64)
    counts = market.can_fill[decided] & (before > 0)
    if not counts.any():
        return np.zeros(journal.shape)
    before[~counts] = np.inf
    earned = np.where(counts, journal["equity"] + journal["swap"] - before, 0) / before
    move = table["move"][decided].astype(np.float64)
    change = counts * (table["close"][decided + 1] - table["close"][decided]) * CENTS / move
    exposure = journal["order"]["steps"] * move / before

    # A position that a stop or target closed was held for an unknown part of its bar. Whichever
    # reading credits the drift with more counts.
    is_cut_short = journal["exit_reason"] != EXIT_REASONS.index("order")
    exposure[is_cut_short & (exposure * change.sum() < 0)] = 0
    timing: NDArray[np.float64] = earned - exposure[counts].mean() * change
    return timing


def pool(moments: NDArray[np.int64], values: NDArray[Any]) -> NDArray[np.float64]:
    """The sum of the values at each moment, oldest first.

    Symbols that move together then count as one piece of evidence, not as several.
    """
    return np.asarray(np.bincount(np.unique(moments, return_inverse=True)[1], values), np.float64)


def pooled_pace(paces: Sequence[float], counts: Sequence[int], pooled: int) -> float:
    """Bars a year of `pooled` moments, which hold `counts` bars of symbols with those `paces`."""
    return min(pace * (pooled / count) for pace, count in zip(paces, counts, strict=True))


def sharpe(returns: NDArray[np.float64], bars_per_year: float) -> float:
    """mean / standard deviation × √bars_per_year. Returns that never vary give 0."""
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0
    return float(returns.mean() / deviation * math.sqrt(bars_per_year)) if deviation > 0 else 0.0


def sharpe_interval(
    returns: NDArray[np.float64], bars_per_year: float, tail: float = 0.025
) -> tuple[float, float]:
    """A circular block bootstrap that leaves out `tail` on each side.

    Blocks keep nearby bars' dependence. The draws are fixed, so the same returns always give the
    same interval.
    """
    count = len(returns)
    block = math.ceil(count ** (1 / 3))
    blocks = math.ceil(count / block)
    wrapped = np.concatenate([[0], returns, returns[: block - 1]])
    running = np.cumsum([wrapped, wrapped**2], axis=1)
    # Of returns and of their squares, by the block's first bar.
    block_means = (running[:, block:] - running[:, :-block]) / block

    generator = np.random.default_rng(0)
    ratios = []
    for _ in range(RESAMPLES // 100):
        picked = generator.integers(count, size=(100, blocks))
        mean, square = (means[picked].mean(axis=1) for means in block_means)
        deviation = np.sqrt((square - mean**2).clip(min=0))
        varies = deviation > 1e-6 * np.abs(mean)
        ratios.append(np.divide(mean, deviation, out=np.zeros_like(mean), where=varies))
    low, high = np.quantile(np.concatenate(ratios), [tail, 1 - tail]) * math.sqrt(bars_per_year)
    return float(low), float(high)
