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

from .columns import Schema, kind_of
from .files import check_size
from .numbers import Decimal, decimal_mark, to_numbers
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


def read_text(text: bytes, schema: Schema, decimal: Decimal | None) -> Table:
    """The schema's columns of a delimited text, without empty rows and repeats of the header."""
    check_size(rows=text.count(b"\n") or text.count(b"\r"))
    head = text[:SAMPLE_BYTES].splitlines(keepends=True)[:SAMPLE_LINES]
    lines = [line.decode(errors="replace") for line in head]
    layout = _find_layout(lines, schema)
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
                yield f"line {layout.first_line + reader.line_num}", cells
        except csv.Error:
            raise ValueError(
                f"line {layout.first_line + reader.line_num}: a cell is too long; check its quotes"
            ) from None

    def look_up(row: int) -> tuple[str, Mapping[str, str]]:
        place, cells = next(islice(records(), row, None))
        cells += [""] * layout.width
        return place, {name: cells[position] for name, position in layout.positions.items()}

    decimal = decimal or _find_decimal(sample, layout, schema)
    try:
        columns = _parse(_from(text, start), layout, schema, decimal)
    except pd.errors.ParserError:
        raise ValueError(_explain_parser_error(records(), layout.width)) from None
    table = Table(columns, np.arange(len(columns[schema.prices[0]])), look_up)
    unterminated = not text.endswith((b"\n", b"\r"))
    if unterminated and 1 < len(sample[-1]) < len(sample[0]) and any(sample[-1]):
        raise ValueError(
            f"{table.place(-1)}: the last row is cut short; export the file again or delete the row"
        )
    return _without_blank_rows(table, layout, schema)


def _from(text: bytes, start: int) -> BytesIO:
    stream = BytesIO(text)
    stream.seek(start)
    return stream


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])


def _find_layout(lines: list[str], schema: Schema) -> Layout:
    """The first complete header or row of a known layout decides. Lines above it are titles."""
    if not any(line.strip() for line in lines):
        raise ValueError("the file is empty")
    # A header that falls short must not pass for a title, or the columns below it would be
    # taken by position.
    complaint = ""
    recognised = -1
    for number, line in enumerate(lines):
        for separator in filter(line.__contains__, SEPARATORS):
            cells = _split(line, separator)
            found = schema.match(cells)
            if not schema.missing(found):
                return _below_header(lines, number, separator, found, schema)
            by_position = schema.match_layout(cells)
            if by_position and complaint:
                raise ValueError(complaint)
            if by_position:
                return Layout(separator, by_position, [], number, len(cells))
            is_header = separator != " " and (
                len(found) >= 2 or sum(kind_of(cell) == "w" for cell in cells) >= 5
            )
            if is_header and len(found) > recognised:
                missing = " or ".join(schema.missing(found))
                complaint = (
                    f"line {number + 1}: the header has no column for {missing}; add or rename it"
                )
                recognised = len(found)
    raise ValueError(
        complaint
        or f"no table found; it needs a header with the time and {', '.join(schema.required)}"
    )


def _below_header(
    lines: list[str], number: int, separator: str, found: dict[str, int], schema: Schema
) -> Layout:
    header = _split(lines[number], separator)
    if not any(name in found for name in schema.times):
        # pandas writes its index first, under no name or, for yfinance, under "Price".
        position = header.index("Price") if "Price" in header else 0
        if position in found.values():
            raise ValueError(
                f"line {number + 1}: the header has no column for the time or date; "
                "add or rename it"
            )
        found["time"] = position
    for first_line in range(number + 1, len(lines)):
        cells = _split(lines[first_line], separator)
        kinds = [kind_of(cells[position]) for position in found.values() if position < len(cells)]
        if not set(kinds) <= set("w_"):  # rows of words alone hold tickers or units
            return Layout(separator, found, header, first_line, len(header))
    raise ValueError(f"line {number + 1}: there are no rows below the header")


def _find_decimal(sample: list[list[str]], layout: Layout, schema: Schema) -> Decimal:
    price_positions = {layout.positions[name] for name in schema.prices}
    text_positions = {
        position for name, position in layout.positions.items() if not schema.holds_numbers(name)
    }
    prices = [
        row[position] for row in sample for position in price_positions if position < len(row)
    ]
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
        f"line {line}: the comma in {example!r} may mark decimals or thousands; "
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
