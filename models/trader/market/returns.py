"""An account's returns, their Sharpe ratio, and its confidence interval."""

import math

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 2000


def equity_returns(journal: NDArray[np.void], balance: int) -> NDArray[np.float64]:
    """Each bar's relative change in equity, along the last axis. A ruined account returns 0."""
    equity = journal["equity"].astype(np.float64).clip(min=0)
    before = np.insert(equity[..., :-1], 0, balance, axis=-1)
    returns: NDArray[np.float64] = np.divide(
        equity - before, before, out=np.zeros_like(equity), where=before > 0
    )
    return returns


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
