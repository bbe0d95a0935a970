import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rmat_models.cli import main
from rmat_models.cli.forecast import CANDLES, QUANTILES
from rmat_models.kronos import KronosPredictor
from rmat_models.runs.outputs import check_outputs


@pytest.fixture
def run(tiny, capsys, tmp_path, monkeypatch):
    """Runs a command on the tiny checkpoint, in a scratch folder; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(command, *arguments, model=tiny):
        status = main([command, "--model", str(model), "--horizon=8", "--lookback=57", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def test_forecast_prints_and_writes_what_the_library_gives(run, tiny, bars, bar_file):
    bars[:70].to_csv("=cmd().csv")
    outputs = "--out=bands.csv", "--paths-out=paths.csv", "--plot=fan.png"
    status, printed, _ = run("forecast", bar_file, "=cmd().csv", "--paths=8", "--seed=4", *outputs)
    assert status == 0
    assert "on 128 earlier windows the model earned" in printed
    assert "a record needs 80 bars, and there are 70" in printed

    expected = KronosPredictor.from_pretrained(tiny).forecast(bars, 8, 8, 57, seed=4)
    written = pd.read_csv("bands.csv", index_col="symbol", parse_dates=["time"])
    assert written.index.unique().tolist() == ["SYNTH", "'=cmd()"]
    assert written["bands"].unique().tolist() == ["calibrated", "baseline"]
    assert written.loc["SYNTH", "time"].tolist() == expected.times.tolist()
    assert np.allclose(written.loc["SYNTH", "q90"], expected.quantiles(0.9)[0.9], rtol=1e-6)
    assert np.allclose(pd.read_csv("paths.csv")["close"][:64], expected.paths[..., 3].ravel(), rtol=1e-6)
    assert bar_file.with_name("fan.png").stat().st_size > 10_000
    check_outputs([(Path("bands.csv"), QUANTILES), (Path("paths.csv"), CANDLES)])


def test_a_closed_pipe_does_not_cost_the_record(run, bar_file, monkeypatch):
    def closed(text):
        raise BrokenPipeError

    monkeypatch.setattr(sys.stdout, "write", closed)
    assert run("evaluate", bar_file, "--paths=8", "--stride=100", "--save-record=record.json")[0] == 1
    assert json.loads(bar_file.with_name("record.json").read_text())["track_records"]


def test_forecast_from_a_date_ignores_later_bars(run, bars, bar_file):
    cut = run("forecast", bar_file, "--paths=8", "--windows=16", "--end=2020-01-15")
    bars[:"2020-01-15"].to_csv(bar_file)
    assert run("forecast", bar_file, "--paths=8", "--windows=16") == cut


@pytest.mark.filterwarnings("error:Glyph")
def test_forecast_from_a_date_ignores_a_later_split(run, bars, bar_file):
    bars[:"2020-01-15"].to_csv(bar_file)
    expected = run("forecast", bar_file, "--paths=8", "--windows=0")
    split = bars.copy()
    split.loc["2020-01-20":, ["open", "high", "low", "close"]] /= 4
    split.to_csv(bar_file)
    assert run("forecast", bar_file, "--paths=8", "--windows=0", "--end=2020-01-15", "--split=2020-01-20=4") == expected


def test_a_record_never_replaces_a_checkpoints_description(run, tiny, bar_file):
    shutil.copytree(tiny, "own")
    for model, part in [("own", "model"), ("own/model", "model"), ("own/model", "tokenizer")]:
        output = f"--save-record=own/{part}/config.json"
        status, _, errors = run("evaluate", bar_file, output, "--overwrite", model=model)
        assert status == 1 and "is an input of this command" in errors


def test_a_name_in_another_script_is_drawn_with_a_font_that_has_it(run, bars, monkeypatch):
    monkeypatch.setattr("rmat_models.forecasting.chart.NAME_FONTS", ["Not installed", "STIXGeneral"])
    bars.to_csv("の.csv")  # of Matplotlib's own fonts, only STIX has this letter
    status, _, errors = run("forecast", "の.csv", "--paths=8", "--windows=0", "--plot=fan.png")
    assert status == 0 and "font" not in errors


def test_evaluate(run, bar_file):
    status, printed, _ = run("evaluate", bar_file, "--paths=8", "--json")
    result = json.loads(printed)["SYNTH"]
    assert (status, result["windows"], len(result["scores"])) == (0, 22, 8 * 11)
    error = next(row for row in result["scores"] if (row["horizon"], row["metric"]) == (8, "error"))
    assert error["low"] < error["model"] < error["high"]
    printed = run("evaluate", bar_file, "--paths=8")[1]
    assert f"{error['model']:.4g}" in printed
    assert "does not record its training period" in printed


def test_finetune_then_evaluate_says_that_the_period_was_seen(run, bar_file):
    status, printed, _ = run("finetune", bar_file, "--out=tuned", "--steps=4", "--batch-size=4", "--lr=1e-3")
    assert status == 0
    assert "--model tuned" in printed
    assert "22 of 22 windows lie within its training period" in run("evaluate", bar_file, "--paths=8", model="tuned")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["forecast", "missing.csv"], "missing.csv"),
        (["forecast", "SYNTH.csv", "--out=SYNTH.csv"], "an input of this command"),
        (["forecast", "SYNTH.csv", "--out=a.csv", "--paths-out=./a.csv"], "another of its outputs"),
        (["forecast", "SYNTH.csv", "--out=bands.xlsx"], "must end in .csv"),
        (["forecast", "SYNTH.csv", "--end=2001"], "SYNTH.csv has no bars in that period: it runs from 2020"),
        (["evaluate", "SYNTH.csv", "--start=2030"], "found 0 in the period, of 300 from 2020"),
        (["forecast", "SYNTH.csv", "--out=nowhere/bands.csv"], "there is no folder nowhere"),
        (["forecast", "SYNTH.csv", "--horizon=600"], "the context of 512"),
        (["forecast", "SYNTH.csv", "--model=./nowhere"], "there is no folder ./nowhere"),
        (["evaluate", "SYNTH.csv", "short.csv"], "short.csv: evaluation needs 8 bars"),
        (["finetune", "SYNTH.csv", "short.csv", "--out=run"], "short.csv: fine-tuning needs at least 97 bars"),
    ],
)
def test_a_mistake_gets_one_line(run, bars, bar_file, arguments, message):
    bars[:20].to_csv("short.csv")
    status, printed, errors = run(*arguments)
    assert (status, printed, errors.count("\n")) == (1, "", 1)
    assert message in errors
