"""Names the clock that a file's UTC offsets show, and puts bars on another."""

import re
from collections.abc import Iterator
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .dates import Moment, instants_of
from .forming import parse_timezone
from .metadata import about_last_bar, last_time, metadata, with_metadata
from .ordering import CLOCK_CHANGES, note_clock_changes

# Many zones share their rules. These are tried first, for their familiar names.
USUAL_ZONES = ("America/New_York", "Europe/London", "Europe/Berlin", "Europe/Athens", "broker")
MAX_SEASON = pd.Timedelta(days=245)  # of summer time
MAX_ROWS = 400  # that a zone is tried on: those around a century of changes


def name_clock(wall: NDArray[np.datetime64], instants: NDArray[np.datetime64]) -> str:
    """The clock that showed `wall` at these `instants`, or at most of the latest if none did."""
    order = np.argsort(instants, kind="stable")
    offsets = (wall - instants)[order]
    ahead = pd.Timedelta(offsets[-1])
    hours, minutes = divmod(abs(ahead) // pd.Timedelta(minutes=1), 60)
    best = f"UTC{'-' if ahead < pd.Timedelta(0) else '+'}{hours:02}:{minutes:02}"
    changes = np.flatnonzero(offsets[1:] != offsets[:-1])
    if not len(changes):
        return best if ahead else "UTC"
    rows = order[np.unique([0, *changes, *(changes + 1), len(order) - 1])][::-1][:MAX_ROWS]
    moments = pd.DatetimeIndex(instants[rows], tz="UTC")
    most = 0
    for name in _names(best):
        fitting = int(np.cumprod(_wall(moments, name) == wall[rows]).sum())
        if fitting == len(rows):
            return name
        if fitting > most:
            best, most = name, fitting
    return best


def seasonal_zones(clock: str, first: Moment, last: Moment) -> Iterator[str]:
    """The zones with summer time that a file of one offset, `clock`, may have been written in.

    Args:
        clock: As `name_clock` gave it.
        first: The file's first time.
        last: Its last.
    """
    is_offset = re.fullmatch(r"UTC([-+]\d\d:\d\d)?", clock)
    if not is_offset or pd.Timestamp(last) - pd.Timestamp(first) > MAX_SEASON:
        return
    year = pd.date_range(last, periods=12, freq="30D", tz="UTC")
    for name in _names(clock):
        if agree(name, clock, first, last) and not _wall(year, name).equals(_wall(year, clock)):
            yield name


def agree(one: str, other: str, first: Moment, last: Moment) -> bool:
    """Whether two clocks showed the same time in every week from `first` to `last`."""
    start, end = (pd.Timestamp(time).tz_localize(None) for time in (first, last))
    weeks = pd.date_range(start, end, periods=(end - start).days // 7 + 2, tz="UTC")
    return _wall(weeks, one).equals(_wall(weeks, other))


def stated_clock(bars: pd.DataFrame) -> str | None:
    """The clock that the bars' file or their index states, as `parse_timezone` reads it."""
    if stated := about_last_bar(bars).get("timezone"):
        return stated
    index = pd.DatetimeIndex(bars.index)
    if index.tz is None:
        return None
    name: str | None = getattr(index.tz, "key", None)
    return name or name_clock(index.tz_localize(None).to_numpy(), instants_of(index))


def with_clock(bars: pd.DataFrame, timezone: str | None) -> pd.DataFrame:
    """The same bars, known to be on that clock. None changes nothing."""
    if timezone is None:
        return bars
    parse_timezone(timezone)
    return with_metadata(bars, last_time=last_time(bars), timezone=timezone)


def first_bars(bars: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` bars, which unlike a slice still state their clock."""
    return with_clock(bars.iloc[:count], stated_clock(bars) if count else None)


def converted(bars: pd.DataFrame, source: str, target: str) -> pd.DataFrame:
    """`bars` with times on the clock `target`, less any at a time that `source` never showed."""
    times = converted_times(pd.DatetimeIndex(bars.index), source, target)
    moved = bars.set_axis(times)[times.notna()]
    moved.attrs.pop(CLOCK_CHANGES, None)
    if splits := metadata(bars).get("applied_splits"):
        firsts = converted_times(pd.DatetimeIndex(list(splits)), source, target).astype(str)
        moved = with_metadata(moved, applied_splits=dict(zip(firsts, splits.values(), strict=True)))
    return with_clock(note_clock_changes(moved), target)


def converted_times(times: pd.DatetimeIndex, source: str, target: str) -> pd.DatetimeIndex:
    """`times` on the clock `target`, or NaT where `source` never showed them."""
    zone, ahead = parse_timezone(source)
    local = times.tz_localize(None) - ahead
    # Of the hour that autumn repeats, the first is in summer time.
    is_summer = local.to_numpy() >= np.maximum.accumulate(local.to_numpy())
    is_summer &= ~local.duplicated()
    moments = local.tz_localize(zone, ambiguous=is_summer, nonexistent="NaT")
    return _wall(moments, target).as_unit(times.unit)


def _wall(moments: pd.DatetimeIndex, clock: str) -> pd.DatetimeIndex:
    zone, ahead = parse_timezone(clock)
    return moments.tz_convert(zone).tz_localize(None) + ahead


def _names(first: str) -> Iterator[str]:
    yield from (first, *USUAL_ZONES)
    # Antarctica/Troll is on UTC in winter and on UTC+2 in summer, so it would fit too much.
    yield from sorted(name for name in available_timezones() - {"Antarctica/Troll"} if "/" in name)
