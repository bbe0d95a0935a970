"""Finds the table in a text file and has pandas read it."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .files import Text, check_size
from .numbers import Decimal, common_digits, decimal_mark, to_numbers
from .schema import Schema, kind_of
from .table import Table

SEPARATORS = "\t;|, "  # the comma and the space come last, since cells may hold them
SAMPLE_LINES = 100
SAMPLE_BYTES = 2**16
CHUNK_CELLS = 2**20  # bounds the parser's memory
# Longer than any time. Fixed-width bytes spare pandas a Python object for each cell.
TEXT_CELL = "S48"


@dataclass(frozen=True)
class Layout:
    separator: str
    positions: dict[str, int]
    header: list[str]  # empty if the file has none
    first_line: int  # of the data, counted from 0
    width: int


def read_text(source: Text, schema: Schema, decimal: Decimal | None) -> Table:
    """The schema's columns of a delimited text, without empty rows and repeats of the header."""
    text = source.contents
    head = _head(source)
    lines = [line.decode(errors="replace") for line in head]
    layout = find_layout(source, schema)
    check_size(rows=text.count(b"\n") or text.count(b"\r"), columns=layout.width)
    start = sum(map(len, head[: layout.first_line]))
    if schema.end and (end := re.compile(schema.end.encode()).search(text, start)):
        text = text[: end.start() + 1]
    ending = text[max(start, len(text) - SAMPLE_BYTES) :].decode(errors="replace")
    tail = ending.splitlines()[1:][-SAMPLE_LINES:]
    sample = [_split(line, layout.separator) for line in lines[layout.first_line :] + tail]

    def records() -> Iterator[tuple[str, list[str]]]:
        stream = TextIOWrapper(_from(text, start), encoding="utf-8", newline="")
        reader = csv.reader(stream, delimiter=layout.separator, skipinitialspace=True)
        try:
            for cells in reader:
                yield source.place(layout.first_line + reader.line_num), cells
        except csv.Error:
            place = source.place(layout.first_line + reader.line_num)
            raise ValueError(f"{place}: a cell is too long; check its quotes") from None

    def look_up(row: int) -> tuple[str, Mapping[str, str]]:
        place, cells = next(islice(records(), row, None))
        cells += [""] * layout.width
        return place, {name: cells[position] for name, position in layout.positions.items()}

    decimal = decimal or _find_decimal(source, sample, layout, schema)
    try:
        columns = _parse(_from(text, start), layout, schema, decimal)
    except pd.errors.ParserError:
        raise ValueError(_explain_parser_error(records(), layout.width)) from None
    titles = {name: layout.header[at] for name, at in layout.positions.items() if layout.header}
    rows = np.arange(len(next(iter(columns.values()))))
    # Workbooks and JSON keep no trailing zeros.
    digits = (
        common_digits(_prices(sample, layout, schema), decimal) if source.unit == "line" else None
    )
    table = Table(columns, rows, look_up, titles, digits)
    unterminated = not text.endswith((b"\n", b"\r"))
    if unterminated and 1 < len(sample[-1]) < len(sample[0]) and any(sample[-1]):
        raise ValueError(
            f"{table.place(-1)}: the last row is cut short; export the file again or delete the row"
        )
    return _without_blank_rows(table, layout, schema)


def _head(source: Text) -> list[bytes]:
    return source.contents[:SAMPLE_BYTES].splitlines(keepends=True)[:SAMPLE_LINES]


def _from(text: bytes, start: int) -> BytesIO:
    stream = BytesIO(text)
    stream.seek(start)
    return stream


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])


def has_table(source: Text, schema: Schema) -> bool:
    try:
        find_layout(source, schema)
    except ValueError:
        return False
    return True


def find_layout(source: Text, schema: Schema) -> Layout:
    """The first complete header or row of a known layout decides. Lines above it are titles."""
    lines = [line.decode(errors="replace") for line in _head(source)]
    if not any(line.strip() for line in lines):
        raise ValueError("the file is empty")
    # A header that falls short must not pass for a title, or the columns below it would be
    # taken by position.
    complaint = ""
    recognised = -1
    for number, line in enumerate(lines):
        for separator in filter(line.__contains__, SEPARATORS):
            cells = _split(line, separator)
            found = {} if schema.order else schema.match(cells)
            if not schema.missing(found):
                return _below_header(source, lines, number, separator, found, schema)
            by_position = schema.match_layout(cells)
            if by_position and complaint:
                raise ValueError(complaint)
            if by_position and not any(name in by_position for name in schema.times):
                raise ValueError("--columns lists no time or date; name every column")
            if by_position:
                first_line = number
                while first_line and _holds_prices(
                    lines[first_line - 1], separator, by_position, schema
                ):
                    first_line -= 1  # a faulty first row must not pass for a title
                return Layout(separator, by_position, [], first_line, len(cells))
            is_header = separator != " " and (
                len(found) >= 2 or sum(kind_of(cell) == "w" for cell in cells) >= 5
            )
            if is_header and len(found) > recognised and not schema.order:
                complaint = f"{source.place(number + 1)}: the header has {schema.complaint(found)}"
                recognised = len(found)
    if schema.order:
        raise ValueError("no row has numbers where --columns puts the prices; correct it")
    wanted = ", ".join(schema.required) or " or ".join(schema.prices)
    raise ValueError(complaint or f"no table found; it needs a header with the time and {wanted}")


def _holds_prices(line: str, separator: str, positions: dict[str, int], schema: Schema) -> bool:
    cells = _split(line, separator)
    if cells == list(map(str, range(len(cells)))):
        return False  # pandas numbers columns that have no names
    prices = [cells[positions[name]] for name in schema.prices if positions[name] < len(cells)]
    return 2 * sum(kind_of(cell) in "ne" for cell in prices) > len(schema.prices)


def _below_header(
    source: Text,
    lines: list[str],
    number: int,
    separator: str,
    found: dict[str, int],
    schema: Schema,
) -> Layout:
    header = _split(lines[number], separator)
    if not any(name in found for name in schema.times):
        # pandas writes its index first, under no name or, for yfinance, under "Price".
        position = header.index("Price") if "Price" in header else 0
        if position in found.values():
            raise ValueError(
                f"{source.place(number + 1)}: the header has no column for the time or date; "
                "add or rename it, or pass --columns time=NAME"
            )
        found["time"] = position
    for first_line in range(number + 1, len(lines)):
        cells = _split(lines[first_line], separator)
        kinds = [kind_of(cells[position]) for position in found.values() if position < len(cells)]
        if not set(kinds) <= set("w_"):  # rows of words alone hold tickers or units
            found |= schema.extra_columns(header, found)
            return Layout(separator, found, header, first_line, len(header))
    raise ValueError(f"{source.place(number + 1)}: there are no rows below the header")


def _prices(sample: list[list[str]], layout: Layout, schema: Schema) -> list[str]:
    positions = sorted(at for name, at in layout.positions.items() if name in schema.prices)
    return [row[position] for row in sample for position in positions if position < len(row)]


def _find_decimal(source: Text, sample: list[list[str]], layout: Layout, schema: Schema) -> Decimal:
    text_positions = {
        position for name, position in layout.positions.items() if not schema.holds_numbers(name)
    }
    prices = _prices(sample, layout, schema)
    others = [
        cell
        for row in sample
        for position, cell in enumerate(row)
        if position not in text_positions
    ]
    if decimal := decimal_mark(prices, others, semicolons=layout.separator == ";"):
        return decimal
    example = next(cell for cell in prices if "," in cell)
    line = layout.first_line + next(
        number for number, row in enumerate(sample, 1) if example in row
    )
    raise ValueError(
        f"{source.place(line)}: the comma in {example!r} may mark decimals or thousands; "
        "pass --decimal comma if it marks decimals, or else --decimal point"
    )


def _parse(
    stream: BytesIO, layout: Layout, schema: Schema, decimal: Decimal
) -> dict[str, NDArray[Any]]:
    # One column more than the header lets a row end in a separator. Anything in it means that
    # cells have shifted.
    spare = layout.width
    types = dict.fromkeys(range(spare + 1), "S1")
    for name, position in layout.positions.items():
        if schema.holds_numbers(name):
            del types[position]
        else:
            types[position] = TEXT_CELL
    parts: dict[str, list[NDArray[Any]]] = {name: [] for name in layout.positions}
    with pd.read_csv(
        stream,
        sep=layout.separator,
        header=None,
        names=range(spare + 1),
        dtype=types,
        decimal="," if decimal == "comma" else ".",
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=CHUNK_CELLS // spare,
    ) as chunks:
        for chunk in chunks:
            overflows = (np.asarray(chunk[spare], "S1") != b"").any()
            if overflows or not isinstance(chunk.index, pd.RangeIndex):
                raise pd.errors.ParserError
            for name, position in layout.positions.items():
                cells = chunk[position].to_numpy()
                parts[name].append(
                    to_numbers(cells, decimal) if schema.holds_numbers(name) else _trimmed(cells)
                )
    return {name: np.concatenate(parts.pop(name)) for name in layout.positions}


def _trimmed(cells: NDArray[Any]) -> NDArray[np.bytes_]:
    stripped = np.strings.strip(cells.astype(TEXT_CELL, copy=False))
    return stripped.astype(f"S{np.strings.str_len(stripped).max(initial=1)}")


def _explain_parser_error(records: Iterator[tuple[str, list[str]]], width: int) -> str:
    last_whole = "the first row"
    for place, cells in records:
        if len(cells) > width + 1 or any(cells[width:]):
            return (
                f"{place}: {len(cells)} cells where {width} are expected; "
                "quote any cell that holds the separator"
            )
        if any(re.search("[\r\n]", cell) for cell in cells):
            break
        last_whole = place
    return f"a quotation mark opens after {last_whole} and never closes; delete it"


def _without_blank_rows(table: Table, layout: Layout, schema: Schema) -> Table:
    time_name = next(name for name in schema.times if name in table.columns)
    times = table.columns[time_name]
    blank = times == b""
    if blank.any():
        for name, values in table.columns.items():
            blank &= np.isnan(values) if schema.holds_numbers(name) else values == b""
    if layout.header and (title := layout.header[layout.positions[time_name]].strip().encode()):
        blank |= (times == title) | (times == "\ufeff".encode() + title)  # files joined end to end
    return table.take(~blank) if blank.any() else table
