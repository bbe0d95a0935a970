"""The figures of a backtest."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..market.ledger import Ledger

RESAMPLES = 2000


def sharpe(returns: NDArray[np.float64], bars_per_year: float) -> float:
    """The mean over the deviation of per-bar returns, for a year. Returns that never vary give 0."""
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0
    return float(returns.mean() / deviation * math.sqrt(bars_per_year)) if deviation > 0 else 0.0


def sharpe_interval(
    returns: NDArray[np.float64], bars_per_year: float, tail: float = 0.025
) -> tuple[float, float]:
    """A circular block bootstrap that leaves out `tail` on each side. Blocks keep nearby bars' dependence.

    The draws are fixed, so the same returns always give the same interval.
    """
    count = len(returns)
    block = math.ceil(count ** (1 / 3))
    blocks = math.ceil(count / block)
    wrapped = np.concatenate([[0], returns, returns[: block - 1]])
    running = np.cumsum([wrapped, wrapped**2], axis=1)
    block_means = (
        running[:, block:] - running[:, :-block]
    ) / block  # of returns and squares, by first bar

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


def trade_statistics(trades: pd.DataFrame) -> dict[str, Any]:
    """None stands where there is nothing to divide by or to average."""
    profits = trades["profit"].to_numpy()
    wins, losses = profits[profits > 0], profits[profits < 0]
    return {
        "trades": len(profits),
        "win_rate": len(wins) / len(profits) if len(profits) else None,
        "net_profit": float(profits.sum()),
        "profit_factor": float(wins.sum() / -losses.sum()) if len(losses) else None,
        "average_win": float(wins.mean()) if len(wins) else None,
        "average_loss": float(losses.mean()) if len(losses) else None,
        "largest_win": float(wins.max()) if len(wins) else None,
        "largest_loss": float(losses.min()) if len(losses) else None,
    }


def performance(ledger: Ledger) -> dict[str, Any]:
    """All the figures of one pass. Rates, drawdown and exposure are fractions."""
    instrument, trades = ledger.market.instrument, ledger.trades
    overall = trade_statistics(trades)
    return overall | {
        "return": overall["net_profit"] / instrument.balance,
        "costs": sum(ledger.costs.values()),
        "costs_by_kind": ledger.costs,
        "max_drawdown": float(ledger.curve["drawdown"].max()),
        "exposure": float((ledger.curve["lots"] != 0).mean()),
        "turnover": ledger.lots_traded,
        "break_even_spread": ledger.break_even_spread(),
        "sharpe": sharpe(ledger.returns, instrument.bars_per_year),
        "sharpe_interval": list(sharpe_interval(ledger.returns, instrument.bars_per_year)),
        "long": trade_statistics(trades[trades["side"] == "long"]),
        "short": trade_statistics(trades[trades["side"] == "short"]),
    }
