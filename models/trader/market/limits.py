"""When a trader's own limits let a position be held: trading hours, and flat before the weekend.

An order fills at an open, so a bar may be held only if the next order can fill in time. When the
market closes follows from the closes so far, so a signal knows as much as a backtest does.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import bar_length, future_times
from .instrument import Instrument
from .pauses import DAY, HOUR, MONDAY, WEEKEND, Mask, Pauses, Times, after_pause, wall_clock
from .terms import parse_hours

Spans = NDArray[np.timedelta64]

WEEK = 7 * DAY
SATURDAY = 5 * DAY  # since Monday began
WEEKEND_MARGIN = 1 * HOUR  # daylight saving moves a week's close by this much
EARLY_CLOSE = 4 * DAY + 13 * HOUR  # stands in until a weekend has been seen
MIN_NIGHT = 3 * HOUR  # a shorter gap is a lull or a break


def may_hold(bars: pd.DataFrame, instrument: Instrument, pauses: Pauses) -> Mask:
    """For each bar and for the one to come, whether a position may be held in it."""
    allowed = np.ones(len(bars) + 1, bool)
    if not (instrument.trading_hours or instrument.flat_before_weekend):
        return allowed
    length = bar_length(bars.index).to_timedelta64()
    if length > DAY or (instrument.trading_hours and length == DAY):
        limit = "trading_hours" if instrument.trading_hours else "flat_before_weekend"
        raise ValueError(f"bars of {pd.Timedelta(length)} are too long for {limit}; leave it out")
    coming = future_times(bars.index, 1).tz_localize(None)
    times = wall_clock(bars).append(coming).to_numpy("M8[us]")
    exits = after_pause(times + length, length, pauses.rollovers)

    reaches_weekend, is_always_open = _weekends(times, exits, length)
    allowed &= ~reaches_weekend | (is_always_open & (not instrument.flat_before_weekend))
    if instrument.trading_hours:
        held = exits - times + _nights(times, exits, length)
        within = [
            (times - MONDAY - start) % DAY + held <= duration
            for start, duration in parse_hours(instrument.trading_hours)
        ]
        allowed &= np.any(within, axis=0)
    return allowed


def _weekends(times: Times, exits: Times, length: np.timedelta64) -> tuple[Mask, Mask]:
    """Whether each bar, held until its exit, risks the weekend; and whether that is traded."""
    ends = times + length
    since_noon = (times - MONDAY - SATURDAY - DAY / 2) % WEEK
    noons = times - since_noon + WEEK * (since_noon > 0 * HOUR)  # each bar's next Saturday's
    is_traded = noons < ends
    is_opening = np.append(False, ~is_traded[:-1] & (noons[:-1] < times[1:]))
    rows = np.arange(len(times))
    is_always_open = _latest(is_traded, rows) > _latest(is_opening, rows)

    closes = _usual((ends[rows[is_opening] - 1] - MONDAY) % WEEK, is_opening, EARLY_CLOSE)
    closes = np.where(is_always_open, SATURDAY, closes)
    in_week = (times - MONDAY) % WEEK
    is_late = in_week + (exits - times) >= closes - WEEKEND_MARGIN
    return is_late & (is_always_open | (in_week < SATURDAY + DAY)), is_always_open


def _nights(times: Times, exits: Times, length: np.timedelta64) -> Spans:
    """For each bar, the night that its exit must wait for, if it is a session's last."""
    gaps = np.diff(times) - length
    is_opening = np.append(False, (gaps >= MIN_NIGHT) & (gaps < WEEKEND))
    before = np.flatnonzero(is_opening) - 1
    closes = _usual((times[before] + length - MONDAY) % DAY, is_opening, 0 * HOUR)
    nights = _usual(gaps[before], is_opening, 0 * HOUR)
    is_recent = times - times[_latest(is_opening, np.arange(len(times)))] < WEEK
    is_last = (exits - MONDAY - closes) % DAY < exits - times
    return np.asarray(nights * (is_last & is_recent))


def _latest(marked: Mask, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each row, the last marked one so far, or -1."""
    return np.maximum.accumulate(np.where(marked, rows, -1))


def _usual(values: Spans, marked: Mask, at_first: np.timedelta64) -> Spans:
    """For each row, the middle one of the last three `values`, which the `marked` rows bring."""
    seconds = pd.Series(values / np.timedelta64(1, "s"))
    middle = seconds.rolling(3, min_periods=1).quantile(0.5, interpolation="lower").to_numpy()
    return np.asarray(np.append(at_first, middle.astype("m8[s]"))[np.cumsum(marked)])
