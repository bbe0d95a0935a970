import shutil
from pathlib import Path

import pytest

from rmat_models.bars import read_bars


@pytest.fixture(scope="module")
def bars():
    """Those that the stored folders were made from."""
    return read_bars(Path(__file__).parent / "format-1/bars.csv")


@pytest.fixture
def copy(request, tmp_path):
    """Gives a copy of a folder in the test module's `STORED`."""
    return lambda name: shutil.copytree(request.module.STORED / name, tmp_path / name)
