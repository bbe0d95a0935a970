"""A bar that is still forming is never taken for a closed one."""

import os

import pandas as pd
import pytest

from rmat_models.bars import (
    as_bars,
    closed_bars,
    future_times,
    notes,
    read_bars,
    synthetic_bars,
    to_utc,
    usable_bars,
)

pytestmark = pytest.mark.filterwarnings("ignore::rmat_models.bars.BarsWarning")


def at(times, last=None):
    times = times if last is None else times.append(pd.DatetimeIndex([last]))
    return synthetic_bars(len(times)).set_axis(times.rename("time"))


HOURS = at(pd.date_range(end="2024-07-10 13:00", periods=50, freq="h"))


def left_out(bars, **options):
    kept = closed_bars(bars, **options)
    assert kept.equals(bars.iloc[: len(kept)]) and len(closed_bars(kept, **options)) == len(kept)
    assert len(notes(kept)) == (len(kept) < len(bars))
    return len(bars) - len(kept)


@pytest.mark.parametrize(
    ("timezone", "closes"),
    [
        ("UTC", "14:00"),
        ("broker", "11:00"),
        ("utc+2", "12:00"),
        ("GMT-5", "19:00"),
        ("+05:30", "08:30"),
        ("Europe/London", "13:00"),
        ("Etc/GMT+3", "17:00"),
    ],
)
def test_a_bar_closes_by_its_own_clock(timezone, closes):
    closes = pd.Timestamp(f"2024-07-10 {closes}Z")
    assert left_out(HOURS, timezone=timezone, now=closes - pd.Timedelta(seconds=1)) == 1
    assert left_out(HOURS, timezone=timezone, now=closes) == 0
    assert to_utc(closed_bars(HOURS, timezone, now=closes), "2024-07-10 14:00") == closes


def test_an_unknown_clock_is_asked_for_while_it_matters():
    for now in ("2024-07-09 23:30", "2024-07-10 13:30", "2024-07-11 01:59"):
        with pytest.raises(ValueError, match=r"--timezone .* --last-bar closed"):
            closed_bars(HOURS, now=now)
        assert left_out(HOURS, last_bar="closed", now=now) == 0
        assert left_out(HOURS, last_bar="forming", now=now) == 1
    assert left_out(HOURS, now="2024-07-11 02:00") == 0
    assert left_out(HOURS) == 0
    assert left_out(HOURS, now="2020-01-01") == 0  # invented bars
    assert to_utc(HOURS, "2024-07-10 14:00") is None


def test_a_clock_on_which_the_bar_has_not_begun_is_refused():
    with pytest.raises(ValueError, match="clock is another"):
        closed_bars(HOURS.tz_localize("UTC"), now="2024-07-10 10:30")
    assert left_out(HOURS.tz_localize("UTC"), timezone="broker", now="2024-07-10 10:30") == 1


def test_files_that_show_their_clock(write):
    plain = HOURS.drop(columns="spread")
    epochs = HOURS.index.as_unit("s").asi8
    texts = {
        plain.tz_localize("Asia/Tokyo").to_csv(): "04:30",
        plain.rename_axis("Gmt time").to_csv(): "13:30",
        plain.set_axis(epochs).to_csv(): "13:30",
    }
    for text, now in texts.items():
        assert left_out(usable_bars(read_bars(write(text))), now=f"2024-07-10 {now}") == 1
    copy_rates = plain.set_axis(epochs).rename(columns={"volume": "tick_volume"})
    shifted = read_bars(write(next(iter(texts)))).shift(-1, "h")
    for bars in (read_bars(write(copy_rates.to_csv())), as_bars(copy_rates), shifted):
        with pytest.raises(ValueError, match="may still be forming"):
            closed_bars(bars, now="2024-07-10 14:30")


@pytest.mark.parametrize(("saved", "count"), [("2024-07-10 13:20", 1), ("2024-07-10 14:00", 0), ("1980", 0)])
def test_a_bar_that_was_forming_when_its_file_was_saved(write, saved, count):
    path = write(HOURS.to_csv())
    os.utime(path, (0, pd.Timestamp(saved).timestamp()))
    assert left_out(read_bars(path), timezone="UTC") == count


@pytest.mark.parametrize(
    ("step", "last", "closes"),
    [
        ("B", "2024-07-10", "2024-07-11"),
        ("W-MON", "2024-07-08", "2024-07-15"),
        ("W-FRI", "2024-07-12", "2024-07-13"),
        ("MS", "2024-07-01", "2024-08-01"),
        ("MS", "2024-02-01", "2024-03-01"),
        ("ME", "2024-07-31", "2024-08-01"),
    ],
)
def test_long_bars(step, last, closes):
    bars = at(pd.date_range(end=last, periods=30, freq=step, tz="UTC"))
    assert left_out(bars, now=pd.Timestamp(closes) - pd.Timedelta(hours=1)) == 1
    assert left_out(bars, now=closes) == 0


SESSIONS = pd.date_range("2024-06-03 09:30", "2024-07-10 11:30", freq="h")
SESSIONS = SESSIONS[(SESSIONS.day_of_week < 5) & (SESSIONS.hour >= 9) & (SESSIONS.hour < 16)]
DAYS = pd.bdate_range(end="2024-07-10", periods=40)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize(
    ("times", "live", "forming", "following"),
    [
        (DAYS, "2024-07-11 15:41:07", 1, "2024-07-12"),
        (DAYS, "2024-07-12 16:00:00", 1, "2024-07-15"),
        (DAYS, "2024-07-10 15:41:07", 2, "2024-07-11"),
        (SESSIONS, "2024-07-10 11:47:12", 2, "2024-07-10 12:30"),
        (SESSIONS, "2024-07-10 12:00:00", 2, "2024-07-10 12:30"),
        (SESSIONS, "2024-07-10 12:47:12", 1, "2024-07-10 13:30"),
        (pd.date_range(end="2024-07-08", periods=30, freq="W-MON"), "2024-07-10", 2, "2024-07-15"),
        (pd.date_range(end="2024-07-01", periods=30, freq="MS"), "2024-07-10", 2, "2024-08-01"),
    ],
)
def test_a_vendors_live_row(zone, times, live, forming, following):
    bars = at(times, live).tz_localize(zone)
    assert usable_bars(bars) is bars
    assert future_times(bars.index, 1)[0] == pd.Timestamp(following, tz=zone)
    assert left_out(bars) == forming
    assert left_out(bars, last_bar="closed") == 0


@pytest.mark.parametrize("timezone", ["Mars", "", "UTC+25", "../../etc/passwd", "Europe"])
def test_a_bad_zone_is_refused(timezone):
    with pytest.raises(ValueError, match="not a time zone"):
        closed_bars(HOURS, timezone)
