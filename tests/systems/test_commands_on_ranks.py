"""The commands under `mpiexec`, on two real ranks of this machine, against a single process."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import rmat_cl as rc
from reference import assert_close
from rmat_models.bars import synthetic_bars
from rmat_models.cli import main

pytestmark = pytest.mark.slow_on_cpu

TINY = Path(__file__).parent.parent / "kronos" / "fixtures" / "tiny"
KRONOS = ["--model", TINY / "model", "--tokenizer", TINY / "tokenizer", "--lookback", 24, "--horizon", 3]
TRADER = ["--encoder", "linear", "--set", "window=8", "--set", "passes=16"]


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    path = tmp_path_factory.mktemp("bars") / "SYNTH.csv"
    synthetic_bars(3000, lags={1: 0.3}).to_csv(path)
    return path


@pytest.fixture
def single(capsys):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def start(mpiexec, tmp_path):
    """Start a command on two ranks, which keep their pieces in tmp_path / "pieces"."""
    code = (
        "import sys, pathlib; from rmat_models import cli; from rmat_models.runs import pieces; "
        f"pieces.pieces_folder = lambda: pathlib.Path({str(tmp_path / 'pieces')!r}); sys.exit(cli.main())"
    )
    jobs = []

    def run(*arguments):
        command = [*mpiexec(2), "-c", code, *map(str, arguments)]
        jobs.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return jobs[-1]

    yield run
    for job in jobs:
        job.terminate()
        job.communicate()


@pytest.fixture
def double(start):
    def run(*arguments):
        job = start(*arguments)
        output, errors = job.communicate(timeout=300)
        assert job.returncode == 0, errors
        return output

    return run


def wait_until(condition, job):
    while not condition():
        assert job.poll() is None, job.communicate()
        time.sleep(0.01)


def kill_rank_one(job):
    children = psutil.Process(job.pid).children(recursive=True)
    ranks = [child for child in children if "python" in child.name().lower() and "PMI_RANK" in child.environ()]
    next(rank for rank in ranks if rank.environ()["PMI_RANK"] == "1").kill()
    job.communicate(timeout=60)
    assert job.returncode != 0
    assert not psutil.wait_procs(ranks, timeout=60)[1]


def assert_same_files(first, second):
    ours, theirs = rc.load_arrays(first), rc.load_arrays(second)
    np.testing.assert_equal(ours, theirs)


def test_evaluation_in_pieces_that_do_not_divide_evenly(single, double, bars, tmp_path):
    command = ["evaluate", bars, *KRONOS, "--paths", 2, "--stride", 20, "--json"]
    expected = single(*command)
    assert 2 * 64 < json.loads(expected)["SYNTH"]["windows"] <= 3 * 64
    assert double(*command) == expected
    assert not list((tmp_path / "pieces").iterdir())


def test_forecasts_of_many_files(single, double, tmp_path):
    files = [tmp_path / f"S{number}.csv" for number in range(19)]
    for number, file in enumerate(files):  # some are too short to calibrate, and one for the lookback
        synthetic_bars(20 + 9 * number, seed=number).to_csv(file)
    command = ["forecast", *files, *KRONOS, "--paths", 2, "--windows", 16]
    outputs = [
        run(*command, "--out", tmp_path / f"{name}.csv", "--paths-out", tmp_path / f"{name}-paths.csv")
        for name, run in {"one": single, "two": double}.items()
    ]
    assert outputs[0] == outputs[1]
    assert "on 16 earlier windows" in outputs[0]
    for ending in (".csv", "-paths.csv"):
        assert (tmp_path / f"one{ending}").read_bytes() == (tmp_path / f"two{ending}").read_bytes()


def test_walk_forward_over_three_seeds(single, double, bars, tmp_path):
    command = ["walk-forward", bars, *TRADER, "--steps", 4, "--train-months", 3, "--seeds", 3, "--json", "--out"]
    assert double(*command, tmp_path / "two") == single(*command, tmp_path / "one")
    assert (tmp_path / "two" / "report.html").exists()


@pytest.mark.parametrize("batch", [32, 24])
def test_the_trader_learns_as_in_one_process(single, double, bars, batch, tmp_path):
    command = ["train", bars, *TRADER, "--steps", 6, "--set", "rounds=2", "--set", f"batch={batch}", "--out"]
    single(*command, tmp_path / "one")
    assert double(*command, tmp_path / "two").count("Trained on") == 1
    one, two = (rc.load_arrays(tmp_path / name / "checkpoint.safetensors") for name in ("one", "two"))
    assert_close(two["history.losses"], one["history.losses"], 1e-4)
    moments = [name for name in one if name.endswith("exp_avg")]
    assert_close(*(np.concatenate([run[name].ravel() for name in moments]) for run in (two, one)), 1e-4)


def test_fine_tuning_learns_as_in_one_process(single, double, bars, tmp_path):
    command = ["finetune", bars, *KRONOS, "--end", "2020-01-20", "--steps", 4, "--batch-size", 5, "--lr", 1e-3, "--out"]
    single(*command, tmp_path / "one")
    double(*command, tmp_path / "two")
    one, two = (json.loads((tmp_path / name / "finetune.json").read_text())["losses"] for name in ("one", "two"))
    assert one["4"] != one["0"]
    assert_close(*([run[step] - run["0"] for step in one] for run in (two, one)), 1e-3)


def test_a_mistake_is_reported_and_ends_the_job(start, tmp_path):
    job = start("train", tmp_path / "missing.csv", "--out", tmp_path / "run")
    errors = job.communicate(timeout=120)[1]
    assert job.returncode == 1
    assert "missing.csv" in errors.splitlines()[0]
    assert "Traceback" not in errors


def test_other_commands_run_on_rank_zero_alone(double):
    assert double("devices").count("* ") == 1


def test_a_launch_without_the_extra_is_refused(bars, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert main(["train", str(bars), "--out", str(tmp_path / "run")]) == 1
    assert "pip install mpi4py" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_killed_evaluation_repeats_only_the_rest(single, start, bars, tmp_path):
    command = ["evaluate", bars, *KRONOS, "--paths", 2, "--stride", 1, "--json"]
    expected = single(*command)
    job = start(*command)
    wait_until(lambda: len(list(tmp_path.glob("pieces/*/1-*"))) >= 4, job)
    kill_rank_one(job)

    damaged, doctored, *_ = sorted(tmp_path.glob("pieces/*/1-*"))
    damaged.write_bytes(b"half")
    kept = doctored.read_bytes()
    rc.save({name: values + 1 for name, values in rc.load_arrays(doctored).items()}, doctored)
    copies = {path: path.read_bytes() for path in tmp_path.glob("pieces/*/1-*")} | {doctored: kept}
    job = start(*command)
    assert job.communicate(timeout=300)[0] != expected, "a kept piece was not used"
    assert job.returncode == 0

    damaged.parent.mkdir()
    for path, content in copies.items():
        path.write_bytes(content)
    assert start(*command).communicate(timeout=300)[0] == expected


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["kill", "interrupt"])
@pytest.mark.parametrize("name", ["train", "finetune"])
def test_stopped_training_resumes_to_the_same_bits(name, stop, start, double, bars, tmp_path):
    options, progress, result = {
        "train": ([*TRADER, "--steps", 600], "checkpoint.safetensors", "checkpoint.safetensors"),
        "finetune": ([*KRONOS, "--steps", 100, "--batch-size", 5], "resume.safetensors", "model.safetensors"),
    }[name]
    double(name, bars, *options, "--out", tmp_path / "whole")

    command = [name, bars, *options, "--out", tmp_path / "stopped"]
    job, saved, times = start(*command), tmp_path / "stopped" / progress, set()
    wait_until(lambda: saved.exists() and (times.add(saved.stat().st_mtime_ns) or len(times) > 1), job)
    if stop == "kill":
        kill_rank_one(job)
    else:
        job.send_signal(signal.SIGINT)
        assert "--resume" in job.communicate(timeout=60)[1]
    double(*command, "--resume")
    assert_same_files(tmp_path / "whole" / result, tmp_path / "stopped" / result)


@pytest.mark.slow
def test_a_killed_walk_forward_completes_with_the_same_result(single, start, double, bars, tmp_path):
    command = ["walk-forward", bars, *TRADER, "--steps", 100, "--train-months", 3, "--seeds", 5, "--json", "--out"]
    job = start(*command, tmp_path / "two")
    wait_until(lambda: list(tmp_path.glob("two/*/result.json")), job)
    kill_rank_one(job)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("two/*/result.json")}
    assert double(*command, tmp_path / "two") == single(*command, tmp_path / "one")
    assert {path: path.stat().st_mtime_ns for path in finished} == finished


def test_ranks_share_one_lock_which_refuses_a_second_job_and_ends_with_a_kill(start, bars, tmp_path, capsys):
    command = ["train", bars, *TRADER, "--out", tmp_path / "run"]
    job = start(*command, "--steps", 1_000_000, "--set", "rounds=1")
    wait_until((tmp_path / "run" / "checkpoint.safetensors").exists, job)
    second = [*map(str, command), "--steps", "2"]
    assert main(second) == 1
    assert "still running" in capsys.readouterr().err
    kill_rank_one(job)
    assert main(second) == 0


def test_the_tokenizer_is_tuned_on_two_ranks_as_in_one_process(single, double, bars, tmp_path):
    command = ["finetune", bars, *KRONOS, "--end", "2020-01-20", "--steps", 1]
    command += ["--tokenizer-steps", 2, "--batch-size", 6, "--out"]
    single(*command, tmp_path / "one")
    double(*command, tmp_path / "two")
    one, two = (
        json.loads((tmp_path / name / "finetune.json").read_text())["tokenizer_losses"] for name in ("one", "two")
    )
    assert one["2"] != one["0"]
    # Not to rounding: the codebook's entropy is that of each rank's own windows.
    assert_close(*([run[step] - run["0"] for step in one] for run in (two, one)), 0.1)
