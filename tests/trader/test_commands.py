import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from rmat_models.cli.backtest import FILL_LIST, TRADE_LIST
from rmat_models.runs.outputs import check_outputs
from rmat_models.trader import Trader, WalkForward
from rmat_models.trader.run import Description

NASTY = "=1+1<script>alert(1)</script>${1/0}"


@pytest.fixture(scope="module")
def bars_file(planted, tmp_path_factory):
    path = tmp_path_factory.mktemp("bars") / "EURUSD_H1.csv"
    planted.to_csv(path)
    return path


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_train_then_backtest_with_a_report(cli, bars_file, tmp_path):
    run, page, trades = tmp_path / "run", tmp_path / "report.html", tmp_path / "trades.csv"
    (tmp_path / "s.toml").write_text('encoder = "linear"\nwindow = 8\nsteps = 999\nend = 2020-06-30\npasses = 16')
    flags = ["--config", tmp_path / "s.toml", "--steps", 20, "--set", "rounds=1", "--symbol", NASTY, "--spread", 12]
    assert "traded as forex" in cli("train", bars_file, "--out", run, *flags)
    settings = Trader.load(run).description.settings
    assert (settings.steps, settings.window, settings.rounds, settings.spread) == (20, 8, 1, 12)
    assert "already holds a run" in cli("train", bars_file, "--out", run, status=1)
    assert "Validation shows" in cli("train", bars_file, "--out", run, "--resume")

    outputs = ["--json", "--report", page, "--trade-list", trades, "--fills", tmp_path / "fills.csv"]
    summary = json.loads(cli("backtest", run, bars_file, "--end", "2020-07-10", *outputs))
    promised = "trades win_rate net_profit costs profit_factor max_drawdown sharpe sharpe_interval in_sample"
    assert set(promised.split()) <= set(summary)
    assert (summary["start"], summary["end"]) == ("2020-07-01 00:00:00", "2020-07-10 23:00:00")
    assert pd.read_csv(trades)["profit"].sum() == pytest.approx(summary["net_profit"])
    assert pd.read_csv(tmp_path / "fills.csv")["lots"].sum() == pytest.approx(summary["turnover"])
    assert "=1+1" not in trades.read_text()
    check_outputs([(trades, TRADE_LIST), (tmp_path / "fills.csv", FILL_LIST)])
    pd.read_csv(trades).assign(note="mine").to_csv(trades, index=False)
    assert "--overwrite" in cli("backtest", run, bars_file, "--trade-list", trades, status=1)
    html = Page(page)
    assert NASTY in html.text and "script" not in html.tags
    assert len(html.sources) == 5 and all(source.startswith("data:image/png") for source in html.sources)


@pytest.mark.usefixtures("trained")
def test_backtest_and_signal_print_their_results(cli, run_folder, bars_file):
    assert "Break-even spread" in cli("backtest", run_folder, bars_file, "--end", "2020-07-03")
    small, large = (
        json.loads(cli("signal", run_folder, bars_file, "--replay", "--balance", money)) for money in (1e6, 1e7)
    )
    assert small["edge"] and small["side"] in ("long", "short")
    assert large["lots"] == pytest.approx(10 * small["lots"], abs=0.06)
    assert np.sign(small["target"] - small["stop"]) == np.sign(small["lots"])


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train BARS --out NEW --end 2020-01-10", "needs at least"),
        ("train BARS --out NEW --start 2031-01-01", "2031"),
        ("train BARS --out NEW --set windw=3", "did you mean window"),
        ("train BARS --out BARS", "is a file"),
        ("backtest NEW BARS", "is not a run"),
        ("backtest RUN BARS --report BARS", "must end in .html"),
        ("backtest RUN BARS --trade-list BARS", "is an input"),
        ("backtest RUN BARS --spread -5", "spread must be from 0"),
        ("signal RUN BARS --lots 1", "entry price"),
        ("signal RUN BARS --lots 0.015 --entry-price 1.1", "lot step"),
        ("signal RUN BARS --balance nan", "must be a number"),
        ("signal RUN BARS --exchange-rate 2", "needs --currency"),
        ("signal RUN BARS --terms BARS", "is not JSON"),
        ("backtest RUN BARS --set window=3", "cannot be set here"),
        ("backtest BARS BARS", "lots"),
        ("walk-forward BARS --out NEW", "train on fewer months"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(cli, run_folder, bars_file, tmp_path, arguments, message):
    paths = {"BARS": bars_file, "RUN": run_folder, "NEW": tmp_path / "new"}
    error = cli(*(paths.get(word, word) for word in arguments.split()), status=1)
    assert message in error and error.count("\n") == 1
    assert not paths["NEW"].exists()


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("name", ["balance", "commission_per_lot"])
def test_an_earlier_runs_money_does_not_pass_into_another_currency(cli, run_folder, bars_file, tmp_path, name):
    earlier = Description.load(run_folder)
    earlier.model_copy(update={"settings": replace(earlier.settings, **{name: 5e4})}).write(tmp_path / "run.json")
    error = cli("train", bars_file, "--from", tmp_path, "--out", tmp_path / "new", "--currency=EUR", status=1)
    assert f"{name} is for an account in another currency" in error


def test_own_positions_with_a_brokers_terms(cli, planted, bars_file, tmp_path):
    np.sign(planted["close"].diff()).iloc[1:900].rename("Position").to_csv(tmp_path / "rule.csv")
    terms = {"name": "EURUSD", "digits": 5, "trade_contract_size": 100_000, "volume_step": 0.1, "volume_min": 0.1}
    (tmp_path / "terms.json").write_text(json.dumps(terms))
    flags = ["--terms", tmp_path / "terms.json", "--commission-per-lot=3", "--balance=50000", "--currency=EUR"]
    command = ["backtest", tmp_path / "rule.csv", bars_file, *flags]
    summary = json.loads(cli(*command, "--json", "--report", tmp_path / "rule.html"))
    assert (summary["edge"], summary["balance"], summary["currency"]) == (True, 50_000, "EUR")
    assert summary["costs_by_kind"]["commission"] == pytest.approx(3 * summary["turnover"], rel=1e-3)
    assert "your own positions" in Page(tmp_path / "rule.html").text

    (tmp_path / "terms.json").write_text(json.dumps(terms | {"name": "GBPUSD"}))
    assert "has the terms of GBPUSD" in cli(*command, status=1)


@pytest.mark.slow_on_cpu
def test_walk_forward_keeps_its_pieces_and_their_order_does_not_matter(cli, planted, brief, bars_file, tmp_path):
    settings = replace(brief, end=None, symbol="EURUSD_H1", steps=4, rounds=1)
    plan = {"start": "2020-03-01", "end": "2020-04-30", "train_months": 1, "test_months": 1, "seeds": 2}
    backwards = WalkForward(planted, tmp_path / "backwards", settings, **plan)
    assert [piece.name for piece in backwards.pieces] == [f"2020-0{m}-01_seed{s}" for m in (3, 4) for s in (0, 1)]
    backwards.open()
    for piece in reversed(backwards.pieces):
        backwards.run_piece(piece)
    result = backwards.collect()
    assert result.returns.index.tolist() == planted["2020-03-01":"2020-04-30"].index.tolist()
    assert not any(piece["in_sample"] for piece in result.summary["pieces"])

    command = ["walk-forward", bars_file, "--out", tmp_path / "cli", "--encoder=linear", "--steps=4"]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in plan.items()]
    command += ["--set=window=8", "--set=passes=16", "--set=rounds=1", "--set=batch=32"]
    assert json.loads(cli(*command, "--json")) == result.summary
    assert "2020-04-01" in Page(tmp_path / "cli" / "report.html").text

    def written():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cli").glob("*/*")}

    before = written()
    assert "Buy and hold" in cli(*command)
    assert written() == before
    assert "other settings" in cli(*command, "--seed=5", status=1)
    assert "other settings" in cli(*command, "--commission-percent=0.5", status=1)


@pytest.mark.slow
def test_the_demo_trades_unseen_synthetic_bars_at_a_profit(cli):
    output = cli("demo")
    assert "synthetic" in output and "The gain is unlikely to be chance" in output


def test_train_learns_from_a_signals_export(cli, planted, bars_file, tmp_path):
    lines = ["Time;Type;Volume;Symbol;Price;S/L;T/P;Time;Price;Commission;Swap;Profit;Comment"]
    for row in (3500, 900, 500):  # newest first, and the first is after the training period
        (opened, closed), (entry, exit_) = planted.index[[row, row + 9]], planted["open"].iloc[[row, row + 9]]
        lines.append(f"{opened:%Y.%m.%d %H:%M:%S};Buy;0.10;EURUSD;{entry};;;{closed:%Y.%m.%d %H:%M:%S};{exit_};;;1.00;")
    (tmp_path / "trades.csv").write_text("\n".join(lines))
    flags = ["--trades", tmp_path / "trades.csv", "--end=2020-06-30", "--encoder=linear", "--steps=1", "--set=window=8"]
    assert "Learned from 2 of 3 real trades" in cli("train", bars_file, "--out", tmp_path / "run", *flags)
    assert "other bars, trades" in cli("train", bars_file, "--out", tmp_path / "run", "--resume", status=1)
