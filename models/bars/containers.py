"""Tells a file's kind by its first bytes, and hands it to that kind's reader."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, cast

import pandas as pd

from .arrow import read_feather, read_parquet
from .files import BLOCK_BYTES, Text, as_utf8, check_size, read_document, read_lines
from .html_tables import read_html
from .json_tables import read_json
from .numbers import Decimal
from .workbooks import read_workbook

# The magic numbers with which such files begin.
ZIP = b"PK\x03\x04"
GZIP = b"\x1f\x8b"
PARQUET = b"PAR1"
FEATHER = b"ARROW1"
OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
# These come after a byte-order mark, with the zero bytes of UTF-16 taken out.
JSON = re.compile(rb'\[\s*[\[\]{]|\{\s*["}]')
HTML = re.compile(rb"<(!--|\?xml|(!doctype|html|head|meta|style|body|div|table)\b)", re.IGNORECASE)
ARCHIVE_ERRORS = (zipfile.BadZipFile, OSError, zlib.error, EOFError, RuntimeError)

CheckHead = Callable[[Text], object] | None


def load(path: Path, decimal: Decimal | None, check_head: CheckHead) -> list[Text] | pd.DataFrame:
    """The frame of a Parquet or Feather file, a workbook's sheets, or any other file's one text."""
    with path.open("rb") as file:
        check_size(size=path.stat().st_size)
        start = file.peek(8)
        if start.startswith(PARQUET):
            return read_parquet(path)
        if start.startswith(FEATHER):
            return read_feather(path)
        if start.startswith(OLD_WORKBOOK):
            raise ValueError("this is an old or encrypted Excel workbook; save it as .xlsx or CSV")
        try:
            if start.startswith(ZIP):
                with zipfile.ZipFile(file) as archive:
                    return _from_zip(archive, decimal, check_head)
            if start.startswith(GZIP):
                with gzip.open(file) as stream:
                    return [_from_stream(cast(IO[bytes], stream), decimal, check_head)]
        except ARCHIVE_ERRORS as error:
            raise ValueError(
                f"the archive cannot be unpacked ({error}); download it again"
            ) from None
        return [_from_stream(file, decimal, check_head)]


def _from_zip(
    archive: zipfile.ZipFile, decimal: Decimal | None, check_head: CheckHead
) -> list[Text]:
    names = archive.namelist()
    if "xl/workbook.xml" in names:
        return read_workbook(archive, decimal)
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise ValueError("this is not an .xlsx workbook; save it as one, or as CSV")
    members = [
        item for item in archive.infolist() if not item.is_dir() and "__MACOSX" not in item.filename
    ]
    # HistData packs a report beside the table, and a statement comes with its chart.
    endings = (".csv", ".json", ".htm", ".html")
    tables = [item for item in members if item.filename.lower().endswith(".csv")]
    tables = tables or [item for item in members if item.filename.lower().endswith(endings)]
    tables = tables or members
    if len(tables) != 1:
        raise ValueError(f"the archive holds {len(tables)} tables; unpack it and name one")
    check_size(size=tables[0].file_size)
    with archive.open(tables[0]) as stream:
        return [_from_stream(stream, decimal, check_head)]


def _from_stream(stream: IO[bytes], decimal: Decimal | None, check_head: CheckHead) -> Text:
    block = stream.read(BLOCK_BYTES)
    if block.startswith((ZIP, GZIP, PARQUET, FEATHER)):
        raise ValueError("the archive holds a file that is packed itself; unpack the archive")
    start = block[:1024].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if JSON.match(start):
        return read_json(read_document(stream, block), decimal)
    if HTML.match(start):
        return read_html(as_utf8(read_document(stream, block)))
    return read_lines(stream, block, check_head)
