import json
import math

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.forecasting import WalkForward, evaluate, evaluation, scores
from rmat_models.forecasting.bands import Band, Summary, student_quantile


def test_student_quantiles_match_the_tables():
    found = [student_quantile(level, df) for level, df in [(0.975, 3), (0.9, 10), (0.005, 29)]]
    assert np.allclose(found, [3.1824, 1.3722, -2.7564], atol=1e-3)


@pytest.mark.parametrize("windows", [5, 10])
def test_calibration_repairs_bands_that_are_far_too_narrow(windows):
    random = np.random.default_rng(0)
    levels, below = [0.01, 0.1, 0.5, 0.75], []
    for scales in random.uniform(1, 3, (10_000, windows + 1, 1)):
        outcomes = random.normal(0, 6 * scales)
        errors = Summary(0 * scales, scales).errors(outcomes)
        band = Band.of(Summary(np.zeros(1), scales[0]), errors[1:])
        below.append(outcomes[0] < band.quantiles(levels)[0])
    assert np.allclose(np.mean(below, 0), levels, atol=0.01)


def test_crps_of_a_small_sample_is_unbiased():
    paths = np.random.default_rng(0).normal(0, 2, (40_000, 4, 1))
    expected = scores.normal_crps(np.array([1.0]), np.array([2.0])).item()
    assert expected == pytest.approx(0.6628, abs=1e-4)
    assert scores.sample_crps(paths, np.ones((40_000, 1))).mean() == pytest.approx(expected, rel=0.02)
    assert scores.normal_crps(np.array([-3.0, 0.0]), np.zeros(2)).tolist() == [3, 0]


def test_rank_products_average_to_spearmans_correlation():
    moves = np.random.default_rng(0).integers(0, 9, (50, 2)).cumsum(1)
    expected = pd.DataFrame(moves).rank().corr().iloc[0, 1]
    assert scores.rank_products(moves[:, :1], moves[:, 1:]).mean() == pytest.approx(expected)


def test_intervals_respect_overlapping_windows():
    walks = np.random.default_rng(0).normal(size=(500, 1024)).cumsum(1)
    overlapping = walks[:, 24:] - walks[:, :-24]

    def coverage(overlap):
        return np.mean(
            [low < 0 < high for _, low, high in (scores.mean_with_interval(s, overlap) for s in overlapping)]
        )

    assert 0.92 <= coverage(24) <= 0.98
    assert math.isnan(scores.mean_with_interval(overlapping[0, :400], 24)[1])


def test_blocks_that_agree_by_chance_do_not_shrink_the_interval():
    _, low, high = scores.mean_with_interval(np.tile([1.0, 1, 1, 0, 0], 4), overlap=1)
    assert low < 0.5 < 0.6 < high


def test_intervals_stay_within_what_a_score_can_be(predictor, bars):
    table = evaluate(predictor, bars, 8, 8).table.drop("rank_correlation", level="metric")
    shares = table.drop(["error", "crps"], level="metric")
    assert table["low"].min() == 0 and shares["high"].max() <= 1


def test_scores_are_those_of_forecasts_made_at_each_origin(predictor, bars):
    result = evaluate(predictor, bars, 8, 8, seed=2, start="2020-01-17")
    origins = range(9 * 24, 293, 11)
    assert (result.windows, result.first) == (len(origins), pd.Timestamp("2020-01-17"))
    rows = []
    for origin in origins:
        forecast = predictor.forecast(bars[:origin], 8, 8, seed=2, times=bars.index[origin : origin + 8])
        low, median, high = forecast.quantiles([0.1, 0.5, 0.9]).to_numpy().T
        last, outcome = forecast.last_close, bars["close"].to_numpy()[origin : origin + 8]
        same_way = (median > last) == (outcome > last)
        rows.append([100 * abs(outcome - median) / last, (low <= outcome) & (outcome <= high), same_way])
    expected = dict(zip(["error", "coverage", "direction"], np.mean(rows, 0), strict=True))
    for metric, values in expected.items():
        assert np.allclose(result.table["model"].xs(metric, level="metric"), values, rtol=1e-3)


def test_bars_after_an_origin_change_neither_its_forecast_nor_its_bands(predictor, bars, monkeypatch):
    bands, of = [], Band.of
    monkeypatch.setattr(Band, "of", lambda *given: bands.append(of(*given)) or bands[-1])
    changed = bars.copy()
    changed.iloc[216:] *= 1.5
    for given in (bars, changed):
        evaluate(predictor, given, 8, 8, start=str(bars.index[216]), end=str(bars.index[234]))
    first, second, first_changed, second_changed = (band.quantiles([0.1, 0.5, 0.9]) for band in bands)
    assert np.array_equal(first, first_changed)
    assert not np.allclose(second, second_changed)


def test_pieces_run_in_any_order(predictor, bars, monkeypatch):
    monkeypatch.setattr(evaluation, "PIECE_WINDOWS", 10)
    walk = WalkForward(predictor, bars, 8, 8)
    assert [len(piece) for piece in walk.pieces] == [10, 10, 2]
    backwards = [walk.run(piece) for piece in reversed(walk.pieces)]
    assert walk.combine(reversed(backwards)).table.equals(evaluate(predictor, bars, 8, 8).table)


def test_on_a_random_walk_the_bands_cover_and_nothing_is_predicted(predictor):
    table = evaluate(predictor, synthetic_bars(3000, seed=4), 4, 4, lookback=24, stride=4).table.loc[4]
    assert 0.75 <= table.loc["coverage", "model"] <= 0.85
    assert 0.75 <= table.loc["coverage", "baseline"] <= 0.85
    assert table.loc["direction", "low"] < 0.5 < table.loc["direction", "high"]
    assert table.loc["crps", "difference_high"] > 0
    assert table.loc["error", "baseline"] / table.loc["crps", "baseline"] == pytest.approx(2**0.5, rel=0.05)


@pytest.mark.parametrize(
    ("until", "message"),
    [
        (None, "does not record its training period"),
        ("2019-12-31", "out of sample"),
        ("2020-01-20 12:00", "4 of 7 windows lie within its training period"),
    ],
)
def test_it_says_when_the_model_has_seen_the_period(predictor, bars, monkeypatch, until, message):
    monkeypatch.setattr(predictor.model, "notes", {"trained_until": until} if until else {})
    result = evaluate(predictor, bars, 8, 8, start="2020-01-17")
    assert message in json.loads(json.dumps(result.to_dict(), allow_nan=False))["caveat"]


def test_too_short_a_period_is_refused(predictor, bars):
    with pytest.raises(ValueError, match="needs 8 bars in the period, after a lookback of 57; found 60"):
        evaluate(predictor, bars[:60], 8)
