import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tiny, tmp_path, monkeypatch):
    """Runs an example on the tiny checkpoint, and gives its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example", str(tiny)])
    return lambda name: runpy.run_path(str(EXAMPLES / name))


def test_forecast(run, tmp_path):
    assert run("kronos_forecast.py")["forecast"].calibrated
    assert (tmp_path / "forecast.png").exists()


@pytest.mark.slow_on_cpu
def test_finetune(run):
    variables = run("kronos_finetune.py")
    assert variables["result"].best_step > 0
    assert variables["direction"]["low"] > 0.5


@pytest.mark.slow_on_cpu
def test_trader(run):
    result = run("kronos_trader.py")["result"]
    assert not result["in_sample"]
    assert result["sharpe_interval"][0] > 0
