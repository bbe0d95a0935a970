"""Files and DataFrames as tables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .columns import Schema
from .delimited import read_text
from .files import load
from .numbers import Decimal, decimal_mark, to_numbers
from .table import Table
from .times import DateOrder

FilePath = str | PathLike[str]


@contextmanager
def opened(
    path: FilePath, schema: Schema, date_order: DateOrder | None, decimal: Decimal | None
) -> Iterator[Table | pd.DataFrame]:
    """A text file's table or a Parquet file's frame. Errors in the block get the file's name."""
    if date_order not in (None, "dmy", "mdy"):
        raise ValueError(f"date_order must be 'dmy' or 'mdy', not {date_order!r}")
    if decimal not in (None, "point", "comma"):
        raise ValueError(f"decimal must be 'point' or 'comma', not {decimal!r}")
    try:
        contents = load(Path(path).expanduser())
        yield read_text(contents, schema, decimal) if isinstance(contents, bytes) else contents
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def match_frame(frame: pd.DataFrame, schema: Schema) -> dict[str, int]:
    """The position of each of the schema's columns. yfinance names them on one of two levels."""
    levels = [
        frame.columns.get_level_values(level).tolist() for level in range(frame.columns.nlevels)
    ]
    found = max(map(schema.match, levels), key=len)
    if missing := schema.missing(found):
        raise ValueError(
            f"there is no column for {' or '.join(missing)} among {levels[0][:20]}; "
            "add or rename it"
        )
    return found


def frame_table(
    frame: pd.DataFrame, found: Mapping[str, int], schema: Schema, decimal: Decimal | None
) -> Table:
    """The columns at the positions `found`. Times with a zone become their wall clock."""
    series = [column for _, column in frame.items()]

    def look_up(row: int) -> tuple[str, Mapping[str, str]]:
        label = "" if frame.index[row : row + 1].tolist() == [row] else f" ({frame.index[row]})"
        return f"row {row}{label}", {
            name: str(series[position].iloc[row]) for name, position in found.items()
        }

    columns: dict[str, NDArray[Any]] = {}
    for name, position in found.items():
        column = series[position]
        if schema.holds_numbers(name):
            columns[name] = _numbers(name, column, decimal)
        elif name in schema.times and column.dtype.kind == "M":
            columns[name] = pd.DatetimeIndex(column).tz_localize(None).to_numpy()
        elif name in schema.times and column.dtype.kind in "fiu":
            columns[name] = column.to_numpy()
        else:
            text = np.where(column.isna(), "", column.to_numpy(object)).astype(str)
            columns[name] = np.strings.strip(np.strings.encode(text))
    return Table(columns, np.arange(len(frame)), look_up)


def _numbers(name: str, column: "pd.Series[Any]", decimal: Decimal | None) -> NDArray[np.float64]:
    if column.dtype.kind in "fiu":
        return column.to_numpy(np.float64)
    cells = column.to_numpy(object)
    decimal = decimal or decimal_mark([str(cell) for cell in cells[:1000]], [])
    if decimal is None:
        raise ValueError(
            f"the commas in column {name} may mark decimals or thousands; convert it to numbers"
        )
    return to_numbers(cells, decimal)
