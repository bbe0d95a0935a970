"""The size limits, and a file's bytes as text."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from io import BytesIO, StringIO
from typing import IO

MAX_BYTES = 2 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
# For workbooks, web pages, JSON and trade histories, which are taken apart cell by cell.
MAX_DOCUMENT_BYTES = 256 * 2**20
BLOCK_BYTES = 2**20  # also the longest line
TRUSTED_BYTES = 16 * 2**20  # more is read only of a text that begins like a table

ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "cp1251", "cp1252", "gb18030"]


@dataclass(frozen=True)
class Text:
    """A table as delimited UTF-8, whatever held it."""

    contents: bytes
    unit: str = "line"  # what a line is called where it came from
    offset: int = 0  # added to a line's number, to give its number there

    def place(self, line: int) -> str:
        return f"{self.unit} {line + self.offset}"


def check_size(size: int = 0, rows: int = 0, columns: int = 0) -> None:
    if max(size, rows * columns) > MAX_BYTES:
        raise ValueError(
            f"the contents exceed the limit of {MAX_BYTES / 2**30:g} GiB; export a shorter period"
        )
    if rows > MAX_ROWS:
        raise ValueError(f"the rows exceed the limit of {MAX_ROWS:,}; export a shorter period")
    if columns > MAX_COLUMNS:
        raise ValueError(f"the columns exceed the limit of {MAX_COLUMNS:,}; delete the unused ones")


def check_document_size(size: int) -> None:
    check_size(size)
    if size > MAX_DOCUMENT_BYTES:
        raise ValueError(
            f"the contents exceed the limit of {MAX_DOCUMENT_BYTES / 2**20:g} MiB for this kind of "
            "file; export a shorter period, or save bars as CSV"
        )


def read_document(stream: IO[bytes], block: bytes) -> bytes:
    """The first `block` and the rest of `stream`, which may be one long line."""
    contents = BytesIO()
    while block:
        contents.write(block)
        check_document_size(contents.tell())
        block = stream.read(BLOCK_BYTES)
    return contents.getvalue()


def read_lines(
    stream: IO[bytes], block: bytes, check_head: Callable[[Text], object] | None
) -> Text:
    """The first `block` and the rest of `stream`, given up as soon as it is past a limit.

    `check_head` raises if a long text does not begin like a table. Without it a text counts as a
    document.
    """
    head = block
    contents = BytesIO()
    line_feeds = 0
    returns = 0
    while block:
        if len(block) == BLOCK_BYTES and b"\n" not in block and b"\r" not in block:
            raise ValueError(
                f"a line is longer than the limit of {BLOCK_BYTES / 2**20:g} MiB; "
                "give each row a line of its own"
            )
        contents.write(block)
        line_feeds += block.count(b"\n")
        returns += 0 if line_feeds else block.count(b"\r")
        check_size(size=contents.tell(), rows=line_feeds or returns)
        if check_head is None:
            check_document_size(contents.tell())
        elif contents.tell() == TRUSTED_BYTES:
            check_head(Text(as_utf8(_whole_lines(head))))
        block = stream.read(BLOCK_BYTES)
    return Text(as_utf8(contents.getvalue()))


def _whole_lines(head: bytes) -> bytes:
    end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
    return head[: end + end % 2] if b"\0" in head else head[:end]  # UTF-16 comes in pairs


def as_utf8(contents: bytes) -> bytes:
    from charset_normalizer import from_bytes

    text = from_bytes(contents, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    if text is None:
        raise ValueError("this is not a text file; save it as CSV in UTF-8")
    return str(text).encode()


def text_of_rows(rows: Iterable[Iterable[object]], unit: str, offset: int = 0) -> Text:
    """Rows of cells as tab-separated text. No cell may hold a line break."""
    stream = StringIO()
    writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
    size = 0
    for count, row in enumerate(rows, 1):
        size += writer.writerow(row)
        check_size(rows=count)
        check_document_size(size)
    return Text(stream.getvalue().encode(errors="replace"), unit, offset)


def one_line(cell: str) -> str:
    """A cell's text for `text_of_rows`. No time, number or column name is longer."""
    return " ".join(cell.strip()[:200].split())
