"""Finds the trades among the sections of a MetaTrader statement or report, in any language.

The terminal translates headers, but keeps its columns in order and writes buy and sell. So a
section is known by the shape of its rows.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import StringIO

from .columns import BUY, DEALS, ENTRY, EXIT, REVERSAL, SELL, TRADES
from .delimited import has_table
from .files import Text
from .schema import Schema, kind_of

SIDE_CELL = re.compile(rf'([\t;|,])[" ]*({"|".join(BUY + SELL)})[" ]*\1', re.IGNORECASE)
MIN_HEADER_CELLS = 7


@dataclass(frozen=True)
class Section:
    # A pattern over a trade's cells: `kind_of`'s letters, "s" for a side and "i" for in or out.
    shape: str
    names: str  # of the first columns
    profit: int  # the position of that column, unless the header names it
    side: int
    schema: Schema
    min_columns: int


# The best first: a history has both positions and deals, and the tester's report deals alone.
SECTIONS = (
    Section(  # MetaTrader 5's positions
        shape="d[ne].s[ne]n..dn",
        names="open_time ticket symbol side volume open_price sl tp close_time close_price",
        profit=12,
        side=3,
        schema=TRADES,
        min_columns=13,
    ),
    Section(  # MetaTrader 4's closed transactions
        shape="[ne]ds[ne].n..dn",
        names="ticket open_time side volume symbol open_price sl tp close_time close_price",
        profit=13,
        side=2,
        schema=TRADES,
        min_columns=13,
    ),
    Section(  # MetaTrader 5's deals, which end in the profit, the balance and a comment
        shape="d[ne].si[ne]n",
        names="time ticket symbol side direction volume price",
        profit=-3,
        side=3,
        schema=DEALS,
        min_columns=7,
    ),
)


def find_section(text: Text) -> tuple[Text, Schema] | None:
    """The closed trades' section under a header in our names, with its lines where they were."""
    contents = text.contents.decode(errors="replace").replace("\ufeff", "")
    if not (side_cell := SIDE_CELL.search(contents)):
        return None
    separator = side_cell[1]
    try:
        found = list(_headers_by_section(_rows(contents, separator)))
        for section in SECTIONS:
            if headers := [header for kind, header in found if kind is section]:
                return _cut_out(text, contents, separator, section, headers), section.schema
    except csv.Error:
        pass  # the reader of plain tables names the line
    # A list of deals whose columns were moved.
    is_deals = has_table(text, DEALS) and not has_table(text, TRADES)
    return (text, DEALS) if is_deals else None


def _rows(contents: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's line, counted from 1, and its cells without empty ones at the end."""
    reader = csv.reader(StringIO(contents, newline=""), delimiter=separator, skipinitialspace=True)
    after_header = False
    for row in reader:
        cells = [" ".join(cell.split()) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        is_header = _is_header(cells)
        if not (is_header and after_header):  # a row of units
            yield reader.line_num, cells
        after_header = is_header


def _is_header(cells: list[str]) -> bool:
    words = [cell for cell in cells if cell]
    return len(words) >= MIN_HEADER_CELLS and all(kind_of(cell) == "w" for cell in words)


def _shape(cells: list[str]) -> str:
    def letter(cell: str) -> str:
        if cell.lower() in BUY + SELL:
            return "s"
        return "i" if cell.lower() in ENTRY + EXIT + REVERSAL else kind_of(cell)

    return "".join(map(letter, cells[:10]))


def _headers_by_section(
    rows: Iterator[tuple[int, list[str]]],
) -> Iterator[tuple[Section, list[str]]]:
    """Each header whose first trade has a known shape."""
    header: list[str] = []
    for _, cells in rows:
        if _is_header(cells):
            header = cells
        elif header and "s" in (shape := _shape(cells)):
            for section in SECTIONS:
                if len(header) >= section.min_columns and re.match(section.shape, shape):
                    yield section, header
            header = []


def _cut_out(
    text: Text, contents: str, separator: str, section: Section, headers: list[list[str]]
) -> Text:
    """Blank every line but the rows under these headers, of which joined reports have several."""
    header = headers[0]
    if any(len(other) != len(header) for other in headers):
        raise ValueError("the file joins reports with different columns; keep one kind")
    wanted = set(map(tuple, headers))
    output = StringIO()
    writer = csv.writer(output, delimiter=separator, lineterminator="\n")
    first_line = 0
    written = 0
    inside = False
    short = False
    for line, cells in _rows(contents, separator):
        if cells == header and not first_line:
            writer.writerow(_our_names(header, section))
            first_line = line
            written = line
        side = cells[section.side].lower() if len(cells) > section.side else ""
        numbered = bool(cells and re.search(r"\d", cells[0]))  # by a time or a ticket
        if _is_header(cells):
            inside = tuple(cells) in wanted
        elif inside and (side in BUY + SELL or (numbered and len(cells) > 1)):
            output.write("\n" * (line - written - 1))
            writer.writerow(cells)
            written = line
            short = side in BUY + SELL and len(cells) < len(header) - 1
        elif cells and cells[0].endswith(":"):
            inside = False  # a summary; other sections have a header
    if short and written == line and not contents.endswith(("\n", "\r")):
        raise ValueError(
            f"{text.place(line)}: the last row is cut short; "
            "export the file again or delete the row"
        )
    return replace(text, contents=output.getvalue().encode(), offset=text.offset + first_line - 1)


def _our_names(header: list[str], section: Section) -> list[str]:
    names = section.names.split()
    found = TRADES.match(header)
    named = section.schema is TRADES and not TRADES.missing(found)
    if named and any(found[name] != names.index(name) for name in TRADES.required):
        return header  # someone else's table of the same shape
    known = len(names)
    names += ["-"] * (len(header) - known)
    position = found.get("profit", section.profit if len(header) >= 13 else 0)
    position += len(header) if position < 0 else 0
    if known <= position < len(header):
        names[position] = "profit"
    return names
