"""Small files that unpack to a lot are refused within caps on memory and processor time."""

import gzip
import io
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from rmat_models.bars import files, read_bars, workbooks

HEADER = b"time,open,high,low,close\n"
ROW = ["2024-01-15", 1, 2, 1, 2]
READ_UNDER_CAPS = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import lxml.etree, psutil, pyarrow.dataset, python_calamine
from rmat_models.bars import read_bars, read_trades

memory = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
for path in sys.argv[1:]:
    try:
        (read_trades if "trades" in os.path.basename(path) else read_bars)(path)
    except ValueError as error:
        print(error)
"""


def packed(filling, start=b"", megabytes=500):
    """Gzip members follow one another, so a megabyte is packed only once."""
    return gzip.compress(start) + gzip.compress(filling * (2**20 // len(filling))) * megabytes


def with_part(contents, name, change):
    copy = io.BytesIO()
    source = zipfile.ZipFile(io.BytesIO(contents))
    with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for part in source.namelist():
            xml = source.read(part)
            with archive.open(part, "w") as stream:
                stream.writelines(change(xml) if name in part else [xml])
    return copy.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")
def test_bombs(write, workbook):
    book = workbook([ROW])
    wide = HEADER.rstrip() + b",x" * 1900 + b"\n2024-01-15,1,2,1,2\n"
    bombs = {
        "one line": (packed(b"1"), "a line is longer"),
        "one line of cells": (packed(b"1,", HEADER), "a line is longer"),
        "zeros": (packed(b"\0"), "a line is longer"),
        "empty lines": (packed(b"\n", HEADER + b"2024-01-15,1,2,1,2"), "rows exceed"),
        "no table": (packed(b"words " * 40 + b"\n"), "no table found"),
        "wide and empty": (packed(b"\n", wide, 15), "limit of 2 GiB"),
        "trades": (packed(b"words " * 40 + b"\n"), "256 MiB"),
        "json": (packed(b"1", b"[["), "256 MiB"),
        "json of lists": (packed(b"[],", b"[", 100), "JSON exceeds"),
        "html": (packed(b"x", b"<html>"), "256 MiB"),
        "html of cells": (packed(b"<td colspan=999>", b"<table><tr>", 5), "columns exceed"),
        "xlsx": (with_part(book, "sheet1", lambda xml: [xml, *[b" " * 2**20] * 260]), "256 MiB"),
        "xlsx with a far cell": (
            with_part(book, "sheet1", lambda xml: [xml.replace(b'"E1"', b"'XFD1048576'")]),
            "cells exceed",
        ),
        "xlsx with a shared text": (workbook([["x" * 32_000] * 100] * 100), "256 MiB"),
    }
    paths = [write(contents, name) for name, (contents, _) in bombs.items()]
    result = subprocess.run([sys.executable, "-c", READ_UNDER_CAPS, *paths], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for line, (_, cause) in zip(result.stdout.splitlines(), bombs.values(), strict=True):
        assert cause in line


@pytest.mark.parametrize(("limit", "value", "cause"), [("MAX_ROWS", 99, "rows exceed"), ("MAX_BYTES", 1000, "GiB")])
def test_every_container_keeps_the_limits(write, workbook, tmp_path, monkeypatch, limit, value, cause):
    table = pd.DataFrame([ROW] * 100, columns=HEADER.decode().strip().split(","))
    table.to_feather(tmp_path / "feather")
    texts = {"json": table.to_json(orient="records"), "html": table.to_html()}
    paths = [write(gzip.compress(text.encode()), name) for name, text in texts.items()]
    paths += [tmp_path / "feather", write(workbook([ROW] * 100))]
    assert [len(read_bars(path)) for path in paths] == [1] * 4
    monkeypatch.setattr(files, limit, value)
    for path in paths:
        with pytest.raises(ValueError, match=cause):
            read_bars(path)


@pytest.mark.parametrize("compression", ["lz4", "zstd"])
def test_a_feather_file_is_measured_unpacked(tmp_path, monkeypatch, compression):
    pd.DataFrame({"time": ["x" * 10**6]}).to_feather(tmp_path / "bars", compression=compression)
    monkeypatch.setattr(files, "MAX_BYTES", 10**5)
    with pytest.raises(ValueError, match="GiB"):
        read_bars(tmp_path / "bars")


def test_sheets_share_the_limit_on_cells(write, workbook, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_CELLS", 12)
    with pytest.raises(ValueError, match="cells exceed"):
        read_bars(write(workbook([ROW], [ROW], [ROW])))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_a_long_file_passes_the_look_at_its_start(write, monkeypatch, encoding):
    monkeypatch.setattr(files, "TRUSTED_BYTES", files.BLOCK_BYTES)
    rows = "".join(f"{1_700_000_000 + row},1,2,1,2,示例股份\r\n" for row in range(40_000))
    assert len(read_bars(write("time,open,high,low,close,名称\r\n" + rows, encoding=encoding))) == 40_000
