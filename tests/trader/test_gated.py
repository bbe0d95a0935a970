"""The default model: screening, sizing by evidence, and features and stops without a unit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rmat_cl as rc
from rmat_models.bars import synthetic_bars
from rmat_models.trader import Settings, backtest, relative_features, train
from rmat_models.trader.learning.agent import build_agent
from rmat_models.trader.learning.screening import inputs_of, screen
from rmat_models.trader.learning.sizing import Sizing
from rmat_models.trader.learning.targets import Targets
from rmat_models.trader.report import write_report

ROWS = 6000
WINDOW = 24


def unweighted(returns):
    return Targets(returns, np.ones_like(returns))


def screened(edge, seed=0, rows=ROWS):
    """`edge(x)` is the expected return, where x(lag, feature) is a column of noise."""
    generator = np.random.default_rng(seed)
    features = generator.standard_normal((rows, 4), np.float32)
    expected = edge(lambda lag, feature: np.roll(features[:, feature], lag))
    returns = (expected + generator.standard_normal(rows)).astype(np.float32)
    moments = np.arange(rows)
    return screen(features, unweighted(returns), moments, [range(WINDOW, rows)], WINDOW), features, expected


@pytest.mark.parametrize(
    ("edge", "inputs"),
    [
        (lambda x: 0.2 * x(3, 0) - 0.2 * x(20, 2), {(3, 0), (20, 2)}),
        (lambda x: 0.3 * x(5, 0) * np.sign(x(17, 0)), {(5, 0), (17, 0)}),
        (lambda x: 0.6 * (x(0, 1) > 1.2) * np.sign(x(9, 3)), {(0, 1), (9, 3)}),
        (lambda x: 0.3 * np.sign(x(0, 0) * x(1, 0) * x(6, 2)), {(0, 0), (1, 0), (6, 2)}),
    ],
)
def test_screening_opens_the_planted_inputs_and_the_agent_starts_with_their_forecast(edge, inputs):
    found, features, expected = screened(edge)
    assert set(inputs_of(found.terms)) == inputs
    agent = build_agent(Settings(window=WINDOW, encoder="linear"), 4)
    agent.start_from(found, drift=0)
    assert set(agent.encoder.stem.open_inputs()) == inputs
    rows = np.arange(100, 356)
    with rc.no_grad():
        forecast = agent.critic.forecast(agent.encoder(rc.tensor(features[rows[:, None] + np.arange(1 - WINDOW, 1)])))
    assert np.mean((forecast.numpy()[:, 0] - expected[rows]) ** 2) < 0.25 * expected.var()


@pytest.mark.parametrize(("rows", "terms"), [(20_000, 2), (150_000, 1)])
def test_a_further_term_that_barely_passes_is_left_out_of_a_long_history(rows, terms):
    """The second half repeats the first with its noise negated, so the t-statistics are 7 and 2.6 without luck."""
    generator = np.random.default_rng(0)
    features = np.tile(generator.standard_normal((rows // 2, 2), np.float32), (2, 1))
    noise = np.outer([1, -1], generator.choice([-1, 1], rows // 2)).ravel()
    returns = (features @ [7, 2.6] / np.sqrt(rows) + noise).astype(np.float32)
    found = screen(features, unweighted(returns), np.arange(rows), [range(1, rows)], 2)
    assert inputs_of(found.terms) == [(0, 0), (0, 1)][:terms]


def test_screening_seldom_passes_noise_and_never_clearly():
    surpluses = np.array([screened(lambda x: 0, seed, rows=1500)[0].surplus for seed in range(12)])
    assert (surpluses > 0).sum() <= 4
    assert surpluses.max() < 1


def test_copies_of_a_symbol_do_not_help_noise_through_screening():
    *features, returns = np.tile(np.random.default_rng(0).standard_normal((4, 1500), np.float32), 8)
    studied = [range(first + WINDOW, first + 1500) for first in range(0, 12_000, 1500)]
    moments = np.arange(12_000) % 1500
    assert screen(np.stack(features, 1), unweighted(returns), moments, studied, WINDOW).surplus < 1


def calibrated(forecasts, returns, cost, moments=None, doubt=0):
    sizing = Sizing()
    sizing.set(doubt=doubt)
    count = len(forecasts)
    sizing.calibrate(forecasts, returns, np.full(count, cost), np.arange(count) if moments is None else moments)
    return sizing


def test_size_follows_the_evidence_and_copies_of_a_symbol_add_none():
    signal, noise = np.random.default_rng(0).standard_normal((2, 4000))
    gains = [calibrated(0.2 * signal, edge * signal + noise, 0.05, doubt=2.5).gain.item() for edge in (0, 0.06, 0.2)]
    assert gains[0] == 0 < gains[1] < gains[2] / 2
    returns = 0.03 * signal + noise
    once = calibrated(signal, returns, 0.05)
    copied = calibrated(np.tile(signal, 8), np.tile(returns, 8), 0.05, np.tile(np.arange(4000), 8))
    assert copied.evidence.item() == pytest.approx(once.evidence.item(), rel=1e-4)


def test_a_forecast_below_the_cost_is_traded_only_if_it_lasts():
    shocks, noise = np.random.default_rng(1).standard_normal((2, 20_000))
    lasting = pd.Series(shocks).ewm(halflife=60).mean().to_numpy()[500:]
    would_buy = []
    for signal in (shocks[500:], lasting / lasting.std()):
        sizing = calibrated(0.04 * signal, 0.04 * signal + noise[500:], 0.1)
        low, high = sizing(rc.tensor([[0.06]]), rc.tensor([[0.1]])).numpy()[0]
        assert sizing.gain.item() > 0 and high > low
        would_buy.append(low > 0)
    assert would_buy == [False, True]


def test_without_an_edge_the_policy_stays_out(small, tmp_path):
    bars = synthetic_bars(4500, seed=5)
    result = backtest(train(bars, tmp_path, replace(small, steps=20)), bars)
    assert "made no trade" in result.trader.verdict
    assert (result.summary["trades"], result.summary["net_profit"]) == (0, 0)
    assert "minimum lot" not in result.summary["verdict"]


def test_features_have_no_unit_and_survive_a_dead_market(planted):
    bars = planted.iloc[:600].copy()
    scaled = bars * 1000 + [5, 5, 5, 5, 0, 0]
    pd.testing.assert_frame_equal(relative_features(scaled), relative_features(bars), rtol=1e-6, atol=1e-6)
    bars.iloc[300:500] = [1.1, 1.1, 1.1, 1.1, 0, 10]
    table = relative_features(bars).iloc[200:]
    assert np.isfinite(table).all(axis=None)
    assert (table.loc[bars.index[410:500], "above mean 200"] == 0).all()


def test_stops_grow_with_the_ranges(trained, planted):
    prices = ["open", "high", "low", "close"]
    wild = planted.copy()
    pivot = planted["close"].iloc[2999]
    wild.loc[wild.index[3000:], prices] = (pivot + 3 * (planted[prices].iloc[3000:] - pivot)).round(5)

    def distance(bars):
        decisions = backtest(trained, bars).decisions.iloc[200:]
        return (decisions["target"] - bars["close"]).abs().median()

    assert distance(wild) / distance(planted) == pytest.approx(3, rel=0.1)


def test_the_report_says_what_was_learned(trained, planted, tmp_path):
    result = backtest(trained, planted)
    assert result.inputs.loc[0, ["feature", "lag"]].tolist() == ["move", 0]
    forecast = result.summary["forecast"]
    assert forecast["rank_correlation"] == pytest.approx(0.4, abs=0.05)
    # Ridge follows nearly the same forecast, so what it earns over its costs is the same multiple.
    ridge = result.summary["baselines"]["ridge"]
    earned = 1 + ridge["net_profit"] / ridge["costs"]
    assert forecast["rank_correlation"] / forecast["break_even"] == pytest.approx(earned, rel=0.25)
    write_report(result, tmp_path / "report.html")
    assert f"{forecast['rank_correlation']:.3f}" in (tmp_path / "report.html").read_text()


def test_the_articles_model_is_there_by_name(planted, brief, tmp_path):
    article = Settings(model="article")
    assert (article.layers, article.batch, article.steps, Settings(model="article", layers=3).layers) == (
        5,
        32,
        1600,
        3,
    )
    trader = train(planted, tmp_path, replace(brief, model="article"))
    assert len(trader.description.scaler.names) == 9
    assert trader.instrument.max_moves == 0
    assert len(backtest(trader, planted).inputs) == 16


@pytest.mark.slow
def test_the_default_trader_finds_a_product(tmp_path):
    moves = np.random.default_rng(0).normal(0, 100, 9000)
    for t in range(12, len(moves)):
        moves[t] += 0.35 * np.sign(moves[t - 12]) * moves[t - 3]
    bars = synthetic_bars(len(moves))
    close = 1.1 + np.cumsum(moves.round()) / 1e5
    bars = bars.assign(close=close, open=np.r_[1.1, close[:-1]])
    bars = bars.assign(high=bars[["open", "close"]].max(axis=1) + 3e-4, low=bars[["open", "close"]].min(axis=1) - 3e-4)
    trader = train(bars.round(5).iloc[:6000], tmp_path, Settings(steps=200, rounds=2))
    result = backtest(trader, bars.round(5))
    assert trader.has_edge and result.summary["edge"]
    assert set(result.inputs["lag"][:2]) == {2, 11}
