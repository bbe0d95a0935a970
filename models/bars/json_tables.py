"""The table in a JSON file: rows as lists or objects, or columns, as exchanges and pandas write."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from .files import Text, check_size, one_line, text_of_rows
from .numbers import Decimal, write_number

MAX_DEPTH = 4  # of the objects that wrap a table
MAX_VALUES = 30_000_000  # each becomes a Python object
MAX_LISTS = 5_000_000  # and these are larger ones

Rows = Iterable[Iterable[Any]]
# A header, which is empty for plain lists, and the rows.
Found = tuple[list[Any], Rows]


def read_json(contents: bytes, decimal: Decimal | None) -> Text:
    lists = contents.count(b"[") + contents.count(b"{")
    if lists > MAX_LISTS or contents.count(b",") > MAX_VALUES:
        raise ValueError(
            f"the JSON exceeds the limit of {MAX_LISTS:,} rows or {MAX_VALUES:,} values; "
            "export a shorter period, or save it as CSV"
        )
    try:
        found = _find_table(_parse(contents), MAX_DEPTH)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"the JSON is damaged ({error}); export it again") from None
    if found is None:
        raise ValueError("no table found in this JSON; it needs a list of rows, or of columns")
    header, rows = found
    check_size(columns=len(header))
    cells = ([_cell(value, decimal) for value in row] for row in chain([header], rows))
    return text_of_rows(cells, "row", offset=-1)


def _parse(contents: bytes) -> Any:
    try:
        return json.loads(contents)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    return [json.loads(line) for line in contents.splitlines() if line.strip()]  # JSON Lines


def _cell(value: Any, decimal: Decimal | None) -> str:
    if isinstance(value, float):
        return write_number(value, decimal)
    if value is None:
        return ""
    return "..." if isinstance(value, list | dict) else one_line(str(value))


def _find_table(value: Any, depth: int) -> Found | None:
    if isinstance(value, list):
        return _from_rows(value)
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(value.get("columns"), list) and (found := _from_split(value)):
        return found
    if found := _from_columns(value) or _from_keyed(value):
        return found
    # Services wrap the table in an object with a status or a description.
    inner = (_find_table(part, depth - 1) for part in value.values()) if depth else ()
    tables = list(islice(filter(None, inner), 2))
    if len(tables) > 1:
        raise ValueError("the JSON holds several tables; keep one instrument's")
    return tables[0] if tables else None


def _from_rows(rows: list[Any]) -> Found | None:
    if rows and all(isinstance(row, list) for row in rows):
        check_size(columns=max(map(len, rows)))
        return ([], rows) if len(rows[0]) >= 4 else None
    if rows and all(isinstance(row, dict) for row in rows):
        header = list(dict.fromkeys(chain.from_iterable(rows)))
        check_size(rows=len(rows), columns=len(header))
        return (header, (map(row.get, header) for row in rows)) if len(header) >= 4 else None
    return None


def _from_split(value: dict[str, Any]) -> Found | None:
    """Names under "columns", rows under "data" and perhaps their times under "index"."""
    rows = value.get("data")
    index = value.get("index")
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        return None
    check_size(columns=max(map(len, rows), default=0))
    if isinstance(index, list) and len(index) == len(rows):
        return _with_index(value["columns"], index, rows)
    return value["columns"], rows


def _from_columns(value: dict[str, Any]) -> Found | None:
    """A list of plain values for each column."""
    columns = {
        name: cells
        for name, cells in value.items()
        if isinstance(cells, list) and cells and not isinstance(cells[0], list | dict)
    }
    if len(columns) < 4:
        return None
    if len({len(cells) for cells in columns.values()}) > 1:
        raise ValueError("the JSON's columns differ in length; export it again")
    return list(columns), zip(*columns.values(), strict=True)


def _from_keyed(value: dict[str, Any]) -> Found | None:
    """An object for each row under its time, or for each column with the times as keys."""
    parts = list(value.values())
    if not all(isinstance(part, dict) and part for part in parts):
        return None
    if any(isinstance(cell, list | dict) for part in parts for cell in part.values()):
        return None
    inner = list(dict.fromkeys(chain.from_iterable(parts)))
    if next(iter(value))[:1].isdigit():
        check_size(rows=len(value), columns=len(inner))
        return _with_index(inner, value, (map(part.get, inner) for part in parts))
    if len(value) < 4:
        return None
    check_size(rows=len(inner), columns=len(value))
    return _with_index(list(value), inner, ([part.get(key) for part in parts] for key in inner))


def _with_index(header: list[Any], index: Iterable[Any], rows: Rows) -> Found:
    """The index comes first, where a table without a time column has its times."""
    joined: Iterator[list[Any]] = ([key, *row] for key, row in zip(index, rows, strict=True))
    return ["index", *header], joined
