import errno
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import rmat_cl as rc
from rmat_models.bars import synthetic_bars
from rmat_models.cli import main
from rmat_models.forecasting.history import History
from rmat_models.kronos import KronosPredictor, KronosTokenizer, finetune
from rmat_models.kronos.trainer import TokenizerTrainer, Trainer
from rmat_models.kronos.training_windows import TrainingWindows

UNTUNED = Path(__file__).parent.parent / "runs/format-1/untuned"  # random weights, much to learn
QUICK = {"steps": 4, "batch_size": 4, "horizon": 16, "lookback": 24, "lr": 1e-2}
BOTH = QUICK | {"tokenizer_steps": 6, "tokenizer_lr": 1e-2}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def predictor():
    return KronosPredictor.from_pretrained(UNTUNED)


@pytest.fixture(scope="module")
def bars():
    return synthetic_bars(400, seed=2, lags={1: -0.9})


@pytest.fixture(scope="module")
def tuned(predictor, bars, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    return folder, finetune(predictor, bars, folder, **BOTH)


def test_loss_and_gradients_are_upstreams(tiny, upstream):
    tokenizer = KronosTokenizer.from_pretrained(tiny / "tokenizer")
    bars = rc.tensor(upstream["normalised"].reshape(2, -1, 6))
    _, quantiser_loss, codes, ids = tokenizer(bars)
    np.testing.assert_allclose(codes.numpy(), upstream["tokenizer.codes"], rtol=1e-6)
    np.testing.assert_equal(ids.numpy(), tokenizer.encode(bars).numpy())
    wanted = upstream["tokenizer.quantiser_loss"].item()
    assert quantiser_loss.item() == pytest.approx(wanted, abs=1e-6)

    loss = TokenizerTrainer(tokenizer, horizon=8, lr=1e-3).loss(bars, None)
    loss.backward()
    assert loss.item() == pytest.approx(upstream["tokenizer.loss"].item(), abs=1e-6)
    small = {name: x for name, x in tokenizer.named_parameters() if x.numel() < 2000}
    assert "post_quant_embed_pre.weight" in small
    for name, weight in small.items():
        wanted = upstream[f"tokenizer.gradient.{name}"]
        assert np.linalg.norm(weight.grad.numpy() - wanted) < 1e-4 * np.linalg.norm(wanted), name


def test_the_best_tokenizer_and_the_best_predictor_for_it_are_kept(predictor, bars, tuned):
    folder, result = tuned
    assert result.best_tokenizer_step > 0
    loaded = KronosPredictor.from_pretrained(folder)
    windows = TrainingWindows([History.of(bars)], 24, 16, 5)
    held_out = windows.batch(windows.validation)
    for given, step in (loaded, result.best_tokenizer_step), (predictor, 0):  # the caller's stays
        error = TokenizerTrainer(given.tokenizer, 16, 1e-3).score(*held_out)
        assert error == pytest.approx(result.tokenizer_losses[step], rel=1e-5)
    loss = Trainer(loaded.tokenizer, loaded.model, 16, 1e-3).score(*held_out)
    assert loss == pytest.approx(result.losses[result.best_step], rel=1e-5)
    assert not list(folder.glob("resume*"))
    assert finetune(predictor, bars, folder, **BOTH, resume=True) == result


def test_the_notes_tell_the_bars_that_gradients_saw_from_those_held_out(bars, tuned):
    notes = KronosPredictor.from_pretrained(tuned[0]).model.notes
    held_out = (400 - 24) // 5
    assert notes["fitted_until"] == str(bars.index[-held_out - 1])
    assert notes["trained_until"] == str(bars.index[-1])


def test_the_tuned_predictor_refuses_any_other_tokenizer(tuned, tmp_path):
    with pytest.raises(ValueError, match="tuned together with another tokenizer"):
        KronosPredictor.from_pretrained(tuned[0], UNTUNED / "tokenizer")
    loaded = KronosPredictor.from_pretrained(tuned[0])
    loaded.model.save_mql5(tmp_path)
    loaded.tokenizer.save_mql5(tmp_path / "tokenizer")
    assert KronosPredictor.from_pretrained(tmp_path).model.notes == loaded.model.notes


@pytest.mark.parametrize("hurts", [{"lr": 30.0}, {"tokenizer_lr": 30.0}])
def test_the_untuned_tokenizer_stays_if_either_stage_hurts(predictor, bars, tmp_path, hurts):
    assert finetune(predictor, bars, tmp_path, **BOTH | hurts).best_tokenizer_step == 0
    kept = KronosPredictor.from_pretrained(tmp_path).tokenizer
    assert kept.fingerprint() == predictor.tokenizer.fingerprint()


def test_divergence_leaves_the_untuned_pair(predictor, bars, tmp_path):
    with pytest.raises(FloatingPointError, match="tuning the tokenizer diverged"):
        finetune(predictor, bars, tmp_path, **BOTH | {"tokenizer_lr": 1e30})
    kept = KronosPredictor.from_pretrained(tmp_path)
    assert kept.model.fingerprint() == predictor.model.fingerprint()


@pytest.mark.parametrize("stop", [3, 6, 8])  # in the first stage, at its end, and in the second
def test_ctrl_c_saves_and_resuming_gives_the_same_bits(predictor, bars, tuned, tmp_path, stop):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    seen = []

    def press_ctrl_c(step, total, status):
        seen.append(step)
        if seen.count(stop) == 1 and step == stop:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        finetune(predictor, bars, tmp_path, **BOTH, progress=press_ctrl_c)
    KronosPredictor.from_pretrained(tmp_path)
    finetune(predictor, bars, tmp_path, **BOTH, resume=True, progress=press_ctrl_c)
    assert seen == sorted(seen) and seen[-1] == 10
    assert contents(tmp_path) == contents(tuned[0])


@pytest.mark.slow
def test_a_full_disk_at_any_write_never_leaves_a_wrong_pair(predictor, bars, tuned, tmp_path, monkeypatch):
    pairs = [predictor, KronosPredictor.from_pretrained(tuned[0])]
    untuned_model = predictor.model.fingerprint()
    for writes in range(5, 100):
        left = iter(range(writes))

        def fill_up(_, left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        folder = tmp_path / str(writes)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fill_up)
            try:
                finetune(predictor, bars, folder, **BOTH)
                break
            except OSError as error:
                assert error.errno == errno.ENOSPC
        try:
            kept = KronosPredictor.from_pretrained(folder)
            fitting = pairs[kept.model.fingerprint() != untuned_model].tokenizer
            assert kept.tokenizer.fingerprint() == fitting.fingerprint()
        except ValueError as error:
            assert "--resume" in str(error)
        finetune(predictor, bars, folder, **BOTH, resume=True)
        assert contents(folder) == contents(tuned[0])
    assert writes > 20


def test_the_command_shows_both_stages(bars, tmp_path, capsys):
    bars.to_csv(tmp_path / "bars.csv")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in BOTH.items()]
    paths = [str(tmp_path / "bars.csv"), "--model", str(UNTUNED), "--out", str(tmp_path / "tuned")]
    assert main(["finetune", *paths, *options]) == 0
    output = capsys.readouterr().out
    assert "tokenizer's held-out error" in output
    assert output.count("kept") == 2
