"""What a forecast must beat."""

import numpy as np

from .history import Floats

VOLATILITY_BARS = 120


def random_walk_deviation(past: Floats, horizon: int) -> Floats:
    """[..., horizon]: how far a walk with the recent volatility of `past` [..., bars] strays."""
    moves = np.diff(past[..., -VOLATILITY_BARS - 1 :])
    deviation: Floats = np.sqrt(np.mean(moves**2, -1, keepdims=True) * np.arange(1, horizon + 1))
    return deviation
