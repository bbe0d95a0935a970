"""Candles that follow the default bands, for touches and for the open, the high and the low.

This is filtered historical simulation: past candles, upright or upside down, are scaled to the
coming bars and chained. So gaps, wicks and jumps are the series' own.
"""

import numpy as np

from .bands import Bands
from .baselines import SeasonalWalk
from .history import CLOSE, HIGH, LOW, OPEN, Floats

MAX_PATHS = 4096
MAX_CANDLES = 512 * MAX_PATHS  # longer horizons get fewer paths


def simulate(bands: Bands, walk: SeasonalWalk) -> Floats:
    """[paths, horizon, 4]: open, high, low and close. The same bands give the same candles."""
    random = np.random.default_rng(0)
    sizes = walk.true_range * bands.activity
    paths = min(MAX_PATHS, MAX_CANDLES // len(sizes))
    candles = _drawn_shapes(walk, paths, random) * sizes[:, None]
    gaps = candles[..., OPEN]
    upper_wicks = candles[..., HIGH] - candles[..., [OPEN, CLOSE]].max(-1)
    lower_wicks = candles[..., [OPEN, CLOSE]].min(-1) - candles[..., LOW]

    # Each close keeps its rank among the paths, and takes the bands' value for that rank.
    tie_breaks = random.normal(0, 1e-3, gaps.shape) * sizes
    ranks = np.cumsum(candles[..., CLOSE] + tie_breaks, 1).argsort(0).argsort(0)
    ordered = walk.moves.of(bands.quantiles((np.arange(paths) + 0.5) / paths)).T
    closes = np.take_along_axis(ordered, ranks, 0)

    opens = np.pad(closes[:, :-1], ((0, 0), (1, 0))) + gaps
    highs = np.maximum(opens, closes) + np.maximum(upper_wicks, 0)
    lows = np.minimum(opens, closes) - np.maximum(lower_wicks, 0)
    return walk.moves.prices(np.stack([opens, highs, lows, closes], -1))


def _drawn_shapes(walk: SeasonalWalk, paths: int, random: np.random.Generator) -> Floats:
    """[paths, horizon, 4]. A bar that follows a break is drawn from others that did."""
    past_breaks, coming_breaks = np.split(walk.calendar.after_break, [len(walk.shapes)])
    shapes = np.empty((paths, len(coming_breaks), 4))
    for after_break in (False, True):
        alike = past_breaks == after_break
        pool = walk.shapes[alike] if alike.any() else walk.shapes
        pool = np.concatenate([pool, -pool[:, [OPEN, LOW, HIGH, CLOSE]]])
        steps = coming_breaks == after_break
        shapes[:, steps] = random.choice(pool, (paths, int(steps.sum())))
    return shapes
