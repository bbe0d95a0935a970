"""Hand-made strategies that know the trick, in markets that offer nothing else."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.trader import Instrument, Settings, backtest_positions, train
from rmat_models.trader.evaluation.null_markets import bid_bars
from rmat_models.trader.market.instrument import COSTS
from rmat_models.trader.market.ledger import Ledger
from rmat_models.trader.market.pauses import find_pauses
from rmat_models.trader.market.quotes import Market
from rmat_models.trader.market.returns import sharpe_interval
from rmat_models.trader.market.simulator import Passes, Simulator

ONLY_SPREAD = dict.fromkeys(COSTS[1:], 0)
FREE = dict.fromkeys(COSTS, 0)
CLOCKS = [None, "UTC", "Europe/Berlin", "America/Los_Angeles", "Asia/Kolkata", "Australia/Sydney"]


def market_of(bars, symbol="EURUSD", **terms):
    return Market(bars, Instrument.infer(bars, Settings(symbol=symbol, **terms)))


def gains_by_strategy(market):
    """The best equity of any strategy that, at one time of day, holds a side for some bars, with or without exits."""
    times = market.times[:-1]
    _, slot = np.unique(times - times.normalize(), return_inverse=True)
    slots = slot.max() + 1
    orders = [
        np.outer((slot - first) % slots < held, [side * 100, target, stop])
        for first in range(slots)
        for held in sorted({1, 2, slots // 2} - {0})
        for side in (1, -1)
        for target, stop in ((0, 0), (15, 0), (0, 15))
    ]
    simulator = Simulator(market)
    passes = Passes(simulator, simulator.new_accounts(np.zeros(len(orders))), len(times), journal=False)
    passes.follow(np.concatenate(orders), np.arange(len(orders)) * len(times))
    return passes.accounts()["balance"] - market.balance


@pytest.mark.parametrize("timezone", CLOCKS)
@pytest.mark.parametrize("length", ["15min", "1h", "4h"])
@pytest.mark.parametrize("has_spreads", [True, False])
def test_no_price_that_the_simulator_uses_shows_the_dip(timezone, length, has_spreads):
    """The mid price stands still, from January to November: every clock changes in that time."""
    bars = bid_bars(46, noise=0, length=length, timezone=timezone)
    market = market_of(bars if has_spreads else bars.drop(columns="spread"), point=1e-5, **ONLY_SPREAD)
    table = market.table[:-1][np.argmax(market.table["can_trade"]) :]
    live = table[table["can_trade"] == 1]
    assert (table["open"] == 109_995).all() and (table["close"] == 109_995).all()
    assert (live["low"] == 109_995).all()
    assert not market.next_returns().any()
    assert len(live) > (0.8 if length != "4h" else 0.45) * len(table)


@pytest.mark.parametrize("timezone", [None, "UTC"])
@pytest.mark.parametrize(
    ("symbol", "length"), [("EURUSD", "1h"), ("EURUSD", "4h"), ("EURUSD", "1D"), ("prices", "1h"), ("prices", "4h")]
)
def test_no_time_of_day_earns_anything_from_the_rollover(timezone, length, symbol):
    bars = bid_bars(12, noise=0, length=length, timezone=timezone, widening=120).drop(columns="spread")
    bars[["open", "high", "low", "close"]] += 9  # so that only a name or the calendar says that this is forex
    bars.iloc[-1, :4] += 0.001  # a price must move to be traded; this one comes after the test
    settings = Settings(symbol=symbol, point=1e-5, spread=10, contract_size=1000, lot_step=0.01, **ONLY_SPREAD)
    instrument = Instrument.infer(bars, settings)
    bars = bars.iloc[:-1]
    assert gains_by_strategy(Market(bars, instrument)).max() <= 0
    assert gains_by_strategy(Market(bars, replace(instrument, rollover=False))).max() > 0


def test_a_shorts_stop_gains_nothing_from_the_recovering_bid():
    """Filled at its own price while the bid is still low, such a stop would buy below the mid price."""
    market = market_of(bid_bars(200, noise=60, widening=400, length="15min").drop(columns="spread"), **FREE)
    hours = market.times[:-1].hour
    orders = np.outer((hours >= 22) | (hours < 3), [-100, 0, 40])
    ledger = Ledger(Simulator(market).play(orders, 0), market)
    assert (ledger.trades["closed_by"] == "stop").sum() > 500
    assert sharpe_interval(ledger.returns, market.instrument.bars_per_year)[0] < 0


def test_a_stop_that_the_dip_touches_counts_when_the_pause_ends():
    bars = bid_bars(3, noise=0, widening=200)
    market = market_of(bars, point=1e-5, **ONLY_SPREAD)
    start = bars.index.get_loc("2020-01-14 20:00")
    fills = Ledger(Simulator(market).play(np.array([[100, 0, 20]] * 5), start), market).fills
    assert fills[["reason", "price"]].to_numpy().tolist() == [["order", 1.10005], ["stop", 1.09975]]
    assert fills["time"].iloc[1] == pd.Timestamp("2020-01-15 01:00")


def test_a_file_without_its_sunday_bars_is_paused_by_fridays_close():
    bars = bid_bars(9, noise=0, timezone="UTC")
    market = market_of(bars[bars.index.day_of_week < 5], point=1e-5)
    assert (market.table["close"][150:] == 109_995).all()


def test_a_european_server_is_paused_in_the_first_week_of_americas_summer_time():
    """Its rollover moves to 23:00, and Sunday's one bar is not in the file."""
    bars = bid_bars(46, noise=0, timezone="Europe/Athens")
    market = market_of(bars[bars.index.day_of_week < 5], point=1e-5)
    assert (market.table["close"][2:] == 109_995).all()


def test_a_market_without_weekends_shows_its_rollover_in_its_spreads():
    bars = bid_bars(8)
    bars.index = pd.date_range("2020-01-06 05:00", periods=len(bars), freq="h")
    assert market_of(bars, "BTCUSD").instrument.rollover_hour == 5
    assert market_of(bars.drop(columns="spread"), "BTCUSD").can_trade.all()
    for hour in (0, 5):  # unless the user names it
        market = market_of(bars.drop(columns="spread"), "BTCUSD", rollover_hour=hour)
        assert not market.can_trade[market.times.hour == hour].any()


@pytest.mark.parametrize("timezone", [None, "UTC"])
def test_pauses_depend_on_no_later_bar(timezone):
    bars = bid_bars(14, timezone=timezone)
    whole = find_pauses(bars, 0)
    for count in range(30, len(bars), 37):
        for part, column in zip(find_pauses(bars.iloc[:count], 0), whole, strict=True):
            np.testing.assert_array_equal(np.asarray(part)[..., :-1], np.asarray(column)[..., :count])


def test_nothing_fills_in_a_closed_market():
    """With no volume anywhere, the weekend's filler stays in the bars."""
    bars = synthetic_bars(600).assign(volume=0.0).asfreq("h")
    filled = bars["close"].ffill()
    bars = bars.fillna(dict.fromkeys(["open", "high", "low", "close"], filled) | {"volume": 0, "spread": 10})
    flips = pd.Series(np.arange(len(bars)) % 2 * 2 - 1.0, bars.index)
    fills = backtest_positions(flips, bars, Settings(kind="share", rollover=False)).fills
    assert len(fills) > 1000 and (fills["time"].dt.day_of_week < 5).all()


def rules(bars, seed):
    generator = np.random.default_rng(seed)
    yield np.ones(len(bars))
    yield np.repeat(generator.random(len(bars)) < 0.8, 48)[: len(bars)]
    yield bars["close"] > bars["close"].rolling(200).mean()
    yield 0.8 + 0.2 * np.sign(bars["close"].diff(100).fillna(0))


def test_riding_a_drift_is_no_edge():
    summaries = []
    for seed in range(3):
        bars = bid_bars(40, seed, drift=9, widening=0)
        for rule in rules(bars, seed):
            summaries.append(backtest_positions(pd.Series(rule, bars.index, float), bars).summary)
    gaining = [summary for summary in summaries if summary["sharpe_interval"][0] > 0]
    assert len(gaining) >= 9
    assert not any(summary["edge"] for summary in gaining)
    assert sum(summary["timing_interval"][0] > 0 for summary in gaining) <= 1
    assert all("market's drift" in summary["verdict"] for summary in gaining)


def test_shorts_that_are_stopped_at_once_do_not_hide_the_drift():
    market = market_of(bid_bars(100, drift=20, widening=0), **FREE)
    is_long = np.arange(len(market.times) - 1) // 5 % 2
    orders = np.where(is_long[:, None], [100, 0, 0], [-100, 1, 1])
    ledger = Ledger(Simulator(market).play(orders, 0), market)
    assert sharpe_interval(ledger.returns, 6000)[0] > 0 > sharpe_interval(ledger.timing_returns, 6000)[0]


def test_the_step_at_the_rollover_is_no_edge_though_no_swap_pays_for_it():
    bars = bid_bars(60, widening=0)
    carry = np.cumsum(bars.index.hour == 0) * 150e-5
    bars[["open", "high", "low", "close"]] += carry[:, None]
    overnight = pd.Series(np.isin(bars.index.hour, [21, 22, 23, 0]), bars.index, float)
    summary = backtest_positions(overnight, bars.round(5)).summary
    assert summary["sharpe_interval"][0] > 0 and not summary["edge"]


def test_the_default_model_does_not_trade_a_drift(small, tmp_path):
    run = train(bid_bars(30, drift=25, widening=0), tmp_path, replace(small, end=None, steps=20))
    assert not run.has_edge and (run.validation["sharpe"] == 0).all()


def test_validation_does_not_certify_a_drift(small, tmp_path):
    run = train(bid_bars(30, drift=25, widening=0), tmp_path, replace(small, model="article", end=None, steps=200))
    assert run.validation["low"].max() > 0
    assert not run.has_edge and "market's drift" in run.verdict
