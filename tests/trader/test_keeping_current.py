"""Going on from a run's weights, and a walk-forward on a longer file."""

import json
from dataclasses import replace

import pandas as pd
import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.trader import Trader, WalkForward, backtest, train


def test_a_run_goes_on_from_its_weights_and_is_judged_on_new_bars_alone(trained, planted, small, tmp_path):
    end = planted.index[3399]
    settings = replace(small, start=str(planted.index[1000]), end=str(end), steps=2, rounds=1)
    later = train(planted, tmp_path / "later", settings, start_from=trained)
    assert later.description.first_validation_bar == str(planted.index[3000])
    assert backtest(later, planted).summary["edge"]
    anew = train(planted, tmp_path / "anew", settings)
    inherited, own = (
        (run.agent.actor.hidden.weight - trained.agent.actor.hidden.weight).abs().max().item() for run in (later, anew)
    )
    assert inherited < own / 100
    assert backtest(later, planted, end=planted.index[300], start=planted.index[200]).summary["in_sample"]

    for change, message in [({"end": str(planted.index[3050])}, "51 bars come after"), ({"window": 9}, "other sizes")]:
        with pytest.raises(ValueError, match=message):
            train(planted, tmp_path / "refused", replace(settings, **change), start_from=trained)
    for other, message in [({"a": planted, "b": planted}, "the same symbols"), (planted * 1.2, "another symbol's")]:
        with pytest.raises(ValueError, match=message):
            train(other, tmp_path / "refused", settings, start_from=trained)
    with pytest.raises(ValueError, match="another --from"):
        train(planted, tmp_path / "later", resume=True)
    assert not (tmp_path / "refused").exists()


def test_a_run_that_goes_on_takes_up_a_new_edge(brief, tmp_path):
    bars = synthetic_bars(4500, seed=1, lags={3: 0.3})
    bars.iloc[:1500] = synthetic_bars(1500, seed=1).to_numpy()
    earlier = train(bars.iloc[:1500], tmp_path / "earlier", replace(brief, end=None))
    later = train(bars.iloc[1500:], tmp_path / "later", start_from=earlier)
    assert (earlier.has_edge, later.has_edge) == (False, True)


def test_a_run_that_goes_on_keeps_the_symbol_and_so_its_terms(planted, brief, tmp_path):
    settings = replace(brief, steps=1, rounds=1)
    earlier = train({"XAUUSD": planted}, tmp_path / "earlier", settings)
    later = train(planted, tmp_path / "later", replace(settings, end=None), start_from=earlier).instrument
    assert (later.symbol, later.kind, later.contract_size) == ("XAUUSD", "gold", 100)


def test_the_command_keeps_the_earlier_run_and_its_settings(cli, trained, run_folder, planted, tmp_path):
    planted.to_csv(bars := tmp_path / "bars.csv")
    before = {path: path.read_bytes() for path in run_folder.iterdir()}
    cli("train", bars, "--from", run_folder, "--out", tmp_path / "later", "--steps=2")
    description = Trader.load(tmp_path / "later").description
    assert description.settings == replace(trained.description.settings, steps=2, end=None)
    assert description.last_bar == str(planted.index[-1])
    assert "already holds a run" in cli("train", bars, "--from", run_folder, "--out", run_folder, status=1)
    assert {path: path.read_bytes() for path in run_folder.iterdir()} == before


@pytest.mark.slow_on_cpu
@pytest.mark.parametrize("plan_of", ["this release", "0.1.0"])
def test_a_walk_forward_on_a_longer_file_keeps_its_finished_periods(planted, brief, tmp_path, plan_of):
    def walk(bars, folder="grown"):
        settings = replace(brief, end=None, steps=2, rounds=1)
        return WalkForward(bars, tmp_path / folder, settings, train_months=1, test_months=1, seeds=1).run()

    def written():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "grown").glob("*/*")}

    shorter = planted[:"2020-03-20 10:00"].copy()
    longer = planted[:"2020-04-20"]
    if plan_of == "this release":
        shorter.iloc[-1, 4] = 1  # the last bar was still forming
    walk(shorter)
    if plan_of == "0.1.0":
        plan = json.loads((path := tmp_path / "grown/walk-forward.json").read_text())
        newer = ("checksum", "times", "code", "bar_count", "settled")
        path.write_text(json.dumps({name: value for name, value in plan.items() if name not in newer}))
    before = written()

    revised = longer.copy()
    revised.iloc[700, 4] += 1
    for other in (revised, shorter.iloc[:-5]):
        with pytest.raises(FileExistsError, match="holds a walk-forward with other"):
            walk(other)
    assert written() == before

    result = walk(longer)
    changed = [path.relative_to(tmp_path).as_posix() for path, time in before.items() if written()[path] != time]
    assert changed == ["grown/2020-03-06_seed0/result.json"]
    pd.testing.assert_frame_equal(result.returns, walk(longer, "anew").returns)


@pytest.mark.parametrize("symbols", [["EURUSD"], ["EURUSD", "GBPUSD"]], ids=len)
def test_a_walk_forward_goes_on_with_the_next_export_of_metatrader(brief, tmp_path, symbols):
    """The terminal names each export after its first and last bar."""

    def study(end, symbols=symbols):
        bars = {f"{name}_H1_20200106_{end}": synthetic_bars(1500, seed)[:end] for seed, name in enumerate(symbols)}
        name, *others = bars
        settings = replace(brief, end=None, steps=1, rounds=1, terms_by_symbol={name: {"spread": 7}})
        if not others:
            bars, settings = bars[name], replace(settings, symbol=name)
        return WalkForward(bars, tmp_path, settings, train_months=1, test_months=1, seeds=1)

    study("20200220").run()
    with pytest.raises(FileExistsError, match="holds a walk-forward with other"):
        study("20200303", ["USDCHF", *symbols[1:]]).open()
    assert study("20200303").run().summary["end"] == "2020-03-03 23:00:00"
