"""Long only, trading hours, and flat before the weekend."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.trader import Account, Instrument, Settings, backtest, backtest_positions, signal, train
from rmat_models.trader.market.quotes import Market

FOREX = synthetic_bars(24 * 5 * 8)
WEEK = slice("2020-02-10", "2020-02-16")


def on(times):
    return synthetic_bars(len(times)).set_axis(times)


SHARE = on(pd.date_range("2020-01-06", "2020-02-28", freq="30min")).between_time("09:30", "15:30")
SHARE = SHARE[SHARE.index.day_of_week < 5]
MARKETS = {
    "EURUSD": FOREX,
    "EURUSD in UTC": FOREX.shift(-2, freq="h"),
    "EURUSD H4": on(FOREX.index[::4]),
    "BTCUSD": on(pd.date_range("2020-01-06", periods=1400, freq="h")),
    "AAPL": SHARE,
    "AAPL D1": on(FOREX.index[::24]),
}


def held(symbol, **limits):
    """The bars of an ordinary week in which someone who always wants to be long is."""
    bars = MARKETS[symbol]
    test = backtest_positions(pd.Series(1.0, bars.index), bars, Settings(symbol=symbol, **limits))
    lots = test.curve["lots"][WEEK]
    return lots.index[lots != 0].strftime("%a %H:%M").tolist()


@pytest.mark.parametrize(
    ("symbol", "hours", "first", "last"),
    [
        ("EURUSD", "08:00-17:00", "08:00", "16:00"),
        ("EURUSD", "8:30-17:30", "09:00", "16:00"),
        ("EURUSD", "18-24", "18:00", "21:00"),  # no order fills from 23:00 on
        ("EURUSD", "08-10, 14-16", "08:00", "15:00"),
        ("BTCUSD", "22:00-06:00", "00:00", "23:00"),
        ("AAPL", "09:30-16:00", "09:30", "15:00"),  # the next open after 15:30 is tomorrow's
    ],
)
def test_positions_are_held_only_within_the_hours(symbol, hours, first, last):
    tuesday = [time[4:] for time in held(symbol, trading_hours=hours) if time.startswith("Tue")]
    assert (tuesday[0], tuesday[-1]) == (first, last)
    assert ("12:00" in tuesday) == (hours in ("08:00-17:00", "8:30-17:30", "09:30-16:00"))


@pytest.mark.parametrize(
    ("symbol", "last"),
    [
        ("EURUSD", "Fri 21:00"),
        ("EURUSD in UTC", "Fri 19:00"),
        ("EURUSD H4", "Fri 12:00"),
        ("BTCUSD", "Fri 21:00"),
        ("AAPL", "Fri 14:00"),
        ("AAPL D1", "Thu 00:00"),
    ],
)
def test_no_position_is_held_over_a_weekend(symbol, last):
    times = held(symbol, flat_before_weekend=True)
    assert times[-1] == last and times[0].startswith("Mon")
    always = held(symbol)
    assert times == always[always.index(times[0]) : always.index(last) + 1]


@pytest.mark.parametrize("symbol", ["EURUSD in UTC", "BTCUSD", "AAPL"])
def test_a_signal_knows_of_the_next_bar_what_a_backtest_does(symbol):
    bars = MARKETS[symbol]
    limits = Settings(symbol=symbol, trading_hours="14:00-11:00", flat_before_weekend=True)
    instrument = Instrument.infer(bars, limits)
    whole = Market(bars, instrument).can_trade
    rows = np.flatnonzero((bars.index >= "2020-02-13 12:00") & (bars.index < "2020-02-17 12:00"))
    assert [Market(bars.iloc[: row + 1], instrument).can_trade[-1] for row in rows] == whole[rows].tolist()
    assert 0 < whole[rows].mean() < 1


def test_a_policy_trains_under_its_limits_and_signals_obey_them(planted, small, tmp_path):
    run = train(planted, tmp_path, replace(small, long_only=True, trading_hours="06:00-18:00"))
    test = backtest(run, planted)
    lots = test.curve["lots"]
    assert run.has_edge and test.summary["edge"]
    assert lots.min() == 0 and set(lots.index[lots > 0].hour) == set(range(6, 18))
    assert not test.summary["baselines"]["random"]["short"]["trades"]

    for time in ("2020-08-04 05:00", "2020-08-04 11:00", "2020-08-04 17:00"):
        row = test.decisions.index.get_loc(time)
        answer = signal(run, planted[:time], test.account_at(row), replay=True)
        assert answer.lots == test.decisions["lots"].iloc[row]
    bars = planted[:"2020-08-04 17:00"]
    answer = signal(run, bars, Account(lots=1, entry_price=bars["close"].iloc[-1]), replay=True)
    assert (answer.lots, answer.change) == (0, -1) and "06:00-18:00" in answer.reason

    fell = (planted["close"] - planted["open"])["2020-08-04 08:00":"2020-08-04 15:00"].idxmin()
    assert signal(run, planted[:fell], replay=True).side == "flat"


def test_the_commands_take_limits_and_refuse_impossible_ones(cli, tmp_path):
    FOREX.to_csv(bars := tmp_path / "EURUSD.csv")
    command = ["train", bars, "--encoder=linear", "--steps=2", "--set=window=8", "--set=passes=16", "--end=2020-02-20"]
    output = cli(*command, "--out", tmp_path / "run", "--long-only", "--trading-hours=8-17", "--flat-before-weekend")
    assert "Limits: long only, positions only within 08:00-17:00, flat before the weekend." in output
    assert json.loads(cli("backtest", tmp_path / "run", bars, "--json"))["baselines"]["buy_and_hold"]["exposure"] < 0.4
    for hours, message in [
        ("9am", "like 08:00-17:00"),
        ("8-25", "like 08"),
        ("8-8", "like 08"),
        ("8:15-8:45", "no bar"),
    ]:
        assert message in cli(*command, "--out", tmp_path / "new", f"--trading-hours={hours}", status=1)
