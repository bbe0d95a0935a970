"""One policy for several symbols, and their portfolio."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.trader import backtest, backtest_portfolio, signal, signal_portfolio, train
from rmat_models.trader.learning.preparation import prepare
from rmat_models.trader.learning.validation import validate
from rmat_models.trader.market.simulator import Passes, Simulator

TINY = ["--encoder=linear", "--steps=4", "--set=window=8", "--set=passes=16", "--set=rounds=1"]


@pytest.fixture(scope="module")
def symbols(planted):
    """Other prices, other ticks, a later start and a hole."""
    gold = synthetic_bars(4500, seed=2, lags={1: 0.4}, price=1800, digits=2, noise=300, spread=20)
    return {"EURUSD": planted, "XAUUSD": gold.drop(gold.index[3300:3310]).iloc[500:]}


@pytest.fixture(scope="module")
def run(symbols, small, tmp_path_factory):
    return train(symbols, tmp_path_factory.mktemp("symbols") / "run", small)


@pytest.fixture(scope="module")
def tested(run, symbols):
    return backtest_portfolio(run, symbols)


def test_one_moment_splits_all_symbols(symbols, small):
    prepared = prepare(symbols, small, None, None, own_encoder=False)
    moments = prepared.environment.market.moments
    assert len({moments[rows.start + 1] for rows in prepared.validated}) == 1
    assert len({len(rows) for rows in prepared.studied}) == 2
    for studied, validated in zip(prepared.studied, prepared.validated, strict=True):
        assert validated.start - studied.stop == small.window


def test_several_symbols_hold_back_a_third_unless_their_run_began_with_a_fifth(symbols, planted, small, tmp_path):
    for bars, share in ((planted, 0.2), (symbols, 1 / 3)):
        prepared = prepare(bars, small, None, None, own_encoder=False)
        assert len(prepared.validated[0]) == pytest.approx(share * 2960, abs=5)
    begun = train(symbols, tmp_path, replace(small, steps=2, validation=0.2))
    assert train(symbols, tmp_path, replace(small, steps=2), resume=True).description == begun.description


def test_each_market_keeps_its_own_terms_beside_others(symbols, small):
    joined = prepare(symbols, small, None, None, own_encoder=False).environment.simulator
    actions = np.random.default_rng(0).random((100, 6), np.float32)
    for market, offset in zip(joined.joined.markets, joined.joined.offsets, strict=True):
        passes = Passes(joined, joined.new_accounts(offset + 200), 100)
        passes.follow(actions, [0])
        np.testing.assert_array_equal(passes.journal()[0]["equity"], Simulator(market).play(actions, 200)["equity"])


def test_one_policy_trades_each_symbol_and_the_portfolio_is_their_mean(run, symbols, tested):
    assert run.has_edge and "of the 2 symbols together" in run.verdict
    assert tested.summary["edge"] and all(each["edge"] for each in tested.summary["symbols"].values())
    assert [test.ledger.market.instrument.kind for test in tested.tests.values()] == ["forex", "gold"]
    assert backtest(run, symbols["XAUUSD"], symbol="GOLD").curve.equals(tested.tests["XAUUSD"].curve)
    each = [pd.Series(test.ledger.returns, test.curve.index) for test in tested.tests.values()]
    np.testing.assert_allclose(tested.returns["trader"], pd.concat(each, axis=1, sort=True).fillna(0).mean(axis=1))
    assert len(tested.trades) == tested.summary["trades"] and set(tested.fills["symbol"]) == set(symbols)


def test_copies_of_a_symbol_add_no_evidence(trained, planted, small):
    def judged(bars):
        prepared = prepare(bars, replace(small, validation=0.2), None, None, own_encoder=False)
        return validate(trained.agent, prepared.environment, prepared.validated, 0, 1)

    copies = dict.fromkeys("abcd", planted)
    np.testing.assert_allclose(judged(copies), judged(planted), rtol=1e-6)
    alone = backtest(trained, planted, end="2020-07-15").summary
    together = backtest_portfolio(trained, copies, end="2020-07-15").summary
    for key in ("sharpe_interval", "timing_interval"):
        assert together[key] == pytest.approx(alone[key])


def test_signals_share_the_balance_and_equal_the_backtest(run, symbols, tested):
    time = tested.returns.index[1010]
    rows = {name: test.decisions.index.get_loc(time) for name, test in tested.tests.items()}
    accounts = {name: tested.tests[name].account_at(row) for name, row in rows.items()}
    bars = {name: each[:time] for name, each in symbols.items()}
    answer = signal_portfolio(run, bars, accounts, replay=True)
    for name, row in rows.items():
        assert answer.signals[name].lots == tested.tests[name].decisions["lots"].iloc[row]

    shared = signal_portfolio(run, bars, balance=2e6, replay=True)
    for name, each in shared.signals.items():
        assert each.lots == signal(run, bars[name], symbol=name, balance=1e6, replay=True).lots
    assert shared.notional == sum(each.notional for each in shared.signals.values()) > 0


def test_symbols_that_do_not_belong_together_are_refused(run, symbols, planted, brief, tmp_path):
    for other, message in [
        (planted.iloc[::4], "b does not line up with a: its bars last"),
        (planted.tz_localize("UTC"), "only one of it and the bars has a time zone"),
        (planted.iloc[2450:], "b: validation starts at"),
        (planted.iloc[2900:], "b: the training period has 100 bars"),
    ]:
        with pytest.raises(ValueError, match=message):
            train({"a": planted, "b": other}, tmp_path / "run", brief)
    with pytest.raises(ValueError, match="count money in JPY, USD"):
        train({"EURUSD": planted, "EURJPY": planted}, tmp_path / "run", replace(brief, balance=1e6))
    with pytest.raises(ValueError, match="trained on EURUSD, XAUUSD; name one"):
        signal(run, planted, symbol="GBPUSD")
    with pytest.raises(ValueError, match="both EURUSD"):
        backtest_portfolio(run, {"EURUSD": planted, "EURUSD_H1": planted})
    assert not (tmp_path / "run").exists()


@pytest.mark.slow_on_cpu
def test_the_commands_take_several_files(cli, symbols, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = ["=EURUSD_H1.csv", "XAUUSD_H1.csv"]
    for file, bars in zip(files, symbols.values(), strict=True):
        bars.to_csv(file)
    (tmp_path / "s.toml").write_text("[terms_by_symbol.XAUUSD]\nspread = 33")
    command = ["train", *files, "--out=run", "--end=2020-06-30", "--config=s.toml", *TINY]
    output = cli(*command)
    assert "traded as forex" in output and output.count("spread 33 points") == 1
    assert cli("train", *files, "--out=run", "--resume") == output
    assert "started with 2 symbols" in cli("train", files[0], "--out=run", "--resume", status=1)

    test = ["backtest", "run", *files, "--end=2020-07-15"]
    assert "Portfolio" in cli(*test, "--report=page.html", "--trade-list=trades.csv", "--balance=1e8")
    assert set(pd.read_csv("trades.csv")["symbol"]) <= {"'=EURUSD_H1", "XAUUSD_H1"}
    assert json.loads(cli("backtest", "run", files[1], "--end=2020-07-15", "--json"))["symbol"] == "XAUUSD_H1"

    price = symbols["XAUUSD"]["close"].iloc[-1]
    answer = json.loads(cli("signal", "run", *files, f"--position=GOLD:lots=-2,entry-price={price}"))
    assert [each["lots"] for each in answer["signals"].values()] == [0, -2]  # it has expired
    assert "--position" in cli("signal", "run", *files, "--lots=1", "--entry-price=1", status=1)
    assert "whole balance" in json.loads(cli("signal", "run", files[1]))["reason"]

    walk = ["walk-forward", *files, "--out=walk", "--train-months=2", "--test-months=1", "--seeds=1", *TINY]
    summary = json.loads(cli(*walk, "--end=2020-05-31", "--json"))
    assert list(summary["symbols"]) == ["=EURUSD_H1", "XAUUSD_H1"] and len(summary["pieces"]) == 2
