"""Another release of a library, or another processor, changes the last bits of a job's inputs. It still goes on."""

from pathlib import Path

import numpy as np
import pytest
import talib

from rmat_models import trader
from rmat_models.kronos import KronosPredictor, finetune
from rmat_models.runs.fingerprint import Sketch

SETTINGS = trader.Settings(encoder="linear", window=2, steps=6, rounds=2, passes=4, batch=8)


def moves(noise=0.0, changed=()):
    def features(bars):
        move = bars["close"].diff()
        move *= 1 + noise * np.sin(np.arange(len(bars))) + bars.index.isin(changed)
        return move.to_frame()

    return features


def stop_at(step):
    def progress(done, *_):
        if done == step:
            raise KeyboardInterrupt

    return progress


def test_a_sketch_forgives_float32s_rounding_but_not_one_changed_value(rng):
    table = rng.standard_normal((100_000, 3)) * [1e-9, 1, 1e9]
    table[:5] = np.nan
    sketch = Sketch.of([7], [table])
    assert sketch.matches(Sketch.of([7], [table.astype(np.float32)]))
    changed = [table.copy() for _ in range(3)]
    for column, each in enumerate(changed):
        each[500 + column, column] += np.nanstd(table[:, column]) / 1000
    for other in (*changed, table * 1.001, table[::-1], np.roll(table, 1, axis=0), table[:, :2]):
        assert not sketch.matches(Sketch.of([7], [other]))
    assert not sketch.matches(Sketch.of([8], [table]))


def test_a_stopped_run_resumes_with_features_that_are_rounded_otherwise(bars, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        trader.train(bars, tmp_path, SETTINGS, features=moves(), progress=stop_at(4))
    with pytest.raises(ValueError, match="other bars, trades, features"):
        trader.train(bars, tmp_path, features=moves(changed=bars.index[[-30]]), resume=True)
    assert not trader.train(bars, tmp_path, features=moves(noise=1e-7), resume=True).unfinished


def test_a_walk_forward_goes_on_with_bars_and_features_that_are_rounded_otherwise(bars, tmp_path):
    def study(bars, features):
        return trader.WalkForward(bars, tmp_path, SETTINGS, train_months=1, test_months=1, seeds=1, features=features)

    first = study(bars[:-20], moves())
    first.open()
    first.run_piece(first.pieces[0])
    rounded = bars.assign(high=np.nextafter(bars["high"], np.inf))
    for same in (study(rounded[:-20], moves(noise=1e-7)), study(rounded, moves(noise=1e-7))):
        same.open()
        assert same.is_done(same.pieces[0])
    with pytest.raises(FileExistsError, match="other code"):
        study(rounded, moves(changed=bars.index[[-30]])).open()


@pytest.mark.parametrize(("noise", "resumes"), [(1e-12, True), (1e-6, False)])
def test_a_stopped_run_without_a_sketch_resumes_if_an_indicator_is_rounded_otherwise(
    bars, tmp_path, monkeypatch, noise, resumes
):
    with pytest.raises(KeyboardInterrupt):
        trader.train(bars, tmp_path, SETTINGS, progress=stop_at(4))
    path = tmp_path / "run.json"
    stored = trader.run.Description.read(path)
    stored.model_copy(update={"sketch": None, "fingerprint": stored.fingerprint[:-4] + "gone"}).write(path)
    with pytest.raises(ValueError, match="other bars"):  # with the very same statistics, the bars must have changed
        trader.train(bars, tmp_path, resume=True)
    cci = talib.CCI
    monkeypatch.setattr(talib, "CCI", lambda *arguments: cci(*arguments) * (1 + noise))
    if resumes:
        assert not trader.train(bars, tmp_path, resume=True).unfinished
    else:
        with pytest.raises(ValueError, match="other bars"):
            trader.train(bars, tmp_path, resume=True)


def test_fine_tuning_resumes_with_bars_that_are_rounded_otherwise(bars, tmp_path):
    predictor = KronosPredictor.from_pretrained(Path(__file__).parent / "format-1/untuned")

    def tune(high):
        quick = {"steps": 10, "batch_size": 4, "horizon": 16, "lookback": 24, "lr": 1e-2}
        return finetune(predictor, bars.assign(high=high)[:200], tmp_path, **quick, resume=True)

    assert tune(bars["high"]).losses == tune(np.nextafter(bars["high"], np.inf)).losses
    with pytest.raises(ValueError, match="began with bars"):
        tune(bars["high"] + 1e-5 * (np.arange(len(bars)) == 99))
