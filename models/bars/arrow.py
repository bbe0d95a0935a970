"""Parquet and Feather files, through pyarrow."""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from .files import check_size

# The start of an LZ4 or Zstandard frame. Feather puts the unpacked size just before it.
PACKED_FRAME = re.compile(rb"\x04\x22\x4d\x18|\x28\xb5\x2f\xfd")


def read_parquet(path: Path) -> pd.DataFrame:
    with _pyarrow("Parquet"):
        from pyarrow import parquet

        metadata = parquet.read_metadata(path)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_size(size=sum(group.total_byte_size for group in groups))
        _check_shape(metadata.num_rows, metadata.num_columns)
        # A word that is stored once for all rows must not be copied into each.
        words = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
        with parquet.ParquetFile(path, read_dictionary=words) as file:
            return _as_frame(file.read(use_pandas_metadata=True))


def read_feather(path: Path) -> pd.DataFrame:
    with _pyarrow("Feather"):
        from pyarrow import dataset

        check_size(size=_unpacked_size(path))
        whole = dataset.dataset(path, format="feather")
        _check_shape(whole.count_rows(), len(whole.schema))  # counting unpacks nothing
        return _as_frame(whole.to_table(use_threads=False))


def _unpacked_size(path: Path) -> int:
    """Of a Feather file's packed buffers, which pyarrow tells only after unpacking them."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        starts = (frame.start() for frame in PACKED_FRAME.finditer(contents))
        sizes = [int.from_bytes(contents[at - 8 : at], "little") for at in starts if at % 8 == 0]
    return sum(size for size in sizes if size < 2**40)  # the others are data that looks like one


@contextmanager
def _pyarrow(kind: str) -> Iterator[None]:
    try:
        from pyarrow import ArrowException
    except ImportError:
        raise ValueError(f"reading {kind} needs another package: pip install pyarrow") from None
    try:
        yield
    except (ArrowException, OSError) as error:
        raise ValueError(f"the {kind} file is damaged ({error}); write it again") from None


def _check_shape(rows: int, columns: int) -> None:
    check_size(size=8 * rows * columns, rows=rows, columns=columns)


def _as_frame(table: Any) -> pd.DataFrame:
    try:
        frame: pd.DataFrame = table.to_pandas()
    except (ValueError, TypeError, LookupError) as error:  # from the notes that pandas stores
        raise OSError(error) from None
    return frame
