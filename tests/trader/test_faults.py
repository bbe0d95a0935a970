import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

import rmat_cl as rc
from leaks import python_bytes
from rmat_models.runs.folder import RunFolder
from rmat_models.trader import Trader, train
from rmat_models.trader.learning.learner import Learner
from rmat_models.trader.run import CHECKPOINT, DESCRIPTION


@pytest.fixture(scope="module")
def unbroken(planted, brief, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(planted, folder, brief)
    return folder


def checkpoint(folder):
    return (folder / CHECKPOINT).read_bytes()


def at_step(step, action):
    return lambda done, total, status: action() if done == step else None


@pytest.mark.parametrize("step", [4, 6])  # at the end of a round, and inside one
def test_ctrl_c_saves_and_resuming_gives_the_same_bits(planted, brief, unbroken, tmp_path, step):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            train(planted, tmp_path, brief, progress=at_step(step, lambda: signal.raise_signal(signal.SIGINT)))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert f"stopped at step {step} of 12" in Trader.load(tmp_path).verdict
    train(planted, tmp_path, resume=True)
    assert checkpoint(tmp_path) == checkpoint(unbroken)


def test_a_full_disk_leaves_the_last_checkpoint(planted, brief, unbroken, tmp_path, monkeypatch):
    def no_space(descriptor):
        os.ftruncate(descriptor, 100)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space left"):
        train(planted, tmp_path, brief, progress=at_step(5, lambda: monkeypatch.setattr(os, "fsync", no_space)))
    monkeypatch.undo()
    assert len(Trader.load(tmp_path).losses) == 4
    train(planted, tmp_path, resume=True)
    assert checkpoint(tmp_path) == checkpoint(unbroken)


def test_divergence_names_its_step_and_keeps_the_last_good_checkpoint(planted, brief, tmp_path, monkeypatch):
    research = Learner.research

    def poisoned(learner, round_number):
        if round_number == 2:
            forecast = learner.agent.critic.forecast
            forecast.load_state_dict({"weight": np.full(forecast.weight.shape, 1e30), "bias": np.zeros(1)})
        research(learner, round_number)

    monkeypatch.setattr(Learner, "research", poisoned)
    with pytest.raises(FloatingPointError, match="diverged at step 9"):
        train(planted, tmp_path, brief)
    assert len(Trader.load(tmp_path).losses) == 8
    assert all(np.abs(value.numpy()).max() < 1e20 for value in rc.load(tmp_path / CHECKPOINT).values())


def test_nothing_is_overwritten_or_resumed_differently(planted, brief, unbroken, tmp_path):
    before = checkpoint(unbroken)
    with pytest.raises(FileExistsError, match="already holds a run"):
        train(planted, unbroken, brief)
    with pytest.raises(ValueError, match="started with seed = 0, not 1"):
        train(planted, unbroken, replace(brief, seed=1), resume=True)
    with pytest.raises(ValueError, match="other bars"):
        train(planted.iloc[5:], unbroken, brief, resume=True)
    assert checkpoint(unbroken) == before

    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="not empty"):
        train(planted, tmp_path, brief, resume=True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: run.update(format=6), "format 6"),
        (lambda run: run.pop("scaler"), "lacks 'scaler'"),
        (lambda run: run["settings"].update(window=10**9), "window must be from"),
        (lambda run: run["settings"].update(window=9), "checkpoint.safetensors cannot be used"),
        (lambda run: run["settings"].update(seed=7), "another run"),
        (lambda run: run["instrument"].update(slippage="1; }"), "slippage must be a whole number"),
        (lambda run: run["scaler"]["names"].pop(), "do not fit together"),
    ],
)
def test_a_damaged_description_is_refused(unbroken, tmp_path, damage, message):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    run = json.loads((folder / DESCRIPTION).read_text())
    del run["checksum"]
    damage(run)
    (folder / DESCRIPTION).write_text(json.dumps(run))
    with pytest.raises(ValueError, match=message):
        Trader.load(folder)


@pytest.mark.parametrize("name", [DESCRIPTION, CHECKPOINT])
def test_a_truncated_file_is_refused(unbroken, tmp_path, name):
    path = shutil.copytree(unbroken, tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match=name):
        Trader.load(path.parent)


@pytest.mark.slow
def test_killed_twenty_times_it_ends_with_the_same_bits(planted, tmp_path):
    planted.to_csv(tmp_path / "bars.csv")

    def command(out):
        settings = ["--set=window=8", "--set=passes=16", "--set=rounds=60", "--steps=240", "--encoder=linear"]
        return [sys.executable, "-m", "rmat_models.cli", "train", tmp_path / "bars.csv", "--out", out, *settings]

    subprocess.run(command(tmp_path / "whole"), check=True, capture_output=True)
    folder, steps = tmp_path / "killed", []

    def written():
        """When a round last ended. The checkpoint of step 0, which each start writes anew, does not count."""
        has_round = (folder / CHECKPOINT).exists() and RunFolder(folder).has_progress()
        return (folder / CHECKPOINT).stat().st_mtime_ns if has_round else None

    for delay in np.random.default_rng(0).uniform(0, 0.15, 20):
        before = written()
        with subprocess.Popen([*command(folder), "--resume"], stdout=subprocess.DEVNULL) as process:
            while written() == before and process.poll() is None:
                time.sleep(0.005)
            time.sleep(delay)
            process.kill()
        steps.append(len(Trader.load(folder).losses))
    assert steps == sorted(steps) and len(set(steps)) > 10
    subprocess.run([*command(folder), "--resume"], check=True, capture_output=True)
    assert checkpoint(folder) == checkpoint(tmp_path / "whole")
    assert {path.name for path in folder.iterdir()} == {DESCRIPTION, CHECKPOINT}


@pytest.mark.slow
def test_memory_stays_flat_over_twenty_thousand_steps(planted, small, tmp_path):
    marks = []

    def measure(done, total, status):
        if done in (4000, 20_000):
            marks.append((python_bytes(), rc.current_device().memory_stats().reserved))

    train(planted, tmp_path, replace(small, steps=20_000, rounds=20, batch=8), progress=measure)
    (host_early, device_early), (host_late, device_late) = marks
    assert host_late < host_early + 2**20
    assert device_late < device_early + 2**20
