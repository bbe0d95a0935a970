import json
import pickle
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.forecasting import WalkForward, compare, evaluate
from rmat_models.forecasting.bands import Bands

PRICES = ["open", "high", "low", "close"]


@pytest.fixture(scope="module")
def zigzag():
    return synthetic_bars(900, seed=3, lags={1: -0.7})


def over_baseline(result, metric, horizon=1):
    row = result.table.loc[horizon, metric]
    return row["model"] / row["baseline"]


def test_a_model_without_skill_costs_nothing(rule):
    result = evaluate(rule(lag=0.8), synthetic_bars(1500, seed=1), 4)
    for horizon in (1, 4):
        assert over_baseline(result, "raw_pinball", horizon) > 1.2
        assert over_baseline(result, "pinball", horizon) <= 1.01
    assert result.weights.move.max() == 0


def test_chance_rarely_earns_a_weight(rule):
    weights = [rule(lag=0.5).forecast(synthetic_bars(60, seed), 1).weights.move[0] for seed in range(20)]
    assert np.count_nonzero(weights) <= 2


def test_a_model_with_skill_keeps_its_advantage(rule):
    bars = synthetic_bars(1500, seed=3, lags={1: -0.7})
    result = evaluate(rule(lag=-0.7), bars, 2, start=bars.index[400], stride=2)
    advantage = 1 - over_baseline(result, "raw_pinball")
    assert advantage > 0.2
    assert 1 - over_baseline(result, "pinball") > 0.9 * advantage
    assert 0.75 < result.table.loc[1, "coverage"]["model"] < 0.85


def test_a_model_that_overstates_is_cut_back(rule):
    forecast = rule(lag=-0.9).forecast(synthetic_bars(900, seed=3, lags={1: -0.45}), 1, windows=600)
    assert forecast.weights.move[0] == pytest.approx(0.5, abs=0.1)


def test_probabilities_and_candles_lean_with_the_bands(rule, zigzag):
    rise = np.flatnonzero(np.diff(zigzag["close"]) > 0.002)[-1] + 1
    forecast = rule(lag=-0.7).forecast(zigzag[: rise + 1], 2)
    up = forecast.probability_up().iloc[0]
    assert up < 0.25
    assert forecast.quantiles(1 - up).iloc[0, 0] == pytest.approx(forecast.last_close)
    below, above = (forecast.probability_touch(forecast.last_close + move).iloc[0] for move in (-0.002, 0.002))
    assert below > 5 * above


def test_a_model_that_knows_the_size_of_moves_earns_weight_for_that_alone(rule):
    bars = synthetic_bars(1200, seed=2)
    sizes = np.random.default_rng(0).lognormal(0, 0.5, len(bars) + 1)
    candles = bars[PRICES].sub(bars["open"], axis=0).mul(sizes[:-1], axis=0)
    bars[PRICES] = candles.add(1.1 + candles["close"].cumsum() - candles["close"], axis=0)
    bars["volume"] = sizes[1:]  # it foretells the next bar's size
    result = evaluate(rule(sizes=True), bars, 1, start=bars.index[700])
    assert result.weights.move[0] == 0
    assert min(result.weights.width, result.weights.range) > 0.7
    assert over_baseline(result, "range") < 0.8
    assert over_baseline(result, "pinball") < 0.97
    assert result.table.loc[1, "volatility"]["difference_high"] < 0


def test_bars_that_the_model_was_trained_on_earn_it_nothing(rule, zigzag):
    model = rule(lag=-0.7)
    model.trained_until = zigzag.index[-10].to_pydatetime()
    assert "bars after its training" in model.forecast(zigzag, 2).bands
    result = evaluate(model, zigzag, 2)
    assert over_baseline(result, "pinball") == 1
    assert len(result.record.windows) <= 1
    model.trained_until = zigzag.index[-100].to_pydatetime()
    assert model.forecast(zigzag, 2).weights.windows == 98
    model.trained_until = datetime(2019, 1, 1)
    assert model.forecast(zigzag, 2).weights.windows == 128


@pytest.fixture(scope="module")
def evaluation(rule, zigzag):
    return evaluate(rule(lag=-0.7), zigzag, 4, stride=3)


@pytest.fixture
def record(evaluation, tmp_path):
    evaluation.save_record(tmp_path / "record.json")
    return tmp_path / "record.json"


def test_a_forecast_with_a_record_has_the_evaluations_bands_and_runs_once(rule, zigzag, record):
    walk = WalkForward(rule(lag=-0.7), zigzag, 4, stride=3)
    evidence = list(walk.evidence([walk.run(piece) for piece in walk.pieces]))
    for row in (10, 100, 250):
        model = rule(lag=-0.7)
        origin = walk.origins[row]
        forecast = model.forecast(zigzag[:origin], 4, record=record, times=zigzag.index[origin : origin + 4])
        assert np.allclose(forecast.quantiles([0.1, 0.9]), Bands.of(*evidence[row], 3).quantiles([0.1, 0.9]), 1e-12)
        assert len(model.read) == 1
    assert forecast.weights.move[0] > 0.8


@pytest.mark.parametrize("origin", [299, 300, 301, 302])
def test_a_record_never_reaches_past_the_origin(rule, zigzag, record, tmp_path, origin):
    model = rule(lag=-0.7)
    evaluate(model, zigzag[:origin], 4, stride=3).save_record(tmp_path / "then.json")
    now, then = (model.forecast(zigzag[:origin], 4, record=path) for path in (record, tmp_path / "then.json"))
    assert now.summary().equals(then.summary())
    assert now.weights.windows == (origin - 4 - 20) // 3 + 1


def test_later_bars_change_no_band_of_an_evaluation(rule, zigzag):
    changed = zigzag.copy()
    changed.iloc[500:, :4] += 0.01
    bands = []
    for bars in (zigzag, changed):
        walk = WalkForward(rule(lag=-0.7), bars, 4, stride=1, start=bars.index[500], end=bars.index[504])
        known = walk.evidence([walk.run(piece) for piece in walk.pieces])
        bands.append([Bands.of(*evidence, 1).quantiles([0.1, 0.9]) for evidence in known])
    assert np.array_equal(bands[0][0], bands[1][0])
    assert not np.allclose(bands[0][1], bands[1][1])


def test_a_record_serves_a_later_shorter_and_rescaled_export(rule, record):
    bars = synthetic_bars(1100, seed=3, lags={1: -0.7})[800:]
    bars[PRICES] /= 7
    assert rule(lag=-0.7).forecast(bars, 4, record=record).weights.windows == 293


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lag": 0.1}, "the record of another model"),
        ({"horizon": 3}, "made with horizon 4, not 3"),
        ({"lookback": 30}, "made with lookback 20, not 30"),
        ({"bars": synthetic_bars(900, seed=4)}, "no record that agrees with these bars"),
        ({"bars": synthetic_bars(900, seed=3, lags={1: -0.7}, start="2024-01-01")}, "must hold some of its windows"),
        ({"related": synthetic_bars(900)}, "related symbols"),
        ({"windows": 50}, "not both"),
        ({"calibrate": False}, "raw bands use no record"),
    ],
)
def test_a_record_of_something_else_is_refused(rule, zigzag, record, change, message):
    options = {"lag": -0.7, "bars": zigzag, "horizon": 4, "record": record} | change
    with pytest.raises(ValueError, match=message):
        rule(options.pop("lag")).forecast(**options)


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry["values"]["move"].pop(),
        lambda entry: entry["values"]["move"][3].pop(),
        lambda entry: entry["values"].pop("marks"),
        lambda entry: entry["values"]["claimed_move"][0].__setitem__(0, 1e9),
        lambda entry: entry["times"]["end"].pop(),
        lambda entry: entry.update(stride=0),
    ],
)
def test_a_damaged_record_is_refused(rule, zigzag, record, damage):
    saved = json.loads(record.read_text())
    saved.pop("checksum", None)
    damage(saved["track_records"][0])
    record.write_text(json.dumps(saved))
    with pytest.raises(ValueError, match=r"record\.json cannot be used"):
        rule(lag=-0.7).forecast(zigzag, 4, record=record)


def test_models_are_compared_on_the_same_windows(rule, zigzag, tmp_path):
    right, wrong = rule(lag=-0.7), rule(lag=0.7)
    wrong.default_lookback = lambda horizon: 55
    result = compare({"right": right, "$wrong$": wrong}, zigzag, 2)
    assert {(one.first, one.windows) for one in result.evaluations.values()} == {(zigzag.index[55], 77)}
    losses = result.table.loc[1].loc["raw_pinball"]
    assert losses["baseline"].nunique() == 1
    assert losses["model"].idxmin() == "right"

    result.save_record(tmp_path / "both.json")
    weights = [model.forecast(zigzag, 2, record=tmp_path / "both.json").weights.move[0] for model in (right, wrong)]
    assert weights[0] > 0.5 and weights[1] == 0
    pinball, *_ = result.plot(tmp_path / "scores.png").axes
    assert pinball.lines[1].get_ydata()[0] == pytest.approx(losses["model"].min() / losses["baseline"].min())


def test_a_forming_bar_is_left_out(rule):
    bars = synthetic_bars(100)
    bars.index = pd.date_range(end=pd.Timestamp.now("UTC").floor("min").tz_localize(None), periods=100, freq="h")
    with pytest.raises(ValueError, match="may still be forming"):
        rule().forecast(bars, 2)
    with pytest.warns(match="still forming"):
        forecast = rule().forecast(bars, 2, timezone="UTC")
    assert (forecast.last_close, forecast.times[0]) == (bars["close"].iloc[-2], bars.index[-1])
    assert "still forming" in forecast.notes[0]
    assert rule().forecast(bars, 2, last_bar="closed").last_close == bars["close"].iloc[-1]


@pytest.mark.parametrize("options", [{}, {"windows": 0}, {"calibrate": False}])
def test_a_pickled_forecast_keeps_its_bands_without_the_model(rule, zigzag, options):
    forecast = rule(lag=-0.7).forecast(zigzag, 3, **options)
    stored = pickle.dumps(forecast)
    assert b"Rule" not in stored
    loaded = pickle.loads(stored)
    assert loaded.bands == forecast.bands
    pd.testing.assert_frame_equal(loaded.quantiles(), forecast.quantiles())


def test_one_window_that_agrees_does_not_vouch_for_a_record(rule, zigzag, record, evaluation):
    last = zigzag.index.get_loc(pd.Timestamp(evaluation.record.windows.start[-1], unit="us"))
    bars = synthetic_bars(1000, seed=3, lags={1: -0.7})
    with pytest.raises(ValueError, match="export further back"):
        rule(lag=-0.7).forecast(bars[last - 9 :], 4, record=record)
    assert rule(lag=-0.7).forecast(bars[last - 15 :], 4, record=record).weights.windows == 293


@pytest.mark.parametrize("length", ["D", "W-MON"])
def test_a_record_knows_a_related_symbol_of_longer_bars(rule, tmp_path, length):
    def related(seed):
        hourly = synthetic_bars(2000, seed).resample(length, label="left", closed="left")
        return hourly.agg({"open": "first", "high": "max", "low": "min", "close": "last"}).dropna()

    bars, path = synthetic_bars(2000, seed=3), tmp_path / "record.json"
    result = evaluate(rule(), bars, 1, stride=43, related=related(0))
    result.save_record(path)
    assert rule().forecast(bars[100:], 1, record=path, related=related(0)).weights.windows == result.windows
    for seed in (1, 2):
        with pytest.raises(ValueError, match="related symbols"):
            rule().forecast(bars, 1, record=path, related=related(seed))


def test_an_evaluation_does_not_foresee_an_outage(rule, zigzag):
    bars, model = zigzag.drop(zigzag.index[500:510]), rule()
    walk = WalkForward(model, bars, 4, stride=1000, start=bars.index[500])
    (evidence,) = walk.evidence([walk.run(piece) for piece in walk.pieces])
    forecast = rule().forecast(bars[:500], 4, windows=0)
    assert model.read[-1].clock[-1, -4:].tolist() == forecast.times.to_numpy().tolist()
    assert np.allclose(forecast.quantiles([0.1, 0.9]), Bands.of(*evidence, 1).quantiles([0.1, 0.9]), 1e-12)


def test_an_evaluation_scores_no_forming_bar(rule):
    bars = synthetic_bars(30)
    bars.index = pd.date_range(end=pd.Timestamp.now("UTC").floor("min").tz_localize(None), periods=30, freq="h")
    for timezone in (None, "UTC"):
        with pytest.warns(match="still forming"):
            assert evaluate(rule(), bars, 1, stride=1, timezone=timezone).last == bars.index[-2]
