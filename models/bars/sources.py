"""Files and DataFrames as tables."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .containers import load
from .delimited import find_layout, has_table, read_text
from .files import Text
from .numbers import Decimal, decimal_mark, to_numbers
from .schema import Schema
from .table import Table
from .times import DateOrder

FilePath = str | PathLike[str]
# The part of a longer report that holds the table, and that table's kind.
FindSection = Callable[[Text], tuple[Text, Schema] | None]

MAX_CELL_CHARACTERS = 64  # more than any time or number has


@contextmanager
def opened(
    path: FilePath,
    schema: Schema,
    date_order: DateOrder | None,
    decimal: Decimal | None,
    find_section: FindSection | None = None,
) -> Iterator[Table | pd.DataFrame]:
    """A file's table, or its frame if it stores one. Errors in the block get the file's name."""
    if date_order not in (None, "dmy", "mdy"):
        raise ValueError(f"date_order must be 'dmy' or 'mdy', not {date_order!r}")
    if decimal not in (None, "point", "comma"):
        raise ValueError(f"decimal must be 'point' or 'comma', not {decimal!r}")
    try:
        check_head = None if find_section else lambda head: find_layout(head, schema)
        contents = load(Path(path).expanduser(), decimal, check_head)
        if isinstance(contents, pd.DataFrame):
            yield contents
        else:
            sheets = [(find_section and find_section(text)) or (text, schema) for text in contents]
            yield read_text(*_sheet_with_table(sheets), decimal)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _sheet_with_table(sheets: list[tuple[Text, Schema]]) -> tuple[Text, Schema]:
    """The one sheet that holds a table, or else the longest, whose fault is then named."""
    if len(sheets) == 1:
        return sheets[0]
    tables = [sheet for sheet in sheets if has_table(*sheet)]
    if len(tables) > 1:
        raise ValueError(f"{len(tables)} sheets hold such a table; save the one you want by itself")
    return max(tables or sheets, key=lambda sheet: len(sheet[0].contents))


def match_frame(frame: pd.DataFrame, schema: Schema) -> dict[str, int]:
    """The position of each of the schema's columns. yfinance names them on one of two levels."""
    levels = [
        frame.columns.get_level_values(level).tolist() for level in range(frame.columns.nlevels)
    ]
    found = max(map(schema.match, levels), key=len)
    if schema.missing(found):
        raise ValueError(f"among {levels[0][:20]} there is {schema.complaint(found)}")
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
            columns[name] = np.array([cell.encode() for cell in _cells(column)], bytes)
    titles = {name: str(series[position].name) for name, position in found.items()}
    return Table(columns, np.arange(len(frame)), look_up, titles)


def _cells(column: "pd.Series[Any]") -> list[str]:
    cells = np.where(column.isna(), "", column.to_numpy(object)).tolist()
    texts = (str(cell)[: MAX_CELL_CHARACTERS + 1] for cell in cells)
    return [text.strip() if len(text) <= MAX_CELL_CHARACTERS else f"{text}..." for text in texts]


def _numbers(name: str, column: "pd.Series[Any]", decimal: Decimal | None) -> NDArray[np.float64]:
    if column.dtype.kind in "fiu":
        return column.to_numpy(np.float64)
    cells = _cells(column)
    decimal = decimal or decimal_mark(cells[:1000], [])
    if decimal is None:
        raise ValueError(
            f"the commas in column {name} may mark decimals or thousands; convert it to numbers"
        )
    return to_numbers(np.array(cells, object), decimal)
