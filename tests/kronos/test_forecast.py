import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rmat_cl as rc
from leaks import python_bytes
from rmat_models.bars import read_bars, synthetic_bars
from rmat_models.kronos import Kronos, KronosPredictor, hub, sampler
from rmat_models.kronos.generation import Generator
from rmat_models.kronos.windows import Scaling

CASES = Path(__file__).parents[1] / "bars" / "cases"
PRICES = ["open", "high", "low", "close"]


@pytest.fixture
def batches(monkeypatch):
    """The number of series in each call of the generator."""
    sizes, generate = [], Generator.generate

    def counted(self, bars, *arguments, **options):
        sizes.append(len(bars))
        return generate(self, bars, *arguments, **options)

    monkeypatch.setattr(Generator, "generate", counted)
    return sizes


def scaled(bars, factor):
    return bars.assign(**{name: bars[name] * factor for name in PRICES})


def assert_valid(paths):
    open_, high, low, close, volume, _ = np.moveaxis(paths, -1, 0)
    assert np.isfinite(paths).all()
    assert np.all((low <= np.minimum(open_, close)) & (np.maximum(open_, close) <= high) & (volume >= 0))


@pytest.mark.parametrize(
    "change",
    [
        lambda bars: bars,
        lambda bars: bars.assign(**dict.fromkeys(PRICES, 1.1)),
        lambda bars: bars.drop(columns="volume"),
        lambda bars: bars.assign(volume=1e6 * (np.arange(len(bars)) % 50 == 0)),
        lambda bars: bars.assign(**{name: bars[name] - 1.1 for name in PRICES}),
        lambda bars: bars[:10],
    ],
    ids=["plain", "flat", "no volume", "rare volume", "negative prices", "ten bars"],
)
def test_candles_and_bands_are_valid(predictor, bars, change):
    forecast = predictor.forecast(change(bars), 8, paths=8, seed=0, windows=16)
    assert forecast.paths.shape == (8, 8, 6)
    assert_valid(forecast.paths)
    assert np.all(np.diff(forecast.quantiles().to_numpy()) >= 0)
    assert forecast.summary().notna().all(axis=None)
    assert forecast.quantiles(0.01, "volume").min().item() >= 0
    assert forecast.probability_up().between(0, 1).all()


def test_a_flat_series_stays_flat(predictor, bars):
    forecast = predictor.forecast(bars.assign(**dict.fromkeys(PRICES, 1.1)), 8, paths=8)
    assert np.all(forecast.paths[..., :4] == 1.1)
    assert np.all(forecast.probability_up() == 0)


@pytest.mark.parametrize("factor", [1e-8, 1e6])
def test_the_unit_of_price_does_not_matter(predictor, bars, factor):
    plain, other = (predictor.forecast(given, 8, paths=8, seed=0, windows=16) for given in (bars, scaled(bars, factor)))
    assert_valid(other.paths)
    assert np.allclose(other.paths[..., :4] / factor, plain.paths[..., :4], rtol=1e-7, atol=0)
    assert np.allclose(other.quantiles() / factor, plain.quantiles(), rtol=1e-7, atol=0)


def test_a_seed_fixes_the_result_even_in_training_mode(predictor, bars):
    first = predictor.forecast(bars, 8, paths=8)
    predictor.model.train()
    again = predictor.forecast(bars, 8, paths=8, seed=first.seed)
    predictor.model.eval()
    assert np.array_equal(again.paths, first.paths)
    assert not np.array_equal(predictor.forecast(bars, 8, paths=8, seed=first.seed + 1).paths, first.paths)
    assert len(np.unique(first.paths, axis=0)) == 8


def test_a_portfolio_equals_its_series_alone(predictor, batches, monkeypatch):
    portfolio = [synthetic_bars(count, seed) for seed, count in enumerate([90, 30, 70, 57, 30])]
    each = Generator(predictor.tokenizer, predictor.model, 64).bytes_per_series(57, 8, 8)
    monkeypatch.setattr(rc.current_device(), "memory", 2 * each * sampler.DEVICE_SHARE)
    reports = []
    together = predictor.forecast(portfolio, 8, paths=8, seed=3, progress=lambda *report: reports.append(report))
    assert batches == [2, 1, 2]
    assert reports == sorted(reports)
    assert reports[-1] == (40, 40)
    for series, forecast in zip(portfolio, together, strict=True):
        alone = predictor.forecast(series, 8, paths=8, seed=3)
        assert np.allclose(forecast.paths[..., :4], alone.paths[..., :4], rtol=1e-6)
        assert forecast.times.equals(alone.times)
    assert predictor.forecast([], 8) == []


def test_series_draw_independent_numbers():
    windows = np.random.default_rng(0).normal(size=(100, 6, 57))
    assert len(set(sampler.window_seeds(0, windows, np.zeros((100, 65, 5), np.int32)))) == 100


def test_both_filters_apply(predictor, bars):
    paths = predictor.forecast(bars, 8, paths=8, top_k=50, top_p=1e-6).paths
    assert np.allclose(paths, predictor.forecast(bars, 8, paths=8, top_k=1).paths, rtol=1e-5)


def test_the_default_lookback_never_slides_but_keeps_half_the_context(predictor):
    assert [predictor.default_lookback(horizon) for horizon in (1, 8, 33, 64)] == [64, 57, 32, 32]


def test_future_times_skip_the_weekend_or_are_given(predictor, bars):
    until_friday = bars[:238]
    assert predictor.forecast(until_friday, 8, paths=8).times.equals(bars.index[238:246])
    own = pd.date_range("2021-01-01", periods=8, freq="D")
    for given in (own, own.to_series(), [own]):
        assert predictor.forecast(bars, 8, paths=8, times=given).times.equals(own)


def test_earlier_windows_are_forecast_once_and_only_when_bands_are_asked_for(predictor, bars, batches):
    forecast = predictor.forecast(bars, 8, paths=8, windows=20)
    assert forecast.calibrated
    assert batches == [1]
    summary = forecast.summary()
    forecast.quantiles(0.99, "high")
    assert sum(batches) == 21
    assert "on 20 earlier windows the model earned a weight of" in forecast.bands
    assert set(summary["bands"]) == {"calibrated"}
    assert np.allclose(summary["model_median"], np.median(forecast.paths[..., 3], 0))


def test_a_model_of_the_default_size_makes_no_earlier_forecasts(predictor, bars, batches, monkeypatch):
    with rc.nn.uninitialized():
        small = Kronos(**predictor.model.config | hub.PUBLISHED[hub.DEFAULT_MODEL].sizes)
    large = KronosPredictor(small, predictor.tokenizer)
    assert large.cost(large.settings(24), 0) == pytest.approx(3.1e10, rel=0.05)
    monkeypatch.setattr(predictor, "cost", lambda *_: 3.1e10)
    summary = predictor.forecast(bars, 8, paths=8).summary()
    assert batches == [1]
    assert set(summary["bands"]) == {"baseline"}


def test_raw_bands_say_so(predictor, bars):
    off = predictor.forecast(bars, 8, paths=8, calibrate=False)
    assert off.quantiles().attrs["bands"] == "the model's raw bands: calibration is off"
    assert np.allclose(off.quantiles(0.5)[0.5], np.median(off.paths[..., 3], 0))
    assert set(off.summary()["bands"]) == {"raw"}
    stop = off.last_close - 0.001
    assert off.probability_touch(stop).iloc[-1] == np.mean(off.paths[..., 2].min(1) <= stop)


@pytest.mark.parametrize("count", [2, 3, 10, 40, 79])
def test_a_short_history_gets_the_baselines_bands(predictor, bars, count):
    forecast = predictor.forecast(bars[:count], 8, paths=8)
    summary = forecast.summary()
    assert f"a record needs 80 bars, and there are {count}" in forecast.bands
    assert (summary["q25"] < forecast.last_close).all() and (forecast.last_close < summary["q75"]).all()
    assert (summary["probability_up"] == 0.5).all()
    assert predictor.forecast(bars[:80], 8, paths=8).calibrated


@pytest.mark.parametrize("change", ["run-up", "crash", "one gap"])
def test_every_path_opens_at_the_last_close_however_far_that_is_from_the_mean(tiny, change):
    bars = read_bars(CASES / "forecast_after_run_up.csv")
    if change == "crash":
        bars[PRICES] = 10 - bars[["open", "low", "high", "close"]].to_numpy()
    if change == "one gap":
        bars = pd.concat([bars[:280], scaled(bars[280:281], 2.5)])
    forecast = KronosPredictor.from_pretrained(tiny).forecast(bars, 4, paths=8, seed=0)
    assert_valid(forecast.paths)
    assert np.allclose(forecast.paths[:, 0, 0], forecast.last_close, rtol=1e-6)


def test_an_ordinary_forecast_keeps_the_models_own_closes(predictor, bars):
    known, times = scaled(bars[:57], 1000), bars.index[57:65]  # where upstream's +1e-5 is nothing
    own = predictor.predict(known, known.index, times, 8, top_k=1)
    paths = predictor.forecast(known, 8, paths=1, top_k=1).paths
    assert np.allclose(paths[0, :, 3], own["close"], rtol=1e-6)
    assert abs(paths[0, 0, 0] - known["close"].iloc[-1]) > 0.01


def test_the_last_bar_is_not_clipped():
    window = read_bars(CASES / "forecast_after_run_up.csv").to_numpy().T[None]
    plain = Scaling.unit_free(window)
    assert plain.normalise(window, np.inf)[0, -1, :4].max() > 5.2
    assert plain.reaching(window, 5).normalise(window, np.inf)[0, -1, :4].max() == pytest.approx(5)


@pytest.mark.parametrize("calibrate", [False, True])
def test_a_fallen_share_stays_positive(tiny, calibrate):
    bars = read_bars(CASES / "forecast_fallen_share.csv")
    options = {"windows": 16} if calibrate else {"calibrate": False}
    forecast = KronosPredictor.from_pretrained(tiny).forecast(bars, 24, paths=8, seed=0, **options)
    assert_valid(forecast.paths)
    assert forecast.paths[..., :4].min() > 0
    assert np.allclose(forecast.paths[:, 0, 0], forecast.last_close, rtol=0.15)
    assert all(forecast.quantiles([1e-9, 0.01], name).min(axis=None) > 0 for name in PRICES)


def test_kronos_reads_no_related_series(predictor, bars):
    with pytest.raises(ValueError, match="reads one series alone"):
        predictor.forecast(bars, 8, related=bars)


def test_later_changes_to_the_frame_reach_neither_paths_nor_bands(predictor, bars):
    expected = predictor.forecast(bars[:200], 8, paths=8, seed=0, windows=16).summary()
    forecast = predictor.forecast(bars[:200], 8, paths=8, seed=0, windows=16)
    bars.iloc[:, :4] = 7.0
    assert forecast.summary().equals(expected)


def test_the_chart_shows_candles_and_bands(predictor, bars, tmp_path):
    forecast = predictor.forecast(bars, 8, paths=8, windows=16)
    (axes,) = forecast.plot(tmp_path / "fan.png", title=r"$\oops$").axes
    assert (tmp_path / "fan.png").read_bytes().startswith(b"\x89PNG")
    assert len(axes.patches) == 48
    assert np.allclose(axes.lines[-1].get_ydata()[1:], forecast.quantiles(0.5)[0.5])
    assert np.allclose(axes.lines[-2].get_ydata()[1:], np.median(forecast.paths[..., 3], 0))
    assert "the model earned" in axes.texts[0].get_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 65}, "past the limit, the context of 64"),
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"paths": 0}, "number of paths"),
        ({"paths": 10**9}, "ask for fewer paths"),
        ({"lookback": 1}, "lookback"),
        ({"top_k": 2**40}, "top_k can be 2,147,483,647 at most"),
        ({"windows": 10**6}, "earlier windows can be 2,000 at most"),
        ({"seed": -1}, "seed"),
        ({"temperature": 0}, "top_k=1 is greedy"),
        ({"top_p": 90}, "between 0 and 1"),
        ({"times": pd.date_range("2030", periods=3)}, "expected 8 future times"),
        ({"times": pd.date_range("2010", periods=8)}, "follow the last bar"),
    ],
)
def test_bad_options_are_named(predictor, bars, options, message):
    with pytest.raises(ValueError, match=message):
        predictor.forecast(bars, **{"horizon": 8, **options})


def test_untidy_frames_give_the_clean_ones_forecast(predictor, bars):
    expected = predictor.forecast(bars, 8, paths=8, seed=0).paths
    for untidy in (
        bars[::-1],
        bars.astype({"volume": int}),
        bars.rename(columns=str.title).reset_index(),
        pd.concat([bars, bars[-1:]]),
        bars.tz_localize("Asia/Tokyo"),
    ):
        assert np.array_equal(predictor.forecast(untidy, 8, paths=8, seed=0).paths, expected)


@pytest.mark.parametrize(("lookback", "horizon", "paths"), [(57, 8, 64), (64, 8, 8), (4, 60, 8), (300, 2, 2)])
def test_a_batch_keeps_within_its_memory_estimate(predictor, bars, lookback, horizon, paths):
    fresh, device = KronosPredictor(predictor.model, predictor.tokenizer, max_context=64), rc.current_device()
    fresh.forecast(bars, 2, paths=1)  # whatever is derived from the weights is made once, for all sizes
    before = device.memory_stats(reset_peak=True).used
    fresh.forecast([bars] * 8, horizon, paths, lookback)
    estimate = Generator(fresh.tokenizer, fresh.model, 64).bytes_per_series(lookback, horizon, paths)
    assert device.memory_stats().peak - before <= 8 * estimate


def test_bad_bars_are_named(predictor, bars):
    holed = bars.copy()
    holed.iloc[290, 2] = np.nan
    with pytest.raises(ValueError, match=r"series 1: .*(290|2020-01-22 02:00).*low"):
        predictor.forecast([bars, holed], 8)
    with pytest.raises(ValueError, match=r"high.*low"):
        predictor.forecast(bars.assign(high=bars["low"] - 1), 8)
    with pytest.raises(ValueError, match="at least 2 bars"):
        predictor.forecast(bars[:1], 8)
    with pytest.raises(ValueError, match="between 0 and 1"):
        predictor.forecast(bars, 8, paths=8).quantiles([10, 90])


def test_embeddings_do_not_look_ahead(predictor, bars):
    states = predictor.embeddings(bars, stride=16)
    assert states.shape == (300, 104)
    for origin in (3, 21, 170):
        changed = pd.concat([bars[:origin], scaled(bars[origin:], 1.5)])
        other = predictor.embeddings(changed, stride=16)
        assert np.array_equal(other[:origin], states[:origin])
        assert not np.allclose(other[origin], states[origin])
        assert np.array_equal(predictor.embeddings(bars[:origin], stride=16), states[:origin])


def test_an_embedding_is_the_hidden_state_of_its_window(predictor, upstream_bars, upstream):
    # Bar 55 opens a block here, so its statistics are those of the stored window: the first 56 bars.
    states = KronosPredictor(predictor.model, predictor.tokenizer, max_context=110).embeddings(upstream_bars, stride=55)
    assert np.allclose(states[55:63], upstream["hidden"][0, 55:63], atol=1e-4)


@pytest.mark.slow
def test_memory_stays_flat_over_a_thousand_forecasts(predictor, bars):

    def run(count):
        """Host and device bytes after forecasts of many sizes, ending on the same ones each time."""
        random = np.random.default_rng(count)
        sizes = zip(*(random.integers(1, most, count).tolist() for most in (70, 4, 5)), strict=True)
        for lookback, horizon, paths in itertools.chain(sizes, [(n, 2, 2) for n in range(20, 40)]):
            predictor.forecast(bars, horizon, paths, lookback + 1)
        return python_bytes(), rc.current_device().memory_stats().reserved

    (host, device), (later_host, later_device) = run(200), run(1000)
    assert later_host - host < 2 << 20
    assert later_device <= 1.25 * device


def test_calibrated_highs_and_lows_enclose_the_body(predictor, bars):
    forecast = predictor.forecast(bars, 8, 8, seed=0, windows=16)
    open_, high, low, close = (forecast.quantiles(column=name).to_numpy() for name in ("open", "high", "low", "close"))
    assert forecast.calibrated
    assert (low <= np.minimum(open_, close)).all() and (np.maximum(open_, close) <= high).all()
