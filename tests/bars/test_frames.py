"""as_bars, period and synthetic_bars."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import as_bars, period, synthetic_bars

BARS = synthetic_bars(200, start="2024-01-29")


def copy_rates():
    prices = [(name, "<f8") for name in ("open", "high", "low", "close")]
    rates = np.zeros(
        len(BARS), [("time", "<i8"), *prices, ("tick_volume", "<u8"), ("spread", "<i4"), ("real_volume", "<u8")]
    )
    rates["time"] = BARS.index.as_unit("s").asi8
    for name in BARS:
        rates[name.replace("volume", "tick_volume")] = BARS[name]
    return rates


FRAMES = {
    "copy_rates": copy_rates,
    "frame of copy_rates": lambda: pd.DataFrame(copy_rates()),
    "epochs as index": lambda: pd.DataFrame(copy_rates()).set_index("time"),
    "capitals and integers": lambda: BARS.rename(columns=str.title).astype({"Volume": int}),
    "integer volume": lambda: BARS.astype({"volume": int}),
    "nullable types": BARS.convert_dtypes,
    "column of times": lambda: BARS.rename_axis("timestamps").reset_index(),
    "all text": lambda: BARS.reset_index().astype(str),
    "text index": lambda: BARS.set_axis(BARS.index.astype(str)).rename_axis(None),
    "periods": lambda: BARS.to_period("h"),
    "date and clock objects": lambda: BARS.assign(date=BARS.index.date, time=BARS.index.time).reset_index(drop=True),
    "dates and clock text": lambda: BARS.assign(
        date=BARS.index.normalize(), time=BARS.index.strftime("%H:%M")
    ).reset_index(drop=True),
    "yfinance": lambda: pd.concat({"X": BARS.rename(columns=str.title)}, axis=1).swaplevel(axis=1),
    "yfinance by ticker": lambda: pd.concat({"X": BARS}, axis=1),
    "newest first, with a repeat": lambda: pd.concat([BARS, BARS.tail(3)]).iloc[::-1, ::-1],
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_and_arrays_give_clean_bars(kind):
    data = FRAMES[kind]()
    pd.testing.assert_frame_equal(as_bars(data), BARS, check_exact=True, check_index_type=False)
    assert as_bars(data).index.tz is None
    assert pd.DataFrame(data).equals(pd.DataFrame(FRAMES[kind]()))


def test_clean_bars_are_not_copied():
    assert as_bars(BARS) is BARS


def test_a_zone_is_kept_through_a_clock_change():
    bars = BARS.set_axis(pd.date_range("2024-10-26", periods=200, freq="h", tz="Europe/Berlin", name="time"))
    for data in (bars.iloc[::-1], bars.reset_index()):
        pd.testing.assert_frame_equal(as_bars(data), bars, check_freq=False)


def test_missing_volume_is_zero():
    assert (as_bars(BARS.drop(columns="volume"))["volume"] == 0).all()


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("close", np.nan, "close is missing"),
        ("volume", np.nan, "volume is missing"),
        ("open", np.inf, "open is 'inf'"),
        ("high", 0.5, "high '0.5' is under low"),
        ("volume", -1.0, "volume '-1.0' is negative"),
    ],
)
def test_a_bad_value_names_its_row_and_column(column, value, cause):
    bars = BARS.copy()
    bars.loc[bars.index[7], column] = value
    with pytest.raises(ValueError, match=rf"row 7 \(2024-01-29 07:00:00\): {cause}"):
        as_bars(bars)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (BARS.iloc[:0], "no bars"),
        (BARS.drop(columns="low"), "no column for low"),
        (BARS.reset_index(drop=True), "no times"),
        (BARS.reset_index(drop=True).iloc[[1, 2, 5]], "no times"),
        (BARS.set_axis(BARS.index.where(np.arange(200) != 0)), "row 0 .* time is missing"),
        (BARS.set_axis(BARS.index.floor("2h")), "row 1 .* same time.* row 0"),
        (pd.concat({"X": BARS, "Y": BARS}, axis=1), "several instruments"),
        (BARS.to_numpy(), "named fields"),
        ("bars.csv", "read_bars reads a file"),
    ],
)
def test_what_is_not_bars_is_refused(data, cause):
    with pytest.raises(ValueError, match=cause):
        as_bars(data)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize(
    ("start", "end", "first", "last"),
    [
        ("2024-01-30", "2024-01-31", "2024-01-30 00:00", "2024-01-31 23:00"),
        (date(2024, 1, 30), "2024.01.30", "2024-01-30 00:00", "2024-01-30 23:00"),
        (None, "2024-01", "2024-01-29 00:00", "2024-01-31 23:00"),
        ("2024-02", "2024", "2024-02-01 00:00", "2024-02-08 07:00"),
        ("2024-01-30 05:00", datetime(2024, 1, 31), "2024-01-30 05:00", "2024-01-31 00:00"),
    ],
)
def test_period(zone, start, end, first, last):
    times = period(BARS.tz_localize(zone), start, end).index.tz_localize(None)
    assert (times[0], times[-1]) == (pd.Timestamp(first), pd.Timestamp(last))


@pytest.mark.parametrize(
    ("start", "cause"), [("01/02/2024", "not a date"), ("2024-02-30", "not a date"), ("2025-01-01", "after the end")]
)
def test_a_bad_period_is_refused(start, cause):
    with pytest.raises(ValueError, match=cause):
        period(BARS, start, "2024-12-31")


@pytest.mark.parametrize("lags", [{}, {1: 0.3}, {5: -0.2, 20: 0.3}])
def test_synthetic_returns_follow_their_lags_and_nothing_else(lags):
    bars = synthetic_bars(20_000, seed=1, lags=lags)
    windows = np.lib.stride_tricks.sliding_window_view((bars["close"] - bars["open"]).to_numpy() * 1e5, 26)[:, ::-1]
    weights, squares, *_ = np.linalg.lstsq(windows[:, 1:], windows[:, 0])
    np.testing.assert_allclose(weights, [lags.get(lag, 0) for lag in range(1, 26)], atol=0.03)
    assert np.sqrt(squares[0] / len(windows)) == pytest.approx(100, rel=0.02)


def test_synthetic_bars_are_valid_and_repeatable():
    bars = synthetic_bars(500, seed=3, lags={2: 0.3})
    prices = bars[["open", "high", "low", "close"]]
    assert prices.equals(prices.round(5))
    assert prices.max(axis=1).equals(bars["high"]) and prices.min(axis=1).equals(bars["low"])
    assert (bars["open"].to_numpy()[1:] == bars["close"].to_numpy()[:-1]).all()
    assert bars["open"].iloc[0] == 1.1 and (bars["spread"] == 10).all() and bars.index.day_of_week.max() == 4
    assert synthetic_bars(100, seed=3, lags={2: 0.3}).equals(bars.head(100))
    assert not synthetic_bars(500, seed=4, lags={2: 0.3}).equals(bars)


@pytest.mark.parametrize(("lags", "cause"), [({0: 0.3}, "count bars back from 1"), ({1: 1.5}, "without bound")])
def test_impossible_lags_are_refused(lags, cause):
    with pytest.raises(ValueError, match=cause):
        synthetic_bars(1000, lags=lags)
