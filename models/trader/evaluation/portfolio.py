"""Tests several symbols as one portfolio, with an equal share in each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...runs.loop import Progress
from ..clocks import each_on_own_clock
from ..learning.inputs import NamedBars
from ..learning.rollout import no_progress
from ..market.ledger import Ledger
from ..market.periods import Day
from ..market.portfolio import check_comparable, check_one_account, naming_symbol
from ..market.returns import pool, pooled_pace, sharpe, sharpe_interval
from ..market.terms import override
from ..trader import Trader
from .backtesting import Backtest, backtest, verdict
from .statistics import growth
from .verdicts import shows_edge


@dataclass(frozen=True)
class Portfolio:
    """A backtest of several symbols.

    Args:
        trader: The run.
        tests: Each symbol's own backtest.
        returns: The portfolio's, at each time: a column for "trader" and for each baseline.
        symbol_returns: The trader's in each symbol, at the same times.
        timing_returns: The portfolio's, beyond the markets' drift.
        bars_per_year: Of those times.
        summary: What `rmat-cl backtest --json` prints.
    """

    trader: Trader
    tests: dict[str, Backtest]
    returns: pd.DataFrame
    symbol_returns: pd.DataFrame
    timing_returns: NDArray[np.float64]
    bars_per_year: float
    summary: dict[str, Any]

    @property
    def trades(self) -> pd.DataFrame:
        return self._together(lambda test: test.trades, "open_time")

    @property
    def fills(self) -> pd.DataFrame:
        return self._together(lambda test: test.fills, "time")

    def _together(self, rows: Callable[[Backtest], pd.DataFrame], time: str) -> pd.DataFrame:
        table = pd.concat({name: rows(test) for name, test in self.tests.items()}, names=["symbol"])
        return table.reset_index("symbol").sort_values(time, kind="stable", ignore_index=True)


def backtest_portfolio(
    trader: Trader,
    bars: NamedBars,
    start: Day = None,
    end: Day = None,
    *,
    related: NamedBars | None = None,
    timezone: str | None = None,
    balance: float | None = None,
    terms_by_symbol: Mapping[str, Mapping[str, Any]] | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
    **terms: Any,
) -> Portfolio:
    """Backtest each symbol, and judge their mean return at each moment.

    Symbols that move together therefore count as one piece of evidence.

    Args:
        trader: The run.
        bars: Each symbol's, by its name.
        start: As for `backtest`.
        end: Likewise.
        related: Likewise.
        timezone: Likewise.
        balance: Of the whole account. Each symbol gets an equal share of it.
        terms_by_symbol: Terms for single symbols, by their names in `bars`.
        seed: For the random baseline.
        progress: Called with the bars done, all bars and a few words.
        terms: Replace the run's, for all symbols.
    """
    traders = trader.on_each(list(bars))
    frames = {}
    for name, data in bars.items():
        with naming_symbol(name, len(bars)):
            frames[name] = trader.usable(data)
    frames, related = each_on_own_clock(traders, frames, related, timezone)
    check_comparable(frames)
    own_terms = terms_for_each(traders, balance, terms, terms_by_symbol)
    tests = {}
    for number, (name, frame) in enumerate(frames.items()):

        def report(done: int, total: int, _: str, before: int = number) -> None:
            progress(before * total + done, len(frames) * total, "")

        with naming_symbol(name, len(bars)):
            tests[name] = backtest(
                traders[name],
                frame,
                start,
                end,
                related=related,
                seed=seed,
                progress=report,
                **own_terms[name],
            )
    return _portfolio(trader, tests)


def terms_for_each(
    traders: Mapping[str, Trader],
    balance: float | None,
    shared: Mapping[str, Any],
    by_symbol: Mapping[str, Mapping[str, Any]] | None,
) -> dict[str, dict[str, Any]]:
    """The terms of each symbol in one account, with its share of the `balance`."""
    by_symbol = by_symbol or {}
    if unknown := by_symbol.keys() - traders.keys():
        raise ValueError(f"there are terms for {min(unknown)}, but no bars of that name")
    terms = {}
    instruments = []
    for name, trader in traders.items():
        terms[name] = override({**shared, "symbol": name}, by_symbol.get(name, {}))
        if balance is not None:
            terms[name]["balance"] = balance / len(traders)
        with naming_symbol(name, len(traders)):
            price = trader.description.last_price
            instruments.append(trader.instrument_for(name).with_terms(price, **terms[name]))
    check_one_account(instruments, balance is not None)
    return terms


def _portfolio(trader: Trader, tests: dict[str, Backtest]) -> Portfolio:
    ledgers = [test.ledger for test in tests.values()]
    moments = np.concatenate([_moments(ledger) for ledger in ledgers])
    all_times = np.concatenate([ledger.curve.index for ledger in ledgers])
    times = pd.DatetimeIndex(all_times[np.unique(moments, return_index=True)[1]], name="time")
    paces = [ledger.market.instrument.bars_per_year for ledger in ledgers]
    pace = pooled_pace(paces, [len(ledger.returns) for ledger in ledgers], len(times))

    def mean(returns: list[NDArray[np.float64]]) -> NDArray[np.float64]:
        return pool(moments, np.concatenate(returns)) / len(tests)

    columns = {"trader": mean([ledger.returns for ledger in ledgers])}
    for name in next(iter(tests.values())).baselines:
        columns[name] = mean([test.baselines[name].returns for test in tests.values()])
    timing = mean([ledger.timing_returns for ledger in ledgers])
    symbol_returns = {
        name: len(tests) * mean([other.returns * (other is test.ledger) for other in ledgers])
        for name, test in tests.items()
    }

    summaries = {name: test.summary for name, test in tests.items()}
    figures = {name: growth(returns, pace) for name, returns in columns.items()}
    summary = {
        "symbol": ", ".join(tests),
        "start": str(times[0]),
        "end": str(times[-1]),
        "bars": len(times),
        **{key: sum(each[key] for each in summaries.values()) for key in ("trades", "orders")},
        **figures.pop("trader"),
        "timing_sharpe": sharpe(timing, pace),
        "timing_interval": list(sharpe_interval(timing, pace)),
        "baselines": figures,
        "symbols": summaries,
        "notes": [f"{name}: {note}" for name, each in summaries.items() for note in each["notes"]],
    }
    for key in ("in_sample", "before_training", "validation_edge", "unfinished"):
        summary[key] = any(each[key] for each in summaries.values())
    is_unseen = not (summary["in_sample"] or summary["before_training"])
    summary["edge"] = is_unseen and shows_edge(summary)
    small = [name for name, each in summaries.items() if each["under_minimum_lot"] > 0.5]
    remark = f"Most positions in {', '.join(small)} were too small to trade." if small else ""
    summary["verdict"] = verdict(summary, trader, remark)
    returns = pd.DataFrame(columns, times)
    return Portfolio(
        trader, tests, returns, pd.DataFrame(symbol_returns, times), timing, pace, summary
    )


def _moments(ledger: Ledger) -> NDArray[np.int64]:
    return np.asarray(ledger.market.moments[ledger.journal["before"]["bar"] + 1])
