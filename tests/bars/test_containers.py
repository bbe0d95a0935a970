"""Workbooks, Feather, JSON, web pages, foreign headers and --columns give the clean file's bars."""

import gzip
import io
import json
import zipfile

import pandas as pd
import pytest

from rmat_models.bars import read_bars, read_columns, synthetic_bars, written_digits

# Three decimals could be taken for thousands.
BARS = synthetic_bars(30, price=145, digits=3).drop(columns="spread")
TABLE = BARS.reset_index()
HEADER = list(TABLE)
ROWS = TABLE.to_numpy().tolist()
EPOCHS = TABLE.assign(time=BARS.index.as_unit("ms").asi8)
TEXTS = TABLE.astype(str)


def check(path, **options):
    pd.testing.assert_frame_equal(read_bars(path, **options), BARS, check_exact=True)


def test_workbooks(write, workbook):
    apart = [[time.date(), time.time(), *rest] for time, *rest in ROWS]
    just_off = [[time - pd.Timedelta(milliseconds=2), *rest] for time, *rest in ROWS]
    for sheets in (
        [[HEADER, *ROWS]],
        [ROWS],
        [[HEADER, *just_off]],
        [[["date", *HEADER], *apart]],
        [[HEADER, *EPOCHS.to_numpy().tolist()]],
        [[HEADER, *TEXTS.to_numpy().tolist()]],
        [[[line] for line in BARS.to_csv().splitlines()]],
        [[["Read me"]], [], [["USDJPY"], [], ["", *HEADER], *(["", *row] for row in ROWS)]],
    ):
        check(write(workbook(*sheets)))
    for decimal in ("point", "comma"):
        check(write(workbook([HEADER, *ROWS])), decimal=decimal)


def test_a_workbook_in_utf_16(write, workbook):
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook([HEADER, *ROWS]))) as source, zipfile.ZipFile(copy, "w") as archive:
        for name in source.namelist():
            xml = source.read(name).decode().replace("UTF-8", "UTF-16")
            archive.writestr(name, xml.encode("utf-16"))
    check(write(copy.getvalue()))


def test_a_faulty_workbook_is_refused(write, workbook):
    faulty = [HEADER, ROWS[0], [ROWS[1][0], "soon", *ROWS[1][2:]]]
    for contents, cause in {
        workbook([["notes"]], faulty): "sheet 'Sheet2', row 3: open is 'soon'",
        workbook([HEADER, *ROWS], [HEADER, *ROWS]): "2 sheets hold such a table",
        workbook([]): "empty",
        workbook(faulty)[:-30]: "cannot be unpacked",
        b"\xd0\xcf\x11\xe0\xa1\xb1": r"save it as \.xlsx",
    }.items():
        with pytest.raises(ValueError, match=cause):
            read_bars(write(contents))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_feather(tmp_path, zone):
    BARS.tz_localize(zone).reset_index().to_feather(tmp_path / "bars")
    check(tmp_path / "bars")
    TEXTS.to_feather(tmp_path / "bars")
    check(tmp_path / "bars")


JSONS = {
    "lists": EPOCHS.to_json(orient="values"),
    "lists with a header": json.dumps([HEADER, *TEXTS.to_numpy().tolist()], indent=1),
    **{orient: BARS.to_json(orient=orient, date_format="iso") for orient in ("columns", "index", "split", "table")},
    "records": EPOCHS.to_json(orient="records"),
    "lines": EPOCHS.to_json(orient="records", lines=True),
    "a list for each column": json.dumps({"s": "ok", **EPOCHS.set_axis([*"tohlcv"], axis=1).to_dict("list")}),
    "wrapped": json.dumps({"meta": {"symbol": "X"}, "data": {"values": TEXTS.to_dict("records")}}),
    "numbered names": json.dumps(
        {
            "Meta Data": {"1. Information": "Prices"},
            "Time Series": TEXTS.set_index("time").add_prefix("1. ").to_dict("index"),
        }
    ),
}


@pytest.mark.parametrize("form", JSONS)
def test_json(write, form):
    check(write(JSONS[form]))


def test_json_with_a_byte_order_mark_or_packed(write):
    check(write(JSONS["lists"], encoding="utf-16"))
    check(write(JSONS["records"], encoding="utf-8-sig"))
    check(write(gzip.compress(JSONS["lists"].encode())))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (JSONS["lists"][:-9], "JSON is damaged"),
        ("[" * 200_000, "JSON is damaged"),
        ('{"error": "too many requests"}', "no table found"),
        ("[]", "no table found"),
        ("[[1709510400000,1,2,1,2,5],[1709510700000,1,null,1,2,5]]", "row 2: high is missing"),
        (f'{{"a": {JSONS["lists"]}, "b": {JSONS["lists"]}}}', "several tables"),
        # Kraken's service puts the mean price before the volume.
        (EPOCHS.assign(volume=EPOCHS["close"], real=9).to_json(orient="values"), "is a price"),
    ],
    ids=range(7),
)
def test_faulty_json_is_refused(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_bars(write(text))


def test_a_web_page(write):
    check(write(TABLE.to_html(index=False)))


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Datum,Eröffn.,Hoch,Tief,Zuletzt,Vol.", "cp1252"),
        ("Fecha,Apertura,Máximo,Mínimo,Último,Volumen", "cp1252"),
        ("Date,Ouv.,Plus Haut,Plus Bas,Dernier,Vol.", "utf-8"),
        ("Data,Apertura,Massimo,Minimo,Chiusura,Volume", "utf-8"),
        ("DATA,OTWARCIE,NAJWYŻSZY,NAJNIŻSZY,ZAMKNIĘCIE,WOLUMEN", "utf-8"),
        ("Data,Otwarcie,Najwyższy,Najniższy,Zamknięcie,Wolumen", "cp1250"),
        ("Data,Abertura,Máxima,Mínima,Último,Vol.", "cp1252"),
        ("TARİH,AÇILIŞ,Yüksek,Düşük,Şimdi,Hac.", "utf-8"),
        ("日付け,始値,高値,安値,終値,出来高", "utf-8"),
        ("날짜,시가,고가,저가,종가,거래량", "utf-8"),
    ],
)
def test_foreign_headers(write, header, encoding):
    check(write(f"{header}\n{BARS.to_csv(header=False)}", encoding=encoding))


SWEDISH = TABLE.set_axis(["Dag", "Öppning", "Högst", "Lägst", "Slut", "Antal"], axis=1)
SWEDISH = SWEDISH.iloc[:, [0, 4, 1, 2, 3, 5]].assign(Close=1.0)
NAMED = "time=Dag, open=öppning,high=Högst,low=Lägst,Slut=close,volume=Antal"
IN_ORDER = "time,close,open,high,low,volume,-"


@pytest.mark.parametrize("columns", [NAMED, IN_ORDER, IN_ORDER.split(",")[:-1]])
def test_columns(write, tmp_path, columns):
    check(write("A title\n" + SWEDISH.to_csv(index=False)), columns=columns)
    SWEDISH.to_parquet(tmp_path / "bars")
    check(tmp_path / "bars", columns=columns)
    if columns != NAMED:
        check(write(SWEDISH.to_csv(index=False, header=False)), columns=columns)


def test_one_column_by_name(write):
    check(write(BARS.rename(columns={"close": "Slut"}).to_csv()), columns={"close": "Slut"})


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (None, "no column for open or high or low; .* --columns open=NAME"),
        (NAMED.replace("Antal", "Volym"), "no column called 'Volym'"),
        ("time,open,high,low", "lists no close"),
        ("-,close,open,high,low", "lists no time"),
        ("open,time,high,low,close", "no row has numbers"),
        ("time,open,open", "open twice"),
        ("time,opne", "knows no 'opne'"),
        ("time,open=X", "mixes"),
    ],
)
def test_wrong_columns_are_refused(write, columns, cause):
    with pytest.raises(ValueError, match=cause):
        read_bars(write(SWEDISH.to_csv(index=False)), columns=columns)


def test_only_whole_groups_of_lakhs_are_numbers(write):
    text = 'date,open,high,low,close,volume\n2024-01-15,"1,23,456.5",200000,1,2,"{}"\n'
    assert read_bars(write(text.format("1,20,53,847"))).iloc[0, [0, 4]].tolist() == [123456.5, 12053847]
    with pytest.raises(ValueError, match="volume is '20,53,84'"):
        read_bars(write(text.format("20,53,84")))


def test_the_digits_of_a_text_include_its_zeros(write, workbook):
    assert written_digits(read_bars(write(BARS.to_csv(float_format="%.4f"))).iloc[3:]) == 4
    assert written_digits(read_bars(write(workbook([HEADER, *ROWS])))) is None


def test_other_columns_by_time(write, tmp_path):
    text = "Date;Lots;Volume\n02.01.2024;-0,5;1\n01.01.2024;1;1\n"
    table = read_columns(write(text), ["position", "lots"])
    assert table.to_dict() == {"lots": {pd.Timestamp("2024-01-01"): 1, pd.Timestamp("2024-01-02"): -0.5}}
    with pytest.warns(UserWarning, match="Left out 1 row before the first number"):
        assert read_columns(write(text.replace("Volume\n", "Volume\n31.12.2023;;1\n")), ["lots"]).equals(table)
    table.to_parquet(tmp_path / "lots")
    assert read_columns(tmp_path / "lots", ["lots"]).equals(table)
    for faulty, cause in [
        (text.replace(";1;", ";;"), "line 3: lots is missing"),
        (text.replace("02.01", "01.01"), "a different row has the same time"),
        (text.replace("Lots", "Size"), "position or lots"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read_columns(write(faulty), ["position", "lots"])
