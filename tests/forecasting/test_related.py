import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import known_closes, synthetic_bars
from rmat_models.forecasting import evaluate

CANDLE = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


@pytest.fixture
def read(rule):
    """The related closes that a model is given for a forecast."""

    def read(bars, other, **options):
        model = rule()
        model.forecast(bars, 2, related=other, **options)
        return pd.Series(model.read[0].related[0, 0], bars.index[-20:])

    return read


def resampled(bars, length):
    return bars.resample(length).agg(CANDLE).dropna()


def test_bars_of_one_length_join_at_the_same_close_and_never_a_later_one(read):
    other = synthetic_bars(300, seed=1)
    closes = read(synthetic_bars(200), other.drop(other.index[190]))
    expected = other["close"][180:200].copy()
    expected.iloc[10] = expected.iloc[9]
    assert closes.equals(expected)


def test_a_longer_bar_counts_only_once_it_has_closed(read):
    other = synthetic_bars(300, seed=1)
    closes = read(synthetic_bars(200), resampled(other, "4h"))
    assert closes.tolist() == [other["close"].iloc[(row + 1) // 4 * 4 - 1] for row in range(180, 200)]


def test_shorter_bars_count_up_to_the_close(read):
    other = synthetic_bars(400, seed=1)
    assert read(resampled(synthetic_bars(200), "4h"), other).tolist() == other["close"][123:200:4].tolist()


def test_a_daily_bar_does_not_know_another_markets_close_of_the_same_day(read):
    own, other = (resampled(synthetic_bars(24 * 40, seed), "D") for seed in (0, 1))
    assert read(own, other).tolist() == other["close"][-21:-1].tolist()


def test_zones_are_respected(read):
    other = synthetic_bars(300, seed=1).tz_localize("UTC")
    closes = read(synthetic_bars(200).tz_localize("Etc/GMT-2"), other)
    assert closes.tolist() == other["close"][178:198].tolist()


def test_a_series_that_starts_later_has_a_gap(read):
    assert read(synthetic_bars(200), synthetic_bars(200, seed=1)[190:]).isna().sum() == 10


def test_a_clock_that_is_behind_is_refused_unless_vouched_for(read):
    bars = synthetic_bars(300)
    behind = bars.set_axis(bars.index - pd.Timedelta(hours=2))
    with pytest.raises(ValueError, match=r"related series 0: its moves foretell those of the bars 2 later"):
        read(bars, behind)
    assert read(bars, behind, timezone="UTC").notna().all()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (synthetic_bars(50, start="2021-01-04"), "export it for the same period"),
        (synthetic_bars(50), "no close near the last bar"),
        (synthetic_bars(300).tz_localize("UTC"), "only one of it and the bars has a time zone"),
    ],
)
def test_a_series_that_cannot_be_joined_is_refused(read, other, message):
    with pytest.raises(ValueError, match=message):
        read(synthetic_bars(300, seed=1), other)


def test_an_evaluation_gives_each_window_its_own_past(rule):
    model, other = rule(), synthetic_bars(100, seed=1)
    evaluate(model, synthetic_bars(100), 2, related=[other], stride=10)
    assert np.array_equal(model.read[0].related[:, 0, -1], other["close"][19:98:10])


def test_a_short_bar_reads_no_close_from_within_the_next():
    hourly = synthetic_bars(60)
    starts = hourly.index[[2, *range(4, 56, 4)]]
    bars = synthetic_bars(len(starts), seed=1).set_axis(starts)
    assert known_closes(bars, hourly, same_clock=True)[:2].tolist() == hourly["close"].iloc[[3, 7]].tolist()
