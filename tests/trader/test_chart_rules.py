"""Rules that compare several bars, the weights of the returns, and fitted stops and targets."""

from dataclasses import replace

import numpy as np
import pytest

import rmat_cl as rc
from rmat_models.bars import synthetic_bars
from rmat_models.trader import Trader, backtest, relative_features, train
from rmat_models.trader.learning.chart import (
    CLOSE,
    HIGH,
    HIGHEST,
    LEVELS,
    LOW,
    LOWEST,
    PIVOT,
    RULE_SCALE,
    Chart,
    Condition,
    Measure,
    Rule,
    Summary,
    describe_rule,
)
from rmat_models.trader.learning.chart_rules import ChartRules
from rmat_models.trader.learning.features import Scaler
from rmat_models.trader.learning.measures import Measures
from rmat_models.trader.learning.rule_search import RuleSearch
from rmat_models.trader.learning.screening import lagged_products, screen
from rmat_models.trader.learning.targets import HOUR, Targets, weighted_targets

WINDOW = 8
WARM_UP = 200


def read(bars):
    table = relative_features(bars).iloc[WARM_UP:]
    scaler = Scaler.fit(table)
    return Chart([scaler]), scaler(table)


def test_the_network_and_the_search_agree_with_the_prices(planted):
    chart, features = read(planted.iloc[:600])
    width = Summary(HIGH, 0, 8, HIGHEST), Summary(LOW, 0, 8, LOWEST)
    volume = chart.names.index("volume")
    breakout = Rule((Condition(Measure(Summary(CLOSE), Summary(HIGH, 1, 3, HIGHEST)), 0, 1e3),))
    soft = (
        Condition(Measure(Summary(CLOSE), Summary(CLOSE, 2, 4), *width), 0.2, -3),
        Condition(Measure(Summary(volume), Summary(volume, 1, 2, LOWEST)), 0, 2, is_signed=True),
    )
    rules = [breakout, Rule(soft), Rule(soft, 0)]
    module = ChartRules(WINDOW, features.shape[1])
    module.set(rules, chart)
    rows = np.arange(100, 164)
    values = module(rc.tensor(features[rows[:, None] + np.arange(1 - WINDOW, 1)])).numpy().T / RULE_SCALE

    search = RuleSearch(Measures(chart, features, WINDOW), rows, np.ones(len(rows), np.float32))
    np.testing.assert_allclose(values, [*map(search.values, rules), 0 * rows], atol=1e-3)
    above = planted["close"] > planted["high"].rolling(3).max().shift()
    below = planted["close"] < planted["low"].rolling(3).min().shift()
    np.testing.assert_allclose(values[0], (1 * above - below).iloc[WARM_UP + rows], atol=1e-3)
    assert describe_rule(module.rule(0), chart.names) == "close > highest high[1..3]; and its mirror image"


def test_the_levels_are_those_of_the_calendar_days(planted):
    """Over weekends and a missing half day, in the search and in the network."""
    bars = planted.iloc[:600].drop(planted.index[400:412])
    table = relative_features(bars).assign(gap=0.0)
    table["move"] = 1000 * (bars["close"] - bars["open"])  # one unit throughout, so that prices are rebuilt exactly
    table[["upper wick", "lower wick"]] = 0.0
    scaler = Scaler.fit(table.iloc[WARM_UP:])
    chart, features = Chart([scaler]), scaler(table.iloc[WARM_UP:])
    close = table["move"].cumsum()
    high, low = np.maximum(close, close.shift()), np.minimum(close, close.shift())
    day = bars.index.normalize()
    days = high.groupby(day).max(), low.groupby(day).min(), close.groupby(day).last()
    yesterday = [each.shift()[day].to_numpy() for each in days]
    levels = [high.groupby(day).cummax(), low.groupby(day).cummin(), *yesterday, sum(yesterday) / 3]
    rows = np.arange(48, len(features))
    expected = (close.to_numpy() - np.array(levels))[:, WARM_UP + rows]

    distances = [Measure(Summary(CLOSE), Summary(level)) for level in LEVELS]
    np.testing.assert_allclose(Measures(chart, features, 48).values(distances, rows)[:, 0], expected, atol=1e-3)
    windows = rc.tensor(features[rows[:, None] + np.arange(-47, 1)])
    for distance, values in zip(distances, expected, strict=True):
        module = ChartRules(48, features.shape[1])
        module.set([Rule((Condition(distance, 0, 0.1, is_signed=True),), 0)], chart)
        np.testing.assert_allclose(module(windows).numpy()[:, 0] / RULE_SCALE, np.tanh(0.1 * values), atol=1e-4)
    assert describe_rule(module.rule(0), chart.names).startswith("close > daily pivot")
    assert not set(distances) & set(Measures(chart, features, 47).common)  # it would not always see yesterday


def test_a_rule_keeps_its_meaning_under_other_scalers(planted):
    """As in a run that goes on from another. Symbols whose scalers disagree about the days get no levels."""
    table = relative_features(planted.iloc[:600]).iloc[WARM_UP:]
    scalers = Scaler.fit(table), Scaler.fit(table.iloc[:300])
    rows = np.arange(47, len(table))[:, None] + np.arange(-47, 1)
    module = ChartRules(48, table.shape[1])
    module.set([Rule((Condition(Measure(Summary(CLOSE), Summary(PIVOT)), 0.5, 1),))], Chart(scalers[:1]))
    before = module(rc.tensor(scalers[0](table)[rows])).numpy()
    module.read_with(Chart(scalers[1:]))
    np.testing.assert_allclose(module(rc.tensor(scalers[1](table)[rows])).numpy(), before, atol=1e-3)
    assert Chart(scalers[:1] * 2).knows_days and not Chart(scalers).knows_days


def test_a_mirror_image_is_the_measure_of_the_chart_upside_down(planted):
    bars = planted.iloc[:500]
    flipped = bars.assign(open=3 - bars["open"], high=3 - bars["low"], low=3 - bars["high"], close=3 - bars["close"])
    upright, inverted = (Measures(*read(each), 48) for each in (bars, flipped))
    rows = np.arange(50, 300)
    mirrored = upright.values(upright.common, rows)[:, 1]
    np.testing.assert_allclose(mirrored, inverted.values(upright.common, rows)[:, 0], rtol=1e-3, atol=1e-3)


def screened(bars, expected, seed=0):
    chart, features = read(bars)
    noise = np.random.default_rng(seed).standard_normal(len(features))
    returns = np.float32(np.broadcast_to(expected, len(bars))[WARM_UP:] + noise)
    targets = Targets(returns, np.ones_like(returns))
    return screen(features, targets, np.arange(len(returns)), [range(WINDOW, len(returns))], WINDOW, chart), chart


def test_screening_finds_an_outside_bar():
    bars = synthetic_bars(4000)
    is_outside = (bars["high"].diff() > 0) & (bars["low"].diff() < 0)
    found, chart = screened(bars, 1.2 * is_outside * np.sign(bars["close"] - bars["open"]))
    words = describe_rule(found.rules[0], chart.names)
    assert "high > high[1]" in words and "low < low[1]" in words
    assert found.surplus > 5


def test_chart_rules_do_not_help_noise_through_screening(planted):
    assert max(screened(planted.iloc[:1200], 0, seed)[0].surplus for seed in range(6)) < 1


@pytest.mark.parametrize("lags", [2, 120])
def test_lagged_products(lags):
    left, right = np.split(np.random.default_rng(0).standard_normal((45, 1000), np.float32), [40])
    expected = np.stack([left[:, lag:] @ right[:, : 1000 - lag].T for lag in range(lags)], axis=1)
    np.testing.assert_allclose(list(lagged_products(left, right, lags)), expected, atol=1e-3)


def test_weighted_returns_keep_the_size_of_an_edge_and_show_it_more_clearly():
    generator = np.random.default_rng(0)
    rows = np.arange(48_000)
    signal = generator.standard_normal(len(rows))
    returns = np.float32(0.1 * signal + np.where(rows % 24 < 8, 1.5, 0.5) * generator.laplace(0, 0.7, len(rows)))
    counted = rows % 24 != 23
    values, weights = weighted_targets(returns, counted, rows * HOUR, rows[counted])
    assert not values[~counted].any() and not weights[~counted].any()
    assert values @ (weights * signal) / np.sum((weights * signal) ** 2) == pytest.approx(0.1, rel=0.1)
    assert np.corrcoef(values, weights * signal)[0, 1] > 1.4 * np.corrcoef(returns, signal)[0, 1]


def test_a_rule_is_stored_traded_and_reported(small, tmp_path):
    """The narrowest of three bars goes on."""
    bars = synthetic_bars(4500, seed=2)
    shapes = bars[["high", "low", "close"]].sub(bars["open"], axis=0).to_numpy(copy=True)
    for t in range(3, len(shapes)):
        if np.ptp(shapes[t - 3 : t], axis=1).argmin() == 2:
            shapes[t] *= 1 if shapes[t, 2] * shapes[t - 1, 2] > 0 else -1
    opens = 1.1 + np.cumsum(shapes[:, 2]) - shapes[:, 2]
    bars = bars.assign(open=opens, high=opens + shapes.max(1), low=opens + shapes.min(1), close=opens + shapes[:, 2])
    train(bars.round(5), tmp_path, replace(small, steps=20))
    result = backtest(Trader.load(tmp_path), bars.round(5))
    assert result.summary["edge"]
    assert "range < lowest range[1..2]" in result.inputs["feature"][0]


def test_a_target_is_set_where_bars_overshoot_and_not_elsewhere(planted, small, trained, tmp_path):
    spikes = 0.003 * np.sign(planted["close"] - planted["open"]).shift(fill_value=0)
    spiky = planted.assign(high=planted["high"] + spikes.clip(lower=0), low=planted["low"] + spikes.clip(upper=0))
    run = train(spiky, tmp_path, replace(small, steps=20))
    assert 0.1 <= run.agent.exits.numpy()[0] <= 0.15  # the spikes are under three typical moves
    assert (backtest(run, spiky).trades["closed_by"] == "target").mean() > 0.5
    assert trained.agent.exits.numpy().tolist() == [1, 1]
