"""Other symbols' closes, as they were known when each bar of a series closed."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .dates import Moment, instants_of
from .forming import LastBar, closed_bars, to_utc
from .leads import find_lead
from .lengths import bar_length
from .zones import agree, stated_clock

DAY = pd.Timedelta(days=1)
MAX_SILENCE = pd.Timedelta(days=5)  # a long weekend; after that and a bar, a close is unknown
USUAL_WEEKS = 5


def known_closes(
    bars: pd.DataFrame,
    other: pd.DataFrame,
    same_clock: bool = False,
    how_to_vouch: str = "pass same_clock=True",
) -> NDArray[np.float64]:
    """For each bar, the latest close of `other` that is no later than its own; NaN if none is near.

    Args:
        bars: The series that reads the other.
        other: A related one, with bars of any length.
        same_clock: Whether the caller vouches that times without a zone are on one clock.
        how_to_vouch: Ends the error for a series that seems to be on another.
    """
    index = pd.DatetimeIndex(bars.index)
    other_index = pd.DatetimeIndex(other.index)
    check_same_clock(bars, other)
    length = bar_length(index)
    latest, silence = _latest_closed(index, other_index)
    lengths = length, bar_length(other_index)
    limit = MAX_SILENCE + max(lengths)
    known = (latest >= 0) & (silence <= limit.to_timedelta64())
    closes = np.where(known, other["close"].to_numpy()[latest], np.nan)
    if not known.any():
        raise ValueError(
            f"it runs from {other_index[0]} to {other_index[-1]}, "
            f"and the bars from {index[0]} to {index[-1]}; export it for the same period"
        )
    may_be_behind = not same_clock and index.tz is None and length < DAY
    if may_be_behind and (lead := find_lead(bars["close"][known], closes[known], *lengths)):
        raise ValueError(
            f"its moves foretell those of the bars {lead} later, as they would if its clock were "
            f"behind theirs. Put both on one clock; if they are, {how_to_vouch}"
        )
    return closes


def closed_beside(
    bars: pd.DataFrame,
    other: pd.DataFrame,
    timezone: str | None,
    last_bar: LastBar | None,
    now: Moment | None = None,
) -> pd.DataFrame:
    """`other` without a forming last bar, as by `closed_bars`, if the closed `bars` may read it."""
    if other.index[-1] >= bars.index[-1] + bar_length(bars.index):
        return other
    return closed_bars(other, timezone, last_bar, now)


def lags_behind(bars: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Whether `other` ends without a bar that, by the last weeks, should have closed by now."""
    index = pd.DatetimeIndex(bars.index)
    latest, silence = _latest_closed(index, pd.DatetimeIndex(other.index))
    if latest[-1] < len(other) - 1:
        return False
    wall = index.tz_localize(None)
    since = (wall[-1] - wall)[:-1]
    for period in (7 * DAY, DAY, bar_length(index)):
        usual = silence[:-1][(since % period == pd.Timedelta(0)) & (latest[:-1] >= 0)]
        if len(usual):
            return bool(silence[-1] > usual[-USUAL_WEEKS:].max())
    return False


def _latest_closed(
    index: pd.DatetimeIndex, other: pd.DatetimeIndex
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """For each bar, the last of the `other` bars that it can know, or -1, and the time since."""
    length = bar_length(index)
    # A date does not tell when a market closes: Tokyo's day ends before New York's begins. So a
    # daily or longer bar knows only what had ended when it began.
    starts = instants_of(index)
    known_at = instants_of(index + length if length < DAY else index).copy()
    # A short bar, such as a week's first, has closed when the next begins.
    is_short = (starts[:-1] < starts[1:]) & (starts[1:] < known_at[:-1])
    known_at[:-1][is_short] = starts[1:][is_short]
    ends = np.maximum.accumulate(instants_of(other + _at_most(bar_length(other))))
    latest = np.searchsorted(ends, known_at, side="right") - 1
    return latest, known_at - ends[latest]


def _at_most(length: pd.Timedelta) -> pd.Timedelta:
    """`bar_length` counts a month as 30 days."""
    return length * 31 / 30 if length >= 28 * DAY else length


def check_same_clock(bars: pd.DataFrame, other: pd.DataFrame) -> None:
    """Refuse an `other` series whose zone or UTC offset shows another clock."""
    zoned = [pd.DatetimeIndex(frame.index).tz is not None for frame in (bars, other)]
    if all(zoned):
        return
    if any(zoned):
        raise ValueError("only one of it and the bars has a time zone; give both one, or neither")
    own, others = stated_clock(bars), stated_clock(other)
    if not own or not others:
        return
    # A file's offsets name its clock only for its own period.
    spans = [[to_utc(frame, frame.index[at]) for at in (0, -1)] for frame in (bars, other)]
    starts, ends = zip(*spans, strict=True)
    first, last = sorted((max(starts), min(ends)))  # of their overlap, or of the gap between them
    if not agree(own, others, first, last):
        raise ValueError("its times have another UTC offset than the bars'; put both on one clock")
