"""Quick tests for bars that need no care, since careful checks can outlast a GPU's forecast.

If clean bars without attrs pass both, `usable_bars` and `closed_bars` would find nothing in them.
"""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .dates import DAY

MAX_GAP = 0.25  # of the close before; no split is suspected under it
MIN_AGE = 2 * DAY  # covers every clock's offset


def has_plain_times(wall: NDArray[np.datetime64]) -> bool:
    """Whether bars with these wall-clock times have one length, and ended long ago."""
    ticks = wall.astype("M8[us]", copy=False).view(np.int64)
    steps = ticks[1:] - ticks[:-1]
    if len(steps) < 2 or ticks[-1] + 2 * steps[-1] + MIN_AGE > time.time() * 1e6:
        return False
    # Nights and weekends are single steps of another size, and a live row is a last such step.
    uneven = steps != steps[-1]
    return not (uneven[-2] or np.count_nonzero(uneven[1:] & uneven[:-1]))


def has_plain_values(values: NDArray[np.floating[Any]]) -> NDArray[np.bool_]:
    """Whether each series of [..., columns, bars] shows no filler and no split.

    The first columns are open, high, low, close and volume.
    """
    traded = values[..., 4, :] != 0
    before = values[..., 3, :-1]
    jumps = np.abs(values[..., 0, 1:] - before) >= MAX_GAP * before
    return np.asarray((traded.all(-1) == traded.any(-1)) & ~jumps.any(-1))
