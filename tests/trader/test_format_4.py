"""A run of format 4 and a walk-forward of format 3 still open and resume. Never make format-4/ anew.

Its bars return to yesterday's close, and from the 1,700th on their prices are 0.7 higher, which raises the default
costs. The folders were made with the calls that these tests repeat, and expected.json has what those gave then:

    stopped        Ctrl-C at step 14 of 20
    walk-forward   one of two pieces done; its checkpoint is left out
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from rmat_models.bars import read_bars
from rmat_models.trader import Settings, Trader, WalkForward, backtest, train

STORED = Path(__file__).parent / "format-4"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(scope="module")
def bars():
    return read_bars(STORED / "bars.csv.gz")


def test_a_run_decides_and_pays_as_it_did(bars):
    result = backtest(Trader.load(STORED / "stopped"), bars, start=bars.index[1900])
    assert result.inputs["feature"][0] == EXPECTED["input"]
    assert result.decisions["lots"].tolist()[:24] == pytest.approx(EXPECTED["lots"], abs=0.011)
    assert result.summary["costs"] == pytest.approx(EXPECTED["costs"], rel=0.02)  # fixed ones are a fifth less


@pytest.mark.slow
def test_a_stopped_run_resumes(bars, tmp_path):
    folder = shutil.copytree(STORED / "stopped", tmp_path / "run")
    steps = []
    run = train(bars, folder, resume=True, progress=lambda done, *_: steps.append(done))
    assert steps == list(range(15, 21))
    np.testing.assert_allclose(run.losses[14:], EXPECTED["losses"], rtol=1e-3)


@pytest.mark.slow
def test_a_walk_forward_keeps_its_finished_piece_and_does_the_other(bars, tmp_path):
    folder = shutil.copytree(STORED / "walk-forward", tmp_path / "study")
    settings = Settings(symbol="EURUSD", encoder="linear", window=48, steps=6, batch=32, rounds=2, passes=4)
    study = WalkForward(bars[:1300], folder, settings, train_months=1, test_months=1, seeds=1)
    steps = []
    result = study.run(lambda done, *_: steps.append(done))
    assert steps == list(range(7, 13))
    kept = json.loads((STORED / "walk-forward/2020-02-06_seed0/result.json").read_text())
    for name, returns in kept["returns"].items():
        assert result.returns[name, 0].tolist()[: len(returns)] == returns
