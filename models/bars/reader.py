"""Checked bars from files, DataFrames and arrays."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .columns import BARS
from .dates import instants_of
from .numbers import Decimal
from .sources import FilePath, frame_table, match_frame, opened
from .table import Mask, Table
from .times import DateOrder, Times, join_date_and_clock, parse_times

COLUMNS = ("open", "high", "low", "close", "volume", "amount", "spread")
CLEAN_LAYOUTS = {COLUMNS, COLUMNS[:5], COLUMNS[:6], (*COLUMNS[:5], "spread")}
# The key in `DataFrame.attrs` of the times to which a file's clock was set back, so that
# `as_bars` accepts the repeat.
CLOCK_CHANGES = "clock_changes"
HOUR = np.timedelta64(1, "h")


def read_bars(
    path: FilePath, *, date_order: DateOrder | None = None, decimal: Decimal | None = None
) -> pd.DataFrame:
    """The bars of a text, zip, gzip or Parquet file, oldest first.

    The index holds the file's wall clock, without a zone. The columns are float64 `open high low
    close volume`, plus `amount` and `spread` where the file has them.

    Args:
        path: The file, as its vendor exports it.
        date_order: "dmy" or "mdy", if the file does not show which comes first in 01/02/2024.
        decimal: "point" or "comma", if the file does not show what marks decimals.

    Raises:
        ValueError: The file is faulty. The message names the line and the cause.
    """
    with opened(path, BARS, date_order, decimal) as source:
        if isinstance(source, pd.DataFrame):
            return _without_zone(_from_frame(source, _check_file_values, date_order, decimal))
        times = _times(source, date_order)
        _check_file_values(source)
        return _in_order(source, times)


def as_bars(
    data: pd.DataFrame | NDArray[Any], *, date_order: DateOrder | None = None
) -> pd.DataFrame:
    """Bars as `read_bars` gives them, from a DataFrame or a `copy_rates` array.

    A time zone is kept. Clean bars are checked and returned as they are, not copied.

    Args:
        data: The bars, with their times in the index or in a column. It is never changed.
        date_order: As for `read_bars`.
    """
    if isinstance(data, pd.DataFrame):
        return data if _is_clean(data) else _from_frame(data, _check_values, date_order)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _from_frame(pd.DataFrame(data), _check_values, date_order)
    raise ValueError(
        "bars must be a DataFrame or an array with named fields, "
        f"not a plain {type(data).__name__}; read_bars reads a file"
    )


def _is_clean(frame: pd.DataFrame) -> bool:
    index = frame.index
    if not isinstance(index, pd.DatetimeIndex) or not len(index):
        return False
    if tuple(frame.columns.tolist()) not in CLEAN_LAYOUTS:
        return False
    if set(frame.dtypes.tolist()) != {np.dtype(np.float64)}:
        return False
    values = frame.to_numpy().T
    stamps = instants_of(index).view(np.int64)
    in_order = stamps[0] != pd.NaT.value and (stamps[1:] > stamps[:-1]).all()
    return bool(
        in_order
        and np.isfinite(values).all()
        and (values[1] >= values[2]).all()
        and values[4].min() >= 0
    )


def _from_frame(
    frame: pd.DataFrame,
    check: Callable[[Table], None],
    date_order: DateOrder | None,
    decimal: Decimal | None = None,
) -> pd.DataFrame:
    found = match_frame(frame, BARS)
    dated = frame.index if isinstance(frame.index, pd.DatetimeIndex) else None
    if dated is None and "time" not in found and "date" not in found:
        unnamed_numbers = frame.index.name is None and frame.index.dtype.kind in "iuf"
        if unnamed_numbers and not (np.asarray(frame.index) > 1e7).any():
            raise ValueError(
                "the bars have no times; give them a DatetimeIndex or a column called time"
            )
        frame = frame.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame
        frame = frame.reset_index(allow_duplicates=True)
        found = {"time": 0} | match_frame(frame, BARS)
    if dated is None:
        column = frame.iloc[:, found.get("time", found.get("date", 0))]
        if column.dtype.kind == "M":
            dated = pd.DatetimeIndex(column)
    if dated is not None:
        found = {name: position for name, position in found.items() if name not in BARS.times}

    table = frame_table(frame, found, BARS, decimal)
    if dated is None or not len(dated):
        times = _times(table, date_order)
    else:
        stamps = instants_of(dated)
        table.refuse(np.isnat(stamps), "the time is missing (NaT); fill it in or delete the row")
        times = Times(stamps, _undo_clock_changes(stamps, frame.attrs.get(CLOCK_CHANGES, ())))
    check(table)
    return _in_order(table, times, None if dated is None else dated.tz)


def _times(table: Table, date_order: DateOrder | None) -> Times:
    if not len(table.rows):
        raise ValueError("there are no bars")
    names = [name for name in ("date", "time") if name in table.columns]
    cells = [table.columns.pop(name) for name in names]

    def refuse(faulty: Mask, cause: str) -> None:
        table.refuse(faulty, f"the time {' '.join(f'{{{name}}}' for name in names)} {cause}")

    return parse_times(
        join_date_and_clock(*cells) if len(cells) == 2 else cells[0], date_order, refuse
    )


def _check_values(table: Table) -> None:
    columns = table.columns
    if (symbols := columns.pop("symbol", None)) is not None and (named := symbols != b"").any():
        others = named & (symbols != symbols[named.argmax()])
        table.refuse(
            others, "the symbol changes to {symbol}; keep one instrument, or delete that column"
        )
    for name in COLUMNS[4:]:
        if name in columns and np.isnan(columns[name]).all():
            del columns[name]
    columns.setdefault("volume", np.zeros(len(table.rows)))
    for name in columns:
        table.require_numbers(name)
    table.refuse(
        columns["high"] < columns["low"],
        "high {high} is under low {low}; correct or delete the row",
    )
    table.refuse(columns["volume"] < 0, "volume {volume} is negative; correct or delete the row")


def _check_file_values(table: Table) -> None:
    """A file is allowed its vendor's blanks, and is also checked for signs of a misread."""
    for name in COLUMNS[4:]:  # blank where nothing was traded or recorded
        if name not in table.columns:
            continue
        blank = np.isnan(table.columns[name])
        if blank.any() and not blank.all():
            table.columns[name] = np.where(blank, 0, table.columns[name])
    _check_values(table)
    _check_ranges(table)
    high = table.columns["high"]
    low = table.columns["low"]
    zeros = (high == 0) & (low == 0)  # how some vendors write a day without trading
    if zeros.any() and not zeros.all() and low[~zeros].min() > 0:
        table.refuse(
            zeros, "the prices are 0, and all others are above it; fill them in or delete the row"
        )


def _check_ranges(table: Table) -> None:
    """Settlements and rounding put a few opens and closes outside their bar. More is a misread."""
    high = table.columns["high"]
    low = table.columns["low"]
    for name in ("open", "close"):
        excess = np.maximum(table.columns[name] - high, low - table.columns[name])
        if (outside := excess > 0).any():
            cause = f"{name} {{{name}}} lies outside low {{low}} to high {{high}}"
            if outside.sum() > max(2, len(high) // 2):
                table.refuse(
                    outside,
                    f"{cause}, as in most rows; check the names and the order of the columns",
                )
            table.refuse(
                excess > 0.1 * np.maximum(np.abs(high), np.abs(low)),
                f"{cause}; correct or delete the row",
            )


def _in_order(table: Table, times: Times, zone: tzinfo | None = None) -> pd.DataFrame:
    """The frame, oldest first and without repeated rows. With a `zone`, the times are in UTC."""
    wall, instant = times
    if not (instant[1:] > instant[:-1]).all():
        order = np.argsort(instant, kind="stable")
        table = table.take(order)
        wall = wall[order]
        instant = instant[order]
        repeats = np.append(False, instant[1:] == instant[:-1])
        if repeats.any():
            _refuse_conflicts(table, wall, repeats)
            table = table.take(~repeats)
            wall = wall[~repeats]

    names = [name for name in COLUMNS if name in table.columns]
    index = pd.DatetimeIndex(wall, name="time")
    if zone is not None:
        index = index.tz_localize("UTC").tz_convert(zone)
    values = np.stack([table.columns[name] for name in names])
    return _note_clock_changes(pd.DataFrame(values.T, index=index, columns=names, copy=False))


def _refuse_conflicts(table: Table, wall: NDArray[np.datetime64], repeats: Mask) -> None:
    differs = np.any([values[1:] != values[:-1] for values in table.columns.values()], axis=0)
    conflicts = repeats & np.append(False, differs)
    if conflicts.any():
        row = int(conflicts.argmax())
        table.refuse(
            conflicts,
            f"a different bar has the same time, {pd.Timestamp(wall[row])}, "
            f"at {table.place(row - 1)}; delete one, keep to one instrument, "
            "or give the times UTC offsets if the clock changed",
        )


def _without_zone(bars: pd.DataFrame) -> pd.DataFrame:
    return _note_clock_changes(bars.tz_localize(None))


def _note_clock_changes(bars: pd.DataFrame) -> pd.DataFrame:
    times = instants_of(pd.DatetimeIndex(bars.index))
    if len(set_back := times[1:][times[1:] <= times[:-1]]):
        bars.attrs[CLOCK_CHANGES] = set_back.astype(str).tolist()
    return bars


def _undo_clock_changes(
    times: NDArray[np.datetime64], changes: list[str]
) -> NDArray[np.datetime64]:
    """Times that keep rising through the repeated hours that `read_bars` noted."""
    if not changes:
        return times
    steps = np.diff(times)
    set_back = np.flatnonzero((steps <= np.timedelta64(0, "h")) & (steps > -HOUR)) + 1
    since_change = times[set_back, None] - np.array(changes, times.dtype)
    noted = np.zeros(len(times), np.int64)
    noted[set_back] = (np.abs(since_change) < HOUR).any(axis=1)
    return times + np.cumsum(noted) * HOUR
