"""No value in a stored description, however wrong, ends a command with a traceback."""

import copy
import itertools
import json
import random
import shutil
from pathlib import Path

import pytest

from rmat_models.cli import main

STORED = Path(__file__).parent / "format-1"
BARS = STORED / "bars.csv"
WRONG = [0, -1, 1e-300, 1e300, "", None, []]
MAX_CASES = 80  # for each file
WALK = (
    "--encoder linear --steps 2 --train-months 1 --test-months 1 --seeds 1 --end 2020-02-12 "
    "--set window=2 --set passes=4 --set batch=8"
)
TUNE = "--end 2020-01-16T07:00 --steps 10 --batch-size 4 --horizon 16 --lookback 24 --lr 0.01"


def places(value, path=()):
    """The path of every entry, and of the first element of every list."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value))[:1]:
            yield (*path, key)
            yield from places(value[key], (*path, key))


def with_value(values, path, wrong):
    changed = inner = copy.deepcopy(values)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = wrong
    return changed


def check(file, command, capsys):
    """Run the command with a wrong value in one place after another. It may succeed, or refuse."""
    command = list(map(str, command))
    assert main(command) == 0, capsys.readouterr().err
    values = json.loads(file.read_text())
    values.pop("checksum", None)
    cases = list(itertools.product(places(values), WRONG))
    for path, wrong in random.Random(0).sample(cases, min(len(cases), MAX_CASES)):
        file.write_text(json.dumps(with_value(values, path, wrong)))
        print(path, wrong)  # shown if the command ends with a traceback
        assert main(command) in (0, 1)
        capsys.readouterr()


@pytest.mark.parametrize(
    ("name", "wrong"),
    [("bar_seconds", 0), ("bar_seconds", 1e300), ("last_price", -1), ("last_bar", "NaT")],
)
def test_an_impossible_value_of_a_run_is_named(tmp_path, capsys, name, wrong):
    file = shutil.copytree(STORED / "stopped-trader", tmp_path / "run") / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {name: wrong}))
    assert main(["signal", str(file.parent), str(BARS)]) == 1
    assert capsys.readouterr().err.startswith(f"error: {file} cannot be used: {name} must be")


@pytest.mark.slow
def test_wrong_values_in_a_run(tmp_path, capsys):
    folder = shutil.copytree(STORED / "stopped-trader", tmp_path / "run")
    check(folder / "run.json", ["signal", folder, BARS, "--force"], capsys)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["finetune.json", "config.json", "tokenizer/config.json"])
def test_wrong_values_in_a_fine_tuning(tmp_path, capsys, name):
    folder = shutil.copytree(STORED / "tuned", tmp_path / "tuned")
    command = ["forecast", BARS, "--model", folder, "--lookback", 8, "--horizon", 1, "--paths", 2]
    command += ["--no-calibrate"]
    if name == "finetune.json":
        command = ["finetune", BARS, "--model", STORED / "untuned", *TUNE.split(), "--resume"]
        command += ["--out", folder]
    check(folder / name, command, capsys)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["walk-forward.json", "2020-02-06_seed0/result.json"])
def test_wrong_values_in_a_walk_forward(tmp_path, capsys, monkeypatch, name):
    monkeypatch.setattr("rmat_models.trader.report.write_report", lambda *_: None)  # it is slow
    command = ["walk-forward", BARS, "--out", tmp_path, *WALK.split()]
    check(tmp_path / name, command, capsys)
