"""The times of an index, and choosing bars by them."""

import re
from datetime import date, datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Moment = str | date | np.datetime64


def instants_of(index: pd.DatetimeIndex) -> NDArray[np.datetime64]:
    """The index as plain datetime64, not copied: in UTC if it has a zone."""
    return np.asarray(index, f"M8[{index.unit}]")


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
    first = None if start is None else _span(start, index)[0]
    last = None if end is None else _span(end, index)[1]
    if first is not None and last is not None and first > last:
        raise ValueError(f"the start, {start}, is after the end, {end}; swap them")
    if first is not None:
        chosen &= wall >= first
    if last is not None:
        chosen &= wall <= last
    return bars[chosen]


def _span(moment: Moment, index: pd.DatetimeIndex) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and the last wall-clock time that `moment` covers."""
    text = str(moment).strip()
    try:
        # The year must come first: 01/02/2024 is January to some users and February to others.
        if not isinstance(moment, datetime) and re.fullmatch(r"\d{4}([-./]\d\d?){0,2}|\d{8}", text):
            whole = pd.Period(re.sub("[./]", "-", text))
            return whole.start_time, whole.end_time
        if re.match(r"\d{4}[-./]", text):
            exact = pd.Timestamp(text)
            if exact.tz and index.tz:
                exact = exact.tz_convert(index.tz)
            exact = exact.tz_localize(None)
            return exact, exact
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a date; write it like 2024-01-31")
