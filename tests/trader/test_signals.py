"""A signal's units, its guards, and its clock."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rmat_cl as rc
from rmat_models.bars import BarsWarning, as_bars, synthetic_bars
from rmat_models.trader import Account, Settings, Trader, backtest, judge, signal, train
from rmat_models.trader.run import CHECKPOINT

FORMAT_1 = Path(__file__).parent / "format-1"
LAST_BAR = pd.Timestamp("2020-09-23 11:00")  # of `planted`, a Wednesday
HOUR = pd.Timedelta(hours=1)


def renamed(run, **terms):
    instrument = replace(run.description.instrument, **terms)
    return replace(run, description=run.description.model_copy(update={"instrument": instrument}))


@pytest.fixture(scope="module")
def eurusd(trained):
    return renamed(trained, symbol="EURUSD")


def test_it_names_its_units(eurusd, planted):
    answer = signal(eurusd, planted, replay=True)
    assert (answer.symbol, answer.contract_size, answer.currency) == ("EURUSD", 100_000, "USD")
    assert answer.lots and answer.units == round(answer.lots * 100_000)
    assert answer.notional == pytest.approx(abs(answer.units) * planted["close"].iloc[-1])
    assert not answer.contract_size_is_guess and "guess" not in answer.reason


def test_a_guessed_contract_size_says_so_and_the_brokers_keeps_the_units(trained, planted):
    rich = Account(balance=1e7)
    guessed = signal(trained, planted, rich, replay=True)
    told = signal(trained, planted, rich, replay=True, contract_size=1000)
    assert guessed.contract_size_is_guess and "is a guess" in guessed.reason
    assert not told.contract_size_is_guess
    assert told.units == pytest.approx(guessed.units, abs=1000) and told.lots == pytest.approx(told.units / 1000)


def test_a_pair_that_format_1_took_for_a_coin_is_signalled_in_the_terminals_lots(trained, planted):
    as_coin = renamed(trained, symbol="USDTRY", kind="crypto", contract_size=1, lot_step=1, minimum_lots=1)
    answer = signal(as_coin, planted, replay=True)
    assert (answer.contract_size, answer.currency) == (100_000, "TRY")
    assert answer.lots == signal(trained, planted, replay=True).lots


def test_the_balance_is_in_the_accounts_currency(eurusd, planted):
    def answer(balance, **terms):
        return signal(eurusd, planted, Account(balance=balance), replay=True, **terms)

    dollars = answer(1e6)
    yen = answer(1.5e8, currency="JPY", exchange_rate=1 / 150)
    euros = answer(1e6 / planted["close"].iloc[-1], currency="eur")
    assert dollars.lots == yen.lots == euros.lots
    assert (yen.currency, yen.notional) == ("JPY", pytest.approx(150 * dollars.notional))
    assert (euros.currency, euros.notional) == ("EUR", pytest.approx(abs(euros.units)))
    with pytest.raises(ValueError, match="needs --exchange-rate: the price of 1 JPY in USD"):
        answer(1e8, currency="JPY")


def test_the_runs_own_balance_keeps_its_worth_in_another_currency(eurusd, planted):
    def answer(run, **terms):
        return signal(run, planted, replay=True, **terms).lots

    yen = {"currency": "JPY", "exchange_rate": 1 / 150}
    assert answer(eurusd, **yen) == answer(eurusd, currency="EUR") == answer(eurusd) != 0
    in_yen = renamed(eurusd, balance=1.5e7, **yen)
    assert answer(in_yen, currency="USD") == answer(eurusd)
    assert backtest(in_yen, planted[:3020], currency="USD").summary["balance"] == pytest.approx(1e5)
    assert backtest(in_yen, planted[:3020], currency="USD", balance=5e4).summary["balance"] == 5e4
    with pytest.raises(ValueError, match="give the balance anew, in CHF"):
        backtest(in_yen, planted, symbol="GBPCHF", currency="CHF")


def test_a_recent_export_of_another_symbol_is_known_by_its_prices(eurusd, planted):
    recent = planted[3100:3700]
    other = recent.assign(**(recent[["open", "high", "low", "close"]] + 0.3))
    assert signal(eurusd, recent, replay=True).symbol == "EURUSD"
    with pytest.raises(ValueError, match="another symbol's"):
        signal(eurusd, other, replay=True)
    assert "another symbol" not in backtest(eurusd, recent).summary["verdict"]
    assert "seems to be another symbol" in backtest(eurusd, other).summary["verdict"]


def test_a_backtest_on_another_symbol_counts_that_ones_currency(eurusd, planted):
    summary = backtest(eurusd, planted, end="2020-07-03", symbol="GBPCHF").summary
    assert summary["currency"] == "CHF" and "trained on EURUSD, another symbol" in summary["verdict"]


@pytest.mark.filterwarnings("ignore::rmat_models.bars.BarsWarning")
def test_after_a_split_a_backtest_keeps_the_runs_shares_and_a_signal_is_refused(trained, planted):
    quoted = planted.copy()
    quoted.loc["2020-08-03":, ["open", "high", "low", "close", "spread"]] /= 8
    quoted.loc["2020-08-03":, "volume"] *= 8
    split = as_bars(quoted, splits={"2020-08-03": 8})
    assert backtest(trained, split).summary["net_profit"] == backtest(trained, planted).summary["net_profit"]
    with pytest.raises(ValueError, match="each share has become 8"):
        signal(trained, split, replay=True)


def test_an_unfinished_run_says_so(trained, planted):
    summary = backtest(replace(trained, losses=trained.losses[:7]), planted, end="2020-07-03").summary
    assert summary["unfinished"] and summary["verdict"].startswith("Training stopped at step 7 of 100")


def test_a_small_account_is_told_why_it_stays_flat(trained, planted):
    answer = signal(trained, planted, Account(balance=100), replay=True)
    assert answer.lots == 0 and "less than the minimum lot of 0.01" in answer.reason
    needed = float(answer.reason.split("a balance of about ")[1].split(". ")[0].replace(",", ""))
    assert abs(signal(trained, planted, Account(balance=needed), replay=True).lots) == 0.01

    summary = backtest(trained, planted, balance=100).summary
    assert (summary["balance"], summary["trades"], summary["under_minimum_lot"]) == (100, 0, 1)
    assert "too small to trade" in summary["verdict"]


def test_another_symbols_bars_are_refused_by_name_and_by_price(eurusd, planted):
    assert signal(eurusd, planted, symbol="EURUSD.m", replay=True).symbol == "EURUSD.m"
    with pytest.raises(ValueError, match="bars of GBPUSD_H1, but the run was trained on EURUSD"):
        signal(eurusd, planted, symbol="GBPUSD_H1")
    other = planted.copy()
    other[["open", "high", "low", "close"]] += 0.08
    with pytest.raises(ValueError, match="another symbol's"):
        signal(eurusd, other)


def test_a_stop_of_zero_is_none_as_in_metatrader():
    assert Account(lots=-1, entry_price=1.1, stop=0.0) == Account(lots=-1, entry_price=1.1)


@pytest.mark.parametrize(
    ("lots", "entry", "stop", "message"),
    [
        (1, 0.2, None, "far from the market"),
        (1, 0, 0.001, "long position is already passed"),
        (-1, 0, -0.001, "short position is already passed"),
        (-1, 0, 0.00005, "already passed: the ask is"),
    ],
)
def test_a_position_that_cannot_be_is_refused(trained, planted, lots, entry, stop, message):
    close = planted["close"].iloc[-1]
    account = Account(lots=lots, entry_price=close + entry, stop=stop and close + stop)
    with pytest.raises(ValueError, match=message):
        signal(trained, planted, account, replay=True)


def test_a_hole_before_the_last_bars_is_refused_and_a_holiday_is_not(trained, planted):
    def without(first, last):
        return planted.drop(planted[first:last].index)

    assert signal(trained, without("2020-09-18", "2020-09-21"), replay=True).edge
    with pytest.raises(ValueError, match="no bars between 2020-09-08 23:00:00 and 2020-09-23"):
        signal(trained, without("2020-09-09", "2020-09-22"), replay=True)
    assert signal(trained, without("2020-09-09", "2020-09-22"), replay=True, allow_gap=True).edge


def test_an_answer_expires_with_its_bar_and_then_asks_for_no_trade(trained, planted):
    close = planted["close"].iloc[-1]
    account = Account(lots=0.07, entry_price=close, stop=close - 0.01)
    fresh = signal(trained, planted, account, timezone="UTC+2", now=LAST_BAR - HOUR / 2)
    assert (fresh.expires, fresh.expired) == (str(LAST_BAR + 2 * HOUR), False) and fresh.change
    for clock in ({"timezone": "UTC+2", "now": LAST_BAR}, {}):
        stale = signal(trained, planted, account, force=True, **clock)
        assert (stale.expired, stale.lots, stale.change, stale.stop) == (True, 0.07, 0, account.stop)
    with pytest.raises(ValueError, match="may have passed; pass --timezone"):
        signal(trained, planted, now=LAST_BAR + 13.5 * HOUR)


def test_a_forming_bar_never_decides(trained, planted):
    now = LAST_BAR + HOUR / 3
    with pytest.raises(ValueError, match="--timezone"):
        signal(trained, planted, now=now)
    wanted = signal(trained, planted.iloc[:-1], replay=True)
    for clock in ({"timezone": "UTC"}, {"last_bar": "forming"}):
        with pytest.warns(BarsWarning):
            answer = signal(trained, planted, now=now, **clock)
        assert (answer.last_bar, answer.lots, answer.stop) == (wanted.last_bar, wanted.lots, wanted.stop)
        assert "still forming" in answer.notes[0]


def test_in_the_rollovers_pause_the_position_stays(trained, planted):
    bars = planted[:"2020-09-22 22:00"]
    answer = signal(trained, bars, Account(lots=-0.3, entry_price=bars["close"].iloc[-1]), replay=True)
    assert (answer.lots, answer.change, answer.stop, answer.target) == (-0.3, 0, None, None)
    assert "rollover" in answer.reason


def test_a_run_of_format_1_decides_as_it_did_once_it_is_judged_again(planted, tmp_path):
    """The folder is a tiny R-MAT run on `planted`, without the parts that only resuming needs. Never make it anew."""
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    account = Account(lots=0.5, entry_price=1.12221)
    locked = signal(Trader.load(folder), planted, account, replay=True)
    assert (locked.lots, locked.edge) == (0, False) and "rmat-cl judge" in locked.reason

    with pytest.raises(ValueError, match="give the bars that it was trained on"):
        judge(folder, planted.iloc[2800:])
    with pytest.raises(ValueError, match="another symbol's"):
        judge(folder, synthetic_bars(4500, price=1.4))
    judge(folder, planted)
    answer = signal(Trader.load(folder), planted, account, replay=True)
    assert (answer.lots, answer.edge) == (-0.32, True)
    assert (answer.stop, answer.target) == pytest.approx((1.13023, 1.11262), abs=1.5e-5)
    before, after = (rc.load_arrays(at / CHECKPOINT) for at in (FORMAT_1, folder))
    assert [name for name in before if not np.array_equal(before[name], after[name])] == ["history.validation"]


def test_a_run_of_format_2_decides_as_it_did(planted):
    """A run with real trades on `planted`, without the parts that only resuming needs. Never make it anew."""
    result = backtest(Trader.load(FORMAT_1.with_name("format-2")), planted)
    decisions = result.decisions.iloc[2:8]
    assert decisions["lots"].tolist() == [-0.06, -0.02, -0.03, 0.09, -0.34, -0.41]
    assert decisions.iloc[-1, 1:].tolist() == pytest.approx([1.12923, 1.09347], abs=1.5e-5)
    assert result.summary["net_profit"] == pytest.approx(19_997, rel=2e-3)
    assert result.inputs.loc[0, ["feature", "lag"]].tolist() == ["move", 0]


def test_a_run_of_format_2_can_be_gone_on_from(planted, small, tmp_path):
    earlier = Trader.load(FORMAT_1.with_name("format-2"))
    assert train(planted, tmp_path, replace(small, end=None, steps=2), start_from=earlier).has_edge


def test_a_stopped_run_of_format_2_resumes(planted, tmp_path):
    """Ctrl-C stopped it at step 4 of 6. Never make it anew."""
    folder = shutil.copytree(FORMAT_1.with_name("format-2-stopped"), tmp_path / "run")
    before = Trader.load(folder)
    assert "stopped at step 4 of 6" in before.verdict
    settings = Settings(encoder="linear", window=8, steps=6, batch=32, rounds=2, passes=4, end=str(planted.index[799]))
    steps = []
    run = train(planted, folder, settings, resume=True, progress=lambda done, *_: steps.append(done))
    assert steps == [5, 6] and not run.unfinished
    pd.testing.assert_frame_equal(run.losses[:4], before.losses)
    pd.testing.assert_frame_equal(run.validation[:1], before.validation)
    # It goes on with its own forecast, whatever screening would find today.
    assert run.agent.encoder.open_inputs() == before.agent.encoder.open_inputs()
    assert run.validation["sharpe"][1] == pytest.approx(before.validation["sharpe"][0], rel=0.05) != 0
