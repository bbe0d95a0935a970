"""Symbols, digits and a broker's own terms."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rmat_models.bars import read_bars, synthetic_bars, usable_bars
from rmat_models.trader import Account, Instrument, Settings, backtest, read_terms, signal, train
from rmat_models.trader.market.quotes import Market
from rmat_models.trader.market.symbols import are_different, identify, terminal_name

USDJPY = {
    "name": "USDJPY.r",
    "digits": 3,
    "point": 0.001,
    "spread": 12,
    "trade_tick_size": 0.001,
    "trade_tick_value": 0.625,
    "trade_contract_size": 100000.0,
    "trade_stops_level": 20,
    "volume_min": 0.1,
    "volume_max": 50.0,
    "volume_step": 0.1,
    "swap_mode": 1,
    "swap_long": 9.5,
    "swap_short": -21.0,
    "swap_rollover3days": 3,
    "currency_base": "USD",
    "currency_margin": "USD",
    "currency_profit": "JPY",
}


def terms_of(tmp_path, encoding="utf-8", **changes):
    (tmp_path / "terms.json").write_text(json.dumps(USDJPY | changes), encoding=encoding)
    return read_terms(tmp_path / "terms.json")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("USDTRY_H1", ("forex", "USD", "TRY")),
        ("USDTHB", ("forex", "USD", "THB")),
        ("EURUSDc", ("forex", "EUR", "USD")),
        ("EURUSDDaily", ("forex", "EUR", "USD")),
        ("EURUSDT", ("crypto", "EUR", "USDT")),
        ("USDTTRY", ("crypto", "USDT", "TRY")),
        ("kraken_XBTUSD", ("crypto", "BTC", "USD")),
        ("BINANCE_SHIBUSDT, 60", ("crypto", "SHIB", "USDT")),
        ("XAUEUR", ("gold", "XAU", "EUR")),
        ("US500.cash", ("index", "US500", "USD")),
        ("GER40Cash_M15", ("index", "DE40", "EUR")),
        ("XTIUSD", ("oil", "WTI", "USD")),
        ("UKOIL", ("oil", "BRENT", "USD")),
        ("Goldman", None),
        ("GOLDman", None),
        *((name, ("oil", "WTI", "USD")) for name in ("USOILH1", "USOILm", "USOil", "USOILmDaily", "usoilm15")),
        *((name, ("gold", "XAU", None)) for name in ("GOLDH1", "GOLDDaily", "GOLDmicro")),
        *((name, ("index", "US30", "USD")) for name in ("US30H1", "US30m", "US30M30_2020")),
        ("US500Daily", ("index", "US500", "USD")),
        ("DE40H1", ("index", "DE40", "EUR")),
        ("USTECm", ("index", "US100", "USD")),
    ],
)
def test_symbols(name, expected):
    assert identify(name) == expected


def test_names_differ_only_when_that_is_plain():
    for names in (("EURUSD_H1", "eurusd.m"), ("GOLD", "XAUUSD"), ("BTCUSDT", "XBTUSD"), ("AAPL_1h", "latest")):
        assert not are_different(*names)
    for names in (("EURUSD", "EURGBP"), ("US30", "NAS100"), ("AAPL_1h", "MSFT_1h")):
        assert are_different(*names)


@pytest.mark.parametrize("form", ["{}.US", "{}.NAS_H1", "{}_USD", "NYSE_{}, 60", "#{}", "{}Daily", "{}m"])
def test_what_stands_beside_a_ticker_does_not_count(form):
    assert are_different(form.format("AAPL"), form.format("MSFT"))
    assert not are_different(form.format("AAPL"), "AAPL.O")
    assert are_different("F.US", "T.US") and are_different("7203.T", "6758.T")


@pytest.mark.parametrize(
    ("names", "timeframe", "minutes", "symbol"),
    [
        ("EURUSDH1 EURUSD60 EURUSD_H1_2020_2024 EURUSD.csv EURUSD_1h mt5_bars_EURUSD_H1", "H1", 60, "EURUSD"),
        ("EURUSDDaily EURUSD1440 EURUSD,Daily EURUSD_Candlestick_1_D_BID", "D1", 1440, "EURUSD"),
        ("EURUSD.m EURUSD.mH1 EURUSD.m60 EURUSD.m_H1", "H1", 60, "EURUSD.m"),
        ("EURUSDm EURUSDmM1 EURUSDm1", "M1", 1, "EURUSDm"),
        ("EURUSD1 EURUSDM1", "M1", 1, "EURUSD"),
        ("EURUSD_i EURUSD_i_H1", "H1", 60, "EURUSD_i"),
        ("US30 US30M30 US3030", "M30", 30, "US30"),
        ("DAX30 DAX3030", "M30", 30, "DAX30"),
        ("JP225 JP2255", "M5", 5, "JP225"),
        ("NETH25 NETH25M5", "M5", 5, "NETH25"),
        ("US_2000 US_2000_H1 US_2000_H1_2024", "H1", 60, "US_2000"),
        ("AAPL AAPLH1 AAPL60 AAPL_1h", "H1", 60, "AAPL"),
    ],
)
def test_the_terminals_name_within_a_files(names, timeframe, minutes, symbol):
    assert {terminal_name(name, timeframe, minutes) for name in names.split()} == {symbol}


@pytest.mark.parametrize("spreads", [[50], [40, 50, 60, 90]])
def test_an_indexs_spread_is_in_its_digits_and_not_its_ticks(tmp_path, spreads):
    bars = synthetic_bars(600, price=4500, digits=1, noise=80).assign(spread=np.resize(spreads, 600))
    path = tmp_path / "US500.csv"
    bars.to_csv(path, float_format="%.2f" if len(spreads) == 1 else None)
    bars = read_bars(path)
    for settings in (Settings(symbol="US500"), Settings(symbol="US500", point=0.1)):
        market = Market(bars, Instrument.infer(bars, settings))
        assert market.to_prices(market.quotes["spread"][0]) == spreads[0] / 100
        assert market.to_prices(np.array(market.instrument.tick)) == 0.1


@pytest.mark.filterwarnings("ignore::rmat_models.bars.BarsWarning")
@pytest.mark.parametrize("ratio", [3, 4])
def test_a_split_does_not_shrink_the_spread(tmp_path, ratio):
    bars = synthetic_bars(600, price=100, digits=2, noise=20, spread=3 * ratio)
    bars.iloc[:360, :4] = (bars.iloc[:360, :4] * ratio + 0.01).round(2)
    bars.to_csv(tmp_path / "share.csv", float_format="%.2f")
    bars = usable_bars(read_bars(tmp_path / "share.csv", splits={"2020-01-27": ratio}))
    market = Market(bars, Instrument.infer(bars))
    assert market.to_prices(market.quotes["spread"][[0, 599]]).tolist() == [0.03, 3 * ratio / 100]


@pytest.mark.parametrize("keeps_zeros", [True, False])
@pytest.mark.parametrize(("digits", "spread"), [(4, 2), (5, 20), (6, 200)])
def test_a_tested_files_spread_counts_its_own_digits(trained, planted, tmp_path, digits, spread, keeps_zeros):
    bars = planted[2400:3030].assign(spread=spread)
    bars.iloc[:, :4] = (bars.iloc[:, :4] + 3e-6).round(digits)
    bars.to_csv(tmp_path / "bars.csv", float_format=f"%.{digits}f" if keeps_zeros else None)
    bars = read_bars(tmp_path / "bars.csv")

    def paid(**terms):
        market = backtest(trained, bars, **terms).ledger.market
        return market.to_prices(market.quotes["spread"][0])

    assert paid() == paid(digits=5, point=1e-5) == 0.0002  # the second as a broker's terms have it
    assert paid(digits=digits - 1) == 0.002
    market = Market(bars, Instrument.infer(bars, Settings(symbol="EURUSD", digits=5, point=1e-5)))
    assert market.quotes["spread"][0] == 20
    # A short's stop is an ask, so a signal sees it passed by the right spread alone.
    short = Account(lots=-1, entry_price=bars["close"].iloc[-1], stop=bars["close"].iloc[-1] + 0.0001)
    with pytest.raises(ValueError, match=f"the ask is {round(bars['close'].iloc[-1] + 0.0002, 5)};"):
        signal(trained, bars, short, replay=True)


def test_a_brokers_digits_hold_for_a_file_that_dropped_its_zeros():
    bars = synthetic_bars(600, price=4500, digits=1, noise=80, spread=55)
    market = Market(bars, Instrument.infer(bars, Settings(symbol="US500", digits=2, point=0.01)))
    assert market.to_prices(market.quotes["spread"][0]) == 0.55


def test_padded_decimals_do_not_shrink_the_spread(tmp_path):
    synthetic_bars(600, price=2000, digits=2, spread=25).to_csv(tmp_path / "gold.csv", float_format="%.3f")
    assert Instrument.infer(read_bars(tmp_path / "gold.csv"), Settings(symbol="XAUUSD")).point == 0.01


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_brokers_terms(tmp_path, encoding):
    bars = synthetic_bars(600, price=160, digits=3)
    instrument = Instrument.infer(bars, Settings(**terms_of(tmp_path, encoding), currency="EUR", commission_per_lot=3))
    assert (instrument.symbol, instrument.point, instrument.min_distance) == ("USDJPY.r", 0.001, 20)
    assert (instrument.minimum_lots, instrument.lot_step, instrument.maximum_lots) == (0.1, 0.1, 50)
    assert (instrument.swap_long_points, instrument.swap_short_points) == (-9.5, 21)
    assert (instrument.swap_long_percent, instrument.commission_percent) == (0, 0)
    assert (instrument.triple_swap_day, instrument.rate) == ("wednesday", 160)


def test_a_foreign_accounts_balance_is_not_counted_in_the_prices_currency(tmp_path):
    bars = synthetic_bars(600, price=160, digits=3)
    with pytest.raises(ValueError, match="worth 160 of theirs; name it with --currency"):
        Instrument.infer(bars).with_terms(**terms_of(tmp_path), balance=10_000.0)


@pytest.mark.parametrize(
    ("mode", "yen"),
    [(0, 0), (1, 2100), (2, 21 * 160), (3, 21 * 160), (4, 21 * 160), (5, 1.6e7 * 0.21 / 360), (9, 21)],
)
def test_each_swap_mode_charges_what_the_terminal_would(tmp_path, mode, yen):
    """For one lot short, over one night, at a price of 160."""
    bars = synthetic_bars(600, price=160, digits=3)
    instrument = Instrument.infer(bars).with_terms(**terms_of(tmp_path, swap_mode=mode), currency="JPY")
    bars[["open", "high", "low", "close"]] = 160.0
    market = Market(bars, instrument)
    assert market.table["swap_short"][24] * market.money_unit / 0.1 == pytest.approx(yen, rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"digits": "many"}, "digits must be a whole number"),
        ({"trade_contract_size": 0}, "trade_contract_size must be above 0"),
        ({"swap_long": float("nan")}, "swap_long must be a finite number"),
        ({"swap_mode": 42}, "swap_mode 42"),
    ],
)
def test_bad_terms_are_named(tmp_path, changes, message):
    with pytest.raises(ValueError, match=f"terms.json.*{message}"):
        terms_of(tmp_path, **changes)


def test_a_finer_point_keeps_every_distance(trained, planted):
    coarse, fine = (backtest(trained, planted, end="2020-07-10", **terms) for terms in ({}, {"point": 1e-6}))
    assert fine.summary["net_profit"] == pytest.approx(coarse.summary["net_profit"], rel=0.02)
    np.testing.assert_allclose(fine.decisions["target"].iloc[5], coarse.decisions["target"].iloc[5], atol=1e-5)


def test_a_run_trades_its_own_file_after_prices_outgrow_its_point(brief, tmp_path):
    bars = read_bars(Path(__file__).parents[1] / "bars/cases/kraken_XBTUSD_price_outgrows_point.csv")
    run = train(bars, tmp_path, replace(brief, symbol="XBTUSD", end="2017-11-30"))
    assert bars["close"].max() / run.instrument.point > 2**32
    held = backtest(run, bars).baselines["buy_and_hold"].trades.iloc[0]
    move = held["close_price"] - held["open_price"]
    assert held["profit"] == pytest.approx(held["lots"] * move, abs=held["costs"]) and move > 50_000
    assert signal(run, bars, replay=True, force=True).last_bar == "2018-06-18 00:00:00"


def test_default_costs_grow_with_the_price_and_given_ones_do_not():
    bars = usable_bars(synthetic_bars(600, price=100, digits=2, noise=5))[["open", "high", "low", "close", "volume"]]
    later = bars * [10, 10, 10, 10, 1]
    share = Instrument.infer(bars, Settings(kind="share"))
    assert (share.spread, share.slippage) == (3, 1)

    def paid(bars, instrument):
        table = Market(bars, instrument).table
        return [np.median(table[name]) for name in ("spread", "slippage")]

    assert paid(later, share) == pytest.approx([30, 10], abs=1)
    assert paid(bars / 2, share) == [3, 1]
    assert paid(later, share.with_terms(spread=3, slippage=1)) == [3, 1]
    assert paid(later, Instrument.infer(bars, Settings(kind="share", spread=0, slippage=0))) == [0, 0]
    assert paid(later.assign(spread=7), share)[0] == 7
