"""A related series on a clock that is behind knows the future, however loosely the two are related."""

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import known_closes

TIMES = pd.date_range("2021-01-04", periods=12_000, freq="h")


def pair(correlation, seed=0):
    """The heavy-tailed moves of two markets that share their volatility."""
    rng = np.random.default_rng(seed)
    own, rest = rng.standard_t(4, (2, len(TIMES))) * np.exp(np.sin(np.arange(len(TIMES)) / 50))
    return own, correlation * own + np.sqrt(1 - correlation**2) * rest


def join(own, other):
    return known_closes(*(pd.DataFrame({"close": 1e4 + np.cumsum(moves)}, TIMES) for moves in (own, other)))


@pytest.mark.parametrize(
    ("correlation", "rows", "hours"),
    [(0.07, np.s_[:], 3), (-0.07, np.s_[:], 7), (0.13, np.s_[:4000], 2), (0.6, np.s_[1500:2000], 1)],
    ids=["loosely related", "inversely", "in the first months only", "while daylight saving differs"],
)
def test_a_clock_that_is_behind_is_refused(correlation, rows, hours):
    own, other = pair(correlation)
    join(own, other)
    other[rows] = np.roll(other, -hours)[rows]
    with pytest.raises(ValueError, match=f"foretell those of the bars {hours} later"):
        join(own, other)


@pytest.mark.parametrize("seed", range(10))
def test_what_markets_on_one_clock_share_is_no_lead(seed):
    own, other = pair(0, seed)
    for moves, hour in ((own, 1), (other, 0)):  # the rollover's dip, and a long lull
        moves += 3.0 * (TIMES.hour == hour) - 3.0 * (TIMES.hour == hour + 1)
        moves[5000:6000] = 0
    assert not np.isnan(join(own, other)).any()

    own, other = pair(0.8, seed)
    assert not np.isnan(join(own + 0.4 * np.roll(own, 1), other)).any()  # a momentum of its own


@pytest.mark.parametrize(("length", "other_length"), [("4h", "4h"), ("4h", "1h"), ("1h", "4h")])
@pytest.mark.parametrize("seed", range(3))
def test_longer_bars_are_refused_if_only_a_part_of_each_is_early(length, other_length, seed):
    def closes(moves, length):
        return pd.DataFrame({"close": 1e4 + np.cumsum(moves)}, TIMES).resample(length).last()

    own, other = pair(0.9, seed)
    bars = closes(own, length)
    known_closes(bars, closes(other, other_length))
    reverting = (closes(moves - 0.3 * np.roll(moves, 4), "4h") for moves in (own, other))
    known_closes(*reverting)
    with pytest.raises(ValueError, match="foretell those of the bars 1 later"):
        known_closes(bars, closes(np.roll(other, -1), other_length))
