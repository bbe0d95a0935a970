"""Each vendor's layout, and everyday variations of a clean file, give the same bars."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmat_models.bars import read_bars, synthetic_bars

PLAIN = "{o},{h},{l},{c},{v}"
OHLCV = "time,open,high,low,close,volume\n"
HOURS = pd.date_range("2024-01-12 22:00", periods=4, freq="h", unit="us", name="time")
DAYS = pd.date_range("2024-01-11", periods=4, freq="D", unit="us", name="time")
VALUES = {
    "open": [2050.25, 2051.5, 2049.75, 998.5],
    "high": [2052.5, 2053.25, 2050.5, 1001.25],
    "low": [2049.5, 2048.75, 997.25, 996.75],
    "close": [2051.5, 2049.75, 998.5, 1000.5],
    "volume": [2100.0, 950.0, 12340.0, 0.0],
}


def fill(header, row, times=HOURS, number=str):
    rows = []
    for time, *prices, volume in zip(times, *VALUES.values(), strict=True):
        cells = dict(zip("ohlc", map(number, prices), strict=True))
        thousands = number(volume / 1000)
        rows.append(row.format(t=time, s=int(time.timestamp()), v=int(volume), k=thousands, **cells) + "\n")
    return header + "".join(rows)


def check(path, times=HOURS, **extra):
    expected = pd.DataFrame(VALUES | extra, index=times, dtype=np.float64)
    pd.testing.assert_frame_equal(read_bars(path), expected, check_freq=False, check_exact=True)


def english(value):
    return f"{value:,.2f}"


def russian(value):
    return english(value).translate(str.maketrans(".,", ",."))


CLEAN = fill(OHLCV, "{t}," + PLAIN)
MT5 = "<OPEN>,<HIGH>,<LOW>,<CLOSE>,<TICKVOL>,<VOL>,<SPREAD>\n"
BINANCE = PLAIN + ",{s}999,405.5,41000,450.1,202.0,0"
BINANCE_HEADER = "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume,x,ignore\n"
INTRADAY = {
    "mt5 export": (fill("<DATE>,<TIME>," + MT5, "{t:%Y.%m.%d,%X}," + PLAIN + ",5,7").replace(",", "\t"), {"spread": 7}),
    "mt5 export without header": (fill("", "{t:%Y.%m.%d,%X}," + PLAIN + ",5,7"), {"spread": 7}),
    "mt5 chart": (fill("", "{t:%Y.%m.%d %H:%M}," + PLAIN + ",99").encode("utf-16"), {}),
    "mt4": (fill("", "{t:%Y.%m.%d,%H:%M}," + PLAIN), {}),
    "copy_rates": (
        fill(",time,open,high,low,close,tick_volume,spread,real_volume\n", "0,{s}," + PLAIN + ",7,99"),
        {"spread": 7},
    ),
    "histdata": (fill("", "{t:%Y%m%d %H%M%S}," + PLAIN).replace(",", ";"), {}),
    "dukascopy": (fill("Gmt time,Open,High,Low,Close,Volume\n", "{t:%d.%m.%Y %X}.000," + PLAIN), {}),
    "dukascopy local": (fill("Local time,Open,High,Low,Close,Volume\n", "{t:%d.%m.%Y %X}.000 GMT-0500," + PLAIN), {}),
    "binance": (fill("", "{s}000," + BINANCE), {"amount": 405.5}),
    "binance microseconds": (fill("", "{s}000000," + BINANCE), {"amount": 405.5}),
    "binance with header": (fill(BINANCE_HEADER, "{s}000," + BINANCE), {"amount": 405.5}),
    "yfinance": (
        fill("Price,Close,High,Low,Open,Volume\nTicker,X,X,X,X,X\nDatetime,,,,,\n", "{t}+00:00,{c},{h},{l},{o},{v}"),
        {},
    ),
    "tradingview": (
        fill("time,open,high,low,close,Plot,Plot,High,Volume\n", "{t:%Y-%m-%dT%X}+09:00,{o},{h},{l},{c},NaN,1,2,{v}"),
        {},
    ),
    "finam": (
        fill("<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>\n", "X,60,{t:%Y%m%d,%H%M%S}," + PLAIN),
        {},
    ),
    "finam without header or zeros": (fill("", "X,60,{t:%Y%m%d},{t.hour}0000," + PLAIN).replace(",00000,", ",0,"), {}),
    "kronos": (fill("timestamps,open,high,low,close,volume,amount\n", "{t}," + PLAIN + ",8.5"), {"amount": 8.5}),
}
INVESTING = '"{c}","{o}","{h}","{l}","{k}K"'
AKSHARE = fill("日期,开盘,收盘,最高,最低,成交量,成交额,振幅\n", "{t:%Y-%m-%d},{o},{c},{h},{l},{v},8.5,1.2", DAYS)
RUSSIAN = fill('"Дата","Цена","Откр.","Макс.","Мин.","Объём"\n', '"{t:%d.%m.%Y}",' + INVESTING, DAYS, russian)
DAILY = {
    "mt5 export": (fill("<DATE>," + MT5, "{t:%Y.%m.%d}," + PLAIN + ",5,7", DAYS), {"spread": 7}),
    "a column called t": (fill("Date,Open,High,Low,Close,Volume,t\n", "{t:%Y-%m-%d}," + PLAIN + ",12", DAYS), {}),
    "yahoo": (fill("Date,Open,High,Low,Close,Adj Close,Volume\n", "{t:%Y-%m-%d},{o},{h},{l},{c},1.5,{v}", DAYS), {}),
    "akshare": (AKSHARE.encode("utf-8-sig"), {"amount": 8.5}),
    "akshare from excel": (AKSHARE.encode("gbk"), {"amount": 8.5}),
    "investing": (fill("Date,Price,Open,High,Low,Vol.\n", '"{t:%m/%d/%Y}",' + INVESTING, DAYS, english), {}),
    "investing russian": (RUSSIAN.encode("utf-8-sig"), {}),
    "investing russian from excel": (RUSSIAN.encode("cp1251"), {}),
}


@pytest.mark.parametrize("vendor", INTRADAY)
def test_intraday_layout(write, vendor):
    text, extra = INTRADAY[vendor]
    check(write(text), **extra)


@pytest.mark.parametrize("vendor", DAILY)
def test_daily_layout(write, vendor):
    text, extra = DAILY[vendor]
    check(write(text), DAYS, **extra)


HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = OHLCV.replace(",", ";"), "{t};" + PLAIN.replace(",", ";")
VARIATIONS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces alone": fill(OHLCV, "{t:%Y-%m-%dT%X}," + PLAIN).replace(",", "  "),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "grouped by points": fill(*SEMICOLONS, number=russian),
    "grouped by spaces": fill(*SEMICOLONS, number=lambda value: russian(value).replace(".", "\xa0")),
    "dollars": fill(*SEMICOLONS, number=lambda value: f"${value}"),
    "exponents": fill(*SEMICOLONS, number=lambda value: f"{value:E}"),
    "capitals": CLEAN.upper(),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "title": "sep=,\nGold, hourly\nExported,2024-02-01\n\n" + CLEAN,
    "title without header": "Gold hourly bars from my broker\n" + "".join(ROWS),
    "numbered columns": "0,1,2,3,4,5\n" + "".join(ROWS),
    "units": HEADER + "UTC,USD,USD,USD,USD,lots\n" + "".join(ROWS),
    "trailing separators": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "extra columns": fill("note," + OHLCV, '"a, ""b""\nc",{t},' + PLAIN),
    "derived columns first": fill("close_1,Close (adj),Volume 20," + OHLCV, "1,2,3,{t}," + PLAIN),
    "newest first": HEADER + "".join(ROWS[::-1]),
    "files joined with overlap": CLEAN + CLEAN,
    "unnamed index": CLEAN.removeprefix("time"),
    "blank volume": CLEAN.replace(",0\n", ",-\n"),
}


@pytest.mark.parametrize("variation", VARIATIONS)
def test_variation(write, variation):
    check(write(VARIATIONS[variation]))


@pytest.mark.parametrize(
    "time",
    [
        "{t:%Y/%m/%d %H:%M}",
        "{t:%Y-%m-%dT%X}.000Z",
        "{t:%Y%m%d%H}",
        "{t:%Y%m%d%H%M}",
        "{t:%Y%m%d%H%M%S}",
        "{t:%d/%m/%Y %H:%M}",
        "{t.month}/{t.day}/{t:%y} {t.hour}:00",
        "{t:%m/%d/%Y %I:%M:%S}\u202f{t:%p}",
        "{t:%d %b %Y %H:%M}",
        '"{t:%B %d, %Y %H:%M}"',
        "{s}",
        "{s}.0",
        "{s}000000000",
    ],
)
def test_way_of_writing_times(write, time):
    check(write(fill(OHLCV, time + "," + PLAIN)))


def test_spreadsheet_day_numbers(write):
    bars = read_bars(write(OHLCV + "45303.9166666667,1,2,1,2,5\n45304,1,2,1,2,5\n"))
    assert list(bars.index) == [HOURS[0], HOURS[2]]


def test_epochs_around_1970(write):
    times = pd.date_range("1950", "2024", freq="YS")
    bars = read_bars(write(OHLCV + "".join(f"{time.timestamp():.0f},1,2,1,2,5\n" for time in times)))
    assert list(bars.index) == list(times)


def test_binance_files_joined_across_its_change_of_unit(write):
    lines = [fill("", f"{{s}}{zeros}," + BINANCE).splitlines(keepends=True) for zeros in ("000", "000000")]
    for split in (1, 2, 3):
        check(write("".join(lines[0][:split] + lines[1][split:])), amount=405.5)


def test_zip_with_a_report_and_gzip(write, tmp_path):
    with zipfile.ZipFile(tmp_path / "bars.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("gaps.txt", "a report")
        archive.writestr("bars.csv", CLEAN)
    check(tmp_path / "bars.zip")
    check(write(gzip.compress(CLEAN.encode()), "bars.csv.gz"))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("as_column", [False, True])
def test_parquet(tmp_path, zone, as_column):
    frame = pd.DataFrame(VALUES, index=HOURS.tz_localize(zone)).rename(columns=str.title)
    (frame.reset_index() if as_column else frame).to_parquet(tmp_path / "bars.parquet")
    check(tmp_path / "bars.parquet")


def test_a_file_of_several_chunks(write, monkeypatch):
    monkeypatch.setattr("rmat_models.bars.delimited.CHUNK_CELLS", 12)
    check(write(VARIATIONS["empty rows"] + VARIATIONS["blank volume"]))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    digits=st.sampled_from([1, 2, 5, 8]),
    price=st.sampled_from([-37.6, 0.0, 1.1, 64000.0]),
    marks=st.sampled_from([",.", ";.", ";,", "\t,", "|."]),
    date=st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M"]),
)
def test_whatever_is_written_reads_back(tmp_path_factory, seed, digits, price, marks, date):
    bars = synthetic_bars(200, seed, price=price, digits=digits)
    path = tmp_path_factory.mktemp("bars") / "bars.csv"
    bars.sample(frac=1, random_state=seed).to_csv(path, sep=marks[0], decimal=marks[1], date_format=date)
    pd.testing.assert_frame_equal(read_bars(path), bars, rtol=1e-14, atol=0)
