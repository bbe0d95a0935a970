"""Where a market's weekends lie on its bars' clock. That shows a clock which no file states."""

import numpy as np
import pandas as pd

from ...bars import bar_length
from .pauses import DAY, HOUR, WEEKEND, wall_clock

COMPARED = 9  # weekends, of which most must fit
MIN_WEEKENDS = 3
USUAL_SHARE = 0.15  # of a year's weekends; a season of daylight saving has more


def usual_weekends(bars: pd.DataFrame) -> list[float] | None:
    """The hours of the day at which the last weekends are half over. None if there is no rule."""
    shares = _middles(bars).iloc[-52:].value_counts(normalize=True)
    usual = sorted(map(float, shares.index[shares >= USUAL_SHARE]))
    return usual if usual and hours_apart(bars, usual, wall_clock(bars)[-1]) == 0 else None


def hours_apart(bars: pd.DataFrame, usual: list[float], near: pd.Timestamp) -> float | None:
    """How much later than `usual` the weekends `near` a time lie. None if there are too few.

    It is 0 for as much as daylight saving, or the length of a bar, can explain.
    """
    middles = _middles(bars)
    first = max(int((middles.index <= near).sum()) - COMPARED, 0)
    hours = middles.to_numpy()[first:][:COMPARED]
    if len(hours) < MIN_WEEKENDS:
        return None
    offsets = (hours[:, None] - usual + 12) % 24 - 12
    nearest = offsets[np.arange(len(hours)), np.abs(offsets).argmin(axis=1)]
    typical = float(sorted(nearest, key=abs)[(len(hours) - 1) // 2])
    return typical if abs(typical) > max(bar_length(bars.index) / HOUR, 1) else 0.0


def _middles(bars: pd.DataFrame) -> pd.Series:
    """By the time of the next opening. Longer or shorter sessions leave a middle where it is."""
    times = wall_clock(bars)
    length = bar_length(bars.index)
    closes = times[:-1] + length
    gaps = times[1:] - closes
    middles = (closes + gaps / 2).round("15min")
    # A holiday makes a longer gap, and an exchange's outage is on any day.
    is_weekend = (gaps >= WEEKEND) & (gaps < 3 * DAY) & (middles.day_of_week >= 5) & (length < DAY)
    return pd.Series(middles.hour + middles.minute / 60, times[1:])[is_weekend]
