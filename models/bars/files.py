"""A file's contents, unpacked and within the size limits."""

import gzip
import zipfile
import zlib
from io import BufferedIOBase, BytesIO
from pathlib import Path

import pandas as pd

MAX_BYTES = 2 * 2**30
MAX_ROWS = 20_000_000

# The magic numbers with which such files begin.
ZIP = b"PK\x03\x04"
GZIP = b"\x1f\x8b"
PARQUET = b"PAR1"

ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "cp1251", "cp1252", "gb18030"]


def load(path: Path) -> bytes | pd.DataFrame:
    """The table of a Parquet file, or the text of any other as UTF-8."""
    with path.open("rb") as file:
        check_size(size=path.stat().st_size)
        start = file.peek(4)
        if start.startswith(PARQUET):
            return _read_parquet(path)
        try:
            if start.startswith(ZIP):
                return _as_utf8(_unzip(file))
            if start.startswith(GZIP):
                return _as_utf8(_gunzip(file))
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(
                f"the archive cannot be unpacked ({error}); download it again"
            ) from None
        return _as_utf8(_read_within_limit(file))


def check_size(size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"the contents exceed the limit of {MAX_BYTES / 2**30:g} GiB; export a shorter period"
        )
    if rows > MAX_ROWS:
        raise ValueError(f"{rows:,} rows exceed the limit of {MAX_ROWS:,}; export a shorter period")


def _as_utf8(contents: bytes) -> bytes:
    from charset_normalizer import from_bytes

    text = from_bytes(contents, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    if text is None:
        raise ValueError("this is not a text file; save it as CSV in UTF-8")
    return str(text).encode()


def _read_within_limit(stream: BufferedIOBase) -> bytes:
    contents = BytesIO()
    while block := stream.read(2**20):
        contents.write(block)
        check_size(size=contents.tell())
    return contents.getvalue()


def _unzip(file: BufferedIOBase) -> bytes:
    with zipfile.ZipFile(file) as archive:
        if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
            raise ValueError("this is a spreadsheet workbook; save it as CSV")
        members = [
            item
            for item in archive.infolist()
            if not item.is_dir() and "__MACOSX" not in item.filename
        ]
        # HistData packs a report beside the table.
        tables = [item for item in members if item.filename.lower().endswith(".csv")] or members
        if len(tables) != 1:
            raise ValueError(f"the archive holds {len(tables)} tables; unpack it and name one")
        check_size(size=tables[0].file_size)
        with archive.open(tables[0]) as stream:
            return _read_within_limit(stream)  # type: ignore[arg-type]


def _gunzip(file: BufferedIOBase) -> bytes:
    with gzip.open(file) as stream:
        return _read_within_limit(stream)


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise ValueError("reading Parquet needs an extra: pip install 'rmat-cl[parquet]'") from None
    try:
        with parquet.ParquetFile(path) as file:
            metadata = file.metadata
            stored = sum(
                metadata.row_group(group).total_byte_size
                for group in range(metadata.num_row_groups)
            )
            check_size(
                size=max(stored, 8 * metadata.num_rows * metadata.num_columns),
                rows=metadata.num_rows,
            )
            frame: pd.DataFrame = file.read(use_pandas_metadata=True).to_pandas()
    except ArrowException as error:
        raise ValueError(f"the Parquet file is damaged ({error}); write it again") from None
    return frame
