"""The times of an index, and choosing bars by them.

Calendar arithmetic is in int64 microseconds. Weeks run from Sunday to Saturday, so that clocks
change between them.
"""

import re
from datetime import date, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Moment = str | date | np.datetime64
Micros = NDArray[np.int64]

SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
SUNDAY = 3 * DAY  # the first one of 1970
# One zone for each rule of daylight saving that an exchange or a broker's server follows.
SEASONAL_ZONES = (
    "America/New_York",
    "Europe/London",
    "Australia/Sydney",
    "Pacific/Auckland",
    "America/Sao_Paulo",
    "America/Santiago",
    "America/Mexico_City",
    "Asia/Jerusalem",
    "Africa/Cairo",
)


def instants_of(index: pd.DatetimeIndex) -> NDArray[np.datetime64]:
    """The index as plain datetime64, not copied: in UTC if it has a zone."""
    ticks: NDArray[np.int64] = index.asi8
    return ticks.view(f"M8[{index.unit}]")


def as_micros(times: NDArray[Any]) -> Micros:
    if np.isnat(times).any():
        raise ValueError("a time is missing (NaT); fill it in or delete the bar")
    return times.astype("M8[us]", copy=False).view(np.int64)


def wall_micros(index: pd.DatetimeIndex, last: int = 0) -> Micros:
    """What the clock showed at the `last` times of the index, or at all of them."""
    if index.tz is None:
        return as_micros(instants_of(index)[-last:])
    return as_micros(index[-last:].tz_localize(None).to_numpy())


def describe_time(micros: int) -> str:
    """Such as 2024-01-31 13:00, or the date alone at midnight."""
    text = str(np.datetime64(int(micros), "us").astype("M8[s]")).replace("T", " ")
    return text.removesuffix(":00").removesuffix(" 00:00")


def clocks_changed(since: int, until: int) -> bool:
    """Whether daylight saving began or ended anywhere between two weeks' openings."""
    # On some clocks a week opens before the Sunday on which others change is over.
    days = np.array([since + DAY, until + DAY], "M8[us]").tolist()
    return any(len({ZoneInfo(zone).utcoffset(day) for day in days}) > 1 for zone in SEASONAL_ZONES)


def period(
    bars: pd.DataFrame, start: Moment | None = None, end: Moment | None = None
) -> pd.DataFrame:
    """The bars from `start` to `end`, both included, by the bars' own clock.

    A date includes its whole day, "2024-01" its month and "2024" its year. The result may be empty.

    Args:
        bars: Any frame with a DatetimeIndex.
        start: The first time to keep, with the year first. None keeps the oldest bars.
        end: The last time to keep, likewise.
    """
    index = pd.DatetimeIndex(bars.index)
    chosen = np.ones(len(index), bool)
    wall = index.tz_localize(None)
    first = None if start is None else span_of(start, index.tz)[0]
    last = None if end is None else span_of(end, index.tz)[1]
    if first is not None and last is not None and first > last:
        raise ValueError(f"the start, {start}, is after the end, {end}; swap them")
    if first is not None:
        chosen &= wall >= first
    if last is not None:
        chosen &= wall <= last
    return bars[chosen]


def span_of(moment: Moment, zone: tzinfo | None = None) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and the last wall-clock time that `moment` covers."""
    text = str(moment).strip()
    try:
        # The year must come first: 01/02/2024 is January to some users and February to others.
        if not isinstance(moment, datetime) and re.fullmatch(r"\d{4}([-./]\d\d?){0,2}|\d{8}", text):
            whole = pd.Period(re.sub("[./]", "-", text))
            return whole.start_time, whole.end_time
        if re.match(r"\d{4}[-./]", text):
            exact = pd.Timestamp(text)
            if exact.tz and zone:
                exact = exact.tz_convert(zone)
            exact = exact.tz_localize(None)
            return exact, exact
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a date; write it like 2024-01-31")
