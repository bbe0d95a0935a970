from pathlib import Path

import pandas as pd
import pytest
from safetensors.numpy import load_file

from rmat_models.bars import synthetic_bars
from rmat_models.kronos import Kronos, KronosPredictor, KronosTokenizer

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="session")
def tiny():
    """A small predictor and tokenizer, trained briefly with upstream's code. They check arithmetic and no more."""
    return FIXTURES / "tiny"


@pytest.fixture(scope="session")
def predictor(tiny):
    """The tiny checkpoint, with a context of 64 bars to keep tests quick."""
    model, tokenizer = Kronos.from_pretrained(tiny / "model"), KronosTokenizer.from_pretrained(tiny / "tokenizer")
    return KronosPredictor(model, tokenizer, max_context=64)


@pytest.fixture(scope="session")
def upstream():
    """Upstream's outputs for the tiny checkpoint, as benchmarks/kronos_references.py stores them."""
    return load_file(FIXTURES / "upstream.safetensors")


@pytest.fixture
def upstream_bars(upstream):
    times = pd.to_datetime(upstream["seconds"], unit="s")
    return pd.DataFrame(upstream["bars"], times, ["open", "high", "low", "close", "volume"])


@pytest.fixture
def bars():
    return synthetic_bars(300, seed=1).drop(columns="spread")


@pytest.fixture
def bar_file(bars, tmp_path):
    bars.to_csv(tmp_path / "SYNTH.csv")
    return tmp_path / "SYNTH.csv"
