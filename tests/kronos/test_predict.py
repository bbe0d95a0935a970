"""Upstream's calls."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rmat_cl as rc
from rmat_models.forecasting.history import COLUMNS, wall_clock
from rmat_models.kronos import Kronos, KronosPredictor, KronosTokenizer
from rmat_models.kronos.windows import time_stamps


def arguments(bars, lookback=48, horizon=8):
    times = bars.index.to_series()
    return bars[:lookback], times[:lookback], times[lookback : lookback + horizon], horizon


def greedy(predictor, *given):
    return predictor.predict(*given, top_k=1, top_p=1.0, verbose=False)


@pytest.mark.parametrize("lookback", [48, 60, 80], ids=["cached", "sliding", "past the context"])
def test_greedy_forecasts_equal_upstreams(predictor, upstream, upstream_bars, lookback):
    window = upstream_bars[:lookback]
    deviation = window.assign(amount=window["volume"] * window["close"]).std().to_numpy()
    found = greedy(predictor, *arguments(upstream_bars, lookback))
    assert np.max(np.abs(found.to_numpy() - upstream[f"greedy.{lookback}"]) / deviation) < 1e-3
    assert found.columns.tolist() == list(COLUMNS)
    assert found.index.equals(upstream_bars.index[lookback : lookback + 8])


def test_a_script_written_for_upstream_runs(tiny, bars, recwarn):
    tokenizer = KronosTokenizer.from_pretrained(str(tiny / "tokenizer"))
    model = Kronos.from_pretrained(f"{tiny}/model/")
    predictor = KronosPredictor(model.eval(), tokenizer.eval(), device="cuda:0", max_context=512)
    assert any("there is no device cuda:0" in str(w.message) for w in recwarn) == (model.device.kind == "cpu")
    table = bars.rename_axis("timestamps").reset_index()
    windows = [table.loc[first : first + 47] for first in (0, 100)]
    futures = [table.loc[first + 48 : first + 55, "timestamps"] for first in (0, 100)]
    one = predictor.predict(
        df=windows[0], x_timestamp=windows[0]["timestamps"], y_timestamp=futures[0], pred_len=8, T=1.0, sample_count=2
    )
    both = predictor.predict_batch(
        df_list=windows, x_timestamp_list=[w["timestamps"] for w in windows], y_timestamp_list=futures, pred_len=8
    )
    assert [frame.shape for frame in (one, *both)] == [(8, 6)] * 3
    assert both[1].index.name == "timestamps"
    assert both[1].index[0] == bars.index[148]


def test_a_batch_equals_its_series_alone(predictor, bars):
    each = [arguments(bars[first:]) for first in (0, 100)]
    batch = predictor.predict_batch(*list(zip(*each, strict=True))[:3], 8, seed=5)
    for given, found in zip(each, batch, strict=True):
        assert np.allclose(found, predictor.predict(*given, seed=5), rtol=1e-4)


def test_without_a_seed_every_series_draws_anew_and_manual_seed_fixes_it(predictor, bars):
    twice = [[given, given] for given in arguments(bars)[:3]]
    rc.manual_seed(1)
    first, second = predictor.predict_batch(*twice, 8)
    assert not first.equals(second)
    assert not predictor.predict_batch(*twice, 8)[0].equals(first)
    rc.manual_seed(1)
    assert predictor.predict_batch(*twice, 8)[0].equals(first)


def test_top_k_turns_top_p_off(predictor, bars):
    narrow, wide = (predictor.predict(*arguments(bars), top_k=50, top_p=top_p, seed=0) for top_p in (0.01, 1.0))
    assert narrow.equals(wide)


def test_columns_go_by_name_and_a_missing_volume_is_zero(predictor, bars):
    window, *rest = arguments(bars)
    assert greedy(predictor, window.iloc[:, ::-1].assign(note="x"), *rest).equals(greedy(predictor, window, *rest))
    without = greedy(predictor, window.drop(columns="volume").assign(amount=5.0), *rest)
    assert without.equals(greedy(predictor, window.assign(volume=0.0), *rest))


def test_mistakes_are_named(predictor, bars):
    window, past, future, _ = arguments(bars)
    holed = window.reset_index(drop=True)
    holed.loc[7, "low"] = np.nan
    for given, message in [
        ((holed, past, future, 8), "low is nan in row 7"),
        ((window.drop(columns="high"), past, future, 8), "expected the columns open, high, low and close"),
        ((window, past, future, 9), "48 past times and 9 future ones, found 48 and 8"),
        ((window, range(48), future, 8), "expected times, found numbers"),
        ((window, past.shift(1), future, 8), "time of row 0 is missing"),
        ((window.to_numpy(), past, future, 8), "expected a DataFrame"),
    ]:
        with pytest.raises(ValueError, match=message):
            predictor.predict(*given)
    with pytest.raises(ValueError, match="series 1: expected 48 bars as in series 0, found 40"):
        predictor.predict_batch([window, window[:40]], [past, past[:40]], [future, future], 8)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_time_stamps_follow_the_wall_clock(unit, zone):
    times = pd.date_range("1965-02-27", periods=3000, freq="10007min", tz=zone, unit=unit)
    expected = np.stack([times.minute, times.hour, times.day_of_week, times.day, times.month], 1)
    for given in (times, times.to_series(), list(times)):
        assert np.array_equal(time_stamps(wall_clock(given)), expected)


@pytest.mark.parametrize("lookback", [256, 512])
def test_published_weights_repeat_upstreams_regression_check(lookback):
    if not (folder := os.environ.get("KRONOS_REGRESSION")):
        pytest.skip("needs the published weights, and KRONOS_REGRESSION set to upstream's tests/data folder")
    try:
        model = Kronos.from_pretrained("NeoQuasar/Kronos-small", revision="901c26c1332695a2a8f243eb2f37243a37bea320")
        tokenizer = KronosTokenizer.from_pretrained(
            "NeoQuasar/Kronos-Tokenizer-base", revision="0e0117387f39004a9016484a186a908917e22426"
        )
    except OSError as error:
        pytest.skip(f"the hub does not serve the published weights: {error}")
    bars, expected = (
        pd.read_csv(Path(folder) / name, index_col="timestamps", parse_dates=True)
        for name in ("regression_input.csv", f"regression_output_{lookback}.csv")
    )
    found = greedy(KronosPredictor(model, tokenizer), *arguments(bars, lookback, len(expected)))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_each_series_of_a_portfolio_is_read_by_its_own_column_names(predictor, bars):
    reordered = bars[["close", "high", "low", "open", "volume"]]
    first, *others = predictor.forecast([bars, reordered, bars], 8, paths=8, seed=0)
    assert all(np.array_equal(other.paths, first.paths) for other in others)
