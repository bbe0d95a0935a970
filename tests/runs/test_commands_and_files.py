"""What every command does to the files that it is given, and to the terminal."""

import os
import shutil
import sys
import warnings
from pathlib import Path

import pytest
import typer.main

from rmat_models import cli
from rmat_models.runs.progress import progress
from rmat_models.runs.terminal import guarded_terminal

STORED = Path(__file__).parent / "format-1"
BARS = STORED / "bars.csv"
KRONOS = ["--model", STORED / "untuned", "--lookback=24", "--horizon=2", "--paths=2"]
TRADER = ["--encoder=linear", "--steps=2", "--set=window=2", "--set=passes=4", "--set=batch=8"]
COMMANDS = {
    "forecast": [BARS, *KRONOS],
    "evaluate": [BARS, *KRONOS, "--end=2020-01-20"],
    "backtest": [STORED / "stopped-trader", BARS],
    "walk-forward": [BARS, *TRADER, "--train-months=1", "--seeds=1", "--out=walk"],
    "demo": [],
}
INPUT_OPTIONS = {"--config", "--trades", "--terms", "--record", "--features"}


def output_options():
    """Each (command, option, ending) that names a file to write, as `--help` shows them."""
    for name, command in typer.main.get_command(cli.build_app()).commands.items():
        for option in command.params:
            ending = Path(option.metavar or "").suffix
            if (option.metavar or "").startswith("FILE.") and option.opts[0] not in INPUT_OPTIONS:
                yield name, option.opts[0], ending


OUTPUTS = list(output_options())


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (cli.main(list(map(str, words))), *capsys.readouterr())


def test_the_outputs_are_found():
    assert {("forecast", "--plot", ".png"), ("backtest", "--trade-list", ".csv")} < set(OUTPUTS)


@pytest.mark.parametrize(("command", "option", "ending"), OUTPUTS)
def test_a_foreign_file_or_a_missing_folder_is_refused_before_the_work(run, command, option, ending):
    foreign = Path(shutil.copy(BARS, f"GBPUSD{ending}"))
    for path, cause in (foreign, "--overwrite"), (f"gone/x{ending}", "there is no folder"):
        status, output, said = run(command, *COMMANDS[command], option, path)
        assert (status, output) == (1, "") and cause in said
    assert foreign.read_bytes() == BARS.read_bytes()
    assert not list(Path().rglob("*.safetensors"))


@pytest.mark.slow_on_cpu
@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
@pytest.mark.parametrize(("command", "option", "ending"), [x for x in OUTPUTS if x[0] != "demo"])
def test_overwrite_replaces_it_and_from_then_on_it_is_ours(run, command, option, ending):
    file = Path(shutil.copy(BARS, "kept"))
    file.chmod(0o640)
    (link := Path(f"link{ending}")).symlink_to(file)
    assert run(command, *COMMANDS[command], option, link, "--overwrite")[0] == 0
    first = file.stat().st_ino
    assert file.read_bytes() != BARS.read_bytes()
    assert run(command, *COMMANDS[command], option, link)[0] == 0
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640
    assert file.stat().st_ino != first, "it was rewritten in place, and not atomically"


NASTY = "EUR\x1b]0;title\x07\r\x9b2J\u202e\nforged"


@pytest.mark.slow_on_cpu
@pytest.mark.skipif(os.name != "posix", reason="Windows allows no such name")
def test_control_characters_in_a_name_do_not_reach_the_terminal(run):
    bars = shutil.copy(BARS, f"{NASTY}.csv")
    tuning = [*KRONOS[:4], "--steps=2", "--lr=0.01", "--out", f"tuned{NASTY}"]
    for words, wanted in [
        (["forecast", bars, *KRONOS], 0),
        (["evaluate", bars, *COMMANDS["evaluate"][1:]], 0),
        (["finetune", bars, *tuning], 0),
        (["train", bars, *TRADER, "--end=2020-02-05", "--out", NASTY], 0),
        (["backtest", NASTY, bars], 0),
        (["walk-forward", bars, *COMMANDS["walk-forward"][1:-1], f"--out=walk{NASTY}"], 0),
        (["forecast", f"missing{NASTY}.csv", *KRONOS], 1),
        (["forecast", f"--{NASTY}"], 2),
    ]:
        status, output, said = run(*words)
        assert status == wanted, said
        assert (output + said).replace("\n", "").isprintable(), words[0]
        assert "\nforged" not in output + said, words[0]
        assert "EUR" in output + said, words[0]


def test_warnings_and_the_progress_bar_spell_them_out_too(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with guarded_terminal(), progress("a\x9b", 3) as report:
        report(2, status="b\x9b")
        warning = warnings.formatwarning("c\x9b", UserWarning, "file.py", 1)
    shown = capsys.readouterr().err + warning
    assert all(rf"{letter}\x9b" in shown for letter in "abc")
