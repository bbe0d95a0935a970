"""Compares the adviser's log with the backtest, on the same bars."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...clocks import related_on_own_clock
from ...learning.features import WARM_UP
from ...learning.inputs import BarData, NamedBars
from ...learning.rollout import Environment, rollout
from ...market.instrument import Instrument
from ...market.pauses import wall_clock
from ...trader import Trader
from .answers import answers, money_unit, records_of, tolerances
from .calendar import bars_needed
from .policy import ACCOUNT_FIELDS, DECISION_FIELDS, STATES
from .target import Target

LOG_FIELDS = ("run", "close", "may_trade", "was_missed", *ACCOUNT_FIELDS, *DECISION_FIELDS)
COMPARED = ("wanted_units", "wanted_stop", "wanted_target", "forecast")


@dataclass(frozen=True)
class Comparison:
    """`summary` is what `rmat-cl compare --json` prints.

    Args:
        summary: The counts, the two profits, and a verdict in words.
        differences: For each decision that differs, the adviser's numbers and the backtest's.
    """

    summary: dict[str, Any]
    differences: pd.DataFrame


def read_log(path: str | PathLike[str]) -> pd.DataFrame:
    """The adviser's rows. One that a crash cut short is left out."""
    try:
        cells = pd.read_csv(path, usecols=list(LOG_FIELDS), dtype=str, on_bad_lines="skip").dropna()
        # A cut may leave half a number, as "1e-", in the last column too.
        is_whole = pd.to_numeric(cells[LOG_FIELDS[-1]], errors="coerce").notna()
        table = cells[is_whole].astype(np.float64)
    except ValueError:
        raise ValueError(
            f"{path} is not the adviser's log as it wrote it; take the file named rmat_... from "
            "the terminal's Common\\Files, and do not save it from a spreadsheet"
        ) from None
    return table.replace([np.inf, -np.inf], np.nan).dropna()


def compare(
    trader: Trader,
    log: str | PathLike[str],
    bars: BarData,
    *,
    symbol: str | None = None,
    timezone: str | None = None,
    server_timezone: str | None = None,
    related: NamedBars | None = None,
    **terms: Any,
) -> Comparison:
    """Decide again for each account in the log, and trade the whole period from its first.

    Args:
        trader: The run that was exported.
        log: The adviser's CSV file.
        bars: From the terminal that it ran in, with two months before the log's first row.
        symbol: As given to `export`.
        timezone: Likewise.
        server_timezone: Likewise.
        related: The other series that the run was trained with, from the terminal too.
        terms: As given to `export`.
    """
    target = Target.of(trader, symbol, timezone, server_timezone, terms)
    trader = target.trader
    logged = read_log(log)
    logged = logged[logged["run"] == target.number].drop_duplicates("opening", keep="last")
    if logged.empty:
        raise ValueError(f"{log} has no decision of this run; give the run that was exported")
    total = len(logged)
    bars = trader.usable(bars)
    times = wall_clock(bars)
    openings = pd.to_datetime(logged["opening"], unit="s")
    places = pd.Series(np.arange(len(bars)) - 1, times)[~times.duplicated()]
    logged = logged.assign(row=openings.map(places)).set_axis(openings).sort_index()
    warm_up = WARM_UP + trader.description.settings.window
    needed = max(warm_up, bars_needed(target.instrument, target.length))
    logged = logged[logged["row"] >= needed]
    if logged.empty:
        raise ValueError(
            f"the bars run from {times[0]} to {times[-1]}, and the log from {openings.min()} to "
            f"{openings.max()}; export bars of that time, and {needed:,} before it"
        )

    rows = logged["row"].to_numpy(np.intp)
    bars = bars.iloc[: rows[-1] + 2]
    if target.shifts is not None:
        bars = bars.set_axis(target.on_own_clock(wall_clock(bars)))
        clocks = server_timezone or "broker", str(target.timezone)
        related = related_on_own_clock(related or {}, *clocks, is_vouched=True)
    instrument = _with_logged_lots(target.instrument, logged.iloc[-1])
    instrument = trader.in_digits_of(bars, instrument, terms)
    environment, _ = trader.environment(trader.with_related(bars, related), rows[0], instrument)
    market = environment.simulator.market
    rows = rows - (len(bars) - len(market.times))
    records = records_of(logged, rows, market)
    expected = answers(trader, environment, records).set_axis(logged.index)
    names = list(COMPARED)
    slack = tolerances(records, market).set_axis(logged.index)
    differs = ((logged[names] - expected[names]).abs() > slack[names]).any(axis=1)
    closes = market.to_prices(market.quotes["close"][rows])

    summary = {
        "decisions": len(logged),
        "without_bars": total - len(logged),
        "different": int(differs.sum()),
        "first_different": str(differs.idxmax()) if differs.any() else None,
        "other_closes": int((np.abs(closes - logged["close"]) > 0.51 * instrument.point).sum()),
        "refused": int((logged["state"] >= STATES.index("other_clock")).sum()),
        "kept_flat": int((logged["may_trade"] == 0).sum()),
        "not_reached": int(logged["was_missed"].sum()),
        "bars_missed": int(rows[-1] - rows[0] + 1 - len(rows)),
        **_whole_period(trader, environment, records, logged),
        "currency": instrument.price_currency,
    }
    both = pd.concat({"adviser": logged[names], "backtest": expected[names]}, axis=1)
    return Comparison(summary | {"verdict": _verdict(summary)}, both[differs])


def _with_logged_lots(instrument: Instrument, last: pd.Series) -> Instrument:
    lots = {name: float(last[name]) for name in ("contract_size", "lot_step", "minimum_lots")}
    maximum = min(float(last["maximum_lots"]), instrument.maximum_lots or np.inf)
    return instrument.with_terms(**lots, maximum_lots=maximum)


def _whole_period(
    trader: Trader, environment: Environment, records: NDArray[np.void], logged: pd.DataFrame
) -> dict[str, float]:
    """A backtest from the log's first account, with its own fills."""
    market = environment.simulator.market
    steps = records["bar"] - records["bar"][0]
    journal = rollout(trader.agent, environment, records[:1], int(steps[-1]) + 1).journal()[0]
    sides = np.sign(journal["order"]["steps"][steps])
    start = records["balance"][0] * money_unit(market) + logged["profit"].iloc[0]
    end = journal["equity"][-2] * money_unit(market) if steps[-1] else start
    profit = logged["balance_change"].iloc[1:].sum() + logged["profit"].diff().sum()
    return {
        "same_side": float((sides == np.sign(logged["wanted_units"])).mean()),
        "adviser_profit": float(profit),
        "backtest_profit": float(end - start),
    }


def _verdict(summary: dict[str, Any]) -> str:
    count = f"{summary['decisions']:,}"
    sentences = [f"All {count} decisions are the backtest's, given the same account."]
    if summary["different"]:
        sentences = [
            f"{summary['different']:,} of {count} decisions differ from the backtest's, given the "
            f"same account; the first is at {summary['first_different']}."
        ]
    notes = {
        "other_closes": "saw another close than the file's, so the bars are not the terminal's",
        "refused": "stayed flat because the server's clock or prices are not those of training",
        "kept_flat": "were not traded, since validation showed no edge",
        "not_reached": "were not carried out in full; the terminal's journal says why",
        "without_bars": "more lie outside the bars or too near their start, and were not compared",
        "bars_missed": "bars have no decision, since the adviser was not running",
    }
    sentences += [f"{summary[key]:,} {text}." for key, text in notes.items() if summary[key]]
    currency = f" {summary['currency']}" if summary["currency"] else ""
    sentences.append(
        f"The adviser made {summary['adviser_profit']:,.2f}{currency}. A backtest from its first "
        f"account makes {summary['backtest_profit']:,.2f}, and is on the same side in "
        f"{summary['same_side']:.1%} of the bars."
    )
    return " ".join(sentences)
