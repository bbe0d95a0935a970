"""The rows of a web page's tables, through lxml. Nothing that the page links to is fetched."""

import re
from collections.abc import Iterator, Mapping

from .files import BLOCK_BYTES, Text, check_size, one_line, text_of_rows

# MetaTrader 5 hides cells in some rows that the header lacks.
HIDDEN = re.compile(r"\bhidden\b|display\s*:\s*none", re.IGNORECASE)
MAX_SPAN = 50
MAX_CELL_CHARACTERS = 1000


def read_html(page: bytes) -> Text:
    """All tables' rows, one after another. A cell that spans columns is followed by empty ones."""
    text = text_of_rows(_rows(page), "table row")
    if not text.contents.strip():
        raise ValueError("no table found in this web page; export the data again")
    return text


def _rows(page: bytes) -> Iterator[list[str]]:
    from lxml import etree

    check_size(rows=page.count(b"<") // 2)
    collector = _Collector()
    parser = etree.HTMLParser(target=collector, encoding="utf-8")  # type: ignore[arg-type]
    try:
        for start in range(0, len(page), BLOCK_BYTES):
            parser.feed(page[start : start + BLOCK_BYTES])
            yield from collector.take()
        parser.close()
    except etree.LxmlError as error:
        raise ValueError(f"the web page is damaged ({error}); save it again") from None
    yield from collector.take()


class _Collector:
    """A target for lxml's parser, so that no tree is built."""

    def __init__(self) -> None:
        self.rows: list[list[str]] = []
        self.row: list[str] = []
        self.cell: int | None = None  # where in the row text goes

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "tr":
            self.close()
        elif tag in ("td", "th"):
            self.cell = None
            if not HIDDEN.search(f"{attributes.get('class')} {attributes.get('style')}"):
                span = attributes.get("colspan", "").strip()[:3]
                self.cell = len(self.row)
                self.row += [""] * (min(max(int(span), 1), MAX_SPAN) if span.isdecimal() else 1)
                check_size(columns=len(self.row))

    def end(self, tag: str) -> None:
        if tag in ("td", "th"):
            self.cell = None

    def data(self, text: str) -> None:
        if self.cell is not None and len(self.row[self.cell]) < MAX_CELL_CHARACTERS:
            self.row[self.cell] += text

    def close(self) -> None:
        if self.row:
            self.rows.append([one_line(cell) for cell in self.row])
        self.row = []
        self.cell = None

    def take(self) -> list[list[str]]:
        rows = self.rows
        self.rows = []
        return rows
