"""Settings, instruments, features and statistics: all that needs no device."""

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.trader import Instrument, Settings, bar_features
from rmat_models.trader.learning.features import WARM_UP, Scaler
from rmat_models.trader.market.instrument import COSTS
from rmat_models.trader.market.returns import sharpe, sharpe_interval


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz = 5", "did you mean steps"),
        ('steps = "many"', "steps must be a whole number"),
        ("window = 1000000000", "window must be from 2 to 1024"),
        ("discount = nan", "discount must be from"),
        ("spread = -1", "spread must be from 0"),
        ('encoder = "lstm"', "one of rmat, mlp, linear"),
        ("steps 5", "line 1"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(ValueError, match=f"bad.toml.*{message}"):
        Settings.from_toml(tmp_path / "bad.toml")


def test_toml_as_notepad_saves_it(tmp_path):
    (tmp_path / "s.toml").write_bytes(b"\xef\xbb\xbfend = 2023-12-31\r\nbalance = 5_000\r\n")
    assert Settings.from_toml(tmp_path / "s.toml") == Settings(end="2023-12-31", balance=5000)


@pytest.mark.parametrize(
    ("symbol", "price", "digits", "noise", "expected"),
    [
        ("EURUSD_H1", 1.1, 5, 100, ("forex", 1e-5, 100_000, 1000)),
        ("bars", 1.1, 5, 100, ("forex", 1e-5, 100_000, 1000)),
        ("usd-jpy", 150, 3, 200, ("forex", 1e-3, 100_000, 2000)),
        ("XAUUSD.m", 2000, 2, 450, ("gold", 0.01, 100, 5000)),
        ("BINANCE_BTCUSDT, 60", 40_000, 2, 20_000, ("crypto", 0.01, 1, 200_000)),
        ("SHIBUSDT", 1e-5, 8, 5, ("crypto", 1e-8, 1, 50)),
        ("USDCAD", 1.3, 5, 100, ("forex", 1e-5, 100_000, 1000)),
        ("Goldman", 400, 2, 100, ("share", 0.01, 1, 1000)),
        ("bars", 2000, 2, 450, ("share", 0.01, 1, 5000)),
    ],
)
def test_terms_suit_the_instrument_and_nothing_is_free(symbol, price, digits, noise, expected):
    bars = synthetic_bars(1000, price=price, digits=digits, noise=noise, spread=0)
    instrument = Instrument.infer(bars, Settings(symbol=symbol))
    assert (instrument.kind, instrument.point, instrument.contract_size, instrument.max_distance) == expected
    assert all(getattr(instrument, cost) > 0 for cost in COSTS)
    assert instrument.full_lots >= 20 * instrument.lot_step


def test_the_point_survives_float32_and_prices_on_no_grid():
    bars = synthetic_bars(1000, price=180, digits=2, noise=50)
    assert Instrument.infer(bars.astype(np.float32).astype(float)).point == 0.01
    assert Instrument.infer(bars * 0.987654321).point == 0.001


def test_a_balance_too_small_to_trade_is_refused():
    with pytest.raises(ValueError, match="raise balance"):
        Instrument.infer(synthetic_bars(1000), Settings(balance=100))


def test_indicators_are_metatraders():
    bars = synthetic_bars(800, seed=3)
    high, low, close = bars["high"], bars["low"], bars["close"]
    true_range = np.maximum(high, close.shift()) - np.minimum(low, close.shift())
    macd = close.ewm(span=12, adjust=False).mean() - close.ewm(span=26, adjust=False).mean()
    gain, loss = ((sign * close.diff()).clip(lower=0).ewm(alpha=1 / 14, adjust=False).mean() for sign in (1, -1))
    typical = ((high + low + close) / 3).iloc[-14:]
    expected = {
        "rsi": (100 * gain / (gain + loss)).iloc[-1],
        "cci": (typical.iloc[-1] - typical.mean()) / (0.015 * (typical - typical.mean()).abs().mean()),
        "atr": true_range.iloc[-14:].mean(),
        "macd": macd.iloc[-1],
        "macd signal": macd.iloc[-9:].mean(),
    }
    assert bar_features(bars).iloc[-1][list(expected)].to_dict() == pytest.approx(expected, rel=1e-8)


def test_indicators_forget_their_start_after_the_warm_up():
    bars = synthetic_bars(2000)
    late, full = bar_features(bars.iloc[1000:]).iloc[WARM_UP:], bar_features(bars).iloc[1000 + WARM_UP :]
    assert ((late - full).abs() / full.std()).max().max() < 1e-9


def test_a_feature_that_never_varied_stays_at_zero():
    scaler = Scaler.fit(pd.DataFrame({"a": [1.0, 3.0, 2.0], "volume": [0.1] * 3}))
    assert scaler(pd.DataFrame({"a": [1e9], "volume": [500.0]})).tolist() == [[6, 0]]


def test_sharpe_ratio_and_the_coverage_of_its_interval():
    assert sharpe(np.array([0.01, 0.03, 0.02]), 100) == pytest.approx(20)
    assert sharpe_interval(np.zeros(50), 100) == (0, 0)

    # Dependent returns with no mean: an interval that took them for independent would cover zero 84% of the time.
    shocks = np.random.default_rng(0).normal(size=(100, 1001))
    intervals = [sharpe_interval(row[1:] + row[:-1], 100) for row in shocks]
    assert 90 <= sum(low < 0 < high for low, high in intervals) <= 99
