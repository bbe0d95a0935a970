"""Trades a period with the deterministic policy, beside the baselines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import as_bars
from ..learning.ridge import ridge_forecast
from ..learning.rollout import Progress, no_progress, rollout
from ..market.account import Account
from ..market.ledger import Ledger
from ..market.periods import Day, rows_of
from ..market.quotes import wall_clock
from ..market.simulator import position_actions
from ..trader import Trader
from . import baselines
from .statistics import performance


@dataclass(frozen=True)
class Backtest:
    """`summary` is what `rmat-cl backtest --json` prints."""

    trader: Trader
    ledger: Ledger
    baselines: dict[str, Ledger]
    summary: dict[str, Any]

    @property
    def trades(self) -> pd.DataFrame:
        return self.ledger.trades

    @property
    def curve(self) -> pd.DataFrame:
        return self.ledger.curve

    @property
    def decisions(self) -> pd.DataFrame:
        return self.ledger.decisions

    def account_at(self, row: int) -> Account:
        """The account as it stood when row `row` of `decisions` was decided."""
        return Account.from_record(self.ledger.journal["before"][row], self.ledger.market)


def backtest(
    trader: Trader,
    bars: pd.DataFrame | NDArray[Any],
    start: Day = None,
    end: Day = None,
    *,
    symbol: str | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
    **costs: float | None,
) -> Backtest:
    """Trade a period with the policy, beside the baselines. Earlier bars serve as warm-up.

    Args:
        trader: The run.
        bars: As `read_bars` gives them.
        start: The first day; by default the first bar after training.
        end: The last day, included in full.
        symbol: Names the bars, if not as in training.
        seed: For the random baseline; the trader draws nothing.
        progress: Called with the bars done, all bars and a few words.
        costs: Replace the run's spread, slippage, commission_percent, swap_long_percent or
            swap_short_percent.
    """
    bars = as_bars(bars)
    description = trader.description
    trader.check_symbol(symbol or "")
    rows = rows_of(bars, start, end)
    bars = bars.iloc[: rows.stop]
    trained_from = pd.Timestamp(description.first_bar)
    trained_to = pd.Timestamp(description.last_bar)
    if start is None:
        seen = np.flatnonzero(wall_clock(bars) <= trained_to)
        rows = rows[seen[-1] + 1 :] if len(seen) else rows
        if not rows:
            raise ValueError(
                f"no bars come after the training period, which ended at {trained_to}; "
                "add later bars, or give --start for an in-sample test"
            )

    environment, first = trader.environment(
        bars, rows.start - 1, trader.instrument.with_costs(**costs)
    )
    market = environment.market
    simulator = environment.simulator
    decided = range(first, len(market.times) - 1)
    if len(decided) < 2:
        raise ValueError(
            "fewer than two bars are left to trade after the warm-up; choose a longer period"
        )
    passes = rollout(
        trader.agent, environment, simulator.new_accounts(first), len(decided), progress=progress
    )
    ledger = Ledger(passes.journal()[0], market)

    forecast = ridge_forecast(environment.features, np.array(description.ridge), decided)
    balances, median_pass = baselines.random_trading(simulator, passes.actions()[0], first, seed)
    others = {
        "buy_and_hold": Ledger(baselines.hold(simulator, np.ones(len(decided)), first), market),
        "ridge": Ledger(simulator.play(position_actions(forecast), first), market),
        "random": Ledger(median_pass, market),
    }

    times = ledger.curve.index
    summary = {
        "symbol": symbol or market.instrument.symbol,
        "start": str(times[0]),
        "end": str(times[-1]),
        "bars": len(times),
        "in_sample": bool(times[0] <= trained_to and times[-1] >= trained_from),
        "before_training": bool(times[-1] < trained_from),
        "balance": market.instrument.balance,
        **performance(ledger),
        "random_as_good": float(
            (1 + (balances >= ledger.journal["balance"][-1]).sum()) / (1 + len(balances))
        ),
        "validation_edge": trader.has_edge,
        "baselines": {name: performance(other) for name, other in others.items()},
    }
    return Backtest(trader, ledger, others, summary | {"verdict": _verdict(summary)})


def interval_verdict(interval: list[float]) -> str:
    low, high = interval
    if low > 0:
        return "The gain is unlikely to be chance: the Sharpe ratio's 95% interval lies above zero."
    if high < 0:
        return "The loss is unlikely to be chance: the Sharpe ratio's 95% interval lies below zero."
    return "This result cannot be told from chance: the Sharpe ratio's 95% interval includes zero."


def _verdict(summary: dict[str, Any]) -> str:
    sentences = []
    if summary["in_sample"]:
        sentences.append(
            "IN-SAMPLE: these bars overlap the training period, "
            "so the result is no evidence of an edge."
        )
    elif summary["before_training"]:
        sentences.append(
            "These bars come before the training period: the trader has learned from their future."
        )
    if not summary["trades"]:
        sentences.append("The trader made no trades, so its result cannot be told from chance.")
    elif not summary["in_sample"]:
        sentences.append(interval_verdict(summary["sharpe_interval"]))
        if summary["sharpe_interval"][0] > 0 and summary["random_as_good"] > 0.05:
            share = summary["random_as_good"]
            sentences.append(
                f"But its timing cannot be told from chance: "
                f"{share:.0%} of random passes did as well."
            )
    if not summary["validation_edge"]:
        sentences.append(
            "Validation showed no edge, so `signal` answers flat; "
            "this test traded the policy anyway."
        )
    return " ".join(sentences)
