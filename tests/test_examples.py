"""Every file in examples/ runs, in a scratch folder, and reaches the result that it claims."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from rmat_models.bars import synthetic_bars

ROOT = Path(__file__).parents[1]
CLAIMS = {
    "first_model.py": lambda found: found["accuracy"] > 0.95 and Path("spirals.safetensors").exists(),
    "forecaster.py": lambda found: abs(found["coverage"] - 0.8) < 0.05 and found["direction"] > 0.6,
    "custom_kernel.py": lambda found: found["smooth"](found["rc"].ones(3), 0.5).tolist() == [0.5, 0.75, 0.875],
    "from_pytorch.py": lambda found: found["difference"] < 1e-5,
}


@pytest.mark.slow_on_cpu
@pytest.mark.parametrize("name", CLAIMS)
def test_example(name, tmp_path, monkeypatch):
    if "pytorch" in name:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    assert CLAIMS[name](runpy.run_path(str(ROOT / "examples" / name)))


@pytest.mark.slow
def test_patchtst_learns_a_daily_pattern_from_a_file_and_stops_early(tmp_path, monkeypatch):
    bars = synthetic_bars(1200)
    swing = (bars.high - bars.low).mean() * (1 + np.sin(2 * np.pi * np.arange(len(bars)) / 24))
    bars.assign(high=bars.high + 2 * swing).to_csv(tmp_path / "bars.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["patchtst.py", "bars.csv"])
    found = runpy.run_path(str(ROOT / "examples" / "patchtst.py"))
    assert found["error"] < 0.8 * found["baseline"]
    assert found["checkpoint"]["epoch"] == found["epoch"] - found["PATIENCE"]


def test_no_example_is_left_out():
    with_a_checkpoint = (ROOT / "tests" / "kronos" / "test_examples.py").read_text(encoding="utf-8")
    assert [
        x.name
        for x in (ROOT / "examples").glob("*.py")
        if x.name not in (*CLAIMS, "patchtst.py") and x.name not in with_a_checkpoint
    ] == []
