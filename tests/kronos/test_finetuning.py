import errno
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import rmat_cl as rc
from rmat_models.bars import synthetic_bars
from rmat_models.forecasting.history import History
from rmat_models.kronos import Kronos, KronosPredictor, evaluate, finetune
from rmat_models.kronos.trainer import Trainer
from rmat_models.kronos.training_windows import TrainingWindows

QUICK = {"steps": 10, "batch_size": 4, "horizon": 16, "lookback": 24, "lr": 1e-3}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def unlike():
    """Bars with a strong zigzag, which the tiny model has never seen."""
    return synthetic_bars(400, seed=2, lags={1: -0.9})


@pytest.fixture(scope="module")
def tuned(predictor, unlike, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    return folder, finetune(predictor, unlike, folder, **QUICK)


def test_loss_and_gradients_are_those_of_upstreams_generation(tiny, upstream):
    fresh = KronosPredictor.from_pretrained(tiny)
    trainer = Trainer(fresh.tokenizer, fresh.model, horizon=8, lr=1e-3)
    loss = trainer.loss(rc.tensor(upstream["normalised"]), rc.tensor(upstream["stamps"]))
    loss.backward()
    assert loss.item() == pytest.approx(upstream["loss"].item(), rel=1e-5)
    parameters = dict(fresh.model.named_parameters())
    for name in [name for name in upstream if name.startswith("gradient.")]:
        found = parameters[name.removeprefix("gradient.")].grad.numpy()
        assert np.linalg.norm(found - upstream[name]) < 1e-4 * np.linalg.norm(upstream[name])
    assert all(parameter.grad is None for parameter in fresh.tokenizer.parameters())


def test_statistics_come_from_the_lookback_alone(bars):
    changed = bars.copy()
    changed.iloc[100:] *= 2
    first, second = (TrainingWindows([History.of(b)], 24, 16, 5).batch([100])[0][0] for b in (bars, changed))
    assert np.array_equal(first[:24], second[:24])
    assert np.allclose(first[:24].std(0), 1, atol=1e-5)
    assert np.all(second[24:, :4] == 5)


def test_one_moment_splits_all_series(bars):
    portfolio = [bars, bars[:200], bars[150:]]
    windows = TrainingWindows([History.of(series) for series in portfolio], 24, 16, 5)
    times = np.concatenate([series.index for series in portfolio])
    assert times[windows.training + 15].max() < times[windows.validation].min()
    for origins in windows.training, windows.validation:  # no window runs from one series into the next
        assert np.all(np.diff(times[np.add.outer(origins, np.arange(-24, 16))]) > np.timedelta64(0, "s"))


def test_a_series_that_is_only_held_out_is_pointed_out(bars):
    histories = [History.of(bars), History.of(bars[-40:])]
    with pytest.warns(match=r"Series 2 of 2 starts at .* too late to be trained on"):
        assert TrainingWindows(histories, 16, 4, 5).training.max() < len(bars)


def test_too_few_bars_are_refused_with_the_number_needed(predictor, bars, tmp_path):
    with pytest.raises(ValueError, match=r"at least 104 bars .* found 103"):
        finetune(predictor, bars[:103], tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()
    assert len(TrainingWindows([History.of(bars[:104])], 24, 16, 5).validation) == 1
    with pytest.raises(ValueError, match=r"65 bars together, not 60 \+ 16"):
        finetune(predictor, bars, tmp_path, **QUICK | {"lookback": 60})


def test_the_best_model_is_kept_with_its_last_date(predictor, tiny, unlike, tuned):
    folder, result = tuned
    assert result.losses[result.best_step] < result.losses[0] - 0.05
    loaded = KronosPredictor.from_pretrained(folder)
    windows = TrainingWindows([History.of(unlike)], 24, 16, 5)
    for given, step in (loaded, result.best_step), (predictor, 0):  # the caller's model is untouched
        loss = Trainer(given.tokenizer, given.model, 16, 1e-3).score(*windows.batch(windows.validation))
        assert loss == pytest.approx(result.losses[step], rel=1e-5)
    assert loaded.model.trained_until == unlike.index[-1]
    assert sorted(path.name for path in folder.iterdir()) == [
        "config.json",
        "finetune.json",
        "model.safetensors",
        "tokenizer",
    ]


@pytest.mark.parametrize("hours", [0, 3, -5, 26])
def test_no_bar_of_training_counts_as_unseen_on_another_clock(unlike, tuned, hours):
    loaded = KronosPredictor.from_pretrained(tuned[0])
    moved = unlike.shift(hours, freq="h")
    result = evaluate(loaded, moved, 1, 2, 8, start=moved.index[-6], stride=1)
    assert result.in_sample_windows == result.windows == 6
    assert result.trained_until == unlike.index[-1] + pd.Timedelta(hours=26 if hours else 0)
    history = History.of(moved)
    assert loaded.on_clock_of(history, loaded.fitted_until) >= loaded.fitted_until + pd.Timedelta(hours=hours)


def test_a_later_export_is_unseen_from_the_next_bar_on(unlike, tuned):
    later = pd.concat([unlike, unlike[-8:].shift(8, freq="h")])
    later.loc[unlike.index[-1], "high"] += 1  # it was still forming
    result = evaluate(KronosPredictor.from_pretrained(tuned[0]), later, 1, 2, 8, start=later.index[-8], stride=1)
    assert result.in_sample_windows == 0


def test_the_untuned_model_stays_if_training_hurts(predictor, unlike, tmp_path):
    assert finetune(predictor, unlike, tmp_path, **QUICK | {"steps": 2, "lr": 1.0}).best_step == 0
    kept = Kronos.from_pretrained(tmp_path)
    assert np.array_equal(kept.norm.weight.numpy(), predictor.model.norm.weight.numpy())
    assert kept.trained_until is None


def test_divergence_names_its_step_and_keeps_the_last_good_model(predictor, unlike, tmp_path):
    with pytest.raises(FloatingPointError, match="diverged at step 2;"):
        finetune(predictor, unlike, tmp_path, **QUICK | {"steps": 100, "lr": 1e30})
    assert np.array_equal(Kronos.from_pretrained(tmp_path).norm.weight.numpy(), predictor.model.norm.weight.numpy())
    assert np.isfinite(predictor.forecast(unlike, 8, paths=8).paths).all()


def test_no_earlier_run_is_overwritten(predictor, unlike, tuned):
    folder, result = tuned
    before = contents(folder)
    with pytest.raises(FileExistsError, match="--resume"):
        finetune(predictor, unlike, folder, **QUICK)
    with pytest.raises(FileExistsError, match="not empty"):
        finetune(predictor, unlike, folder / "tokenizer", **QUICK, resume=True)
    with pytest.raises(FileExistsError, match="is a file"):
        finetune(predictor, unlike, folder / "config.json", **QUICK)
    with pytest.raises(ValueError, match="began with steps 10, not 11"):
        finetune(predictor, unlike, folder, **QUICK | {"steps": 11}, resume=True)
    with pytest.raises(ValueError, match="began with bars"):
        finetune(predictor, unlike[1:], folder, **QUICK, resume=True)
    assert finetune(predictor, unlike, folder, **QUICK, resume=True) == result
    assert contents(folder) == before


def test_ctrl_c_saves_and_resuming_gives_the_same_bits(predictor, unlike, tuned, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with Ctrl-C ignored
    seen = []

    def press_ctrl_c(step, *_):
        seen.append(step)
        if step == 4 and seen.count(4) == 1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        finetune(predictor, unlike, tmp_path, **QUICK, progress=press_ctrl_c)
    stopped = len(seen)
    assert finetune(predictor, unlike, tmp_path, **QUICK, resume=True, progress=press_ctrl_c) == tuned[1]
    assert seen[stopped - 1 : stopped + 2] == [4, 4, 5]  # no step is lost or repeated
    assert contents(tmp_path) == contents(tuned[0])


@pytest.mark.slow_on_cpu
@pytest.mark.parametrize("writes", [5, 6, 7, 8, 9])
def test_a_full_disk_leaves_a_checkpoint_that_loads_and_resumes(
    predictor, unlike, tuned, tmp_path, monkeypatch, writes
):
    left = iter(range(writes))

    def fill_up(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(os, "fsync", fill_up)
        finetune(predictor, unlike, tmp_path, **QUICK)
    KronosPredictor.from_pretrained(tmp_path)
    finetune(predictor, unlike, tmp_path, **QUICK, resume=True)
    assert contents(tmp_path) == contents(tuned[0])


RUN_AND_REPORT = f"""
import sys
from rmat_models.bars import synthetic_bars
from rmat_models.kronos import KronosPredictor, finetune

predictor, bars = KronosPredictor.from_pretrained(sys.argv[1]), synthetic_bars(400, seed=2, lags={{1: -0.9}})
options = {QUICK | {"steps": 60}}
finetune(predictor, bars, sys.argv[2], **options, resume=True, progress=lambda *_: print(flush=True))
"""


@pytest.mark.slow
def test_twenty_kills_end_with_the_same_bits(tiny, tmp_path):
    command = [sys.executable, "-c", RUN_AND_REPORT, tiny]
    subprocess.run([*command, tmp_path / "whole"], check=True, stdout=subprocess.DEVNULL)
    random = np.random.default_rng(0)
    for _ in range(20):
        with subprocess.Popen([*command, tmp_path / "killed"], stdout=subprocess.PIPE) as process:
            for _ in range(random.integers(1, 8)):
                process.stdout.readline()
            time.sleep(random.uniform(0, 0.03))
            process.kill()
        KronosPredictor.from_pretrained(tmp_path / "killed")
    subprocess.run([*command, tmp_path / "killed"], check=True, stdout=subprocess.DEVNULL)
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")
