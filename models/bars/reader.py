"""Checked bars from files, DataFrames and arrays."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .checks import check_file_values, check_values
from .columns import BARS, COLUMNS
from .dates import instants_of
from .metadata import KEY, Metadata, counted, last_time, metadata, with_metadata
from .numbers import Decimal
from .ordering import in_order, note_clock_changes, undo_clock_changes
from .schema import EXTRA, Columns, Schema, spelling
from .sources import FilePath, frame_table, match_frame, opened
from .splits import Splits, marked_splits, parse_splits
from .table import Table
from .times import DateOrder, Times, pop_times
from .zones import name_clock, stated_clock, with_clock

CLEAN_LAYOUTS = {COLUMNS, COLUMNS[:5], COLUMNS[:6], (*COLUMNS[:5], "spread")}
WITH_EXTRA = replace(BARS, extra=True)
UTC_TITLE = re.compile(r"(gmt|utc)(?!\s*[-+]?\s*\d)", re.IGNORECASE)  # Dukascopy's "Gmt time"


def read_bars(
    path: FilePath,
    *,
    date_order: DateOrder | None = None,
    decimal: Decimal | None = None,
    columns: Columns | None = None,
    splits: Splits | None = None,
    real_jumps: bool = False,
    adjust: bool = True,
    extra: bool = False,
) -> pd.DataFrame:
    """The bars of a text, xlsx, JSON, Parquet or Feather file, oldest first and as written.

    The index holds the file's wall clock, without a zone. The columns are float64 `open high low
    close volume`, plus `amount` and `spread` where the file has them. What the file says of splits
    and of its clock stays with the frame, for `usable_bars` and `closed_bars`.

    Args:
        path: The file, as its vendor exports it.
        date_order: "dmy" or "mdy", if the file does not show which comes first in 01/02/2024.
        decimal: "point" or "comma", if the file does not show what marks decimals.
        columns: The header's name for columns that are not recognised, as `{"close": "Slut"}`, or
            all columns in order, as `["time", "open", "high", "low", "close", "-", "volume"]`.
        splits: The new shares for each old one, by the first day at the new prices, as
            `{"2020-08-31": 4}` or `"1:10"`. A ratio of 1 says that the day's jump was real.
        real_jumps: Take every jump that nothing explains for a real move.
        adjust: If false, `usable_bars` leaves these bars as they are.
        extra: Keep the other columns that hold numbers too, under their titles. An empty cell is
            NaN there, and an unreadable one infinite.

    Raises:
        ValueError: The file is faulty. The message names the line and the cause.
    """
    schema = replace(BARS.with_columns(columns), extra=extra)
    choices = _choices(splits, real_jumps, adjust)
    saved = Path(path).expanduser().stat().st_mtime
    with opened(path, schema, date_order, decimal) as source:
        if isinstance(source, pd.DataFrame):
            source.attrs.pop(KEY, None)  # that was about another file
            bars = _without_zone(
                _from_frame(source, schema, check_file_values, date_order, decimal)
            )
        else:
            bars = _checked(source, pop_times(source, date_order), check_file_values)
    return with_metadata(bars, **choices | Metadata(last_time=last_time(bars), saved=saved))


def as_bars(
    data: pd.DataFrame | NDArray[Any],
    *,
    date_order: DateOrder | None = None,
    splits: Splits | None = None,
    real_jumps: bool = False,
    adjust: bool = True,
    extra: bool = False,
) -> pd.DataFrame:
    """Bars as `read_bars` gives them, from a DataFrame or a `copy_rates` array.

    A time zone is kept. Clean bars are checked and returned as they are, not copied.

    Args:
        data: The bars, with their times in the index or in a column. It is never changed.
        date_order: As for `read_bars`.
        splits: Likewise.
        real_jumps: Likewise.
        adjust: Likewise.
        extra: Likewise.
    """
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = pd.DataFrame(data)
    if not isinstance(data, pd.DataFrame):
        raise ValueError(
            "bars must be a DataFrame or an array with named fields, "
            f"not a plain {type(data).__name__}; read_bars reads a file"
        )
    schema = WITH_EXTRA if extra else BARS
    bars = data if _is_clean(data) else _from_frame(data, schema, check_values, date_order)
    choices = _choices(splits, real_jumps, adjust)
    return with_metadata(bars, **choices) if choices else bars


def _choices(splits: Splits | None, real_jumps: bool, adjust: bool) -> Metadata:
    """Those that differ from the defaults, so that earlier choices stay."""
    choices = Metadata()
    if splits:
        choices["given_splits"] = parse_splits(splits)
    if real_jumps:
        choices["real_jumps"] = True
    if not adjust:
        choices["adjust"] = False
    return choices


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
    rising = stamps[0] != pd.NaT.value and (stamps[1:] > stamps[:-1]).all()
    return bool(
        rising
        and np.isfinite(values).all()
        and (values[1] >= values[2]).all()
        and values[4].min() >= 0
    )


def _from_frame(
    frame: pd.DataFrame,
    schema: Schema,
    check: Callable[[Table], None],
    date_order: DateOrder | None,
    decimal: Decimal | None = None,
) -> pd.DataFrame:
    extra_before = dict.fromkeys(metadata(frame).get("extra", ()), "")
    found = match_frame(frame.rename(columns=extra_before) if extra_before else frame, schema)
    dated = frame.index if isinstance(frame.index, pd.DatetimeIndex) else None
    if dated is None and "time" not in found and "date" not in found:
        unnamed_numbers = frame.index.name is None and frame.index.dtype.kind in "iuf"
        if unnamed_numbers and not (np.asarray(frame.index) > 1e7).any():
            raise ValueError(
                "the bars have no times; give them a DatetimeIndex or a column called time"
            )
        frame = frame.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame
        levels = frame.index.nlevels
        frame = frame.reset_index(allow_duplicates=True)
        named = BARS.match(frame.columns.get_level_values(0)[:levels].tolist())
        found = {"time": 0} | named | {name: at + levels for name, at in found.items()}
    if dated is None:
        column = frame.iloc[:, found.get("time", found.get("date", 0))]
        if column.dtype.kind == "M":
            dated = pd.DatetimeIndex(column)
    extra = schema.extra_columns(frame.columns.get_level_values(0).tolist(), found)
    if dated is not None:
        found = {name: position for name, position in found.items() if name not in BARS.times}

    table = frame_table(frame, found, BARS, decimal)
    for name, position in extra.items():
        if (column := frame.iloc[:, position]).dtype.kind in "fiub":
            table.columns[name] = column.to_numpy(np.float64, na_value=np.nan)
    if dated is None or not len(dated):
        times = pop_times(table, date_order)
    else:
        stamps = instants_of(dated)
        table.refuse(np.isnat(stamps), "the time is missing (NaT); fill it in or delete the row")
        years = stamps.astype("M8[Y]").view(np.int64) + 1970
        table.refuse((years < 1) | (years > 9999), "the time is not a valid date; delete the row")
        times = Times(stamps, undo_clock_changes(stamps, frame))
    return _checked(table, times, check, None if dated is None else dated.tz, metadata(frame))


def _checked(
    table: Table,
    times: Times,
    check: Callable[[Table], None],
    zone: tzinfo | None = None,
    known: Metadata | None = None,
) -> pd.DataFrame:
    """The bars, with what the table says of splits and of its clock added to what was `known`."""
    known = Metadata(**known or {})
    wall = times.wall
    if zone is not None and ("split" in table.columns or "adj_close" in table.columns):
        wall = pd.DatetimeIndex(wall, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()
    if splits := marked_splits(wall, table.columns):
        known["file_splits"] = known.get("file_splits", {}) | splits
    table.columns.pop("adj_close", None)
    table.columns.pop("split", None)

    # Vendors list holidays, dividends and days to come with a date and no prices.
    priced = ~np.logical_and.reduce([np.isnan(table.columns[name]) for name in BARS.prices])
    if priced.any() and not priced.all():
        table = table.take(priced)
        times = times._replace(wall=times.wall[priced], instant=times.instant[priced])
        note = f"Left out {counted(int((~priced).sum()), 'row')} with a date and no prices."
        known["notes"] = [*known.get("notes", ()), note]
    extra = {name: table.columns.pop(name) for name in list(table.columns) if name[0] == EXTRA}
    extra = {name: values for name, values in extra.items() if np.isfinite(values).any()}
    check(table)
    table.columns.update(extra)
    bars = in_order(table, times, [*COLUMNS, *extra], zone)
    known.pop("extra", None)
    if extra:
        known["extra"] = [name.removeprefix(EXTRA) for name in extra]
        bars = bars.rename(columns=dict(zip(extra, known["extra"], strict=True)))
    if timezone := stated_timezone(table, times):
        known |= Metadata(last_time=last_time(bars), timezone=timezone)
    if table.digits is not None:
        known["digits"] = table.digits
    if known:
        bars.attrs[KEY] = known
    return bars


def stated_timezone(table: Table, times: Times) -> str:
    """The bars' clock, where the table shows it."""
    if times.source == "offset":
        return name_clock(times.wall, times.instant)
    # MetaTrader's epochs count on the broker's clock.
    from_metatrader = "spread" in table.columns or "tick" in spelling(table.titles.get("volume"))
    if times.source == "epoch":
        return "" if from_metatrader else "UTC"
    titles = (table.titles.get(name, "") for name in BARS.times)
    return "UTC" if any(map(UTC_TITLE.search, titles)) else ""


def _without_zone(bars: pd.DataFrame) -> pd.DataFrame:
    if pd.DatetimeIndex(bars.index).tz is not None:
        bars = with_clock(bars, stated_clock(bars))
    return note_clock_changes(bars.tz_localize(None))
