"""Splits, mixed bar lengths and closed markets never reach a model unnoticed."""

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import (
    BarsWarning,
    as_bars,
    bar_length,
    notes,
    period,
    read_bars,
    split_factor,
    synthetic_bars,
    usable_bars,
)

pytestmark = pytest.mark.filterwarnings("ignore::rmat_models.bars.BarsWarning")

PRICES = ["open", "high", "low", "close"]
SPLIT_DAY = "2024-03-25"  # row 60


def at(times):
    bars = synthetic_bars(len(times), price=100, digits=2, noise=50).drop(columns="spread")
    return bars.set_axis(pd.DatetimeIndex(times, name="time").as_unit("us"))


SHARE = at(pd.bdate_range("2024", periods=120))


def quoted(ratio, row=60, bars=SHARE):
    """The bars as they were quoted, if a split took effect at `row`."""
    factor = np.where(np.arange(len(bars)) < row, ratio, 1)
    prices = {name: bars[name] * factor for name in PRICES}
    return bars.assign(**prices, volume=bars["volume"] / factor)


def marked(bars, ratio):
    return bars.assign(**{"Stock Splits": np.where(bars.index == SPLIT_DAY, ratio, "0")})


def same(bars, expected, rtol=1e-9):
    pd.testing.assert_frame_equal(bars, expected, check_freq=False, rtol=rtol)


def test_good_bars_are_returned_as_they_are():
    assert usable_bars(SHARE) is SHARE


@pytest.mark.parametrize("ratio", [7, 2, 1.5, 1.1, 0.1, 50])
@pytest.mark.parametrize("by", ["split column", "adj close", "both", "user"])
def test_a_split_is_applied_once(write, ratio, by):
    bars = quoted(ratio)
    if by in ("split column", "both"):
        bars = marked(bars, str(ratio))
    if by in ("adj close", "both"):
        dividends = np.where(np.arange(120) < 100, 0.97, 0.99)
        bars["Adj Close"] = (SHARE["close"] * dividends).round(4)
    splits = {SPLIT_DAY: ratio} if by == "user" else None
    before = bars.copy()
    for read in (read_bars(write(bars[::-1].to_csv()), splits=splits), as_bars(bars, splits=splits)):
        with pytest.warns(BarsWarning, match=f"before {SPLIT_DAY} for a .* split"):
            adjusted = usable_bars(read)
        same(adjusted, SHARE)
        assert usable_bars(adjusted) is adjusted and len(notes(adjusted.iloc[70:])) == 1
        same(read, quoted(ratio))
        assert split_factor(adjusted, SHARE.index[59:61]) == pytest.approx([ratio, 1])
    same(bars, before)
    assert not bars.attrs


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_a_split_in_a_frame_with_a_zone(zone):
    bars = marked(quoted(1.1), "11:10").tz_localize(zone)
    same(usable_bars(bars), SHARE.tz_localize(zone))


def test_two_splits_and_one_on_a_row_without_prices():
    bars = marked(quoted(0.25, 90, quoted(3)), "3")
    bars.loc[SPLIT_DAY, PRICES] = np.nan
    adjusted = usable_bars(as_bars(bars, splits={SHARE.index[90]: "1:4"}))
    same(adjusted, SHARE.drop(SPLIT_DAY))


def test_a_split_that_the_vendor_has_applied_is_not_applied_again():
    bars = usable_bars(marked(SHARE, "4"))
    same(bars, SHARE)
    assert not notes(bars)


def test_a_later_split_leaves_an_earlier_period_as_quoted():
    earlier = period(as_bars(marked(quoted(7), "7")), end="2024-03-22")
    same(usable_bars(earlier), quoted(7).iloc[:60])


@pytest.mark.parametrize("ratio", [4, 0.2])
def test_a_split_within_a_weekly_bar(ratio):
    rules = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    weekly, expected = (
        bars.resample("W-MON", closed="left", label="left").agg(rules) for bars in (quoted(ratio, 62), SHARE)
    )
    adjusted = usable_bars(as_bars(weekly, splits={"2024-03-27": ratio}))
    same(adjusted[["open", "close"]], expected[["open", "close"]])
    same(adjusted[PRICES], expected[PRICES], rtol=0.02)


@pytest.mark.parametrize(("ratio", "text"), [(7.1, "7:1"), (1.9, "2:1"), (1.5, "3:2"), (0.1, "1:10")])
def test_an_unexplained_jump_is_refused_until_a_flag_settles_it(ratio, text):
    bars = quoted(ratio)
    with pytest.raises(ValueError, match=f"--split {SPLIT_DAY}={text};.*--real-jumps"):
        usable_bars(bars)
    for choice in ({"splits": {SPLIT_DAY: 1}}, {"real_jumps": True}, {"adjust": False}):
        same(usable_bars(as_bars(bars, **choice)), bars)
    same(usable_bars(as_bars(bars, splits={SPLIT_DAY: text}))[PRICES], SHARE[PRICES], rtol=0.06)
    with pytest.raises(ValueError, match=SPLIT_DAY):
        usable_bars(as_bars(bars, splits={"2024-02-01": text}))


def test_a_split_in_the_middle_of_a_day():
    hourly = at(pd.date_range("2024", periods=120, freq="h"))
    same(usable_bars(as_bars(quoted(2, 60, hourly), splits={"2024-01-03": 2})), hourly)


def test_real_moves_need_no_flag():
    crash = quoted(2)
    crash.iloc[60, :2] = crash["close"].iloc[59]  # half is lost within the bar
    bad_tick = SHARE.copy()
    bad_tick.iloc[60, [0, 2]] = 50
    cents = SHARE.assign(**dict.fromkeys(PRICES, np.resize([0.01, 0.02, 0.02], 120)))
    negative = SHARE.assign(**{name: SHARE[name] - 100 for name in PRICES})
    for bars in (crash, quoted(1.25), quoted(2.5), bad_tick, cents, negative):
        assert usable_bars(bars) is bars


def test_the_user_overrules_the_file_and_hears_of_a_split_that_is_not_there():
    same(usable_bars(as_bars(marked(quoted(2), "2"), splits={SPLIT_DAY: 1})), quoted(2))
    assert "show no 4:1 split" in notes(usable_bars(as_bars(SHARE, splits={SPLIT_DAY: 4})))[0]


@pytest.mark.parametrize(
    "splits", [{"2024": 2}, {"01/02/2024": 2}, *({SPLIT_DAY: bad} for bad in (0, -2, "1:0", "nan"))]
)
def test_a_bad_split_is_refused(splits):
    with pytest.raises(ValueError, match="write it like"):
        as_bars(SHARE, splits=splits)


def joined(*parts):
    """Weekdays' times, for each (step, count) in turn."""
    times = [pd.Timestamp("2023-01-02")]
    weekly = parts[0][0] == "W-MON"
    for step, count in parts:
        start = times[-1].normalize() + pd.Timedelta(days=7 if weekly else 1)
        more = pd.date_range(start, periods=3 * count + 3000 * (step == "min"), freq=step)
        times += list(more[more.day_of_week < 5][:count])
    return times[1:]


@pytest.mark.parametrize(
    "parts",
    [
        [("D", 300), ("h", 500)],
        [("D", 4), ("h", 500)],
        [("D", 300), ("h", 6)],
        [("D", 50), ("h", 100), ("min", 500)],
        [("h", 48), ("30min", 500)],
        [("15min", 96), ("h", 500)],
        [("h", 240), ("D", 20), ("h", 100)],
        [("W-MON", 30), ("D", 100)],
        [("h", 480), ("D", 60)],
    ],
    ids=str,
)
def test_the_last_stretch_of_one_length_is_used(parts):
    bars = at(joined(*parts))
    step, count = parts[-1]
    kept = usable_bars(bars)
    same(kept, bars.iloc[-count:])
    assert bar_length(kept.index) == pd.Timedelta(step if step[0].isdigit() else f"1{step}")
    assert f"{len(bars) - count} earlier bars" in notes(kept)[0]
    assert usable_bars(kept) is kept


@pytest.mark.parametrize("step", ["min", "h", "D"])
@pytest.mark.parametrize("share", [0.9, 0.5, 0.25])
def test_a_thin_market_is_not_taken_for_longer_bars(step, share):
    times = pd.date_range("1970", periods=30_000, freq=step)
    for seed in range(5):
        bars = SHARE.iloc[[0]].reindex(times, method="nearest")
        bars = bars[np.random.default_rng(seed).random(len(times)) < share]
        assert len(usable_bars(bars)) == len(bars)


def test_sessions_holes_and_months_are_of_one_length():
    quarters = pd.date_range("2024", periods=5000, freq="15min")
    for times in (
        quarters[quarters.strftime("%H%M").isin(["0915", "1000", "1100", "1200", "1300"])],
        quarters.delete(slice(1000, 3000)),
        pd.date_range("2000", periods=100, freq="BME"),
    ):
        assert len(usable_bars(at(times))) == len(times)


def test_a_closed_markets_filler_is_left_out():
    bars = synthetic_bars(300)
    filled = bars.asfreq("h")
    for name in PRICES:
        filled[name] = filled[name].fillna(filled["close"].ffill())
    filled = filled.fillna(0)
    filled.loc["2020-01-12 00:00", "high"] += 0.0001
    kept = usable_bars(filled)
    same(kept, bars)
    assert "96 bars" in notes(kept)[0]


def test_bars_without_volume_are_not_closed():
    closes_only = SHARE.assign(**dict.fromkeys(PRICES, np.arange(100.0, 220)))
    closes_only.iloc[:80, 4] = 0
    never = SHARE.assign(**dict.fromkeys(PRICES, 5.0), volume=0.0)
    for bars in (closes_only, never, SHARE.assign(volume=np.resize([0.0, 5], 120))):
        assert usable_bars(bars) is bars
