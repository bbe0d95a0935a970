"""Files in real vendors' layouts, with invented values, give the answers in expected.json."""

import json
from pathlib import Path

import pandas as pd
import pytest

from rmat_models import bars as library
from rmat_models.bars import BarsWarning, future_times, read_bars, usable_bars

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def check_row(row, expected):
    for name, value in expected.items():
        assert row[name] == (pd.Timestamp(value) if "time" in name else value), name


@pytest.mark.filterwarnings("ignore::rmat_models.bars.BarsWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_case(name):
    expected = EXPECTED[name]
    table = getattr(library, expected["reader"])(CASES / name)
    assert len(table) == expected.get("rows", expected.get("trades"))
    check_row(table.reset_index().iloc[0], expected["first"])
    if expected["reader"] == "read_bars":
        check_row(table.reset_index().iloc[-1], expected["last"])
        assert len(usable_bars(table)) == expected.get("hourly_rows", len(table))
    if coming := expected.get("next_times", expected.get("next_dates")):
        assert list(future_times(table.index, 3)) == list(pd.to_datetime(coming))


def test_the_daily_bars_are_left_out_and_named():
    with pytest.warns(BarsWarning, match="hourly bars from 2023-03-29 01:00 .* 17 earlier .* daily"):
        bars = usable_bars(read_bars(CASES / "mt5_daily_then_hourly.csv"))
    assert bars.index[0] == pd.Timestamp("2023-03-29 01:00")


def test_the_split_is_applied_and_named():
    with pytest.warns(BarsWarning, match="before 2023-09-20 for a 5:1 split"):
        bars = usable_bars(read_bars(CASES / "yahoo_unadjusted_split.csv"))
    assert bars.iloc[0].tolist() == pytest.approx([3000, 3010.6, 2970.6, 2976, 35720])
    assert bars["close"].iloc[-1] == 2863
