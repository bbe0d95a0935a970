"""The exported graph decides as the backtest does, and the folder around it is safe to write."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import onnx_runtime
import rmat_cl as rc
from rmat_cl import nn
from rmat_models.bars import synthetic_bars
from rmat_models.trader import Instrument, Trader, backtest, export, relative_features, train
from rmat_models.trader.deployment.metatrader import calendar, policy
from rmat_models.trader.deployment.metatrader.answers import accounts_of, bar_rows
from rmat_models.trader.deployment.metatrader.columns import Column, Indicators
from rmat_models.trader.learning.relative_features import relative_columns
from rmat_models.trader.learning.rollout import rollout
from rmat_models.trader.market.ledger import Ledger
from rmat_models.trader.market.limits import may_hold
from rmat_models.trader.market.pauses import find_pauses


def with_spreads(bars):
    """Some are unknown, as in real files."""
    return bars.assign(spread=np.random.default_rng(0).choice([0.0, 4, 9, 17], len(bars)))


def graph_and_backtest(run, bars, folder, count, shift=0, supplied=None, export_options=None, **terms):
    """The last `count` decisions of each, where the graph is given the backtest's accounts."""
    result = export(run, folder, **{"symbol": "EURUSD"} | (export_options or {}) | terms)
    run = run.on(result.symbol)
    instrument = run.instrument.with_terms(run.description.last_price, **terms)
    environment, first = run.environment(bars, len(bars) - 1 - count, instrument)
    market = environment.simulator.market
    journal = rollout(run.agent, environment, environment.simulator.new_accounts(first), count).journal()[0]
    accounts = accounts_of(journal["before"], market).to_numpy(copy=True)
    rows = bar_rows(bars, market.instrument)
    if supplied is not None:
        rows = np.hstack([rows, supplied])
    rows[:, 0] += shift
    accounts[:, 0] = rows[-count:, 0]
    graph = (folder / "policy.onnx").read_bytes()
    found = [
        onnx_runtime.run(graph, rows[end - result.bars : end], account)[0]
        for end, account in enumerate(accounts, len(bars) - count)
    ]
    return pd.DataFrame(found, columns=policy.DECISION_FIELDS), Ledger(journal, market)


def assert_same_decisions(found, ledger):
    """Rounding may move a number to the next step of its grid, in one decision of a hundred."""
    terms = ledger.market.instrument
    expected = ledger.decisions.fillna(0).to_numpy()
    grid = [terms.lot_step, terms.tick * terms.point, terms.tick * terms.point]
    apart = np.abs(found[["wanted_units", "wanted_stop", "wanted_target"]] / [terms.contract_size, 1, 1] - expected)
    apart = (apart / grid).round(3).to_numpy()
    assert apart.max() <= 1
    assert apart.any(axis=1).mean() <= 0.01
    assert len(np.unique(expected[:, 0])) > 5


def test_new_run_over_2000_bars(trained, planted, tmp_path):
    assert_same_decisions(*graph_and_backtest(trained, with_spreads(planted), tmp_path, 2000))


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_stored_run_over_2000_bars(folder, planted, tmp_path):
    run = Trader.load(Path(__file__).parent / folder)
    assert_same_decisions(*graph_and_backtest(run, with_spreads(planted), tmp_path, 2000))


@pytest.mark.slow
def test_run_with_a_chart_rule(small, tmp_path):
    """The widest of five bars is reversed."""
    bars = synthetic_bars(4000, seed=2)
    shapes = bars[["high", "low", "close"]].sub(bars["open"], axis=0).to_numpy(copy=True)
    for bar in range(5, len(shapes)):
        if np.ptp(shapes[bar - 5 : bar], axis=1).argmax() == 4:
            shapes[bar] *= -np.sign(shapes[bar, 2] * shapes[bar - 1, 2]) or 1
    opens = 1.1 + np.cumsum(shapes[:, 2]) - shapes[:, 2]
    ends = {"high": shapes.max(1), "low": shapes.min(1), "close": shapes[:, 2]}
    bars = bars.assign(open=opens, **{name: opens + end for name, end in ends.items()}).round(5)
    run = train(bars, tmp_path / "run", replace(small, steps=12))
    assert "highest range" in " ".join(backtest(run, bars).inputs["feature"])
    assert_same_decisions(*graph_and_backtest(run, bars, tmp_path / "adviser", 1000))


@pytest.mark.slow
def test_run_with_a_level_of_the_day_at_prices_that_raise_the_default_costs(small, tmp_path):
    """Prices return to yesterday's close."""
    bars = synthetic_bars(4000, seed=2)[["open", "high", "low", "close", "volume"]]
    prices = bars.iloc[:, :4].sub(bars["open"], axis=0).to_numpy(copy=True)
    close = level = 1.1
    for bar, hour in zip(prices, bars.index.hour, strict=True):
        level = close if hour == 0 else level
        move = bar[3] + 0.0007 * np.sign(level - close)
        bar[:] = close + np.array([0, max(bar[1], move), min(bar[2], move), move])
        close = bar[3]
    bars.iloc[:, :4] = prices.round(5)
    run = train(bars, tmp_path / "run", replace(small, window=48, steps=12))
    assert "yesterday's close" in backtest(run, bars).inputs["feature"][0]
    bars.iloc[3200:, :4] += 0.7
    assert_same_decisions(*graph_and_backtest(run, bars, tmp_path / "adviser", 300))


@pytest.mark.parametrize(
    "terms",
    [
        {"long_only": True, "trading_hours": "08:00-12:00,20:00-04:00", "flat_before_weekend": True},
        {"currency": "EUR", "symbol": "EURUSD", "commission_per_lot": 3.5, "maximum_lots": 0.4, "minimum_lots": 0.1},
        {"tick_size": 5e-5, "min_distance": 1900, "leverage": 1, "spread": 12, "rollover": False},
    ],
    ids=["limits", "account", "ticks"],
)
def test_terms(terms, trained, planted, tmp_path):
    assert_same_decisions(*graph_and_backtest(trained, with_spreads(planted), tmp_path, 150, **terms))


@pytest.mark.slow
def test_default_encoder_on_several_symbols_with_daily_bars(brief, tmp_path):
    days = pd.bdate_range("2010-01-04", periods=1500)
    bars = {
        name: synthetic_bars(1500, seed, {1: 0.6}, noise=400, price=price).set_axis(days)
        for seed, (name, price) in enumerate({"EURUSD": 1.5, "GBPUSD": 2.5}.items())
    }
    run = train(bars, tmp_path / "run", replace(brief, encoder="rmat", layers=1, end=None))
    with pytest.raises(ValueError, match="name one of them with --symbol"):
        export(run, tmp_path / "pound")
    options = {"symbol": "GBPUSD.m"}
    assert_same_decisions(*graph_and_backtest(run, bars["GBPUSD"], tmp_path / "pound", 200, export_options=options))
    assert "#define RUN_PERCENT 50\n" in (tmp_path / "pound" / "Run.mqh").read_text()


def test_features_are_those_of_training_also_in_a_dead_market(planted):
    bars = planted[:900].copy()
    bars.iloc[-40:-20, :4] = bars["close"].iloc[-41]
    bars.iloc[-150:, bars.columns.get_loc("volume")] = 0
    graph = rc.onnx.Graph()
    times = bars.index
    table = bars.assign(day=times.hour / 24, weekday=times.day_of_week)
    given = graph.input("bars", float, table.shape)
    columns = {name: Column(lambda rows, at=at: given[-rows:, at]) for at, name in enumerate(table)}
    found = rc.onnx.cat([column.last(60)[:, None] for column in relative_columns(columns, Indicators).values()], 1)
    (found,) = onnx_runtime.run(graph.serialize({"features": (found, [60, None])}), table.to_numpy(float))
    np.testing.assert_allclose(found, relative_features(bars)[-60:], atol=1e-6)


def forex_times(zone, step="1h", ahead=0):
    """From Sunday to Friday at 17:00 in New York, through both changes of the clocks, with a holiday."""
    times = pd.date_range("2023-01-15", "2023-04-30", freq=step, tz="America/New_York")
    trading_day = times.tz_localize(None) + pd.Timedelta(hours=7)
    is_open = (trading_day.day_of_week < 5) & ((trading_day < "2023-04-07 13:00") | (trading_day > "2023-04-11 08:00"))
    return times[is_open].tz_convert(zone).tz_localize(None) + pd.Timedelta(hours=ahead)


BROKER = forex_times("America/New_York", ahead=7)
ALWAYS = pd.date_range("2023-01-15", "2023-04-01", freq="1h")
CLOCKS = {
    "broker": (BROKER, 0),
    "UTC": (forex_times("UTC"), 22),
    "Europe": (forex_times("Europe/Athens")[forex_times("Europe/Athens").day_of_week < 5], 0),
    "four hours": (BROKER.floor("4h").unique(), 0),
    "half hours": (forex_times("UTC", "30min"), 22),
    "sessions": (BROKER[(BROKER.hour >= 9) & (BROKER.hour < 16)], None),
    "no weekends": (ALWAYS, 3),
}


def calendar_of(times, instrument, rows):
    """Whether the graph has each bar from `rows` on paused, stale and allowed."""
    length = int(np.median(np.diff(times)) / np.timedelta64(1, "s"))
    graph = rc.onnx.Graph()
    given = graph.input("times", np.int64, [rows + 1])
    pause = calendar.pause_of(given, instrument, length)
    flags = [pause.paused, pause.stale, calendar.may_hold(given, pause, instrument, length)]
    content = graph.serialize({"flags": (rc.onnx.cat([flag[None] for flag in flags]), [3])})
    seconds = times.to_numpy("M8[s]").astype(np.int64)
    return np.array([onnx_runtime.run(content, seconds[end - rows : end + 1])[0] for end in range(rows, len(times))])


@pytest.mark.parametrize("clock", CLOCKS)
def test_pauses_and_limits_are_the_simulators(clock):
    times, hour = CLOCKS[clock]
    limits = {"trading_hours": "04:00-15:00,15:00-04:00", "flat_before_weekend": True}
    instrument = Instrument.plain(rollover=hour is not None, rollover_hour=float(hour or 0), **limits)
    bars = synthetic_bars(len(times)).set_axis(times)
    pauses = find_pauses(bars, hour)
    expected = np.stack([pauses.paused, pauses.stale, may_hold(bars, instrument, pauses)], 1)
    rows = int((times < times[0] + pd.Timedelta(weeks=calendar.WEEKS_SEEN)).sum())
    assert list(times[rows:][(calendar_of(times, instrument, rows) != expected[rows:-1]).any(axis=1)]) == []


def test_server_on_another_clock_is_refused_until_the_export_names_it(trained, planted, tmp_path):
    bars = planted[:1700]  # past the start of summer time, when the broker moves to UTC + 3
    shift = 3600 * np.where(bars.index < "2020-03-08", 2, 3)
    found, _ = graph_and_backtest(trained, bars, tmp_path, 20, shift)
    assert (found["state"] == policy.STATES.index("other_clock")).all()
    assert not found["wanted_units"].any()
    assert_same_decisions(*graph_and_backtest(trained, bars, tmp_path, 100, shift, export_options={"timezone": "UTC"}))
    with pytest.raises(ValueError, match="begin at other moments"):
        export(trained, tmp_path, symbol="EURUSD", timezone="Asia/Kolkata")


def test_own_encoder_features_columns_and_series(planted, small, tmp_path):
    name = 'move\\\n*/ #import "kernel32.dll" <script>'

    def features(bars):
        return pd.DataFrame({name: bars["close"] - bars["open"]})

    def encoder(window, width):
        return nn.Sequential(nn.Flatten(), nn.Linear(window * width, 8))

    bars = planted.assign(mood=np.cos(np.arange(len(planted))))
    related = {"GBPUSD": synthetic_bars(len(planted), seed=5)}
    settings = replace(small, model="article", steps=12, extra_columns=["mood"])
    run = train(bars, tmp_path / "run", settings, features=features, encoder=encoder, related=related)
    bars = run.with_related(bars, related)
    folder = tmp_path / "adviser"
    supplied = run.features(bars).to_numpy()
    assert_same_decisions(*graph_and_backtest(run, bars, folder, 100, supplied=supplied, balance=1e7))

    own = folder / "Features.mqh"
    assert len(re.findall(r"^    case \d: // \".*\"$", own.read_text(), re.MULTILINE)) == 4
    page = (folder / "Instructions.html").read_text()
    assert "GBPUSD change over 24" in page and "column mood" in page and "<script>" not in page
    edited = own.read_text().replace("EMPTY_VALUE;", "1;").encode("utf-16")
    own.write_bytes(edited)
    assert export(run, folder, symbol="EURUSD").supplied == list(run.description.scaler.names)
    assert own.read_bytes() == edited
    own.write_text("// for another run's features, rmat-cl")
    with pytest.raises(FileExistsError, match=r"Features\.mqh"):
        export(run, folder, symbol="EURUSD")


@pytest.mark.parametrize(
    ("trained_on", "symbol"),
    [("EURUSD_H1", "EURUSD"), ("EURUSD.m_H1_202001020000_202412312300", "EURUSD.m"), ("US 500+", "US 500+")],
)
def test_symbol_comes_from_the_name_of_a_metatrader_file(trained_on, symbol, trained):
    description = trained.description.model_copy(update={"instrument": replace(trained.instrument, symbol=trained_on)})
    assert policy.Target.of(replace(trained, description=description), None, None, None, {}).symbol == symbol


@pytest.mark.parametrize("symbol", ['a"; evil(); "', "a\\", "a\nb", "евро", "a" * 40])
def test_text_that_is_no_symbol_stays_out_of_the_code(symbol, trained, tmp_path):
    with pytest.raises(ValueError, match="no name of a symbol"):
        export(trained, tmp_path, symbol=symbol)
    assert not list(tmp_path.iterdir())


def test_other_instruments_and_lengths_are_refused(trained, tmp_path):
    with pytest.raises(ValueError, match="XAUUSD is gold"):
        export(trained, tmp_path, symbol="XAUUSD")
    euro = trained.description.model_copy(update={"instrument": replace(trained.instrument, symbol="EURUSD")})
    with pytest.raises(ValueError, match="not on GBPUSD"):
        export(replace(trained, description=euro), tmp_path, symbol="GBPUSD")
    odd = replace(trained, description=trained.description.model_copy(update={"bar_seconds": 2700.0}))
    with pytest.raises(ValueError, match="an adviser takes M1"):
        export(odd, tmp_path, symbol="EURUSD")


def test_graph_that_differs_from_the_backtest_is_not_written(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "CLIP", 0.5)
    with pytest.raises(ValueError, match="where a backtest gives"):
        export(trained, tmp_path, symbol="EURUSD")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["Adviser.mq5", "Run.mqh"])
def test_an_edited_source_is_kept_and_one_that_was_only_saved_is_replaced(trained, tmp_path, name):
    export(trained, tmp_path, symbol="EURUSD")
    source = tmp_path / name
    exported = source.read_text()
    source.write_text(exported, encoding="utf-16", newline="\r\n")  # as MetaEditor may save it
    export(trained, tmp_path, symbol="EURUSD")
    source.write_text(edited := exported + "// mine\n")
    with pytest.raises(FileExistsError, match=f"{name} exists, and is not an export's unedited source"):
        export(trained, tmp_path, symbol="EURUSD")
    assert source.read_text() == edited
    export(trained, tmp_path, symbol="EURUSD", overwrite=True)
    assert source.read_text() == exported


def test_command_replaces_an_export_and_nothing_else(trained, run_folder, cli, tmp_path, monkeypatch):
    folder = tmp_path / "new" / "adviser"
    assert "--symbol is for an adviser" in cli("export", "--out", folder, "--symbol", "EURUSD", status=1)
    assert not folder.exists()
    assert "ForecastBands.mq5" in cli("export", "--out", folder)
    command = ("export", run_folder, "--out", folder, "--symbol", "EURUSD", "--set", "long_only=true")
    assert "adviser for EURUSD H1" in cli(*command)
    assert "long only" in (folder / "Instructions.html").read_text()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    cli(*command)
    (folder / "Adviser.mq5").write_text("// my own")
    assert "Adviser.mq5" in cli(*command, status=1)
    assert (folder / "Adviser.mq5").read_text() == "// my own"
