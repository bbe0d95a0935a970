"""Any series of positions through the simulator, the baselines and the verdict."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import bar_length, usable_bars
from ..market.inference import bars_per_year
from ..market.instrument import Instrument
from ..market.ledger import Ledger
from ..market.periods import Day, rows_of
from ..market.quotes import MAX_MONEY, MOVE_BARS, Market
from ..market.simulator import Simulator
from ..settings import Settings
from .backtesting import Backtest, beside_baselines
from .foresight import check_clocks_agree, check_not_from_longer_bars, find_look_ahead
from .position_tables import as_series
from .verdicts import describe_evidence

MIN_BARS_FOR_TERMS = 500


def backtest_positions(
    positions: pd.Series | pd.DataFrame,
    bars: pd.DataFrame | NDArray[Any],
    settings: Settings | None = None,
    start: Day = None,
    end: Day = None,
    *,
    seed: int = 0,
) -> Backtest:
    """Trade your own positions, with the costs, baselines and verdict of a run's backtest.

    A position has the time of the bar at whose close it was decided. It fills at the next open,
    and holds until the next row.

    Args:
        positions: Indexed by time. A column or series named "lots" is in lots, negative when
            short. One named "position", or any other series, is a share of a full position,
            from -1 to 1. Leading NaN rows are left out. A column "side" gives the sign.
        bars: As `read_bars` gives them.
        settings: The symbol, the balance and any other terms of the instrument.
        start: The first day; by default the bar after the first position.
        end: The last day, included in full; by default the bar after the last position.
        seed: For the random baseline.
    """
    bars = usable_bars(bars)
    settings = settings or Settings()
    series = as_series(positions, settings.symbol or "")
    if isinstance(positions, pd.DataFrame):
        check_clocks_agree(positions, bars)
    check_not_from_longer_bars(series, bar_length(bars.index))
    rows = _deciding_rows(pd.DatetimeIndex(series.index), pd.DatetimeIndex(bars.index))
    period = rows_of(bars, start, end)
    first = max(int(rows[0]), period.start - 1, 0)
    stop = period.stop if end else min(period.stop, int(rows[-1]) + 2)
    if stop - first < 3:
        raise ValueError(
            f"the positions, from {series.index[0]} to {series.index[-1]}, cover fewer than two of "
            "the bars; the last one holds for one bar unless an end is given"
        )
    bars = bars.iloc[:stop]
    held = series.to_numpy()[np.searchsorted(rows, np.arange(first, stop - 1), side="right") - 1]

    cut = max(first - MOVE_BARS, 0)
    market = Market(bars, _instrument(bars, first, settings), cut)
    simulator = Simulator(market)
    orders = np.zeros((len(held), 3), np.int64)
    orders[:, 0] = _lot_steps(held, series.name == "lots", market, first - cut)
    ledger = Ledger(simulator.play(orders, first - cut), market)

    others, summary = beside_baselines(ledger, orders, simulator, seed)
    summary["own_positions"] = True
    summary["verdict"] = _verdict(summary, ledger, held, orders[:, 0])
    if foresight := find_look_ahead(held, market, first - cut, summary["edge"]):
        summary |= {"edge": False, "verdict": foresight}
    return Backtest(None, ledger, others, summary)


def _deciding_rows(times: pd.DatetimeIndex, bar_times: pd.DatetimeIndex) -> NDArray[np.intp]:
    """For each time, the latest bar that had opened by then, or -1."""
    if (times.tz is None) != (bar_times.tz is None):
        if times.tz is not None and not times.tz_localize(None).isin(bar_times).all():
            raise ValueError(
                "the positions' times have a zone and the bars' have none; use the bars' own times"
            )
        times = times.tz_localize(None)
        bar_times = bar_times.tz_localize(None)
    return np.asarray(bar_times.searchsorted(times, side="right")) - 1


def _instrument(bars: pd.DataFrame, first: int, settings: Settings) -> Instrument:
    """The terms, from the prices before the test where there are enough."""
    earlier = bars.iloc[: max(first + 1, MIN_BARS_FOR_TERMS)]
    instrument = Instrument.infer(earlier, replace(settings, balance=None))
    instrument = replace(instrument, bars_per_year=bars_per_year(bars.index))
    return instrument.with_terms(balance=settings.balance).at_price(bars["close"].iloc[first])


def _lot_steps(
    held: NDArray[np.float64], in_lots: bool, market: Market, first: int
) -> NDArray[np.float64]:
    """A share of a full position is sized when it changes, and then left alone."""
    if in_lots:
        steps = held / market.instrument.lot_step
    else:
        changed = np.diff(held, prepend=np.nan) != 0
        sized_at = first + np.maximum.accumulate(np.where(changed, np.arange(len(held)), 0))
        steps = held * market.balance * market.instrument.risk / market.table["move"][sized_at]
    return np.asarray(np.rint(steps).clip(-MAX_MONEY, MAX_MONEY))


def _verdict(
    summary: dict[str, Any], ledger: Ledger, held: NDArray[np.float64], steps: NDArray[np.int64]
) -> str:
    text = describe_evidence(summary) if summary["trades"] else "The positions made no trades."
    if summary["edge"]:
        text += " That holds only if the rule saw no later bar, and was not the best of many."
    journal = ledger.journal
    counted = ledger.market.can_trade[journal["before"]["bar"]]
    counted &= held > 0 if ledger.market.instrument.long_only else held != 0
    if dropped := int((counted & (journal["order"]["steps"] == 0)).sum()):
        text += (
            f" On {dropped:,} bars the position was under the minimum lot of "
            f"{ledger.market.instrument.minimum_lots:g}, or the balance could not carry that."
        )
    reached = np.abs(journal["order"]["steps"])
    if capped := int((counted & (reached > 0) & (reached < np.abs(steps))).sum()):
        text += f" On {capped:,} bars the margin or the largest lot cut the position."
    return text
