"""A faulty or ambiguous file is never misread: the error names the line and the cause."""

import gzip
import sys
import zipfile

import pandas as pd
import pytest

from rmat_models.bars import as_bars, files, read_bars

HEADER = "time,open,high,low,close,volume\n"
FIRST = "2024-01-15 10:00,1.10,1.12,1.09,1.11,50\n"
LAST = "2024-01-15 12:00,1.10,1.12,1.09,1.11,50\n"


def dated(*times):
    return HEADER + "".join(f"{time},1,3,1,2,{volume}\n" for volume, time in enumerate(times))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2024-01-15 11:00,1.10,,1.09,1.11,50", "high is missing"),
        ("2024-01-15 11:00,null,null,null,1.11,null", "open is missing"),
        ("2024-01-15 11:00,1.10,1.12", "low is missing"),
        ("2024-01-15 11:00,#DIV/0!,1.12,1.09,1.11,50", "open is '#DIV/0!', not a finite number"),
        ("2024-01-15 11:00,{low},1.12,1.09,1.11,50", "open is '{low}', not a finite number"),
        ('2024-01-15 11:00,1.10,"1,12",1.09,1.11,50', "high is '1,12', not a finite number"),
        ("2024-01-15 11:00,1.10,1.12,1.09,1.11,inf", "volume is 'inf'"),
        ("2024-01-15 11:00,1.10,1.12,1.09,1.11,-5", "volume '-5' is negative"),
        ("2024-01-15 11:00,1.10,1.09,1.12,1.11,50", "high '1.09' is under low '1.12'"),
        ("2024-01-15 11:00,0,0,0,0,0", "the prices are 0"),
        ("2024-01-15 11:00,1.10,1.12,1.09,111,50", "close '111' lies outside"),
        ("2024-01-15 10:00,1.10,1.12,1.09,1.10,50", "same time, 2024-01-15 10:00:00, at line 3"),
        ("2024-01-15 11:00,1.10,1.12,1.09,1.11,1,050", "7 cells where 6 are expected"),
        ("2024-01-15 11:00,1,10,1,12,1,09,1,11,50", "10 cells where 6 are expected"),
        ("2024-02-30 11:00,1.10,1.12,1.09,1.11,50", "'2024-02-30 11:00' is not a valid date"),
        ("2024-01-15 25:00,1.10,1.12,1.09,1.11,50", "not a valid time of day"),
        ("Total,1.10,1.12,1.09,1.11,50", "'Total' is not a date or time"),
        (",1.10,1.12,1.09,1.11,50", "the time '' is missing"),
    ],
)
def test_a_faulty_row_is_named(write, row, cause):
    path = write(f"A title\n{HEADER}{FIRST}\n{row}\n{LAST}")
    with pytest.raises(ValueError) as error:
        read_bars(path)
    assert str(error.value).startswith(f"{path}: line 5: ")
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows below the header"),
        ("<html><body>Too many requests</body></html>", "no table found"),
        (bytes(range(256)) * 9, "not a text file|no table found"),
        (HEADER.replace("close", "slut") + FIRST, "line 1: the header has no column for close"),
        ("Datum,Senaste,Öppning,Högst,Lägst,Volym\n" + FIRST, "line 1: the header has no column for open"),
        ("open,high,low,close\n1,2,1,2\n", "no column for the time"),
        ("n/a,1,2,1,2,5\n" + FIRST, "line 1: the time 'n/a' is not a date"),
        (dated(0, 1, 2), "line 2: the time '0' is not a date"),
        (dated("050124", "060124"), "line 2: the time '050124' is not a date"),
        (dated(1700000000, 1700000060, 17000001), "line 4: .* fewer digits"),
        (dated(1700000000, 1700000060000, 1700000120000), "line 2: .* fewer digits"),
        ("2024.01.15,13:00,1,1001,1,1009,1,0995,1,1005,2100\n", "no table found"),
        (dated("1.70407E+12", "1.70415E+12", "1.7042E+12"), "line 2: .* rounded to six digits"),
        (dated("24-01-15", "24-01-16", "24-01-17"), "year first"),
        (dated("13/01/2024", "14/01/2024", "01/15/2024"), "line 4: .* in the order dmy"),
        (dated("2024-01-15 10:00Z", "2024-01-15 11:00"), "line 3: .* no UTC offset"),
        (HEADER + "2024-01-15,1,10,1,12,1,09,1,11,50\n" * 2, "line 2: 10 cells"),
        (HEADER + FIRST + LAST[:-6], "line 3: the last row is cut short"),
        (HEADER + FIRST + '"' + LAST + LAST, "quotation mark opens after line 2"),
        ("Price,Open,Open,High,High,Low,Low,Close,Close\n2024-01-15,1,1,1,1,1,1,1,1\n", "several instruments"),
        ("".join(f"2024-01-1{day},100,101,100.5,103,9\n" for day in range(5)), "order of the columns"),
        (
            "date,time,open,high,low,close\n2024-01-15,10:00,1,2,1,2\n2024-01-16,,1,2,1,2\n",
            "line 3: .* not a date or time",
        ),
        (gzip.compress((HEADER + FIRST).encode())[:-9], "cannot be unpacked"),
        (b"PK\x03\x04 and no more", "cannot be unpacked"),
        (b"PAR1 and no more", "Parquet file is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 and "\n" not in value else "",
)
def test_a_faulty_file_is_refused(write, contents, cause):
    with pytest.raises(ValueError, match=cause):
        read_bars(write(contents))


def test_day_and_month_that_cannot_be_told_apart(write):
    path = write(dated("01/01/2024", "01/02/2024"))
    with pytest.raises(ValueError, match=r"line 3: the time '01/02/2024' .* --date-order dmy"):
        read_bars(path)
    assert read_bars(path, date_order="dmy").index[1] == pd.Timestamp("2024-02-01")
    assert read_bars(path, date_order="mdy").index[1] == pd.Timestamp("2024-01-02")
    with pytest.raises(ValueError, match="date_order must be"):
        read_bars(path, date_order="ymd")


def test_dots_put_the_day_first(write):
    assert read_bars(write(dated("02.01.2024"))).index[0] == pd.Timestamp("2024-01-02")


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d/%m/%Y"])
def test_more_than_a_year_of_months_shows_the_order(write, form):
    months = pd.date_range("2022-03-01", periods=14, freq="MS")
    assert list(read_bars(write(dated(*months[::-1].strftime(form)))).index) == list(months)


def test_a_comma_that_may_be_either_mark(write):
    text = "time;open;high;low;close;volume\n2024-01-15;145,123;145,300;145,001;145,200;{}\n"
    path = write(text.format(50))
    with pytest.raises(ValueError, match=r"line 2: the comma in '145,123' .* --decimal comma"):
        read_bars(path)
    assert read_bars(path, decimal="comma")["open"].item() == 145.123
    assert read_bars(path, decimal="point")["open"].item() == 145_123
    for volume, price in [("2100", 145.123), ("2,5K", 145.123), ("1.5M", 145_123), ("1,200,300", 145_123)]:
        assert read_bars(write(text.format(volume)))["open"].item() == price


def test_negative_prices_and_a_settlement_outside_the_range_are_real(write):
    bars = read_bars(write(HEADER + "2020-04-20,17.73,17.85,-40.32,-37.63,9\n2020-04-21,10,11,9,11.2,9\n"))
    assert bars["close"].tolist() == [-37.63, 11.2]


@pytest.mark.parametrize("step", ["15min", "h"])
@pytest.mark.parametrize("parquet", [False, True])
def test_the_autumn_clock_change_reads_in_order(write, step, parquet):
    times = pd.date_range("2024-10-26 23:00", "2024-10-27 05:00", freq=step, tz="Europe/Berlin")
    path = write(dated(*times[::-1]))
    if parquet:
        pd.read_csv(path).assign(time=times[::-1]).to_parquet(path)
    bars = read_bars(path)
    assert list(bars.index) == list(times.tz_localize(None))
    assert bars["volume"].is_monotonic_decreasing
    for part in (bars, bars.iloc[2:], bars.iloc[::2]):
        pd.testing.assert_frame_equal(as_bars(part), part)
    with pytest.raises(ValueError, match="UTC offsets if the clock changed"):
        read_bars(write(bars.to_csv()))


def test_the_same_instant_under_two_offsets_is_a_conflict(write):
    with pytest.raises(ValueError, match=r"line 3: a different bar has the same time.* line 2"):
        read_bars(write(dated("2024-01-15 10:00+02:00", "2024-01-15 08:00+00:00")))


def test_size_limits_include_the_unpacked_size(write, tmp_path, monkeypatch):
    text = HEADER + FIRST * 100
    with zipfile.ZipFile(tmp_path / "bars.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bars.csv", text)
    pd.read_csv(write(text)).to_parquet(tmp_path / "bars.parquet")
    paths = write(text), write(gzip.compress(text.encode()), "bars.gz"), tmp_path / "bars.zip"
    for limit, value, cause in [("MAX_BYTES", 4000, "limit of .* GiB"), ("MAX_ROWS", 99, "rows exceed the limit")]:
        with monkeypatch.context() as patch:
            patch.setattr(files, limit, value)
            for path in (*paths, tmp_path / "bars.parquet"):
                with pytest.raises(ValueError, match=cause):
                    read_bars(path)


@pytest.mark.parametrize(("names", "cause"), [(["a.csv", "b.csv"], "2 tables"), (["[Content_Types].xml"], "workbook")])
def test_an_archive_must_hold_one_table(tmp_path, names, cause):
    with zipfile.ZipFile(tmp_path / "bars.zip", "w") as archive:
        for name in names:
            archive.writestr(name, HEADER + FIRST)
    with pytest.raises(ValueError, match=cause):
        read_bars(tmp_path / "bars.zip")


def test_zero_is_a_price_among_negative_ones(write):
    assert read_bars(write(HEADER + "2024-01-15,0,0,0,0,1\n2024-01-16,0,1,-1,1,1\n"))["close"].tolist() == [0, 1]


def test_parquet_gets_the_same_care_as_text(write, tmp_path):
    text = write(HEADER + FIRST + LAST.replace(",50", ","))
    pd.read_csv(text).to_parquet(tmp_path / "blank.parquet")
    assert read_bars(tmp_path / "blank.parquet").equals(read_bars(text))
    pd.read_csv(text).assign(close=111.0).to_parquet(tmp_path / "wrong.parquet")
    with pytest.raises(ValueError, match=r"row 0: close '111.0' lies outside"):
        read_bars(tmp_path / "wrong.parquet")


def test_a_volume_named_after_its_coin_is_not_lost(write):
    path = write(HEADER.replace("volume", "Volume ETH,Volume USDT") + FIRST.replace(",50", ",50,55"))
    assert read_bars(path)["volume"].tolist() == [50]
    path = write(HEADER.replace("volume", "Volume BTC,Volume ETH") + FIRST.replace(",50", ",5,50"))
    assert read_bars(path)["volume"].tolist() == [50]


def test_parquet_without_its_extra(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ValueError, match="pip install pyarrow"):
        read_bars(write(b"PAR1"))


def test_a_file_of_several_symbols_is_refused_even_if_their_times_differ(tmp_path):
    path = tmp_path / "two.csv"
    rows = [
        "Symbol,Date,Open,High,Low,Close",
        "AAA,2024-01-02,1,2,1,2",
        ",2024-01-03,1,2,1,2",
        "BBB,2024-01-04,7,8,7,8",
    ]
    path.write_text("\n".join(rows))
    with pytest.raises(ValueError, match="line 4: the symbol changes to 'BBB'"):
        read_bars(path)
    with pytest.raises(ValueError, match="the symbol changes"):
        as_bars(pd.read_csv(path))
    path.write_text("\n".join(rows[:3]))
    assert read_bars(path).shape == (2, 5)
