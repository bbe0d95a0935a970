import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.forecasting import evaluate

PRICES = ["open", "high", "low", "close"]


def brownian_bars(sizes, seed=0, df=None, gaps=0.0):
    """Bars of a random walk in the logarithm whose moves have the deviations `sizes`, a Series over time."""
    random = np.random.default_rng(seed)
    scale = sizes.to_numpy() * (np.sqrt(df / random.chisquare(df, len(sizes))) if df else 1)
    steps = random.normal(size=(len(sizes), 64)) * scale[:, None] / 8
    steps[:, 0] = gaps * random.normal(size=len(sizes))
    ticks = np.exp(steps.cumsum()).reshape(steps.shape)
    columns = [ticks[:, 0], ticks.max(1), ticks.min(1), ticks[:, -1]]
    return pd.DataFrame(dict(zip(PRICES, columns, strict=True)), sizes.index).assign(volume=1e6 * sizes)


def session_sizes(count):
    times = synthetic_bars(count).index
    return pd.Series(np.where((times.hour >= 8) & (times.hour < 16), 0.003, 0.001), times)


def test_volatility_and_range_follow_the_hour_and_the_weekday(rule):
    sizes = session_sizes(4200)
    sizes[sizes.index.day_of_week == 2] *= 2
    forecast = rule().forecast(brownian_bars(sizes)[:-120], 120, windows=0)
    errors = np.log(forecast.volatility() / forecast.last_close / sizes[-120:])
    assert abs(errors.mean()) < 0.05 and errors.std() < 0.06
    assert np.median(forecast.range() / forecast.last_close / sizes[-120:]) == pytest.approx(1.38, rel=0.06)
    assert np.allclose(forecast.quantiles(0.5, "volume")[0.5], 1e6 * sizes[-120:], rtol=0.1)


def test_volatility_follows_the_recent_level(rule):
    sizes = 0.001 * pd.Series(np.where(np.arange(3100) // 200 % 2, 3, 1), synthetic_bars(3100).index)
    bars = brownian_bars(sizes)
    calm, wild = (rule().forecast(bars[:origin], 1, windows=0) for origin in (2900, 3100))
    assert calm.volatility().item() / calm.last_close == pytest.approx(0.001, rel=0.3)
    assert wild.volatility().item() / wild.last_close == pytest.approx(0.003, rel=0.3)


@pytest.mark.parametrize(("df", "least", "most"), [(None, 1.8, 2.0), (3, 2.3, 3.2)])
def test_tails_are_as_fat_as_the_series_own(rule, df, least, most):
    forecast = rule().forecast(brownian_bars(session_sizes(4000), df=df), 1, windows=0)
    near, far = np.log(forecast.quantiles([0.9, 0.99]).iloc[0] / forecast.last_close)
    assert least < far / near < most  # 1.82 for a normal move, and 2.77 for Student's t(3)


@pytest.mark.slow
def test_the_band_covers_in_quiet_hours_and_in_busy_ones(rule):
    sizes = session_sizes(1500)
    bars = brownian_bars(sizes, df=4)
    origins = np.arange(700, 1500)
    walk = rule(cost=1e12)
    hits = []
    for origin in origins:
        low, high = walk.forecast(bars[:origin], 1, times=bars.index[origin : origin + 1]).quantiles([0.1, 0.9]).iloc[0]
        hits.append(low <= bars["close"].iloc[origin] <= high)
    assert pd.Series(hits).groupby(sizes.to_numpy()[origins]).mean().between(0.75, 0.85).all()


def test_a_touch_is_as_likely_as_simulation_shows(rule):
    sizes = session_sizes(4024)
    forecast = rule().forecast(brownian_bars(sizes)[:4000], 24, windows=0)
    futures = [brownian_bars(sizes[4000:], seed) for seed in range(1, 600)]
    highs, lows = (np.array([bars[name].to_numpy() for bars in futures]) for name in ("high", "low"))
    for move in (0.002, 0.01):
        above = forecast.probability_touch(forecast.last_close * np.exp(move))
        below = forecast.probability_touch(forecast.last_close * np.exp(-move))
        assert np.allclose(above, np.mean(np.maximum.accumulate(highs, 1) >= np.exp(move), 0), atol=0.07)
        assert np.allclose(below, np.mean(np.minimum.accumulate(lows, 1) <= np.exp(-move), 0), atol=0.07)
    assert (forecast.probability_touch(forecast.last_close) == 1).all()
    assert (forecast.probability_touch(-1) == 0).all()
    assert forecast.probability_touch(forecast.quantiles(0.9).iloc[-1, 0]).iloc[-1] > 0.15
    with pytest.raises(ValueError, match="finite number"):
        forecast.probability_touch(np.nan)


def test_only_the_bar_after_a_weekend_is_expected_to_gap(rule):
    sizes = pd.Series(0.001, synthetic_bars(3600).index)
    bars = brownian_bars(sizes, gaps=0.005 * ((sizes.index.day_of_week == 0) & (sizes.index.hour == 0)))
    monday, friday = (rule().forecast(known, 1, windows=0) for known in (bars, bars[:-24]))
    assert monday.volatility().item() > 3 * friday.volatility().item()
    assert monday.range().item() == pytest.approx(friday.range().item(), rel=0.3)
    assert np.ptp(monday.quantiles([0.1, 0.9], "open").to_numpy()) > 0.005 * monday.last_close
    assert np.allclose(friday.quantiles([0.1, 0.9], "open"), friday.last_close)


@pytest.mark.parametrize("frequency", ["1s", "5min", "4h", "B", "W", "MS"])
@pytest.mark.parametrize("closes_only", [False, True])
def test_bars_of_any_length_get_the_walks_deviation(rule, frequency, closes_only):
    bars = brownian_bars(pd.Series(0.01, pd.date_range("1950", periods=800, freq=frequency)))
    if closes_only:
        bars = bars.assign(**dict.fromkeys(PRICES, bars["close"]))
    forecast = rule().forecast(bars, 4, windows=0)
    assert np.allclose(np.log(forecast.quantiles(0.9)[0.9] / forecast.last_close), 0.0128 * np.sqrt([1, 2, 3, 4]), 0.25)


def test_prices_that_cross_zero_walk_in_differences(rule):
    bars = synthetic_bars(2000)
    bars[PRICES] -= bars["close"].iloc[-1] - 1e-4
    low, high = rule().forecast(bars, 1, windows=0).quantiles([0.1, 0.9]).iloc[0]
    assert [low, high] == pytest.approx([-0.00118, 0.00138], abs=2e-4)
    assert evaluate(rule(), bars[:300], 4).unit == "price"


def test_a_series_that_rarely_moves_keeps_a_band(rule):
    bars = synthetic_bars(2000, noise=0.3)
    forecast = rule().forecast(bars, 4)
    assert (forecast.quantiles(0.99)[0.99] > forecast.last_close).all()
    assert forecast.summary().notna().all(axis=None)
