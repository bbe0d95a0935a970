"""What the gated model's forecast is fitted to: returns, weighted by how noisy each bar is.

Returns have heavy tails, and are several times as large in some hours as in others. Plain least
squares listens mostly to the wildest bars. On hourly EURUSD, weighted least squares with a soft
clip learns as much from one year as that does from nearly two.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..market.inference import DEVIATION_PER_MEAN_CHANGE

HOUR = 3_600_000_000  # in moments
MEMORIES = (2, 8, 32)  # bars over which the size of recent returns is averaged
SMALL_RETURN = 0.2  # typical moves, added before a logarithm is taken
MAX_WEIGHT = 2.0  # times the usual one, and no less than its inverse
SOFT_CLIP = 2.0  # deviations


class Targets(NamedTuple):
    """For each bar, `values` = `weights` × the expected return + noise of an even size.

    Both are 0 where the next bar cannot be traded.
    """

    values: NDArray[np.float32]
    weights: NDArray[np.float32]


def weighted_targets(
    returns: NDArray[np.float32],
    counted: NDArray[np.bool_],
    moments: NDArray[np.int64],
    studied: NDArray[np.int64],
) -> Targets:
    """Weigh each return by the inverse of the size that the hour and the bars before foretold.

    Args:
        returns: For each bar, the next one's.
        counted: For each bar, whether its return can be traded.
        moments: Each bar's time.
        studied: The rows, all counted, to which the sizes are fitted.
    """
    sizes = pd.Series(np.abs(returns) + SMALL_RETURN).where(counted)
    recent = [np.log(sizes.shift().ewm(span=bars).mean()).fillna(0) for bars in MEMORIES]
    hours = moments[:, None] // HOUR % 24 == np.arange(24)
    inputs = np.column_stack([np.ones(len(returns)), hours, *recent])
    known = inputs[studied]
    gram = known.T @ known + np.eye(known.shape[1])  # an hour that never occurred is a usual one
    foretold = inputs @ np.linalg.solve(gram, known.T @ np.log(sizes.to_numpy()[studied]))
    weights = np.exp(np.median(foretold[studied]) - foretold).clip(1 / MAX_WEIGHT, MAX_WEIGHT)
    weights *= counted / np.sqrt(np.mean(weights[studied] ** 2))

    weighted = weights * returns
    limit = SOFT_CLIP * DEVIATION_PER_MEAN_CHANGE * np.abs(weighted[studied]).mean() or 1
    clipped = np.tanh(weighted / limit)
    slope = np.mean(1 - clipped[studied] ** 2)  # so that a small expected return keeps its size
    return Targets((limit * clipped / slope).astype(np.float32), weights.astype(np.float32))
