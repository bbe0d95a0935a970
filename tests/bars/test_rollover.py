"""The rollover is found at 17:00 in New York, on any clock and from earlier bars alone."""

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import last_rollover


def forex(step="h"):
    times = pd.date_range("2023-01-08", "2024-04-30", freq=step, tz="America/New_York")
    return times[(times.tz_localize(None) + pd.Timedelta(hours=7)).day_of_week < 5]


def on_clock(times, clock):
    if clock == "broker":
        return times.tz_localize(None) + pd.Timedelta(hours=7)
    return times.tz_convert(clock).tz_localize(None)


def hours_since(index):
    return (index.to_numpy() - last_rollover(index)) / np.timedelta64(1, "h")


def truth(times):
    return ((times.hour - 17) % 24 + times.minute / 60).to_numpy()


@pytest.mark.parametrize("step", ["h", "15min"])
@pytest.mark.parametrize("clock", ["broker", "UTC", "Europe/Athens", "Asia/Kolkata", "America/New_York", "Asia/Tokyo"])
def test_any_clock(step, clock):
    times = forex(step)
    later = times >= "2023-01-15"
    np.testing.assert_array_equal(hours_since(on_clock(times, clock))[later], truth(times)[later])


@pytest.mark.parametrize("clock", ["broker", "UTC"])
def test_holidays_do_not_move_it(clock):
    times = forex()
    closed = [("2023-12-24", "2023-12-24 18:00"), ("2023-12-31", "2024-01-02 03:00")]
    for start, end in [*closed, ("2023-06-18", "2023-06-18 18:00")]:
        times = times[(times < start) | (times >= end)]
    np.testing.assert_array_equal(hours_since(on_clock(times, clock))[120:], truth(times)[120:])


def test_a_european_server_that_never_opens_on_sunday():
    times = forex()
    times = times[on_clock(times, "Europe/Athens").day_of_week < 5]
    wrong = times[hours_since(on_clock(times, "Europe/Athens")) != truth(times)]
    # Nothing shows it until the first such week has closed.
    assert wrong[120:].min().date().isoformat() == "2023-03-12"
    assert wrong.max().date().isoformat() == "2023-03-17"


def test_no_later_bar_is_read():
    index = on_clock(forex(), "UTC").delete(slice(1200, 1203))
    whole = last_rollover(index)
    for stop in (1, 2, 30, 120, 121, 1080, 1081, 1201, 5000):
        np.testing.assert_array_equal(last_rollover(index[:stop]), whole[:stop])


def test_four_hour_bars_and_a_daily_break():
    hours = on_clock(forex(), "broker")
    assert set(pd.DatetimeIndex(last_rollover(hours[::4])[30:]).hour) == {0}
    assert set(pd.DatetimeIndex(last_rollover(hours[hours.hour > 0])[115:]).hour) == {1}


def test_markets_without_one():
    always = pd.date_range("2023", periods=3000, freq="h")
    weekdays = always[always.day_of_week < 5]
    outage = always.delete(slice(800, 860))
    shares = weekdays[(weekdays.hour >= 4) & (weekdays.hour < 20)]
    for index in (always, outage, shares, pd.bdate_range("2023", periods=300)):
        assert np.isnat(last_rollover(index)).all()
