"""What was stored after release 0.1.0 still opens and resumes. Never make the files in later-formats/ anew.

They were made with the calls that these tests repeat, and expected.json has what those gave then:

    stopped-trader-3     Ctrl-C at step 14 of 20, on the bars beside it, where the narrowest of three bars goes on
    walk-forward-2       one of two pieces done, on the bars of format-1/; its checkpoint is left out
    stopped-finetune-2   Ctrl-C at step 8 of 14, the first four of which tuned the tokenizer
    record-1.json        a forecast record of format-1/untuned
    tuning-1.json        every choice that the tuner could make
    nested.safetensors   a model, its optimiser and its schedule after one step
"""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.launch.tuning.stored import read_choices
from rmat_models import trader
from rmat_models.bars import read_bars
from rmat_models.kronos import KronosPredictor, finetune

STORED = Path(__file__).parent / "later-formats"
FORMAT_1 = STORED.with_name("format-1")
EXPECTED = json.loads((STORED / "expected.json").read_text())


def steps_into(seen):
    return lambda done, total, status: seen.append(done)


def test_a_stopped_trader_decides_as_it_did_and_resumes(copy):
    folder, bars, expected = copy("stopped-trader-3"), read_bars(STORED / "bars.csv.gz"), EXPECTED["trader"]
    result = trader.backtest(trader.Trader.load(folder), bars)
    assert result.inputs["feature"][0] == expected["input"]
    assert result.decisions["lots"].tolist()[:24] == pytest.approx(expected["lots"], abs=0.011)
    seen = []
    run = trader.train(bars, folder, resume=True, progress=steps_into(seen))
    assert seen == list(range(15, 21))
    np.testing.assert_allclose(run.losses[14:], expected["losses"], rtol=1e-3, atol=1e-6)


def test_a_walk_forward_keeps_its_finished_piece_and_does_the_other(bars, copy):
    settings = trader.Settings(encoder="linear", window=2, steps=6, rounds=2, passes=4, batch=8)
    study = trader.WalkForward(bars, copy("walk-forward-2"), settings, train_months=1, test_months=1, seeds=1)
    seen = []
    result = study.run(steps_into(seen))
    assert seen == list(range(7, 13))
    kept = json.loads((STORED / "walk-forward-2/2020-02-06_seed0/result.json").read_text())
    for name, returns in kept["returns"].items():
        assert result.returns[name, 0].tolist()[: len(returns)] == returns


def test_a_stopped_fine_tuning_resumes_with_its_tuned_tokenizer(bars, copy):
    predictor = KronosPredictor.from_pretrained(FORMAT_1 / "untuned")
    settings = {"steps": 10, "tokenizer_steps": 4, "batch_size": 4, "horizon": 16, "lookback": 24, "lr": 1e-2}
    seen = []
    run = finetune(
        predictor, bars[:200], copy("stopped-finetune-2"), **settings, resume=True, progress=steps_into(seen)
    )
    assert seen[0] == 8
    for name, losses in EXPECTED["finetune"].items():
        assert getattr(run, name) == pytest.approx({int(step): loss for step, loss in losses.items()}, rel=1e-4)


def test_a_forecast_record_gives_the_bands_that_it_gave(bars):
    predictor = KronosPredictor.from_pretrained(FORMAT_1 / "untuned")
    forecast = predictor.forecast(bars[:400], horizon=2, lookback=24, paths=4, seed=0, record=STORED / "record-1.json")
    assert forecast.bands == EXPECTED["record"]["bands"]
    np.testing.assert_allclose(forecast.quantiles([0.1, 0.9]), EXPECTED["record"]["quantiles"], rtol=1e-5)


def test_a_tuning_file_keeps_every_choice():
    path = STORED / "tuning-1.json"
    for stored in json.loads(path.read_text())["devices"]:
        kind = {"is_cpu": stored["kernels"] == "cpu", "has_ptx": stored["kernels"] == "nvidia"}
        choices = read_choices(path, SimpleNamespace(**stored, **kind), "")
        assert json.loads(json.dumps(choices)) == stored["choices"]


def test_training_goes_on_from_a_nested_checkpoint():
    model = nn.Linear(2, 1)
    adam = optim.Adam(model.parameters())
    schedule = optim.lr_scheduler.StepLR(adam, 2, 0.5)
    checkpoint = rc.load(STORED / "nested.safetensors")
    assert checkpoint["notes"] == {1: ("a", None), "list": [2.5, True]}
    for name, part in {"model": model, "adam": adam, "schedule": schedule}.items():
        part.load_state_dict(checkpoint[name])
    for _ in range(2):
        adam.zero_grad()
        model(rc.ones(1, 2)).square().sum().backward()
        adam.step()
        schedule.step()
    np.testing.assert_allclose(model.weight.numpy(), EXPECTED["nested"], rtol=1e-5)
