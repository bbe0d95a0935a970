"""The lock, checksums and fingerprints, on each kind of job."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import rmat_cl as rc
from rmat_cl.launch.tuning import choices_of, following
from rmat_cl.launch.tuning.candidates import CANDIDATES
from rmat_models import trader
from rmat_models.bars import read_bars
from rmat_models.kronos import Kronos, KronosPredictor, finetune

STORED = Path(__file__).parent / "format-1"
SETTINGS = trader.Settings(encoder="linear", window=2, steps=6, rounds=2, passes=4, batch=8)


@pytest.fixture(scope="module")
def bars():
    return read_bars(STORED / "bars.csv")


@pytest.fixture(scope="module")
def predictor():
    return KronosPredictor.from_pretrained(STORED / "untuned")


def quiet(*_):
    pass


def walk(bars, folder, settings=SETTINGS, **options):
    return trader.WalkForward(bars, folder, settings, train_months=1, test_months=1, seeds=1, **options)


def tune(predictor, bars, folder, **options):
    quick = {"steps": 10, "batch_size": 4, "horizon": 16, "lookback": 24, "lr": 1e-2}
    return finetune(predictor, bars[:200], folder, **quick | options)


@pytest.fixture(params=["train", pytest.param("walk-forward", marks=pytest.mark.slow_on_cpu), "finetune"])
def job(request, bars, predictor):
    """Runs a job of each kind in a folder, or goes on with it."""

    def run(folder, batch=8, progress=quiet):
        settings = replace(SETTINGS, batch=batch)
        if request.param == "train":
            trader.train(bars, folder, settings, resume=True, progress=progress)
        elif request.param == "walk-forward":
            walk(bars, folder, settings).run(progress)
        else:
            tune(predictor, bars, folder, batch_size=batch, resume=True, progress=progress)

    return run


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_second_job_is_refused_while_the_first_runs(job, tmp_path):
    refusals = []

    def intrude(done, total, status):
        if done in (1, 5):  # before the first checkpoint, and after it
            for batch in (8, 16):
                with pytest.raises(FileExistsError, match="still running") as error:
                    job(tmp_path / "shared", batch)
                refusals.append(error)

    job(tmp_path / "shared", progress=intrude)
    job(tmp_path / "alone")
    assert len(refusals) >= 4
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")
    assert not list(tmp_path.rglob(".*"))


HOLD_THE_FOLDER = """
import sys
from rmat_models.runs.folder import RunDescription, RunFolder

class Job(RunDescription):
    FILE = "run.json"

with RunFolder(sys.argv[1]).open(Job(), resume=False):
    print(flush=True)
    sys.stdin.read()
"""


def test_the_lock_holds_between_processes_and_ends_with_a_kill(bars, tmp_path):
    command = [sys.executable, "-c", HOLD_THE_FOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        with pytest.raises(FileExistsError, match="still running"):
            trader.train(bars, tmp_path, SETTINGS)
        holder.kill()
    assert len(trader.train(bars, tmp_path, SETTINGS).losses) == 6


def fail_at(step):
    def progress(done, total, status):
        if done == step:
            raise MemoryError

    return progress


def test_a_job_that_saved_no_step_leaves_its_folder_to_another(job, tmp_path):
    with pytest.raises(MemoryError):
        job(tmp_path / "failed", batch=16, progress=fail_at(1))
    job(tmp_path / "failed")
    job(tmp_path / "clean")
    assert contents(tmp_path / "failed") == contents(tmp_path / "clean")


def test_a_job_that_saved_a_step_keeps_its_folder(job, tmp_path):
    with pytest.raises(MemoryError):
        job(tmp_path, batch=16, progress=fail_at(4))
    before = contents(tmp_path)
    with pytest.raises((ValueError, FileExistsError), match=r"batch|other settings"):
        job(tmp_path)
    assert contents(tmp_path) == before


def zero_the_middle(path):
    content = bytearray(path.read_bytes())
    middle = len(content) * 3 // 4
    content[middle : middle + 64] = bytes(len(content[middle : middle + 64]))
    path.write_bytes(content)


def test_zeros_in_a_checkpoint_are_refused(bars, predictor, tmp_path):
    trader.train(bars, tmp_path / "run", SETTINGS)
    zero_the_middle(tmp_path / "run/checkpoint.safetensors")
    with pytest.raises(ValueError, match=r"checkpoint\.safetensors is damaged"):
        trader.Trader.load(tmp_path / "run")

    predictor.model.save_pretrained(tmp_path / "hub")
    predictor.model.save_mql5(tmp_path / "mql5")
    for path in (tmp_path / "hub/model.safetensors", tmp_path / "mql5/norm_weight.bin"):
        Kronos.from_pretrained(path.parent)
        zero_the_middle(path)
        with pytest.raises(ValueError, match="checksum"):
            Kronos.from_pretrained(path.parent)


def test_a_changed_number_in_a_description_is_refused_unless_it_is_meant(bars, tmp_path):
    trader.train(bars, tmp_path, SETTINGS)
    run = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(run, indent=8, sort_keys=True))
    trader.Trader.load(tmp_path)
    run["instrument"]["slippage"] = 77
    (tmp_path / "run.json").write_text(json.dumps(run))
    with pytest.raises(ValueError, match=r"run\.json cannot be used: .* checksum"):
        trader.Trader.load(tmp_path)
    del run["checksum"]
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert trader.Trader.load(tmp_path).instrument.slippage == 77


def test_a_changed_date_in_a_checkpoints_notes_is_refused(bars, predictor, tmp_path):
    tune(predictor, bars, tmp_path)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"2020-', '"2010-'))
    with pytest.raises(ValueError, match="checksum"):
        Kronos.from_pretrained(tmp_path)


def test_fine_tuning_does_not_resume_on_bars_of_another_year(bars, predictor, tmp_path):
    tune(predictor, bars, tmp_path)
    earlier = bars.set_axis(bars.index - pd.DateOffset(years=28))  # with the same calendar
    with pytest.raises(ValueError, match="began with times"):
        tune(predictor, earlier, tmp_path, resume=True)


@pytest.mark.parametrize("stored_by", ["this release", "0.1.0"])
def test_a_walk_forward_is_not_reused_for_shifted_times(bars, tmp_path, stored_by):
    if stored_by == "0.1.0":
        shutil.copytree(STORED / "walk-forward", tmp_path, dirs_exist_ok=True)
    else:
        walk(bars, tmp_path).run()
    with pytest.raises(FileExistsError, match="other times"):
        walk(bars.set_axis(bars.index + pd.Timedelta(hours=2)), tmp_path).run()


def test_a_walk_forward_is_not_reused_for_other_features_or_another_encoder(bars, tmp_path):
    def own(lag, width):
        def features(bars):
            return bars[["close"]].diff(lag)

        def encoder(window, count):
            layers = rc.nn.Linear(window * count, width), rc.nn.Linear(width, 256)
            return rc.nn.Sequential(rc.nn.Flatten(), *layers)

        return walk(bars, tmp_path, features=features, encoder=encoder)

    first = own(lag=1, width=4).run()
    assert own(lag=1, width=4).run().summary == first.summary
    for changed in (own(lag=2, width=4), own(lag=1, width=8)):
        with pytest.raises(FileExistsError, match="other code"):
            changed.run()


@pytest.mark.slow_on_cpu
@pytest.mark.parametrize("began_tuned", [False, True])
def test_a_job_resumes_with_the_tuning_that_it_began_with(job, tmp_path, began_tuned):
    device = rc.current_device()
    tuned = {"gpu_gemm.small": CANDIDATES["gpu_gemm.small"][0]}  # a CPU follows it without compiling anything
    first, later = (tuned, {}) if began_tuned else ({}, tuned)
    seen = []
    with following(device, first):
        job(tmp_path / "unbroken")
        with pytest.raises(MemoryError):
            job(tmp_path / "broken", progress=fail_at(4))
    with following(device, later):
        job(tmp_path / "broken", progress=lambda *_: seen.append(choices_of(device)))
        assert choices_of(device) == later
    assert seen and all(choices == first for choices in seen)
    assert contents(tmp_path / "broken") == contents(tmp_path / "unbroken")
    assert (tmp_path / "broken" / "tuning.json").exists() == began_tuned
