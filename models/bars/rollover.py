"""Where each day's rollover lies on the bars' own clock.

Forex and metals roll over at 17:00 in New York, which is also when their week opens.
"""

from collections import deque
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .dates import DAY, HOUR, MINUTE, SUNDAY, WEEK, Micros, clocks_changed, wall_micros
from .lengths import bar_length, micros_of

MIN_WEEKEND = 36 * HOUR
MIN_HOURS_A_DAY = 20  # shares trade for 16 at most
VOTING_WEEKS = 5  # enough to outvote Christmas and the New Year
UNKNOWN = -1


def last_rollover(index: "pd.Index[Any]") -> NDArray[np.datetime64]:
    """For each bar, the wall-clock time of the latest daily rollover at or before its open.

    The rollover is at the time of day at which the weeks open. That follows daylight saving from a
    week's first bar, and ignores weeks that a holiday opened late. No later bar is looked at.

    It is NaT before the first weekend, for markets that trade at weekends or for under 20 hours a
    day, and for daily and longer bars.

    Args:
        index: The bars' times, oldest first, without a closed market's filler bars.
    """
    wall = wall_micros(pd.DatetimeIndex(index))
    rollovers = np.full(len(wall), np.datetime64("NaT", "us"))
    if len(wall) < 2 or (length := micros_of(bar_length(index))) >= DAY:
        return rollovers
    weeks = (np.maximum.accumulate(wall) - SUNDAY) // WEEK
    first_rows = np.flatnonzero(np.diff(weeks)) + 1
    usual = _usual_openings(wall, first_rows, length)
    openings = np.array([UNKNOWN, *_with_lost_hours(wall, first_rows, usual)])
    opening = np.repeat(openings, np.diff(first_rows, prepend=0, append=len(wall)))
    known = opening != UNKNOWN
    known[: _row_with_all_hours_seen(wall, length)] = False
    rollovers[known] = (wall - (wall - opening) % DAY)[known].view("M8[us]")
    return rollovers


def _usual_openings(wall: Micros, first_rows: NDArray[np.intp], length: int) -> list[int]:
    """For each week, when ordinary weeks open as of its first bar, counted from Sunday."""
    closed_weekends: deque[bool] = deque(maxlen=VOTING_WEEKS)
    votes: deque[int] = deque(maxlen=VOTING_WEEKS)
    usual = UNKNOWN
    confirmed = 0  # when a week last opened as usual
    result = []
    for before, first in zip(wall[first_rows - 1].tolist(), wall[first_rows].tolist(), strict=True):
        closed_weekends.append(first - before >= MIN_WEEKEND)
        if closed_weekends[-1]:
            # Brokers open some minutes off the hour.
            opening = (first - SUNDAY + 10 * MINUTE) % WEEK // (30 * MINUTE) * (30 * MINUTE)
            moved = usual != UNKNOWN and abs(opening - usual) in (HOUR, max(length, HOUR))
            if moved and clocks_changed(max(confirmed, first - 3 * WEEK), first):
                votes.clear()
            votes.append(opening)
            usual = max(sorted(votes), key=votes.count)  # a holiday only ever delays
            if opening == usual:
                confirmed = first
        closes = 2 * sum(closed_weekends) > len(closed_weekends)
        result.append(usual if closes else UNKNOWN)
    return result


def _with_lost_hours(wall: Micros, first_rows: NDArray[np.intp], openings: list[int]) -> list[int]:
    """The openings, an hour earlier in weeks whose first hour the broker leaves out.

    For some weeks a year America has summer time and Europe has not. A server on Europe's rule
    may still open on Monday at midnight, and shows the change only by closing an hour early. Once
    it has, it is expected to in every such week.
    """
    last_bars = wall[first_rows[1:] - 1].tolist()
    ordinary_spans: deque[int] = deque(maxlen=VOTING_WEEKS)
    loses_hour = False
    result = []
    for week, (first, opening) in enumerate(zip(wall[first_rows].tolist(), openings, strict=True)):
        midweek = np.datetime64(first + 2 * DAY, "us").item()
        in_america = ZoneInfo("America/New_York").dst(midweek)
        apart = in_america and not ZoneInfo("Europe/London").dst(midweek)
        result.append(opening - HOUR if apart and loses_hour and opening == DAY else opening)
        if week == len(last_bars) or opening == UNKNOWN:
            continue
        span = (last_bars[week] - SUNDAY) % WEEK - opening
        if not apart:
            ordinary_spans.append(span)
        elif ordinary_spans:
            lost = max(ordinary_spans, key=ordinary_spans.count) - span
            loses_hour = lost == HOUR if lost in (0, HOUR) else loses_hour
    return result


def _row_with_all_hours_seen(wall: Micros, length: int) -> int:
    """The first row by which the market has shown that it trades round the clock."""
    hours, rows = np.unique(wall // HOUR % 24, return_index=True)
    first_seen = np.full(24, len(wall))
    for later in range(max(length // HOUR, 1)):
        np.minimum.at(first_seen, (hours + later) % 24, rows)
    return int(np.sort(first_seen)[MIN_HOURS_A_DAY - 1])
