"""The adviser wants the backtest's positions, and stays out wherever it should not trade."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rmat_models.trader import export, train
from rmat_models.trader.deployment.metatrader.answers import accounts_of
from rmat_models.trader.deployment.metatrader.comparison import read_log
from rmat_models.trader.learning.rollout import rollout
from terminal import Program
from trader.adviser.charts import FIRST, HEDGING, LOG, Chart, built

REAL = {"ACCOUNT_TRADE_MODE": 2}


def assert_reaches(found, adviser):
    """Rounding may move a number to the next step of its grid, and such a step may last a few bars."""
    apart = ((found - adviser.decisions.loc[found.index]).abs() / [0.01, 1e-5, 1e-5]).round(3)
    assert apart.max().max() <= 1
    assert apart.any(axis=1).mean() <= 0.02
    assert found["lots"].min() < 0 < found["lots"].max()


@pytest.mark.parametrize("count", [72, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("account", [{}, HEDGING | {"rate": 0.01, "ACCOUNT_CREDIT": 1e7}], ids=["netting", "hedging"])
def test_reaches_the_backtests_positions(account, count, adviser, tmp_path):
    """The hedging account counts in cents, and has a bonus that is not its own money."""
    terminal = Chart(adviser, tmp_path, **account)
    assert_reaches(terminal.trade(range(FIRST, FIRST + count)), adviser)
    assert terminal.alerts == []


def test_observes_the_simulators_account_across_restarts(adviser, trained, planted, tmp_path):
    terminal = Chart(adviser, tmp_path, **HEDGING)
    for bar in range(FIRST, FIRST + 60, 5):
        terminal.trade(range(bar, bar + 5))
        terminal.restart()
    environment, first = trained.environment(planted, FIRST - 1, trained.instrument)
    before = rollout(trained.agent, environment, environment.simulator.new_accounts(first), 60).journal()[0]["before"]
    expected = accounts_of(before, environment.simulator.market).iloc[:, :8]
    found = read_log(tmp_path / LOG)[expected.columns]
    # A broker charges swap before the first tick at midnight, and the simulator after it. That bar is paused.
    at_midnight = expected["opening"] % 86400 <= 3600
    found, expected = found[~at_midnight], expected[~at_midnight]
    for name in expected:  # the simulator rounds an average price to a hundredth of a point
        np.testing.assert_allclose(found[name], expected[name], 0, 1e-6 if name in ("entry", "stop") else 0.1)


def test_lots_follow_the_terminals_contract_and_limits(chart):
    wanted = chart.wanted
    assert chart(SYMBOL_TRADE_CONTRACT_SIZE=1000, SYMBOL_VOLUME_STEP=1).tick() == round(100 * wanted)
    assert chart(SYMBOL_VOLUME_STEP=0.25).tick() == round(4 * wanted) / 4
    assert chart(SYMBOL_VOLUME_MIN=wanted + 0.01).tick() == 0
    assert chart(SYMBOL_VOLUME_MAX=0.3).tick() == chart(SYMBOL_VOLUME_LIMIT=0.3).tick() == 0.3
    assert chart({"MaxLots": 0.2}).tick() == 0.2
    assert chart({"AccountPercent": 50.0}).tick() == pytest.approx(wanted / 2, abs=0.01)
    assert chart(SYMBOL_FILLING_MODE=2).tick() == chart(SYMBOL_FILLING_MODE=0).tick() == wanted


@pytest.mark.parametrize(
    ("inputs", "values", "message"),
    [
        ({}, REAL, "real account"),
        ({}, {"ACCOUNT_TRADE_MODE": 1}, "no demo"),  # a contest
        ({}, {"_Symbol": "GBPUSD"}, "is for EURUSD"),
        ({}, {"_Period": 14400}, "timeframe H1"),
        ({"Magic": 0}, {}, "Magic must be positive"),
        ({"AccountPercent": 200.0}, {}, "up to 100"),
    ],
)
def test_refuses_to_start(inputs, values, message, chart):
    terminal = chart(inputs, **values)
    assert not terminal.has_started
    assert terminal.tick() == 0
    assert len(terminal.alerts) == 1 and message in terminal.alerts[0]


def test_real_account_needs_its_input_even_if_it_shows_late(chart):
    assert chart({"AllowRealAccount": True}, **REAL).tick() == chart(MQL_TESTER=1, **REAL).tick() == chart.wanted
    terminal = chart(ACCOUNT_LOGIN=0)
    terminal.values |= REAL | {"ACCOUNT_LOGIN": 7}
    assert terminal.has_started and terminal.tick() == 0


def test_stops_if_the_graph_does_not_give_the_stored_answers(chart, trained, tmp_path):
    export(trained, tmp_path / "other", symbol="EURUSD", slippage=30)
    terminal = chart()
    for graph, message in [((tmp_path / "other" / "policy.onnx").read_bytes(), "stored answers"), (b"", "cannot load")]:
        terminal.graph = graph
        terminal.restart()
        assert not terminal.has_started and message in terminal.alerts[-1]


def test_second_adviser_needs_another_magic(chart):
    terminal = chart()
    assert Program(terminal.library, terminal)("OnInit") != 0
    assert "is in use" in terminal.alerts[0]
    assert Program(terminal.library, terminal, Magic=5)("OnInit") == 0


def test_waits_for_history_and_for_a_rate(chart):
    assert chart(SERIES_SYNCHRONIZED=0).tick() == 0
    terminal = chart()
    bar = terminal.bar
    terminal.open_bar(300)
    assert terminal.tick() == 0 and "bars of history" in terminal.alerts[-1]
    terminal.open_bar(bar)
    terminal.OrderCalcProfit = lambda *_: 0
    assert terminal.tick() == 0 and "cannot yet convert" in terminal.alerts[-1]
    del terminal.OrderCalcProfit
    assert terminal.tick(1) == chart.wanted


@pytest.mark.parametrize("message", ["another hour", "far from those", "no answer"])
def test_stays_flat_on_bars_unlike_those_of_training(message, chart):
    terminal = chart()
    terminal.rates[:, 0] += 3 * 3600 * (message == "another hour")
    terminal.rates[:, 1:5] *= 100 if message == "far from those" else np.nan if message == "no answer" else 1
    assert terminal.tick() == 0 and message in terminal.alerts[0]


def test_decides_although_a_run_of_shorter_bars_has_decided_within_this_one(chart):
    terminal = chart()
    terminal.globals["rmat_EURUSD_16097_7_0"] = terminal.time + 900
    terminal.restart()
    assert terminal.tick(1000) == chart.wanted


@pytest.mark.slow
def test_run_without_an_edge_and_with_own_features(planted, small, tmp_path):
    def features(bars):
        return pd.DataFrame({"move": bars["close"] - bars["open"]})

    run = train(planted, tmp_path / "run", replace(small, steps=12), features=features)
    run = replace(run, validation=run.validation.assign(low=-1.0))
    export(run, tmp_path / "adviser", symbol="EURUSD")
    own = tmp_path / "adviser" / "Features.mqh"
    lines = own.read_text().replace("return EMPTY_VALUE;", "return FIRST_FEATURE;", 1)
    own.write_text(
        lines.replace("FIRST_FEATURE", "bar < 0 || _Digits < 5 ? EMPTY_VALUE : rates[bar].close - rates[bar].open")
    )
    adviser = built(run, planted, tmp_path)
    bars = range(FIRST, FIRST + 30)

    def traded(inputs=None, **values):
        terminal = Chart(adviser, tmp_path, inputs, **values)
        lots = terminal.trade(bars)
        terminal.program("OnDeinit", 0)
        return terminal, lots

    assert_reaches(traded(MQL_TESTER=1, MQL_OPTIMIZATION=1)[1], adviser)
    assert not list(tmp_path.glob("*.csv"))
    for values, message in [({}, "no edge"), ({"MQL_TESTER": 1, "_Digits": 4}, "no value for the feature 0")]:
        terminal, _ = traded(**values)
        assert terminal.requests == [] and message in terminal.alerts[0]
    terminal, lots = traded({"TradeWithoutEdge": True})
    assert_reaches(lots, adviser)
    assert terminal.lots()
    terminal.start()
    assert terminal.tick(1) == 0
