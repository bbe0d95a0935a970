"""What must hold of live bars and a live account before a signal is given on them."""

import math
from datetime import datetime

import numpy as np
import pandas as pd

from ...bars import LastBar, usable_bars
from ...bars.related import check_same_clock, closed_beside, lags_behind
from ..learning.inputs import NamedBars, naming_related
from ..market.account import Account
from ..market.pauses import wall_clock
from ..market.quotes import CENTS, Market

ENTRY_BARS = 500  # an entry price is compared with at least this many of the latest bars
MAX_ENTRY_MOVES = 30  # and may lie this many typical moves outside their range,
MAX_ENTRY_SHARE = 0.2  # but not more than this share of the price
HOLIDAY_WEEKDAYS = 2  # in a row, as at Christmas and Easter


def check_account(account: Account, bars: pd.DataFrame, market: Market) -> None:
    """Refuse an open position that cannot be one in these bars. `market` ends as they do."""
    if not account.lots or account.entry_price is None:
        return
    point = market.instrument.point
    latest = market.table[-2]
    recent = bars.iloc[-max(account.age + 1, ENTRY_BARS) :]
    low = recent["low"].min()
    high = recent["high"].max()
    margin = min(MAX_ENTRY_MOVES * latest["move"] / CENTS * point, MAX_ENTRY_SHARE * abs(high))
    margin *= math.sqrt(max(account.age / len(recent), 1))  # it may be older than the file
    if not low - margin <= account.entry_price <= high + margin:
        raise ValueError(
            f"the entry price {account.entry_price:g} is far from the market, which was between "
            f"{low:g} and {high:g} in the last {len(recent):,} bars; correct it, or give the --age "
            "of an older position"
        )
    if account.stop is None:
        return
    is_long = account.lots > 0
    spread = min(latest["spread"], market.quotes["spread"][-2])
    price = int(latest["close"] + (0 if is_long else spread))
    if np.sign(account.lots) * (price - round(account.stop / point)) <= 0:
        raise ValueError(
            f"the stop {account.stop:g} of this {'long' if is_long else 'short'} position is "
            f"already passed: the {'bid' if is_long else 'ask'} is {price * point:.10g}; "
            "check whether the position is still open"
        )


def closed_related(
    bars: pd.DataFrame,
    related: NamedBars,
    timezone: str | None,
    last_bar: LastBar | None,
    now: datetime | str | None,
    allow_gap: bool,
) -> NamedBars:
    """The closed bars of each related series. One that was exported too early is refused."""
    closed = {}
    for name, data in related.items():
        with naming_related(name):
            other = usable_bars(data)
            check_same_clock(bars, other)
            other = closed_beside(bars, other, timezone, last_bar, now)
            if not allow_gap and lags_behind(bars, other):
                raise ValueError(
                    f"its last closed bar is {other.index[-1]}, too early for the bars' last, "
                    f"{bars.index[-1]}; export it anew, or give --allow-gap if it was closed"
                )
        closed[name] = other
    return closed


def check_no_hole(bars: pd.DataFrame, recent: int) -> None:
    """Refuse a gap among the last `recent` bars that is too long for a holiday of this market."""
    times = wall_clock(bars)
    days = np.maximum.accumulate(times.to_numpy().astype("M8[D]"))
    is_always_open = len(set(times.day_of_week)) == 7
    weekmask = "1111111" if is_always_open else "1111100"
    day_after = np.minimum(days[:-1] + np.timedelta64(1, "D"), days[1:])
    missing = np.busday_count(day_after, days[1:], weekmask=weekmask)

    # Longer holidays are those that came before, more than once. Weekly bars miss days too.
    earlier = np.sort(missing[:-recent])
    allowed = max(
        0 if is_always_open else HOLIDAY_WEEKDAYS,
        1.5 * earlier[-2] if len(earlier) > 1 else 0,
        2 * np.median(missing),
    )
    row = max(len(missing) - recent, 0) + int(missing[-recent:].argmax())
    if missing[row] > allowed:
        raise ValueError(
            f"there are no bars between {times[row]} and {times[row + 1]}, just before the last "
            "ones, so the indicators would be wrong; export the missing history, or give "
            "--allow-gap if the market was closed"
        )
