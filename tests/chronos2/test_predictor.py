import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.chronos import Chronos2Predictor
from rmat_models.cli import main
from rmat_models.cli.forecast import QUANTILES
from rmat_models.forecasters import load_forecaster
from rmat_models.kronos import KronosPredictor

SMALL = Path(__file__).parent / "fixtures" / "small"
TINY = Path(__file__).parents[1] / "kronos" / "fixtures" / "tiny"
PRICES = ["open", "high", "low", "close"]


@pytest.fixture(scope="module")
def predictor():
    return load_forecaster(SMALL)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["A", "B"]):
        synthetic_bars(300, seed).to_csv(f"{name}.csv")

    def run(*arguments):
        return main([*map(str, arguments), "--horizon=4"]), *capsys.readouterr()

    return run


def test_the_config_decides_the_kind_of_model(predictor):
    assert isinstance(predictor, Chronos2Predictor)
    assert isinstance(load_forecaster(TINY), KronosPredictor)


def test_raw_quantiles_are_the_networks_for_a_group_of_columns_and_related_closes(predictor):
    bars, other = synthetic_bars(60), synthetic_bars(60, seed=1)
    ranges = bars["high"] - bars["low"]
    group = np.array([*bars[[*PRICES, "volume"]].to_numpy().T, np.log(ranges / ranges.mean()), other["close"]])
    expected = np.sort(predictor.model.predict_quantiles(group[None], 4)[0])
    forecast = predictor.forecast(bars, 4, related=other, calibrate=False)
    levels = predictor.model.quantile_levels
    assert np.allclose(forecast.quantiles(levels), expected[3], rtol=1e-7)
    assert np.allclose(forecast.range(), ranges.mean() * np.exp(expected[5, :, levels.index(0.5)]), rtol=1e-4)
    open_, high, low, close = (forecast.quantiles(column=name).to_numpy() for name in PRICES)
    assert (low <= np.minimum(open_, close)).all() and (np.maximum(open_, close) <= high).all()


def test_what_needs_paths_says_so(predictor):
    forecast = predictor.forecast(synthetic_bars(60), 4, calibrate=False)
    for needs_paths in (lambda: forecast.paths, forecast.to_frame, lambda: forecast.probability_touch(1.2)):
        with pytest.raises(ValueError, match="gives quantiles and no paths"):
            needs_paths()


@pytest.mark.parametrize("calibrate", [False, True])
def test_a_flat_series_stays_flat_and_a_fallen_one_positive(predictor, calibrate):
    bars = synthetic_bars(96)
    flat = predictor.forecast(bars.assign(**dict.fromkeys(PRICES, 1.1)), 4, calibrate=calibrate)
    assert np.allclose(flat.quantiles(), 1.1) and not flat.probability_up().any()
    bars[PRICES] = bars[PRICES].mul(np.geomspace(1000, 1, 96), axis=0)
    assert predictor.forecast(bars, 4, calibrate=calibrate).quantiles(0.01, "low").min().item() > 0


def test_two_models_in_one_table_and_chart_and_then_a_forecast_with_the_record(run):
    models = f"--model={SMALL}", f"--model={TINY}", "--paths=4", "--lookback=40", "--related=B.csv"
    status, printed, _ = run("evaluate", "A.csv", *models, "--save-record=record.json", "--plot=scores.png")
    assert status == 0
    assert printed.count(str(SMALL)) == printed.count(str(TINY)) == 1 + 11 * 4
    assert Path("scores.png").stat().st_size > 10_000
    results = json.loads(run("evaluate", "A.csv", *models, "--json", "--save-record=record.json")[1])["A"]["models"]
    assert [result["windows"] for result in results.values()] == [24, 24]

    options = "--related=B.csv", "--record=record.json", "--touch=1.1", "--out=out.csv", "--plot=fan.png"
    status, printed, _ = run("forecast", "A.csv", f"--model={SMALL}", "--lookback=40", *options)
    assert status == 0
    assert "11 quantiles" in printed and "on 24 earlier windows" in printed and "touch 1.1" in printed
    assert {"model_median", "model_weight", "range", "volatility", "touch_1.1"} < set(pd.read_csv("out.csv"))
    assert QUANTILES.recognises(Path("out.csv"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["forecast", "A.csv", "--paths-out=paths.csv"], "gives quantiles and no paths; leave out --paths-out"),
        (["forecast", "A.csv", f"--tokenizer={TINY}"], "only Kronos has a tokenizer"),
        (["forecast", "A.csv", "B.csv", "--touch=1"], "name one file with --touch"),
        (["forecast", "A.csv", "--record=B.csv"], "B.csv cannot be used"),
        (["forecast", "A.csv", "B.csv", "--related=old.csv"], "A.csv: --related old.csv: it has no close near"),
        (["evaluate", "A.csv", f"--model={SMALL}"], "is listed twice"),
        (["finetune", "A.csv", "--out=tuned"], "only Kronos can be fine-tuned"),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, message):
    synthetic_bars(30).to_csv("old.csv")
    status, printed, errors = run(*arguments, f"--model={SMALL}")
    assert (status, printed, errors.count("\n")) == (1, "", 1)
    assert message in errors


def test_if_the_default_model_cannot_be_had_the_error_names_the_alternatives(run, monkeypatch):
    def refuse(name, *arguments, **options):
        asked.append(name)
        raise ConnectionError("refused")

    asked = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    status, printed, errors = run("forecast", "A.csv")
    assert (status, printed, asked) == (1, "", ["NeoQuasar/Kronos-small"])
    assert "name that folder" in errors and "--model amazon/chronos-2" in errors
