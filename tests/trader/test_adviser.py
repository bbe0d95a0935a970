"""The adviser's and the indicator's own source, compiled as C++ and driven by a stand-in for the terminal."""

import ctypes
import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rmat_models.trader import compare, export, train
from rmat_models.trader.deployment.metatrader.answers import accounts_of
from rmat_models.trader.deployment.metatrader.comparison import LOG_FIELDS, read_log
from rmat_models.trader.deployment.metatrader.exporting import export_indicator
from rmat_models.trader.learning.rollout import rollout
from rmat_models.trader.market.ledger import Ledger
from rmat_models.trader.market.quotes import Market
from terminal import CLOSED, DEAL, DONE, PLACED, REMOVE, SLTP, TIMEOUT, Program, Terminal, compiled

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

FIRST = 2450  # the first bar that is traded
HEDGING = {"ACCOUNT_MARGIN_MODE": 2}
REAL = {"ACCOUNT_TRADE_MODE": 2}
LOG = "rmat_EURUSD_16097_7.csv"


def built(run, bars, folder, **terms):
    """The adviser of `run`, with the backtest that it should repeat."""
    export(run, folder / "adviser", symbol="EURUSD", **terms)
    instrument = run.instrument.with_terms(**terms)
    environment, first = run.environment(bars, FIRST - 1, instrument)
    accounts = environment.simulator.new_accounts(first)
    journal = rollout(run.agent, environment, accounts, len(bars) - FIRST).journal()[0]
    decisions = Ledger(journal, environment.simulator.market).decisions
    return SimpleNamespace(
        folder=folder / "adviser",
        library=compiled(folder / "adviser" / "Adviser.mq5"),
        market=Market(bars, instrument),
        decisions=decisions.set_axis(range(FIRST, len(bars))).fillna(0),
    )


@pytest.fixture(scope="module")
def adviser(trained, planted, tmp_path_factory):
    assert trained.has_edge
    return built(trained, planted, tmp_path_factory.mktemp("export"))


class Chart(Terminal):
    """A terminal with the adviser on a chart."""

    def __init__(self, adviser, files, inputs=None, **values):
        super().__init__(files, adviser.market, (adviser.folder / "policy.onnx").read_bytes(), **values)
        self.library = adviser.library
        self.start(**inputs or {})

    def start(self, **inputs):
        self.program = Program(self.library, self, **inputs)
        self.has_started = self.program("OnInit") == 0

    def restart(self, **inputs):
        self.program("OnDeinit", 0)
        self.start(**inputs)

    def tick(self, seconds=0):
        self.time += seconds
        self.program("OnTick")
        return self.lots()

    def trade(self, bars):
        """The lots after each bar's first tick, and the levels of the oldest position."""
        found = []
        for bar in bars:
            self.open_bar(bar)
            lots = self.tick()
            found.append((lots, self.positions[0].sl, self.positions[0].tp) if lots else (0, 0, 0))
            self.finish_bar()
        return pd.DataFrame(found, bars, ["lots", "stop", "target"])

    @property
    def deals_sent(self):
        return [request for request in self.requests if request.action == DEAL]


@pytest.fixture
def chart(adviser, tmp_path):
    """Gives a chart at the open of a bar in which a flat account goes long, and the lots that it wants."""
    lots = adviser.decisions["lots"]
    bar = lots.index[(lots > 0.5) & (lots.shift() <= 0) & (adviser.market.times[lots.index].hour < 18)][0]

    def make(inputs=None, **values):
        files = tmp_path / str(len(list(tmp_path.iterdir())))
        files.mkdir()
        made = Chart(adviser, files, inputs, **values)
        made.open_bar(bar)
        return made

    make.wanted = make().tick()
    assert make.wanted > 0.5
    return make


def assert_reaches(found, adviser):
    """Rounding may move a number to the next step of its grid, and such a step may last a few bars."""
    apart = ((found - adviser.decisions.loc[found.index]).abs() / [0.01, 1e-5, 1e-5]).round(3)
    assert apart.max().max() <= 1
    assert apart.any(axis=1).mean() <= 0.02
    assert found["lots"].min() < 0 < found["lots"].max()


@pytest.mark.parametrize("count", [72, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("account", [{}, HEDGING | {"rate": 0.01, "ACCOUNT_CREDIT": 1e7}], ids=["netting", "hedging"])
def test_reaches_the_backtests_positions(account, count, adviser, tmp_path):
    """The hedging account counts in cents, and has a bonus that is not its own money."""
    terminal = Chart(adviser, tmp_path, **account)
    assert_reaches(terminal.trade(range(FIRST, FIRST + count)), adviser)
    assert terminal.alerts == []


def test_observes_the_simulators_account_across_restarts(adviser, trained, planted, tmp_path):
    terminal = Chart(adviser, tmp_path, **HEDGING)
    for bar in range(FIRST, FIRST + 60, 5):
        terminal.trade(range(bar, bar + 5))
        terminal.restart()
    environment, first = trained.environment(planted, FIRST - 1, trained.instrument)
    before = rollout(trained.agent, environment, environment.simulator.new_accounts(first), 60).journal()[0]["before"]
    expected = accounts_of(before, environment.simulator.market).iloc[:, :8]
    found = read_log(tmp_path / LOG)[expected.columns]
    # A broker charges swap before the first tick at midnight, and the simulator after it. That bar is paused.
    at_midnight = expected["opening"] % 86400 <= 3600
    found, expected = found[~at_midnight], expected[~at_midnight]
    for name in expected:  # the simulator rounds an average price to a hundredth of a point
        np.testing.assert_allclose(found[name], expected[name], 0, 1e-6 if name in ("entry", "stop") else 0.1)


def test_lots_follow_the_terminals_contract_and_limits(chart):
    wanted = chart.wanted
    assert chart(SYMBOL_TRADE_CONTRACT_SIZE=1000, SYMBOL_VOLUME_STEP=1).tick() == round(100 * wanted)
    assert chart(SYMBOL_VOLUME_STEP=0.25).tick() == round(4 * wanted) / 4
    assert chart(SYMBOL_VOLUME_MIN=wanted + 0.01).tick() == 0
    assert chart(SYMBOL_VOLUME_MAX=0.3).tick() == chart(SYMBOL_VOLUME_LIMIT=0.3).tick() == 0.3
    assert chart({"MaxLots": 0.2}).tick() == 0.2
    assert chart({"AccountPercent": 50.0}).tick() == pytest.approx(wanted / 2, abs=0.01)
    assert chart(SYMBOL_FILLING_MODE=2).tick() == chart(SYMBOL_FILLING_MODE=0).tick() == wanted


@pytest.mark.parametrize(
    ("inputs", "values", "message"),
    [
        ({}, REAL, "real account"),
        ({}, {"ACCOUNT_TRADE_MODE": 1}, "no demo"),  # a contest
        ({}, {"_Symbol": "GBPUSD"}, "is for EURUSD"),
        ({}, {"_Period": 14400}, "timeframe H1"),
        ({"Magic": 0}, {}, "Magic must be positive"),
        ({"AccountPercent": 200.0}, {}, "up to 100"),
    ],
)
def test_refuses_to_start(inputs, values, message, chart):
    terminal = chart(inputs, **values)
    assert not terminal.has_started
    assert terminal.tick() == 0
    assert len(terminal.alerts) == 1 and message in terminal.alerts[0]


def test_real_account_needs_its_input_even_if_it_shows_late(chart):
    assert chart({"AllowRealAccount": True}, **REAL).tick() == chart(MQL_TESTER=1, **REAL).tick() == chart.wanted
    terminal = chart(ACCOUNT_LOGIN=0)
    terminal.values |= REAL | {"ACCOUNT_LOGIN": 7}
    assert terminal.has_started and terminal.tick() == 0


def test_stops_if_the_graph_does_not_give_the_stored_answers(chart, trained, tmp_path):
    export(trained, tmp_path / "other", symbol="EURUSD", slippage=30)
    terminal = chart()
    for graph, message in [((tmp_path / "other" / "policy.onnx").read_bytes(), "stored answers"), (b"", "cannot load")]:
        terminal.graph = graph
        terminal.restart()
        assert not terminal.has_started and message in terminal.alerts[-1]


def test_second_adviser_needs_another_magic(chart):
    terminal = chart()
    assert Program(terminal.library, terminal)("OnInit") != 0
    assert "is in use" in terminal.alerts[0]
    assert Program(terminal.library, terminal, Magic=5)("OnInit") == 0


def test_waits_for_history_and_for_a_rate(chart):
    assert chart(SERIES_SYNCHRONIZED=0).tick() == 0
    terminal = chart()
    bar = terminal.bar
    terminal.open_bar(300)
    assert terminal.tick() == 0 and "bars of history" in terminal.alerts[-1]
    terminal.open_bar(bar)
    terminal.OrderCalcProfit = lambda *_: 0
    assert terminal.tick() == 0 and "cannot yet convert" in terminal.alerts[-1]
    del terminal.OrderCalcProfit
    assert terminal.tick(1) == chart.wanted


@pytest.mark.parametrize("message", ["another hour", "far from those", "no answer"])
def test_stays_flat_on_bars_unlike_those_of_training(message, chart):
    terminal = chart()
    terminal.rates[:, 0] += 3 * 3600 * (message == "another hour")
    terminal.rates[:, 1:5] *= 100 if message == "far from those" else np.nan if message == "no answer" else 1
    assert terminal.tick() == 0 and message in terminal.alerts[0]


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


def test_decides_although_a_run_of_shorter_bars_has_decided_within_this_one(chart):
    terminal = chart()
    terminal.globals["rmat_EURUSD_16097_7_0"] = terminal.time + 900
    terminal.restart()
    assert terminal.tick(1000) == chart.wanted


@pytest.mark.parametrize("ending", ["-", "1.5e-", "\0" * 8])
@pytest.mark.parametrize("lost", [1, 9])
def test_row_that_a_crash_cut_within_a_number_spoils_no_other(lost, ending, tmp_path):
    header, row = ",".join(LOG_FIELDS), ",".join(["0.25"] * len(LOG_FIELDS))
    (tmp_path / LOG).write_text("\n".join([header, row, f"{row.rsplit(',', lost)[0]},{ending}", row]))
    assert read_log(tmp_path / LOG).to_numpy().tolist() == [[0.25] * len(LOG_FIELDS)] * 2


def test_command_compares_the_log(adviser, trained, run_folder, planted, cli, tmp_path):
    Chart(adviser, tmp_path, MQL_TESTER=1).trade(range(FIRST, FIRST + 100))
    log = tmp_path / "rmat_EURUSD_16097_tester.csv"
    bars = tmp_path / "EURUSD_H1.csv"
    planted.to_csv(bars)
    command = ("compare", run_folder, log, bars, "--symbol", "EURUSD")
    summary = json.loads(cli(*command, "--json"))
    assert (summary["decisions"], summary["different"], summary["same_side"]) == (100, 0, 1)
    assert summary["adviser_profit"] == pytest.approx(summary["backtest_profit"], abs=5)
    assert "is not the adviser's log" in cli("compare", run_folder, bars, bars, "--symbol", "EURUSD", status=1)

    log.write_bytes(log.read_bytes()[:-90])
    other = planted.copy()
    other.iloc[FIRST + 49, :4] += 0.004
    summary = compare(trained, log, other, symbol="EURUSD").summary
    assert (summary["decisions"], summary["other_closes"]) == (99, 1)
    assert summary["first_different"] == str(planted.index[FIRST + 50])
    summary = compare(trained, log, planted[FIRST - 800 :], symbol="EURUSD").summary
    assert summary["different"] == 0 and 0 < summary["without_bars"] < 99
    with pytest.raises(ValueError, match="export bars of that time"):
        compare(trained, log, planted[:2000], symbol="EURUSD")


@pytest.mark.slow
def test_run_without_an_edge_and_with_own_features(planted, small, tmp_path):
    def features(bars):
        return pd.DataFrame({"move": bars["close"] - bars["open"]})

    run = train(planted, tmp_path / "run", replace(small, steps=12), features=features)
    run = replace(run, validation=run.validation.assign(low=-1.0))
    export(run, tmp_path / "adviser", symbol="EURUSD")
    own = tmp_path / "adviser" / "Features.mqh"
    lines = own.read_text().replace("return EMPTY_VALUE;", "return FIRST_FEATURE;", 1)
    own.write_text(
        lines.replace("FIRST_FEATURE", "bar < 0 || _Digits < 5 ? EMPTY_VALUE : rates[bar].close - rates[bar].open")
    )
    adviser = built(run, planted, tmp_path)
    bars = range(FIRST, FIRST + 30)

    def traded(inputs=None, **values):
        terminal = Chart(adviser, tmp_path, inputs, **values)
        lots = terminal.trade(bars)
        terminal.program("OnDeinit", 0)
        return terminal, lots

    assert_reaches(traded(MQL_TESTER=1, MQL_OPTIMIZATION=1)[1], adviser)
    assert not list(tmp_path.glob("*.csv"))
    for values, message in [({}, "no edge"), ({"MQL_TESTER": 1, "_Digits": 4}, "no value for the feature 0")]:
        terminal, _ = traded(**values)
        assert terminal.requests == [] and message in terminal.alerts[0]
    terminal, lots = traded({"TradeWithoutEdge": True})
    assert_reaches(lots, adviser)
    assert terminal.lots()
    terminal.start()
    assert terminal.tick(1) == 0


DRAW = """
extern "C" void draw(long *opens, int count, double *lines) {
    const Array<datetime> time(opens, opens + count);
    const Array<double> none;
    Array<double> *buffers[] = {&Line05, &Line25, &Line50, &Line75, &Line95};
    for (auto buffer : buffers) buffer->resize(count);
    OnCalculate(count, 0, time, none, none, none, none, {}, {}, {});
    for (auto buffer : buffers) lines = std::copy(buffer->begin(), buffer->end(), lines);
}
"""


@pytest.mark.slow
def test_indicator_draws_a_forecasts_bands_over_the_weekend(planted, cli, tmp_path):
    bars = planted[: 5 * 24 * 5 - 2]  # up to Friday 21:00
    for name in ("EURUSD_H1", "EURUSDT_H1"):
        (bars * (1 if name == "EURUSD_H1" else 2)).to_csv(tmp_path / f"{name}.csv")
    model = ("--model", Path(__file__).parents[1] / "kronos" / "fixtures" / "tiny")
    cli("forecast", *sorted(tmp_path.glob("*.csv")), *model, "--horizon", 4, "--out", tmp_path / "bands.csv")
    written = pd.read_csv(tmp_path / "bands.csv").query("symbol == 'EURUSD_H1'")
    library = compiled(export_indicator(tmp_path / "indicator"), DRAW)

    def drawn(count, **values):
        terminal = Terminal(tmp_path, **values)
        program = Program(library, terminal)
        assert program("OnInit") == 0
        opens = planted.index[:count].to_numpy("M8[s]").astype(np.int64)
        lines = np.zeros((5, count))
        program("draw", ctypes.c_void_p(opens.ctypes.data), count, ctypes.c_void_p(lines.ctypes.data))
        places = np.flatnonzero(lines[0] < 1e300)
        return (places + terminal.plots[0, 0]).tolist(), lines[:, places].T, terminal.alerts[-1]

    for count in (len(bars), len(bars) + 3, len(bars) + 50):
        places, values, comment = drawn(count)
        assert (places, comment) == (list(range(len(bars), len(bars) + 4)), "")
        np.testing.assert_allclose(values, written[["q05", "q25", "q50", "q75", "q95"]])
    assert drawn(len(bars), _Symbol="GBPUSD")[::2] == ([], "bands.csv has no rows for GBPUSD.")
    assert drawn(len(bars), _Period=14400)[::2] == ([], "bands.csv is for another timeframe.")
    (tmp_path / "bands.csv").unlink()
    assert drawn(len(bars))[::2] == ([], "bands.csv is not in MQL5/Files.")
