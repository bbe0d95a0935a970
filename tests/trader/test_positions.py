"""A user's own positions."""

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import read_bars, read_columns, synthetic_bars
from rmat_models.trader import Settings, backtest_positions
from rmat_models.trader.evaluation.position_tables import as_series, read_positions
from rmat_models.trader.market.instrument import COSTS

FREE = Settings(**dict.fromkeys(COSTS, 0))


def momentum(bars):
    return np.sign(bars["close"] - bars["open"])


def test_a_position_fills_at_the_next_open_and_holds_until_the_next_row(planted):
    times = pd.to_datetime(["2020-03-03 09:00", "2020-03-03 14:30", "2020-03-04 10:00"])
    test = backtest_positions(pd.DataFrame({"lots": [0.5, -0.2, 0]}, times), planted, FREE)
    opens = planted["open"][["2020-03-03 10:00", "2020-03-03 15:00", "2020-03-04 11:00"]].to_numpy()
    assert test.trades["profit"].tolist() == pytest.approx(np.diff(opens) * [50_000, -20_000])
    assert (test.summary["orders"], test.summary["end"]) == (3, "2020-03-04 11:00:00")
    for totals in test.summary["profit_by"].values():
        assert sum(totals.values()) == pytest.approx(test.summary["net_profit"])
    assert list(test.summary["profit_by"]["weekday"]) == ["Tue", "Wed"]


def test_a_real_rule_shows_an_edge_and_one_that_saw_its_bar_is_called_out(planted):
    assert backtest_positions(momentum(planted), planted).summary["edge"]
    peeking = backtest_positions(momentum(planted).shift(-1).dropna(), planted).summary
    assert not peeking["edge"] and peeking["verdict"].startswith("LOOK-AHEAD")


def above_average(closes):
    return np.sign(closes - closes.rolling(20).mean()).dropna()


@pytest.mark.parametrize(
    "rule",
    [
        lambda closes: above_average(closes).shift(-1).dropna(),
        lambda closes: above_average(closes).shift(-3, freq="h"),  # on another clock
        lambda closes: above_average(closes.resample("4h", offset="1h").last().dropna()),
        lambda closes: np.sign(closes.shift(-12) - closes).dropna(),  # a label
        lambda closes: np.sign(closes.rolling(21, center=True).mean() - closes).dropna(),
    ],
)
def test_a_slow_rule_that_saw_later_bars_is_no_edge(rule):
    bars = synthetic_bars(4000, seed=2)
    summary = backtest_positions(rule(bars["close"]), bars, FREE).summary
    assert summary["sharpe_interval"][0] > 0
    assert not summary["edge"] and summary["verdict"].startswith("LOOK-AHEAD")


@pytest.mark.parametrize(
    ("own", "longer", "message"),
    [("h", "4h", "grid of 240 minutes"), ("B", "W", "start of a week"), ("B", "MS", "of a month")],
)
def test_positions_from_longer_bars_are_refused(planted, own, longer, message):
    bars = planted.iloc[:700].set_axis(pd.date_range("2020-01-06", periods=700, freq=own))
    closes = bars["close"].resample(longer, label="left", closed="left").last()
    positions = np.sign(closes.diff()).dropna()
    with pytest.raises(ValueError, match=message):
        backtest_positions(positions, bars)
    assert backtest_positions(positions.shift(1, freq="s"), bars).summary["trades"]


def test_a_timetable_may_lie_on_any_grid(planted):
    hours = planted.index[:700][planted.index[:700].hour.isin([8, 16])]
    trades = backtest_positions(pd.Series(hours.hour == 8, hours), planted).trades
    assert set(trades["open_time"].dt.hour) == {9}


def test_the_verdict_tells_of_positions_that_the_margin_cut(planted):
    lots = pd.Series(1.0, planted.index[600:620], name="lots")
    assert "cut the position" not in backtest_positions(lots, planted).summary["verdict"]
    small = backtest_positions(lots, planted, Settings(balance=1000.0))
    assert "cut the position" in small.summary["verdict"]


def test_files_on_two_clocks_are_refused(planted, tmp_path):
    bars = planted.iloc[:700].tz_localize("Asia/Tokyo")
    bars.to_csv(tmp_path / "bars.csv")

    def test_in(zone):
        momentum(bars).rename("position").tz_convert(zone).to_csv(tmp_path / "rule.csv")
        positions = read_columns(tmp_path / "rule.csv", ["position"])
        return backtest_positions(positions, read_bars(tmp_path / "bars.csv"))

    assert test_in("Asia/Tokyo").summary["trades"]
    for zone in ("UTC", "Asia/Shanghai"):
        with pytest.raises(ValueError, match="another UTC offset"):
            test_in(zone)


def test_zoned_positions_meet_zoned_bars_at_the_same_instant(planted):
    bars = planted.iloc[:700].tz_localize("UTC")
    same, converted = (backtest_positions(momentum(bars).tz_convert(zone), bars) for zone in ("UTC", "Asia/Tokyo"))
    pd.testing.assert_frame_equal(same.fills, converted.fills)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda series: series * 3, "name the column lots"),
        (lambda series: series.where(np.arange(len(series)) != 9), "2020-01-06 09:00:00 is not a number"),
        (lambda series: series.resample("D").last().dropna(), "dates and no times"),
        (lambda series: series.shift(9999, freq="D"), "fewer than two"),
        (lambda series: series.to_frame("signal"), "either lots or position"),
        (lambda series: series.to_numpy(), "indexed by the bars' times"),
    ],
)
def test_mistakes_are_named(planted, change, message):
    with pytest.raises(ValueError, match=message):
        backtest_positions(change(momentum(planted)), planted)


TIMES = pd.to_datetime(["2020-03-03 09:00", "2020-03-03 14:00", "2020-03-04 10:00"])


@pytest.mark.parametrize(
    "columns",
    [
        {"lots": [0.5, 0.2, 0], "Side": ["Buy", "SELL", ""], "symbol": "EURUSD.m"},
        {"lots": [0.5, -0.2, 0], "side": ["long", "short", "flat"]},
        {"lots": [0.5, 0.2, 0], "direction": [1, -1, 0]},
        {"lots": [0.5, -0.2, 0], "type": "breakout", "high": 1.2, "close_time": TIMES},
    ],
)
def test_a_side_column_gives_the_sign(planted, tmp_path, columns):
    frame = pd.DataFrame(columns, TIMES)
    frame[::-1].to_csv(tmp_path / "rule.csv")
    for positions in (frame, read_positions(tmp_path / "rule.csv", None, None)):
        trades = backtest_positions(positions, planted, Settings(symbol="EURUSD_H1")).trades
        assert trades[["side", "lots"]].to_numpy().tolist() == [["long", 0.5], ["short", 0.2]]


@pytest.mark.parametrize(
    "columns",
    [
        {"lots": [1, 0.5, -1], "action": ["buy", "sell", "sell"]},
        {"lots": [1, 1, 0], "action": ["buy", "hold", "sell"]},
        {"lots": [1, 0.5, 0], "type": "market", "symbol": ["EURUSD", "eurusd", "EURUSD"]},
    ],
)
def test_a_column_about_the_orders_changes_no_position(columns):
    frame = pd.DataFrame(columns, TIMES)
    for positions in (frame, frame[::-1]):
        assert as_series(positions, "EURUSD").tolist() == columns["lots"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"lots": [0.5, -0.2, 0], "side": "buy"}, "14:00:00 is -0.2, and its side 'buy'"),
        ({"lots": [1, 0.5, 0], "action": ["buy", "sell", "sell"]}, "is 0.5, and its side 'sell'"),
        ({"side": [0, 1, 0]}, "is 1, and its side '0'"),  # MetaTrader's codes
        ({"side": ["buy", "close", "buy"]}, "its side 'close'"),
        ({"symbol": "GBPUSD"}, "are in GBPUSD, and the bars are of EURUSD"),
        ({"symbol": "AAPL"}, "are in AAPL"),
        ({"ticker": ["EURUSD", "GBPUSD", "EURUSD"]}, "several symbols"),
        ({"close_time": TIMES, "side": "short"}, "a list of trades"),
    ],
)
def test_columns_that_mean_something_else_are_refused(cli, planted, tmp_path, columns, message):
    pd.DataFrame({"lots": 1.0} | columns, TIMES).to_csv(tmp_path / "rule.csv", index_label="open_time")
    planted[900:1100].to_csv(tmp_path / "EURUSD.csv")
    assert message in cli("backtest", tmp_path / "rule.csv", tmp_path / "EURUSD.csv", status=1)
