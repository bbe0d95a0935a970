from pathlib import Path

import pytest

from rmat_models.chronos import Chronos2

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="session")
def fixtures():
    return FIXTURES


@pytest.fixture(scope="session")
def small():
    """Random weights, a context of 96 steps, and 16 steps in a pass."""
    return Chronos2.from_pretrained(FIXTURES / "small")
