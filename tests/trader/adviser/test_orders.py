"""The adviser's orders and stops, with a broker that refuses, delays and drops them."""

from types import SimpleNamespace

import numpy as np
import pytest

from rmat_models.trader.deployment.metatrader.comparison import read_log
from terminal import CLOSED, DEAL, DONE, PLACED, REMOVE, SLTP, TIMEOUT
from trader.adviser.charts import HEDGING, LOG


def test_touches_only_its_own_positions(chart):
    terminal = chart(**HEDGING)
    terminal.add(-3, magic=0)
    theirs = vars(terminal.positions[0]).copy()
    assert terminal.tick() == pytest.approx(chart.wanted, abs=0.011)
    terminal.trade(range(terminal.bar + 1, terminal.bar + 12))
    assert vars(terminal.positions[0]) | {"swap": 0} == theirs

    terminal = chart()
    terminal.add(-3, magic=0)
    assert terminal.tick() == 0 and terminal.requests == []
    assert "Standing aside" in terminal.alerts[0]


@pytest.mark.parametrize("is_fifo", [0, 1])
def test_tickets_close_newest_first_unless_the_broker_forbids_it(is_fifo, chart):
    terminal = chart(**HEDGING, ACCOUNT_FIFO_CLOSE=is_fifo)
    for lots in (-0.2, -0.3):
        terminal.add(lots, magic=16097)
    assert terminal.tick() > 0
    assert [request.volume for request in terminal.requests[:2]] == ([0.2, 0.3] if is_fifo else [0.3, 0.2])


def test_refused_order_is_sent_again_ever_more_slowly(chart):
    terminal = chart()
    terminal.mishaps = [lambda request: CLOSED] * 2
    assert [terminal.tick(seconds) for seconds in (0, 4, 1, 9, 1)] == [0, 0, 0, 0, chart.wanted]
    assert len(terminal.requests) == 3 and len(terminal.alerts) == 1


def test_order_that_fails_the_terminals_check_is_not_sent(chart):
    terminal = chart()
    terminal.OrderCheck = lambda *_: 10019  # no money
    assert terminal.tick() == 0 and terminal.requests == [] and "10019" in terminal.alerts[0]


def test_partial_fill_is_completed(chart):
    terminal = chart(SYMBOL_FILLING_MODE=2)
    terminal.mishaps = [lambda request: terminal.fill(request, 0.4)]
    assert terminal.tick() == chart.wanted
    assert len(terminal.deals_sent) == 2


@pytest.mark.parametrize("code", [DONE, PLACED, TIMEOUT])
def test_order_whose_fill_shows_late_is_not_sent_twice_even_after_a_restart(code, chart):
    terminal = chart()
    terminal.mishaps = [lambda request: code]
    terminal.tick()
    terminal.restart()
    terminal.tick(30)
    terminal.fill(terminal.requests[0])
    assert terminal.tick(40) == chart.wanted
    assert len(terminal.deals_sent) == 1


def test_order_that_never_shows_is_given_up_and_logged(chart):
    terminal = chart()
    terminal.mishaps = [lambda request: TIMEOUT]
    assert [terminal.tick(seconds) for seconds in (0, 61, 600)] == [0, 0, 0]
    assert len(terminal.requests) == 1
    terminal.trade([terminal.bar + 1])
    assert read_log(terminal.files / LOG)["was_missed"].tolist() == [0, 1]


@pytest.mark.parametrize("account", [{}, HEDGING], ids=["netting", "hedging"])
def test_unreliable_broker_never_leads_to_too_large_or_unprotected_a_position(account, chart, rng):
    terminal = chart(**account, SYMBOL_FILLING_MODE=2)
    late = []

    def answer(request):
        kind = rng.integers(5) if terminal.time % 3600 < 300 else 0
        if kind < 2 or request.action != DEAL:
            share = 0.5 if kind == 1 and request.volume >= 0.02 else 1
            return CLOSED if kind == 2 else terminal.fill(request, share)
        if kind > 2:
            late.append(request)
        return (CLOSED, PLACED, TIMEOUT)[kind - 2]

    terminal.mishaps = [answer] * 1000
    for bar in range(terminal.bar, terminal.bar + 30):
        terminal.open_bar(bar)
        path = [terminal.lots(), terminal.tick()]
        for seconds in (1, 20, 20, 20, 20, 300, 100):
            if late and seconds > 1:
                terminal.fill(late.pop())
            if rng.random() < 0.05:
                terminal.restart()
            path.append(terminal.tick(seconds))
            assert all(position.sl for position in terminal.positions)
        wanted = read_log(terminal.files / LOG)["wanted_units"].iloc[-1] / 100_000
        assert path[-1] == pytest.approx(wanted)
        assert path in (sorted(path), sorted(path, reverse=True))
        terminal.finish_bar()


def test_resting_order_is_withdrawn(chart):
    terminal = chart()
    order = SimpleNamespace(ticket=99, magic=16097, time_setup=terminal.time, reason=4)
    terminal.orders = [SimpleNamespace(ticket=98, magic=0, time_setup=0), order]
    assert terminal.tick() == terminal.tick(60) == 0 and terminal.requests == []  # the server's, for a stop
    order.reason = 3
    assert terminal.tick() == 0
    assert [(request.action, request.order) for request in terminal.requests] == [(REMOVE, 99)]
    assert terminal.tick(1) == chart.wanted


def test_closed_position_is_not_opened_again_in_its_bar(chart):
    terminal = chart()
    terminal.tick()
    terminal.reduce(terminal.positions[0], -0.1, terminal.bid)
    assert terminal.tick(1) == round(chart.wanted - 0.1, 2)
    terminal.tick(1)
    terminal.positions.clear()
    terminal.restart()
    assert terminal.tick(1) == 0
    assert len(read_log(terminal.files / LOG)) == 1


def test_wide_spread_delays_an_opening_but_not_a_close(chart):
    terminal = chart()
    terminal.spread *= 4
    assert terminal.tick() == 0
    terminal.spread /= 2
    assert terminal.tick(1) == chart.wanted
    terminal.spread *= 10
    terminal.bid = terminal.positions[0].sl
    assert terminal.tick(1) == 0


def test_levels_keep_the_servers_distance_and_the_adviser_keeps_the_policys(chart):
    plain = chart()
    plain.tick()
    terminal = chart(SYMBOL_TRADE_STOPS_LEVEL=5000, SYMBOL_TRADE_TICK_SIZE=5e-5)
    assert terminal.tick() == chart.wanted
    assert terminal.positions[0].sl < plain.positions[0].sl
    terminal.bid = plain.positions[0].sl + 1e-5
    assert terminal.tick(1) == chart.wanted and len(terminal.requests) == 1
    terminal.bid -= 2e-5
    assert terminal.tick(1) == 0


def test_opens_nothing_after_a_gap_past_the_stop(chart):
    terminal = chart()
    terminal.bid -= 0.05
    assert terminal.tick() == 0 and terminal.requests == []


def test_stop_that_the_server_dropped_is_set_and_a_tighter_one_stays(chart):
    terminal = chart()
    terminal.mishaps = [lambda request: terminal.fill(SimpleNamespace(**vars(request) | {"sl": 0})), lambda _: CLOSED]
    terminal.tick()
    terminal.tick(5)
    assert [request.action for request in terminal.requests] == [DEAL, SLTP, SLTP]
    assert terminal.positions[0].sl == terminal.requests[0].sl
    terminal.positions[0].sl = tighter = round(terminal.bid - 0.005, 5)
    terminal.restart()
    terminal.tick(1)
    assert terminal.positions[0].sl == tighter


@pytest.mark.parametrize("has_order", [False, True])
def test_position_that_loses_its_stop_gets_it_again(has_order, chart):
    terminal = chart()
    terminal.tick()
    stop, terminal.positions[0].sl = terminal.positions[0].sl, 0
    terminal.orders = [SimpleNamespace(ticket=99, magic=16097, time_setup=terminal.time, reason=3)] * has_order
    terminal.tick(1)
    assert terminal.positions[0].sl == stop


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("inputs", [{"MaxLots": 0.105}, {"AccountPercent": 10.0}, {"MaxLots": 0.001}], ids=str)
def test_lowered_input_cuts_the_bars_decision(inputs, is_held, chart):
    """Not held: Algo Trading was off while the inputs were still the defaults."""
    terminal = chart()
    terminal.mishaps = [] if is_held else [lambda request: 10027]
    terminal.tick()
    for _ in range(2):
        terminal.restart(**inputs)
        assert terminal.tick(5) == np.floor(100 * inputs.get("MaxLots", chart.wanted / 10) + 1e-9) / 100


@pytest.mark.parametrize("was_decided", [False, True])
def test_opens_nothing_while_the_newest_bar_is_over(was_decided, chart):
    terminal = chart()
    if was_decided:
        terminal.mishaps = [lambda request: CLOSED]
        terminal.tick()
    terminal.restart()
    assert terminal.tick(3600) == 0


def test_keeps_the_policys_stop_while_it_cannot_decide(chart):
    terminal = chart(SYMBOL_TRADE_STOPS_LEVEL=5000)
    terminal.tick()
    terminal.values["SERIES_SYNCHRONIZED"] = 0
    terminal.open_bar(terminal.bar + 1)
    terminal.bid = read_log(terminal.files / LOG)["wanted_stop"].iloc[-1] - 1e-5
    assert terminal.bid > terminal.positions[0].sl
    assert terminal.tick() == 0


def test_position_that_it_takes_over_stays_until_it_can_decide(chart):
    terminal = chart(SERIES_SYNCHRONIZED=0)
    terminal.add(0.3, magic=16097)
    assert terminal.tick() == 0.3


def test_stop_that_is_confirmed_but_not_set_is_not_asked_for_at_every_tick(chart):
    terminal = chart()
    terminal.tick()
    terminal.positions[0].sl = 0
    terminal.mishaps = [lambda request: DONE]
    for _ in range(5):
        terminal.tick(1)
    assert len(terminal.requests) == 2
    terminal.tick(1)
    assert terminal.positions[0].sl
