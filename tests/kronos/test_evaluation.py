import json

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.kronos import WalkForward, evaluate


def test_intervals_stay_within_what_a_score_can_be(predictor, bars):
    table = evaluate(predictor, bars, 8, 8).table.drop(["rank_correlation", "volatility"], level="metric")
    shares = table.loc[:, ["direction", "coverage", "raw_coverage"], :]
    assert table["low"].min() == 0 and shares["high"].max() <= 1


def test_scores_are_those_of_forecasts_made_at_each_origin(predictor, bars):
    result = evaluate(predictor, bars, 8, 8, seed=2, start="2020-01-17")
    origins = range(9 * 24, 293, 11)
    assert (result.windows, result.first) == (len(origins), pd.Timestamp("2020-01-17"))
    rows = []
    for origin in origins:
        forecast = predictor.forecast(bars[:origin], 8, 8, seed=2, times=bars.index[origin : origin + 8])
        low, median, high = forecast.quantiles([0.1, 0.5, 0.9], raw=True).to_numpy().T
        last, outcome = forecast.last_close, bars["close"].to_numpy()[origin : origin + 8]
        same_way = (median > last) == (outcome > last)
        rows.append([100 * abs(outcome - median) / last, (low <= outcome) & (outcome <= high), same_way])
    expected = dict(zip(["error", "raw_coverage", "direction"], np.mean(rows, 0), strict=True))
    for metric, values in expected.items():
        assert np.allclose(result.table["model"].xs(metric, level="metric"), values, rtol=1e-3)


def test_pieces_run_in_any_order(predictor, bars, monkeypatch):
    monkeypatch.setattr("rmat_models.forecasting.earlier_windows.PIECE_WINDOWS", 10)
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
        ("2020-01-19 10:00", "4 of 7 windows lie within its training period"),  # on an unknown clock
    ],
)
def test_it_says_when_the_model_has_seen_the_period(predictor, bars, monkeypatch, until, message):
    monkeypatch.setattr(predictor.model, "notes", {"trained_until": until} if until else {})
    result = evaluate(predictor, bars, 8, 8, start="2020-01-17")
    assert message in json.loads(json.dumps(result.to_dict(), allow_nan=False))["caveat"]


def test_too_short_a_period_is_refused(predictor, bars):
    with pytest.raises(ValueError, match="needs 8 bars in the period, after a lookback of 57; found 60"):
        evaluate(predictor, bars[:60], 8)
