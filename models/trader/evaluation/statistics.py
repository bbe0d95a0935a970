"""The figures of a backtest."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..market.ledger import Ledger
from ..market.returns import sharpe, sharpe_interval


def trade_statistics(trades: pd.DataFrame) -> dict[str, Any]:
    """None stands where there is nothing to divide by or to average."""
    profits = trades["profit"].to_numpy()
    wins = profits[profits > 0]
    losses = profits[profits < 0]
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


def growth(returns: NDArray[np.float64], bars_per_year: float) -> dict[str, Any]:
    """The figures that follow from each bar's return alone."""
    equity = np.cumprod(1 + returns)
    return {
        "return": float(equity[-1] - 1),
        "max_drawdown": float((1 - equity / np.maximum.accumulate(equity).clip(min=1)).max()),
        "sharpe": sharpe(returns, bars_per_year),
        "sharpe_interval": list(sharpe_interval(returns, bars_per_year)),
    }


def performance(ledger: Ledger) -> dict[str, Any]:
    """All the figures of one pass. Rates, drawdown and exposure are fractions."""
    instrument = ledger.market.instrument
    trades = ledger.trades
    overall = trade_statistics(trades)
    return overall | {
        "return": overall["net_profit"] / instrument.balance,
        "costs": sum(ledger.costs.values()),
        "costs_by_kind": ledger.costs,
        "max_drawdown": float(ledger.curve["drawdown"].max()),
        "exposure": float((ledger.curve["lots"] != 0).mean()),
        "orders": ledger.orders,
        "leverage": ledger.leverage,
        "turnover": ledger.lots_traded,
        "break_even_spread": ledger.break_even_spread(),
        "sharpe": sharpe(ledger.returns, instrument.bars_per_year),
        "sharpe_interval": list(sharpe_interval(ledger.returns, instrument.bars_per_year)),
        "timing_sharpe": sharpe(ledger.timing_returns, instrument.bars_per_year),
        "timing_interval": list(sharpe_interval(ledger.timing_returns, instrument.bars_per_year)),
        "long": trade_statistics(trades[trades["side"] == "long"]),
        "short": trade_statistics(trades[trades["side"] == "short"]),
    }
