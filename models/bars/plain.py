"""A quick test for bars that need no care, since careful checks can outlast a GPU's forecast."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .dates import DAY

MAX_GAP = 1.25  # no split is suspected under this ratio
MIN_AGE = 2 * DAY  # covers every clock's offset


def is_plain(values: NDArray[np.floating[Any]], wall: NDArray[np.datetime64]) -> bool:
    """True only if `usable_bars` and `closed_bars` would find nothing in clean bars without attrs.

    Args:
        values: [columns, bars]: open, high, low, close and volume first.
        wall: Their wall-clock times.
    """
    ticks = wall.astype("M8[us]", copy=False).view(np.int64)
    steps = ticks[1:] - ticks[:-1]
    if len(steps) < 2 or ticks[-1] + 2 * steps[-1] + MIN_AGE > time.time() * 1e6:
        return False
    # Nights and weekends are single steps of another size, and a live row is a last such step.
    uneven = steps != steps[-1]
    if uneven[-2] or (uneven[1:] & uneven[:-1]).any():
        return False
    open_, _, _, close, volume = values[:5]
    if close.min() <= 0 or 0 < np.count_nonzero(volume) < len(volume):
        return False
    gaps = open_[1:] / close[:-1]
    return bool(gaps.min() > 1 / MAX_GAP and gaps.max() < MAX_GAP)
