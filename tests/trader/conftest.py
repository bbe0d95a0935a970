from dataclasses import replace

import pytest

from rmat_models.bars import synthetic_bars
from rmat_models.cli import main
from rmat_models.trader import Settings, train

TRAINING_BARS = 3000


@pytest.fixture(scope="session")
def planted():
    """Bars with a strong one-bar momentum. The first 3,000 are for training."""
    return synthetic_bars(4500, seed=1, lags={1: 0.4})


@pytest.fixture(scope="session")
def small(planted):
    """Settings that learn `planted` in seconds."""
    end = str(planted.index[TRAINING_BARS - 1])
    return Settings(encoder="linear", window=8, steps=100, batch=32, rounds=2, passes=16, end=end)


@pytest.fixture(scope="session")
def brief(small):
    """Settings for tests that need a run but no learning."""
    return replace(small, steps=12, rounds=3)


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trader") / "run"


@pytest.fixture(scope="session")
def trained(planted, small, run_folder):
    """A finished run in `run_folder`. Tests only read it."""
    return train(planted, run_folder, small)


@pytest.fixture
def cli(capsys):
    def call(*arguments, status=0):
        found = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert found == status, output.err
        return output.err if status else output.out

    return call
