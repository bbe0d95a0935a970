"""Puts rows in order of time, through repeated rows and the hour that autumn repeats."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .dates import instants_of
from .table import Mask, Table
from .times import Times

# The key in `DataFrame.attrs` of the times to which a file's clock was set back, so that
# `as_bars` accepts the repeat.
CLOCK_CHANGES = "clock_changes"
HOUR = np.timedelta64(1, "h")


def in_order(
    table: Table, times: Times, names: Sequence[str], zone: tzinfo | None = None, noun: str = "bar"
) -> pd.DataFrame:
    """The frame, oldest first and without repeated rows. With a `zone`, the times are in UTC."""
    wall, instant, _ = times
    if not (instant[1:] > instant[:-1]).all():
        order = np.argsort(instant, kind="stable")
        table = table.take(order)
        wall = wall[order]
        instant = instant[order]
        repeats = np.append(False, instant[1:] == instant[:-1])
        if repeats.any():
            _refuse_conflicts(table, wall, repeats, noun)
            table = table.take(~repeats)
            wall = wall[~repeats]

    names = [name for name in names if name in table.columns]
    index = pd.DatetimeIndex(wall, name="time")
    if zone is not None:
        index = index.tz_localize("UTC").tz_convert(zone)
    values = np.stack([table.columns[name] for name in names])
    return note_clock_changes(pd.DataFrame(values.T, index=index, columns=names, copy=False))


def _refuse_conflicts(table: Table, wall: NDArray[np.datetime64], repeats: Mask, noun: str) -> None:
    # An extra column may be empty, and NaN differs from itself.
    pairs = [(values[1:], values[:-1]) for values in table.columns.values()]
    differs = np.any([(a != b) & ((a == a) | (b == b)) for a, b in pairs], axis=0)
    conflicts = repeats & np.append(False, differs)
    if conflicts.any():
        row = int(conflicts.argmax())
        table.refuse(
            conflicts,
            f"a different {noun} has the same time, {pd.Timestamp(wall[row])}, "
            f"at {table.place(row - 1)}; delete one, keep to one instrument, "
            "or give the times UTC offsets if the clock changed",
        )


def note_clock_changes(bars: pd.DataFrame) -> pd.DataFrame:
    times = instants_of(pd.DatetimeIndex(bars.index))
    if len(set_back := times[1:][times[1:] <= times[:-1]]):
        bars.attrs[CLOCK_CHANGES] = set_back.astype(str).tolist()
    return bars


def undo_clock_changes(
    times: NDArray[np.datetime64], frame: pd.DataFrame
) -> NDArray[np.datetime64]:
    """Times that keep rising through the repeated hours that `read_bars` noted."""
    if not (changes := frame.attrs.get(CLOCK_CHANGES)):
        return times
    steps = np.diff(times)
    set_back = np.flatnonzero((steps <= np.timedelta64(0, "h")) & (steps > -HOUR)) + 1
    since_change = times[set_back, None] - np.array(changes, times.dtype)
    noted = np.zeros(len(times), np.int64)
    noted[set_back] = (np.abs(since_change) < HOUR).any(axis=1)
    return times + np.cumsum(noted) * HOUR
