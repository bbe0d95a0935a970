import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rmat_cl as rc
from rmat_models.bars import synthetic_bars
from rmat_models.trader import Instrument
from rmat_models.trader.market.ledger import Ledger
from rmat_models.trader.market.quotes import CENTS, Market
from rmat_models.trader.market.simulator import Passes, Simulator

FLAT = (1000, 1000, 1000, 1000)


def play(rows, decisions, times=None, spreads=None, **terms):
    """Rows are (open, high, low, close). The first decision is made at the close of a bar at 1000 before them."""
    index = pd.to_datetime(times) if times else pd.date_range("2024-01-02", periods=len(rows) + 1, freq="h")
    bars = pd.DataFrame([FLAT, *rows], columns=["open", "high", "low", "close"], index=index, dtype=float)
    if spreads:
        bars["spread"] = spreads
    market = Market(bars, Instrument.plain(**terms))
    return Ledger(Simulator(market).play(np.array(decisions), 0), market)


def outcome(ledger):
    return ledger.trades[["open_price", "close_price", "profit", "closed_by"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("bar", "order", "expected"),
    [
        ((1010, 1030, 1005, 1020), (1, 0, 0), [1013, 1019, 6, "end"]),  # the next open, at the ask, with slippage
        ((1010, 1030, 1005, 1020), (-1, 0, 0), [1009, 1023, -14, "end"]),  # a short closes at the ask
        ((1000, 1020, 995, 1000), (1, 20, 20), [1003, 1020, 17, "target"]),  # a touch counts; a target does not slip
        ((1000, 1019, 981, 1000), (1, 20, 20), [1003, 999, -4, "end"]),  # one point short of both
        ((1000, 1050, 980, 1040), (1, 20, 20), [1003, 979, -24, "stop"]),  # both are touched: the stop counts
        ((1000, 1020, 950, 960), (-1, 20, 20), [999, 1023, -24, "stop"]),
        ((1000, 1019, 980, 990), (-1, 20, 20), [999, 982, 17, "target"]),
    ],
)
def test_fills_in_one_bar(bar, order, expected):
    assert outcome(play([bar], [order], spread=2, slippage=1)) == [expected]


def test_a_gap_past_the_stop_fills_at_the_open():
    assert outcome(play([FLAT, (900, 990, 890, 985)], [(1, 0, 20)] * 2)) == [[1000, 900, -100, "stop"]]


def test_an_open_stop_only_tightens():
    rows = [(1000, 1030, 1000, 1030), (1030, 1030, 1015, 1015), (1015, 1015, 1005, 1005)]
    ledger = play(rows, [(1, 0, 20), (1, 0, 20), (1, 0, 90)])
    assert ledger.decisions["stop"].tolist() == [980, 1010, 1010]
    assert outcome(ledger) == [[1000, 1010, 10, "stop"]]


def test_additions_and_partial_closes_make_one_trade_and_a_reversal_two():
    rows = [(price,) * 4 for price in (1000, 1030, 1040, 1050, 1020)]
    ledger = play(rows, [(lots, 0, 0) for lots in (2, 3, 1, -4, -4)])
    assert ledger.curve["balance"].tolist() == [100_000, 100_000, 100_060, 100_100, 100_220]
    assert ledger.trades[["side", "lots", "profit"]].to_numpy().tolist() == [["long", 3, 100], ["short", 4, 120]]
    assert ledger.fills["position"].tolist() == [2, 3, 1, 0, -4, 0]
    assert ledger.orders == 5


def test_commission_is_paid_on_both_sides():
    ledger = play([(1000, 2000, 1000, 2000)], [(10, 0, 0)], commission_percent=0.1)
    assert ledger.costs["commission"] == pytest.approx(10 + 20)


@pytest.mark.parametrize(("lots", "swap"), [(1, 3.0), (-1, -1.5)])
def test_swap_is_charged_for_each_night_of_a_weekend(lots, swap):
    times = ["2024-01-05 21:00", "2024-01-05 22:00", "2024-01-05 23:00", "2024-01-08 00:00"]
    ledger = play([FLAT] * 3, [(lots, 0, 0)] * 3, times, swap_long_percent=36.5, swap_short_percent=-18.25)
    assert ledger.costs["swap"] == pytest.approx(swap)
    assert ledger.trades["profit"].tolist() == pytest.approx([-swap])


def test_a_spread_of_zero_in_the_file_is_unknown_and_not_free():
    ledger = play([FLAT] * 3, [(1, 0, 0), (0, 0, 0), (1, 0, 0)], spreads=[0, 0, 3, 3], spread=7)
    assert ledger.trades["profit"].tolist() == [-7, -3]


def test_a_bar_opens_with_at_least_the_spread_of_the_bar_before():
    assert outcome(play([FLAT], [(1, 0, 0)], spreads=[63, 6])) == [[1063, 1000, -63, "end"]]


def test_the_triple_day_carries_the_weekends_swap():
    times = [f"2024-01-{day:02}" for day in (1, 2, 3, 4, 5, 8, 9)]  # from a Monday
    ledger = play([FLAT] * 6, [(2, 0, 0)] * 6, times, swap_long_points=1.5, triple_swap_day="wednesday")
    assert (ledger.journal["swap"] * ledger.market.money_unit).tolist() == [0, 3, 9, 3, 3, 3]


def test_commission_for_each_lot_and_the_largest_position():
    ledger = play([FLAT], [(50, 0, 0)], commission_per_lot=3.5, maximum_lots=10)
    assert ledger.fills[["side", "lots", "commission"]].to_numpy().tolist() == [["buy", 10, 35], ["sell", 10, 35]]


def test_stops_lie_on_ticks_and_keep_the_brokers_distance():
    ledger = play([FLAT], [[1, 0.62, 0.01, 0, 0, 0]], tick_size=25, min_distance=30)
    assert ledger.decisions[["stop", "target"]].iloc[0].tolist() == [950, 1050]


def test_an_account_in_the_base_currency_converts_at_each_bars_price():
    rows = [FLAT, (2000,) * 4, (2000,) * 4, (2500,) * 4]
    terms = {"symbol": "USDJPY", "currency": "USD", "exchange_rate": 1000, "commission_per_lot": 0.01}
    ledger = play(rows, [(100, 0, 0), (0, 0, 0), (100, 0, 0), (0, 0, 0)], **terms)
    assert ledger.trades["profit"].tolist() == pytest.approx([100 * 1000 / 2000 - 2, 100 * 500 / 2500 - 2])
    assert ledger.curve["equity"].iloc[-1] == pytest.approx(100_000 + 48 + 18)


def test_leverage_caps_the_position_and_the_minimum_lot_means_flat():
    ledger = play([FLAT] * 2, [(10**6, 0, 0), (4, 0, 0)], leverage=2, minimum_lots=5)
    assert ledger.curve["lots"].tolist() == [200, 0]


@pytest.mark.parametrize(("lots", "exit_price"), [(1000, 950), (-1000, 1050)])
def test_stop_out_at_half_the_margin(lots, exit_price):
    ledger = play([(1000, 1100, 900, 1000)], [(lots, 0, 0)], leverage=10)
    assert outcome(ledger) == [[1000, exit_price, -50_000, "stop-out"]]


def test_a_ruined_account_trades_no_more():
    ledger = play([FLAT, (500, 500, 500, 500), FLAT], [(1000, 0, 0)] * 3, leverage=10)
    assert ledger.curve["equity"].tolist() == [100_000, -400_000, -400_000]
    assert ledger.returns.tolist() == [0, -1, 0]


def test_an_action_nets_its_volumes_and_scales_its_distances():
    ledger = play([FLAT], [[0.25, 0.9, 0.9, 0.75, 0.3, 0.1]])  # a full position is 1% of 100,000 over 12.5 points
    assert ledger.decisions.iloc[0].tolist() == [-40, 1010, 970]


def test_the_break_even_spread_leaves_nothing():
    rows, orders = [(1000, 1012, 1000, 1012), (1012, 1012, 1008, 1008)], [(2, 0, 0), (-2, 0, 0)]
    spread = play(rows, orders, spread=1, slippage=1).break_even_spread()
    assert spread == 6
    assert play(rows, orders, spread=6, slippage=1).trades["profit"].sum() == 0


def random_market(seed, count, **terms):
    """Bars with gaps, in whole points."""
    bars = synthetic_bars(count, seed, noise=10, price=1000, digits=0, spread=0)
    bars[["open", "high", "low", "close"]] += np.random.default_rng(seed).integers(-8, 9, (count, 1))
    return Market(bars, Instrument.plain(**terms))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    size=st.sampled_from([3, 300, 30_000]),
    reach=st.sampled_from([1, 30, 300]),
    spread=st.integers(0, 9),
    slippage=st.integers(0, 3),
    commission_percent=st.floats(0, 0.2),
    swap_long_percent=st.floats(-50, 50),
    swap_short_percent=st.floats(-50, 50),
    leverage=st.integers(1, 500),
)
def test_the_account_always_adds_up(seed, size, reach, **terms):
    market, generator = random_market(seed, 121, **terms), np.random.default_rng(seed)
    orders = np.column_stack([generator.integers(-size, size + 1, 120), generator.integers(0, reach, (120, 2))])
    journal = Simulator(market).play(orders, 0)
    legs, bars = [journal[name] for name in ("reduce", "add", "exit")], market.table[1:-1]

    # Cash and holdings, counted without any notion of an entry price.
    held = np.cumsum(sum(leg["steps"] for leg in legs))
    paid = np.cumsum(sum(leg["steps"] * leg["price"] * CENTS + leg["commission"] for leg in legs) + journal["swap"])
    worth = held * (bars["close"] + bars["spread"] * (held < 0)) * CENTS
    np.testing.assert_array_equal(journal["equity"], market.balance - paid + worth)
    np.testing.assert_array_equal(journal["balance"][held == 0], journal["equity"][held == 0])
    assert held[-1] == 0

    def bid_of(leg):
        return leg["price"] - (leg["spread"] + leg["slippage"]) // (CENTS * np.where(leg["steps"], leg["steps"], 1))

    at_bid = [bid_of(leg) for leg in legs]
    for leg, bid in zip(legs, at_bid, strict=True):
        assert ((bars["low"] <= bid) & (bid <= bars["high"]))[leg["steps"] != 0].all()

    ledger = Ledger(journal, market)
    before_costs = -sum((leg["steps"] * bid).sum() for leg, bid in zip(legs, at_bid, strict=True))
    assert ledger.trades["profit"].sum() == pytest.approx(ledger.curve["equity"].iloc[-1] - 100_000, abs=1e-5)
    assert ledger.trades["profit"].sum() == pytest.approx(before_costs - sum(ledger.costs.values()), abs=1e-5)
    assert ledger.trades["costs"].sum() == pytest.approx(sum(ledger.costs.values()), abs=1e-5)


def test_passes_side_by_side_equal_single_ones():
    simulator = Simulator(random_market(0, 200, spread=2))
    actions = np.random.default_rng(0).random((50, 6), np.float32)
    passes = Passes(simulator, simulator.new_accounts(np.arange(70)), 50)
    passes.follow(actions, first_rows=np.arange(70))
    for start in (0, 33, 69):
        np.testing.assert_array_equal(passes.journal()[start], simulator.play(np.roll(actions, -start, 0), start))


def test_a_long_pass_takes_several_launches_and_ends_the_same(monkeypatch):
    simulator = Simulator(Market(synthetic_bars(300), Instrument.plain()))
    actions = np.random.default_rng(0).random((250, 6), np.float32)

    def journal():
        passes = Passes(simulator, simulator.new_accounts([0, 7]), len(actions))
        with rc.profile() as profile:
            passes.follow(actions, first_rows=[0, 200])
        return passes.journal().tobytes(), passes.observations.numpy().tobytes(), profile.kernels["simulate"][0]

    *whole, _ = journal()
    monkeypatch.setattr("rmat_models.trader.market.simulator.MAX_BARS_PER_LAUNCH", 64)
    assert journal() == (*whole, 4)


def test_a_pass_cannot_leave_the_bars():
    with pytest.raises(ValueError, match="leave the market"):
        Simulator(random_market(0, 20)).play(np.zeros((30, 3), int), 0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_trades_agree_with_the_backtesting_package(seed):
    """The rules coincide without spread, slippage and swap. It lists a partial close as a trade of its own."""
    from backtesting import Backtest, Strategy

    market, generator = random_market(seed, 600, commission_percent=1), np.random.default_rng(seed)
    orders = np.zeros((599, 3), int)

    class Scripted(Strategy):
        def init(self):
            pass

        def next(self):
            bar, close, held = len(self.data) - 1, self.data.Close[-1], self.position.size
            if bar >= 595 or (held and generator.random() < 0.1):
                self.position.close()
            elif held:
                side, trade = np.sign(held), self.trades[0]
                if abs(held) > 1 and generator.random() < 0.2:
                    trade.close(1 / abs(held))
                    held -= side
                orders[bar] = held, side * (trade.tp - close), side * (close - trade.sl)
            elif generator.random() < 0.5:
                side, (size, target, stop) = generator.choice([-1, 1]), generator.integers(1, [9, 60, 60])
                (self.buy if side > 0 else self.sell)(size=int(size), tp=close + side * target, sl=close - side * stop)
                orders[bar] = side * size, target, stop

    theirs = Backtest(market.bars.rename(columns=str.title), Scripted, cash=100_000, commission=0.01).run()
    ledger = Ledger(Simulator(market).play(orders, 0), market)
    pieces = theirs["_trades"].assign(value=lambda table: table["Size"] * table["ExitPrice"]).groupby("EntryTime")
    ours = ledger.trades
    assert len(ours) > 50 and set(ours["closed_by"]) == {"order", "stop", "target"}
    assert ours["open_time"].tolist() == list(pieces.groups)
    assert ours["close_time"].tolist() == pieces["ExitTime"].max().tolist()
    np.testing.assert_array_equal(np.where(ours["side"] == "long", 1, -1) * ours["lots"], pieces["Size"].sum())
    np.testing.assert_array_equal(ours["open_price"], pieces["EntryPrice"].first())
    np.testing.assert_allclose(ours["close_price"], pieces["value"].sum() / pieces["Size"].sum())
    np.testing.assert_allclose(ours["profit"], pieces["PnL"].sum(), atol=1e-6)
    np.testing.assert_allclose(ledger.curve["equity"], theirs["_equity_curve"]["Equity"].iloc[1:])
