"""A user's own positions."""

import numpy as np
import pandas as pd
import pytest

from rmat_models.trader import Settings, backtest_positions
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
