"""future_times continues each calendar: from any origin, it gives the held-out times that follow."""

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import future_times


def sessions(step, *hours, days="Mon Tue Wed Thu Fri", start="2024-01-01", weeks=14, zone=None):
    times = pd.date_range(start, periods=pd.Timedelta(weeks=weeks) // pd.Timedelta(step), freq=step, tz=zone)
    times = times[times.day_name().str[:3].isin(days.split())]
    return times[np.sort(np.concatenate([times.indexer_between_time(*span) for span in hours]))] if hours else times


def forex(zone):
    """Sunday 17:00 to Friday 17:00 in New York, on the clock of `zone`."""
    times = pd.date_range("2024-01-07", "2024-04-30", freq="h", tz="America/New_York")
    return times[(times.tz_localize(None) + pd.Timedelta(hours=7)).day_of_week < 5].tz_convert(zone)


SHANGHAI = sessions("5min", ("09:35", "11:30"), ("13:05", "15:00"))
NEW_YORK = sessions("30min", ("09:30", "15:30"), zone="America/New_York")
CALENDARS = {
    "round the clock": pd.date_range("2024", periods=3000, freq="15min"),
    "every five hours": pd.date_range("2024", periods=300, freq="5h"),
    "seconds": pd.date_range("2024-01-01 23:50", periods=3000, freq="s", unit="s"),
    "weekday hours": sessions("1h"),
    "four hours": sessions("4h"),
    "forex with sunday evenings": forex("America/New_York"),
    "lunch break": SHANGHAI,
    "two bars a day": sessions("2h", ("10:00", "10:00"), ("14:00", "14:00")),
    "night session": sessions("30min", ("21:00", "02:00"), ("09:00", "15:00")),
    "exchange zone": NEW_YORK,
    "spring, round the clock": pd.date_range("2024-03-20", "2024-04-03", freq="h", tz="Europe/Berlin"),
    "autumn, round the clock": pd.date_range("2024-10-25", "2024-10-29", freq="20min", tz="Europe/Berlin"),
    "days": pd.date_range("2024", periods=200),
    "days with a zone": pd.date_range("2024", periods=200, tz="America/New_York"),
    "utc days in a zone": pd.date_range("2024", periods=200, tz="UTC").tz_convert("America/New_York"),
    "weekdays": pd.bdate_range("2024", periods=200),
    "weekdays with a zone": pd.bdate_range("2024", periods=200, tz="Europe/London"),
    "sunday to thursday": sessions("24h", days="Sun Mon Tue Wed Thu"),
    "three days": pd.date_range("2024", periods=100, freq="3D"),
    **{
        frequency: pd.date_range("2000", periods=100, freq=frequency)
        for frequency in ("W-SUN", "W-FRI", "2W-MON", "4W", "MS", "ME", "BMS", "BME", "QS", "QE", "YS", "YE")
    },
    "months with a zone": pd.date_range("2000", periods=100, freq="MS", tz="Europe/Berlin"),
    "mid-month": pd.date_range("2000", periods=100, freq="MS") + pd.Timedelta(days=14, hours=16),
}


def check(history, expected):
    future = future_times(history, len(expected))
    assert future.dtype == expected.dtype
    assert future.equals(expected), f"after {list(history)[-1]}: {future.symmetric_difference(expected)[:3]}"


@pytest.mark.parametrize("name", CALENDARS)
def test_calendar(name):
    times = CALENDARS[name]
    for origin in np.linspace(len(times) // 4, len(times) - 2, 60).astype(int):
        check(times[:origin], times[origin : origin + 300])


@pytest.mark.parametrize("length", [10, 30, 50, 100, 256, 400])
def test_a_short_history_that_has_seen_the_close(length):
    origin = SHANGHAI.get_loc("2024-01-12 09:50")
    check(SHANGHAI[origin - length : origin], SHANGHAI[origin : origin + (200 if length > 48 else 12)])


def test_a_few_bars_continue_at_their_step():
    check(SHANGHAI[20:26], SHANGHAI[26:30])
    check(SHANGHAI[:2], SHANGHAI[2:5])


@pytest.mark.parametrize("name", ["weekdays", "weekday hours", "lunch break", "exchange zone"])
@pytest.mark.parametrize(
    "closed",
    [
        ["02-19"],
        ["02-13", "02-20"],
        pd.date_range("2024-02-09", "2024-02-18").strftime("%m-%d"),
        pd.date_range("2024-01-22", "2024-02-20").strftime("%m-%d"),
    ],
    ids=["a monday", "two tuesdays", "a week", "a month"],
)
def test_holidays_do_not_recur(name, closed):
    times = CALENDARS[name]
    times = times[~times.strftime("%m-%d").isin(closed)]
    for day in ("02-22", "02-26", "02-27", "03-01"):
        origin = np.flatnonzero(times.strftime("%m-%d") == day)[0]
        check(times[:origin], times[origin : origin + 300])


def test_a_thin_market_keeps_its_full_sessions():
    history = SHANGHAI[:2000]
    kept = np.random.default_rng(0).random(2000) > 0.15
    kept[-1] = True
    check(history[kept], SHANGHAI[2000:2300])


def test_an_open_market_with_a_hole_runs_through_the_clock_change():
    times = pd.date_range("2024-10-01", "2024-10-29", freq="h", tz="Europe/Berlin")
    check(times[:-60].delete(300), times[-60:])


@pytest.mark.parametrize("times", [NEW_YORK.tz_convert("UTC"), forex("UTC")], ids=["shares", "forex"])
def test_sessions_in_utc_follow_daylight_saving_from_the_first_bar(times):
    times = times.tz_localize(None)
    for origin in range(times.searchsorted("2024-03-10") + 1, len(times) - 100, 7):
        check(times[:origin], times[origin : origin + 100])


@pytest.mark.parametrize(("anchor", "moved"), [("W-FRI", -1), ("W-FRI", -4), ("W-MON", 1), ("W-MON", 4), ("W-SUN", 1)])
def test_a_moved_weekly_bar_leaves_the_weekday(anchor, moved):
    times = pd.date_range("2024", periods=30, freq=anchor)
    check(times[:19].append(times[19:20] + pd.Timedelta(days=moved)), times[20:])


def test_an_unfinished_month():
    times = pd.date_range("2020", periods=30, freq="ME")
    check(times[:19].append(times[19:20] - pd.Timedelta(days=20)), times[20:])


@pytest.mark.parametrize("zone", [None, "America/Santiago"])
@pytest.mark.parametrize("mean_seconds", [5, 3000, 80_000, 600_000, 4_000_000])
def test_irregular_times_still_give_rising_ones(zone, mean_seconds):
    for seed in range(10):
        seconds = np.cumsum(np.random.default_rng(seed).exponential(mean_seconds, 3 + 40 * seed).astype(int) + 1)
        times = pd.to_datetime(1_700_000_000 + seconds, unit="s", utc=True).tz_convert(zone)
        both = times.append(future_times(times, 100))
        assert len(both) == len(times) + 100 and both.is_monotonic_increasing and both.is_unique


def test_a_series_and_no_bars_ahead():
    check(pd.Series(SHANGHAI[:500]), SHANGHAI[500:510])
    assert future_times(NEW_YORK, 0).empty


@pytest.mark.parametrize(
    ("times", "count", "cause"),
    [
        (SHANGHAI[:1], 1, "fewer than two"),
        (SHANGHAI[::-1], 1, "oldest to newest"),
        (SHANGHAI.insert(len(SHANGHAI), pd.NaT), 1, "missing"),
        (pd.RangeIndex(9), 1, "numbers, not times"),
        (SHANGHAI, -1, "cannot be -1"),
    ],
)
def test_bad_input_is_refused(times, count, cause):
    with pytest.raises(ValueError, match=cause):
        future_times(times, count)


@pytest.mark.parametrize("late", ["2024-02-18 22:00", "2024-01-28 22:00"])
def test_a_week_that_opens_an_hour_late_is_no_clock_change(late):
    times = forex("UTC").tz_localize(None).drop(pd.Timestamp(late))
    first = times.searchsorted(late)
    for origin in range(first + 1, first + 125, 9):
        check(times[:origin], times[origin : origin + 130])
