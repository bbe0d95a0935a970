from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rmat_cl as rc
from rmat_cl import nn
from rmat_models.bars import synthetic_bars
from rmat_models.trader import Account, Settings, Trader, backtest, bar_features, signal, train
from rmat_models.trader.evaluation.baselines import hold
from rmat_models.trader.evaluation.statistics import performance
from rmat_models.trader.evaluation.verdicts import describe_evidence
from rmat_models.trader.learning.buffer import EPISODE_LENGTH, KEPT, ReplayBuffer
from rmat_models.trader.learning.features import WARM_UP, compute
from rmat_models.trader.learning.preparation import prepare
from rmat_models.trader.learning.real_trades import _of_symbol
from rmat_models.trader.market.ledger import Ledger
from rmat_models.trader.market.simulator import Passes, Simulator, position_actions


@pytest.fixture(scope="module")
def result(trained, planted):
    return backtest(trained, planted)


def share_of_oracle(result, lag, sign=1):
    market, decided = result.ledger.market, result.ledger.journal["before"]["bar"]
    returns = (market.bars["close"] - market.bars["open"]).to_numpy()
    oracle = hold(Simulator(market), sign * returns[decided + 1 - lag], decided[0])
    return result.summary["sharpe"] / performance(Ledger(oracle, market))["sharpe"]


def test_it_finds_a_planted_edge(trained, result):
    assert trained.has_edge
    assert share_of_oracle(result, lag=1) > 0.7
    assert result.summary["random_as_good"] < 0.01
    assert result.summary["baselines"]["ridge"]["sharpe"] > 5
    assert "unlikely to be chance" in result.summary["verdict"]


@pytest.mark.slow
def test_rmat_finds_a_reversal_some_bars_back(tmp_path):
    bars = synthetic_bars(12_000, seed=2, lags={5: -0.3})
    trader = train(bars.iloc[:8000], tmp_path, Settings(model="article", window=24, layers=2, steps=800, rounds=4))
    assert share_of_oracle(backtest(trader, bars), lag=5, sign=-1) > 0.5


def test_it_invents_no_edge_and_then_signals_flat(small, tmp_path):
    bars = synthetic_bars(4500, seed=5)
    trader = train(bars, tmp_path, replace(small, steps=200))
    assert not trader.has_edge
    assert backtest(trader, bars, spread=0, slippage=0, commission_percent=0).summary["sharpe_interval"][0] <= 0
    answer = signal(trader, bars, Account(lots=0.5, entry_price=bars["close"].iloc[-1]), replay=True)
    assert (answer.side, answer.lots, answer.change, answer.stop) == ("flat", 0, -0.5, None)
    assert "no edge" in answer.reason
    assert "the answer is flat" not in signal(trader, bars, force=True, replay=True).reason


def with_another_future(bars, row):
    other = bars.copy()
    other.iloc[row:] = synthetic_bars(len(bars) - row, seed=9, noise=300, spread=50).to_numpy()
    return other


def test_later_bars_change_nothing_in_a_run(planted, brief, tmp_path):
    train(planted, tmp_path / "a", brief)
    train(with_another_future(planted, 3000), tmp_path / "b", brief)
    for name in ("run.json", "checkpoint.safetensors"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_later_bars_change_no_decision(trained, planted, result):
    other, last_same = backtest(trained, with_another_future(planted, 3500)), planted.index[3499]
    pd.testing.assert_frame_equal(other.decisions[:last_same], result.decisions[:last_same], check_exact=True)
    for name in ("ridge", "buy_and_hold"):
        assert other.baselines[name].decisions[:last_same].equals(result.baselines[name].decisions[:last_same])
    assert not other.decisions.equals(result.decisions)


def test_a_signal_equals_the_backtests_decision(trained, planted, result):
    for row in range(0, 1500, 61):
        decision = result.decisions.iloc[row]
        bars = planted[: decision.name].iloc[-(WARM_UP + 8) :]
        answer = signal(trained, bars, result.account_at(row), replay=True)
        np.testing.assert_array_equal(np.array([answer.lots, answer.stop, answer.target], float), decision)


def test_validation_follows_a_gap_and_shapes_no_feature_statistic(planted, small):
    prepared = prepare(planted, small, None, None, own_encoder=False)
    assert prepared.validated[0].start - prepared.studied[0].stop == small.window
    studied = prepared.environment.features[prepared.studied[0]]
    np.testing.assert_allclose(studied[:, 0].mean(), 0, atol=1e-6)


def test_the_period_defaults_to_unseen_bars_and_overlap_is_labelled(trained, planted, result):
    assert (result.summary["start"], result.summary["in_sample"]) == (str(planted.index[3000]), False)
    overlapping = backtest(trained, planted, planted.index[2999], planted.index[3050]).summary
    assert overlapping["in_sample"] and overlapping["verdict"].startswith("IN-SAMPLE")
    with pytest.raises(ValueError, match="no bars come after the training period"):
        backtest(trained, planted.iloc[:3000])


def test_the_figures_follow_from_the_curve_and_the_trades(result):
    summary, equity = result.summary, np.insert(result.curve["equity"].to_numpy(), 0, 100_000)
    returns, profits = np.diff(equity) / equity[:-1], result.trades["profit"]
    assert summary["net_profit"] == pytest.approx(equity[-1] - 100_000)
    assert summary["net_profit"] == pytest.approx(summary["long"]["net_profit"] + summary["short"]["net_profit"])
    assert summary["sharpe"] == pytest.approx(returns.mean() / returns.std() * np.sqrt(24 * 5 * 52.18), rel=0.01)
    assert summary["max_drawdown"] == pytest.approx((1 - equity / np.maximum.accumulate(equity)).max())
    assert summary["profit_factor"] == pytest.approx(profits.clip(lower=0).sum() / -profits.clip(upper=0).sum())
    assert summary["baselines"]["random"]["exposure"] == pytest.approx(summary["exposure"], abs=0.01)


def test_bars_of_another_market_are_refused(trained, planted):
    with pytest.raises(ValueError, match="train a run on this instrument"):
        backtest(trained, planted * 2000)
    with pytest.raises(ValueError, match="XRPUSDT is crypto"):
        backtest(trained, planted, symbol="XRPUSDT")
    with pytest.raises(ValueError, match="trained on bars of 0 days 01:00"):
        signal(trained, planted.iloc[::4])


def test_own_encoder_and_features(planted, brief, tmp_path):
    def encoder(window, width):
        return nn.Sequential(nn.Flatten(), nn.Linear(window * width, 16))

    def features(bars):
        return bar_features(bars)[["close-open"]].assign(slow=bars["close"].diff(50))

    first = train(planted, tmp_path, brief, encoder=encoder, features=features)
    again = Trader.load(tmp_path, encoder=encoder, features=features)
    assert signal(again, planted, force=True, replay=True) == signal(first, planted, force=True, replay=True)
    with pytest.raises(ValueError, match="its own encoder"):
        Trader.load(tmp_path)


def test_a_verdict_names_only_the_rivals_that_were_tried():
    figures = {"sharpe_interval": (1, 2), "timing_interval": (1, 2)}
    assert describe_evidence(figures).endswith("held throughout.")
    assert describe_evidence(figures | {"random_as_good": 0}).endswith("at other times.")


def test_a_feature_that_ends_in_gaps_is_said_to_read_later_bars(planted):
    with pytest.raises(ValueError, match="nor later; one that reads later bars"):
        compute(lambda bars: bars[["close"]].shift(-1), planted)


@pytest.mark.parametrize("peek", [lambda close: close.shift(-1).fillna(0), lambda close: close - close.mean()])
def test_features_that_look_ahead_are_refused(planted, brief, tmp_path, peek):
    with pytest.raises(ValueError, match="'peek' looks ahead"):
        train(planted, tmp_path, brief, features=lambda bars: bar_features(bars).assign(peek=peek(bars["close"])))


def test_the_buffer_is_bounded_and_keeps_the_best(planted, small, monkeypatch):
    monkeypatch.setattr("rmat_models.trader.learning.buffer.MAX_ROWS", 3)
    prepared = prepare(planted, small, None, None, own_encoder=False)
    simulator = prepared.environment.simulator
    buffer, balances = ReplayBuffer(simulator, prepared.studied), []
    for episode, seed in ((0, 0), (3, 1), (3, 2)):  # episode 3 takes the row of episode 0
        passes = Passes(simulator, simulator.new_accounts([buffer.starts[episode]] * 10), EPISODE_LENGTH)
        passes.follow(np.random.default_rng(seed).random((999, 6)), first_rows=np.arange(10) * EPISODE_LENGTH)
        buffer.add(passes)
        balances += passes.accounts()["balance"].tolist()
    state = buffer.state_dict()
    assert state["episodes"].tolist() == [3, -1, -1]
    assert state["balances"][0, :KEPT].tolist() == sorted(balances[10:], reverse=True)[:KEPT]

    drawn = buffer.transitions(rc.tensor(np.full(400, buffer.starts[3] + 5), dtype=rc.int64))
    observation = drawn.observation.numpy()
    action = drawn.action.numpy()
    counts = [(action[:, 0] == kept).all(axis=1).sum() for kept in state["actions"][0, :KEPT, 5]]
    assert sum(counts) == 400 and counts[0] > 2 * counts[-1] > 0
    np.testing.assert_array_equal(action[:, 1::2], np.roll(action[:, ::2], 3, axis=-1))
    np.testing.assert_array_equal(observation[:, 1::2, 3:7], observation[:, ::2][..., [4, 3, 6, 5]])


def history(bars, rows, sides, length=1):
    return pd.DataFrame(
        {
            "open_time": bars.index[rows] + pd.Timedelta(seconds=2),
            "close_time": bars.index[rows + length] + pd.Timedelta(seconds=2),
            "side": sides,
            "volume": 0.2,
            "open_price": bars["open"].to_numpy()[rows],
            "symbol": "EURUSD.m",
        }
    )


@pytest.mark.parametrize(
    ("symbol", "own", "others"),
    [
        ("AAPL_Daily", ["AAPL", "#aapl", "AAPL.US"], ["A", "AA", "D", "L", ""]),
        ("T_Daily", ["T"], ["TT", "MSFT"]),
        ("BRK-B", ["BRK.B"], ["BRK.A"]),
        ("XAUUSD_H1", ["XAUUSD.m", "XAU/USD", "GOLD"], ["XAGUSD", "USD"]),
        ("US30Cash", ["US30"], ["US500"]),
        ("US30_H1", ["US30.cash"], ["US500.cash"]),
        ("GOLD_H1", ["XAUUSD"], ["XAGUSD"]),
    ],
)
def test_only_the_symbols_own_trades_count(symbol, own, others):
    trades = pd.DataFrame({"symbol": own + others})
    assert _of_symbol(trades, symbol)["symbol"].tolist() == own


def test_real_trades_become_actions_unless_they_close_too_late(planted, small):
    trades = history(planted, np.array([500, 502, 900, 2990]), [1, 1, -1, 1], length=np.array([4, 1, 1, 20]))
    trades.loc[2, "symbol"] = "XAUUSD.m"
    trades.loc[3, "volume"] = 50
    trades["stop_loss"] = [planted["close"].iloc[499] - 0.008, np.nan, np.nan, np.nan]
    prepared = prepare(planted, replace(small, symbol="EURUSD_H1"), None, trades, own_encoder=False)
    positions = np.zeros(3000)
    positions[499:503] = 0.5, 0.5, 1, 0.5
    assert prepared.description.real_trades == 2
    np.testing.assert_array_equal(prepared.real_actions[:, [0, 3]], position_actions(positions)[:, [0, 3]])
    typical_move = 1.2533 * planted["close"].diff().abs().iloc[400:500].mean()
    assert prepared.real_actions[499, 2] == pytest.approx(0.008 / (20 * typical_move), rel=1e-3)

    trades = history(planted, np.arange(500, 900, 7), 1)
    trades[["open_time", "close_time"]] += pd.Timedelta(hours=7)
    with pytest.raises(ValueError, match="same clock"):
        prepare(planted, small, None, trades, own_encoder=False)


def test_a_symbol_whose_trades_all_close_too_late_gets_no_position(planted, small):
    trades = history(planted, np.array([500, 2990]), 1).assign(symbol=["EURUSD", "GBPUSD"])
    prepared = prepare({"EURUSD": planted, "GBPUSD": planted}, small, None, trades, own_encoder=False)
    assert prepared.description.real_trades == 1


def test_imitated_trades_that_held_back_bars_do_not_bear_out_are_not_made(small, tmp_path):
    """Nothing in a random walk says to be short, though a trader was short only when it paid."""
    bars = synthetic_bars(3500, seed=5)
    rows = np.arange(100, 2200, 16)
    rows = rows[bars["open"].to_numpy()[rows + 16] < bars["open"].to_numpy()[rows]]
    run = train(bars, tmp_path, replace(small, steps=200, rounds=1), trades=history(bars, rows, -1, length=16))
    assert backtest(run, bars).summary["trades"] == 0
    run.agent.imitates.fill_(1)
    assert backtest(run, bars).decisions["lots"].mean() < -0.1


def test_imitated_trades_that_held_back_bars_bear_out_are_made(small, tmp_path):
    """The trader knows a weekly cycle, which the actor's clock shows and the one feature does not."""
    bars = synthetic_bars(4500, seed=5)
    sides = np.where(bars.index.day_of_week < 3, 1, -1) * (bars.index.day_of_week != 3)
    closes = np.cumsum(0.0004 * (sides - sides.mean()))
    opens = np.r_[0, closes[:-1]]
    shifts = {"open": opens, "high": np.maximum(opens, closes), "low": np.minimum(opens, closes), "close": closes}
    bars = bars.assign(**{name: (bars[name] + shift).round(5) for name, shift in shifts.items()})
    rows = np.flatnonzero(sides[:2200])[30:]
    trades = history(bars, rows, sides[rows])
    run = train(bars, tmp_path, replace(small, steps=300), trades=trades, features=lambda bars: bars[["volume"]])
    assert run.agent.sizing.gain.item() == 0 < run.agent.imitates.item()
    assert backtest(run, bars).summary["edge"]
