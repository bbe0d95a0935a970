"""What release 0.1.0 stored still opens and resumes. Never make the folders in format-1/ anew.

They were made from the synthetic bars beside them, with the calls that these tests repeat:

    stopped-trader     Ctrl-C at step 4 of 6; expected.json has the losses of the unbroken run
    walk-forward       one of two pieces done; its checkpoint, which is never read again, is left out
    untuned            a tiny Kronos with random weights
    tuned              its finished fine-tuning
    stopped-finetune   the same, after Ctrl-C at step 4 of 10
    state-dicts        a model, its optimiser and its schedule after three steps
"""

import json
from pathlib import Path

import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_models import trader
from rmat_models.bars import BarsWarning
from rmat_models.cli import main
from rmat_models.kronos import KronosPredictor, finetune

STORED = Path(__file__).parent / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
TUNING = {"steps": 10, "batch_size": 4, "horizon": 16, "lookback": 24, "lr": 1e-2}


def steps_into(seen):
    return lambda done, total, status: seen.append(done)


def tuned_losses():
    losses = json.loads((STORED / "tuned/finetune.json").read_text())["losses"]
    return {int(step): loss for step, loss in losses.items()}


def test_a_stopped_trader_opens_and_resumes(bars, copy):
    folder = copy("stopped-trader")
    assert "stopped at step 4 of 6" in trader.Trader.load(folder).verdict
    seen = []
    run = trader.train(bars, folder, resume=True, progress=steps_into(seen))
    assert seen == [5, 6]
    # The steps that were left learn under today's rules of trading, and all rounds that count are judged by them.
    np.testing.assert_allclose(run.losses[:4], EXPECTED["trader"]["losses"][:4], rtol=1e-3, atol=1e-6)
    assert not run.needs_judging and run.validation["timing"].notna().all()


def test_a_walk_forward_keeps_its_finished_piece_and_does_the_other(bars, copy):
    folder = copy("walk-forward")
    settings = trader.Settings(encoder="linear", window=2, steps=6, rounds=2, passes=4, batch=8)
    study = trader.WalkForward(bars, folder, settings, train_months=1, test_months=1, seeds=1)
    seen = []
    result = study.run(steps_into(seen))
    assert seen == [7, 8, 9, 10, 11, 12]
    assert len(result.returns) == EXPECTED["walk_forward"]["bars"]
    assert "1 of 2 pieces" in result.summary["verdict"] and not result.summary["edge"]
    kept = json.loads((STORED / "walk-forward/2020-02-06_seed0/result.json").read_text())
    for name, returns in kept["returns"].items():
        assert result.returns[name, 0].tolist()[: len(returns)] == returns


def test_a_stopped_fine_tuning_resumes(bars, copy):
    folder = copy("stopped-finetune")
    predictor = KronosPredictor.from_pretrained(STORED / "untuned")
    seen = []
    run = finetune(predictor, bars[:200], folder, **TUNING, resume=True, progress=steps_into(seen))
    assert seen[0] == 4
    assert run.losses == pytest.approx(tuned_losses(), rel=1e-4)
    found, wanted = (rc.load_arrays(at / "model.safetensors") for at in (folder, STORED / "tuned"))
    np.testing.assert_allclose(found["head.proj_s1.weight"], wanted["head.proj_s1.weight"], atol=1e-4)


def test_a_finished_fine_tuning_opens_with_its_notes_and_losses(bars, copy):
    folder = copy("tuned")
    tuned = KronosPredictor.from_pretrained(folder)
    assert tuned.model.trained_until == bars.index[199]
    stored = rc.load_arrays(folder / "model.safetensors")
    np.testing.assert_equal({name: x.numpy() for name, x in tuned.model.state_dict().items()}, stored)
    predictor = KronosPredictor.from_pretrained(STORED / "untuned")
    assert finetune(predictor, bars[:200], folder, **TUNING, resume=True).losses == tuned_losses()


def test_new_fine_tuning_leaves_filler_bars_out_but_a_stored_one_keeps_its_rows(bars, copy):
    filled = bars[:200].copy()
    filled.iloc[50:60, :4] = filled["close"].iloc[49]
    filled.iloc[50:60, 4] = 0
    folder = copy("stopped-finetune")
    record = json.loads((folder / "finetune.json").read_text())
    record["settings"]["bars"] = "1c9bc2fba40325bb"  # as 0.1.0 stored it for those rows
    (folder / "finetune.json").write_text(json.dumps(record))
    predictor = KronosPredictor.from_pretrained(STORED / "untuned")
    assert len(finetune(predictor, filled, folder, **TUNING, resume=True).losses) == 11
    filled.to_csv(file := folder.with_name("filled.csv"))
    options = [f"--{name.replace('_', '-')}={value}" for name, value in TUNING.items()]
    paths = [str(file), f"--model={STORED / 'untuned'}", f"--out={folder}"]
    assert main(["finetune", *paths, *options, "--resume"]) == 0

    with pytest.warns(BarsWarning):
        new = finetune(predictor, filled, folder.with_name("new"), **TUNING)
    without = filled.drop(filled.index[50:60])
    assert new == finetune(predictor, without, folder.with_name("without"), **TUNING)


def test_training_goes_on_from_state_dicts():
    model = nn.Linear(2, 1)
    adam = optim.AdamW(model.parameters(), lr=0.05)
    phases = [optim.lr_scheduler.LinearLR(adam, 0.1, 1.0, 2), optim.lr_scheduler.CosineAnnealingLR(adam, 9)]
    schedule = optim.lr_scheduler.SequentialLR(adam, phases, [2])
    for name, part in {"model": model, "adam": adam, "schedule": schedule}.items():
        part.load_state_dict(rc.load(STORED / f"state-dicts/{name}.safetensors"))
    for _ in range(3):
        adam.zero_grad()
        model(rc.ones(1, 2)).square().sum().backward()
        adam.step()
        schedule.step()
    np.testing.assert_allclose(model.weight.numpy(), [[0.6878717, -0.2700901]], rtol=1e-5)  # as under 0.1.0
