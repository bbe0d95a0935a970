"""When a bar's prices cannot be traded on: around the daily rollover, and in a closed market.

Bars are bids. At the rollover the spread widens tenfold or more, so the bid falls and recovers
while the mid price stays put, and no file says what the ask was. So the simulator pauses. It takes
no order, and values a position at the last price before the pause until the first one after it.
All of this follows from the times of the bars so far.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import bar_length, last_rollover

Mask = NDArray[np.bool_]
Times = NDArray[np.datetime64]

HOUR = np.timedelta64(3600, "s")
DAY = 24 * HOUR
BEFORE = 1 * HOUR  # the pause starts this long before the rollover
AFTER = 2 * HOUR  # and ends this long after it
MAX_PAUSED_BAR = 4 * HOUR  # longer bars would be paused most of the time
WEEKEND = 36 * HOUR  # a gap of at least this
ROUND_THE_CLOCK = 20 * HOUR  # a day
MONDAY = np.datetime64("1970-01-05")
WIDE = 2  # an hour's usual spread over the day's, if the rollover lies in it


class Pauses(NamedTuple):
    """Each has a row for each bar, and one more for the bar to come.

    Args:
        paused: No order fills at the bar's open.
        stale: Its close cannot be trusted either.
        days: Its trading day, which changes at the rollover.
        rollovers: Moments with the times of day that its rollover may have.
    """

    paused: Mask
    stale: Mask
    days: Times
    rollovers: list[Times]


def wall_clock(bars: pd.DataFrame) -> pd.DatetimeIndex:
    """The bars' times without their zone. Runs and results keep all times so."""
    return pd.DatetimeIndex(bars.index).tz_localize(None)


def moments_of(bars: pd.DataFrame) -> NDArray[np.int64]:
    """Microseconds by which the bars of several symbols line up. They rise strictly.

    An hour that a clock without a zone repeats is squeezed in after its first occurrence.
    """
    steps = np.arange(len(bars))
    micros = bars.index.to_numpy("M8[us]").view(np.int64)
    return np.asarray(np.maximum.accumulate(micros - steps) + steps)


def is_too_long_to_pause(bars: pd.DataFrame) -> bool:
    """Such bars pay the rollover's spread instead."""
    return bool(bar_length(bars.index) > MAX_PAUSED_BAR)


def find_rollover_hour(bars: pd.DataFrame) -> float | None:
    """The hour of the latest rollover on the bars' clock, or None if they show none."""
    spreads = bars["spread"].where(bars["spread"] > 0) if "spread" in bars else None
    has_spreads = spreads is not None and spreads.notna().any()
    if is_too_long_to_pause(bars):
        return 0.0 if has_spreads else None  # a broker's daily bar opens at its rollover
    latest = pd.Timestamp(last_rollover(bars.index[~_is_closed(bars)])[-1])
    if not pd.isna(latest):
        return float(latest.hour + latest.minute / 60)
    if spreads is not None and has_spreads:  # a market without weekends shows it in its spreads
        length = bar_length(bars.index).to_timedelta64()
        by_hour = spreads.groupby(wall_clock(bars).hour).median().dropna()
        is_round_the_clock = len(by_hour) * max(length, HOUR) >= ROUND_THE_CLOCK
        if is_round_the_clock and by_hour.max() >= WIDE * by_hour.median():
            return float(by_hour.index[int(by_hour.argmax())])
    return None


def find_pauses(bars: pd.DataFrame, rollover_hour: float | None) -> Pauses:
    """The pauses of `bars`. No row depends on a later bar.

    Args:
        bars: From as far back as there are any: their weekends show the rollover.
        rollover_hour: Stands in until they do. None means that the market has no rollover.
    """
    length = bar_length(bars.index).to_timedelta64()
    times = wall_clock(bars).to_numpy()
    times = np.append(times, times[-1] + length)
    closed = np.append(_is_closed(bars), False)
    if rollover_hour is None or is_too_long_to_pause(bars):
        return Pauses(closed, closed, times.astype("M8[D]"), [])

    candidates, opening = _rollovers(times, closed, length, rollover_hour)
    # A long bar that starts five days after the week's first is cut short by the week's close.
    stale = closed | ((times == opening + 5 * DAY) & (length > HOUR))
    paused = stale.copy()
    for rollover in candidates:
        opens = (times - rollover + BEFORE) % DAY  # since a pause began
        closes = (opens + length) % DAY
        paused |= _is_paused(opens, length)
        stale |= (closes > 0 * HOUR) & (closes < BEFORE + AFTER)
    latest = times - (times - candidates[0]) % DAY
    return Pauses(paused, stale, (latest + DAY / 2).astype("M8[D]"), candidates)


def after_pause(times: Times, length: np.timedelta64, rollovers: list[Times]) -> Times:
    """The first open, from each of `times` on, at which an order can fill."""
    for rollover in rollovers * len(rollovers):  # one reading's pause may end within another's
        opens = (times - rollover + BEFORE) % DAY
        bars_to_wait = np.ceil((BEFORE + AFTER - opens) % DAY / length).astype(np.int64)
        times = times + length * bars_to_wait * _is_paused(opens, length)
    return times


def hide_paused_prices(table: NDArray[np.void], paused: Mask, stale: Mask) -> None:
    """Leave only prices that can be trusted in the simulator's `table`.

    A stale bar stands still at the last good close. The bar that ends a pause opens at its own
    close, and has the whole pause's high and low. So a stop that the pause touched counts, at the
    worse of its price and that close, and can never gain from the bid's dip.
    """
    pause = np.cumsum(~paused)[paused]
    lows = pd.Series(table["low"][paused]).groupby(pause).cummin()
    asks = pd.Series((table["high"] + table["spread"])[paused]).groupby(pause).cummax()
    table["low"][paused] = lows
    table["high"][paused] = asks - table["spread"][paused]
    table["open"][paused] = table["close"][paused]

    last_good = np.maximum.accumulate(np.where(stale, 0, np.arange(len(table))))[stale]
    table["spread"][stale] = table["spread"][last_good]
    for name in ("open", "high", "low", "close"):
        table[name][stale] = table["close"][last_good]


def _is_paused(opens: NDArray[np.timedelta64], length: np.timedelta64) -> Mask:
    """Of bars that open that long after a pause began."""
    return (opens < BEFORE + AFTER) | (opens + length > DAY)


def _is_closed(bars: pd.DataFrame) -> Mask:
    """Filler: no volume and no move. `usable_bars` drops it only where others have a volume."""
    if "volume" not in bars:
        return np.zeros(len(bars), bool)
    still = (bars["high"] == bars["low"]) & (bars["close"] == bars["close"].shift())
    return (still & (bars["volume"] == 0)).to_numpy()


def _rollovers(
    times: Times, closed: Mask, length: np.timedelta64, hour: float
) -> tuple[list[Times], Times]:
    """For each bar, moments with the times of day that its rollover may have, and its week's start.

    Weeks open and close at the rollover, but a file may lack either end, a bar only brackets it,
    and clocks change. So the pause covers every reading. The likeliest is first.
    """
    traded = times[:-1][~closed[:-1]]
    row = np.cumsum(np.append(~closed[:-1], False)) - 1  # in `traded`, of the latest bar
    usual = last_rollover(pd.DatetimeIndex(traded))[row]
    is_known = ~np.isnat(usual)
    usual = np.where(is_known, usual, np.datetime64(round(hour * 60), "m"))

    # These have a row for each week. The first has no weekend before it.
    firsts = np.flatnonzero(np.diff(traded) >= WEEKEND) + 1
    openings = traded[np.insert(firsts, 0, 0)]
    moved = (np.diff(openings) + DAY / 2) % DAY - DAY / 2
    closings = _ordinary(traded[firsts - 1] + length) + moved * (np.abs(moved) <= HOUR)
    closings = np.insert(closings, 0, openings[0])

    week = np.searchsorted(firsts, row, side="right")
    opening = openings[week]
    is_on_time = (opening - usual + HOUR) % DAY <= 2 * HOUR
    # Where `hour` stands in, daylight saving may have moved the rollover since it was found.
    early = np.where(is_known, np.where(is_on_time, opening, usual), usual - HOUR)
    late = np.where(is_known, closings[week], usual + max(length, HOUR))
    # A server on European time opens its weeks at midnight even when its rollover is at 23:00.
    may_be_earlier = only_america_has_summer_time(openings + 3 * DAY)[week]
    may_be_earlier &= (usual - MONDAY) % DAY == 0 * HOUR
    return [usual, early, late, usual - may_be_earlier * HOUR], opening


def only_america_has_summer_time(times: Times) -> Mask:
    instants = pd.DatetimeIndex(times, tz="UTC")
    london, new_york = (
        instants.tz_convert(zone).tz_localize(None)
        for zone in ("Europe/London", "America/New_York")
    )
    return np.asarray(london - new_york < 5 * HOUR)


def _ordinary(closings: Times) -> Times:
    """The weeks' ends, with one that a holiday brought forward put back to the recent latest."""
    hours = pd.Series((closings - MONDAY) % (7 * DAY) / HOUR)
    early_by = hours.rolling(3, min_periods=1).max() - hours
    minutes = np.rint(early_by.where(early_by > 1, 0).to_numpy() * 60).astype(np.int64)
    return np.asarray(closings + minutes.astype("m8[m]"))
