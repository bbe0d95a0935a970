"""The metrics of an evaluation: each a score of the model beside a baseline's, and their table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

import rmat_cl as rc

from ..runs.ranks import Arrays
from . import scores
from .bands import Bands
from .forecast import LEVELS
from .history import CLOSE, HIGH, LOW, Floats, History
from .predictions import Prediction

LOWER, MEDIAN, UPPER = (LEVELS.index(level) for level in (0.1, 0.5, 0.9))
TABLE_COLUMNS = [
    "model",
    "low",
    "high",
    "baseline",
    "difference",
    "difference_low",
    "difference_high",
]
# The least and the most that a metric's mean can be, and so its interval. The others are losses.
LIMITS = {
    "direction": (0, 1),
    "rank_correlation": (-1, 1),
    "coverage": (0, 1),
    "raw_coverage": (0, 1),
    "volatility": (-np.inf, np.inf),
}
LOSS = (0, np.inf)

# For each metric, the model's scores [windows, horizon] and the baseline's.
Scores = dict[str, tuple[Floats, Floats | float]]


@dataclass(frozen=True)
class Outcomes:
    """What happened after some origins."""

    last_close: Floats  # [windows, 1]
    closes: Floats  # [windows, horizon]
    ranges: Floats

    @classmethod
    def at(cls, history: History, origins: range, horizon: int) -> Self:
        rows = np.add.outer(origins, np.arange(horizon))
        closes = history.values[CLOSE]
        ranges = history.values[HIGH][rows] - history.values[LOW][rows]
        return cls(closes[rows[:, :1] - 1], closes[rows], ranges)


def raw_summary(prediction: Prediction, outcomes: Outcomes) -> Arrays:
    """What `score` needs of a model's own forecasts, which is far less than their paths."""
    if prediction.levels is None:
        crps = scores.sample_crps(prediction.values[..., CLOSE], outcomes.closes)
    else:
        crps = scores.quantile_crps(prediction.quantiles(scores.CRPS_LEVELS), outcomes.closes)
    return {
        "raw_quantiles": prediction.quantiles(LEVELS),
        "raw_ranges": prediction.ranges,
        "raw_crps": crps,
    }


def score(raw: Arrays, bands: Sequence[Bands], outcomes: Outcomes) -> tuple[str, Scores]:
    """The unit of the losses, and every metric's scores.

    Args:
        raw: From `raw_summary`.
        bands: The default forecast of each window.
        outcomes: Of the same windows.
    """
    last = outcomes.last_close
    unit = "%" if np.all(last > 0) else "price"
    size = last / 100 if unit == "%" else np.ones_like(last)
    walks = [Bands.of_walk(band.walk) for band in bands]
    default_quantiles = np.array([band.quantiles(LEVELS) for band in bands])
    walk_quantiles = np.array([walk.quantiles(LEVELS) for walk in walks])
    raw_quantiles = raw["raw_quantiles"]

    def pinball(quantiles: Floats) -> Floats:
        return scores.pinball(quantiles, LEVELS, outcomes.closes) / size

    def covered(quantiles: Floats) -> Floats:
        above = quantiles[..., LOWER] <= outcomes.closes
        return np.asarray(above & (outcomes.closes <= quantiles[..., UPPER]), float)

    def range_error(forecasts: Sequence[Bands]) -> Floats:
        return scores.log_error(np.array([one.range for one in forecasts]), outcomes.ranges)

    # Variances are summed from the origin to each horizon.
    realised = np.cumsum(np.diff(outcomes.closes, prepend=last) ** 2, 1)
    variance = np.cumsum([band.volatility**2 for band in bands], 1)
    walk_variance = np.cumsum([walk.volatility**2 for walk in walks], 1)
    walk_crps = [
        scores.quantile_crps(walk.quantiles(scores.CRPS_LEVELS), closes)
        for walk, closes in zip(walks, outcomes.closes, strict=True)
    ]
    predicted = (raw_quantiles[..., MEDIAN] - last) / size
    actual = (outcomes.closes - last) / size
    return unit, {
        "error": (np.abs(predicted - actual), np.abs(actual)),
        "direction": (scores.direction_hits(predicted, actual), 0.5),
        "rank_correlation": (scores.rank_products(predicted, actual), 0.0),
        "crps": (raw["raw_crps"] / size, np.array(walk_crps) / size),
        "pinball": (pinball(default_quantiles), pinball(walk_quantiles)),
        "raw_pinball": (pinball(raw_quantiles), pinball(walk_quantiles)),
        "coverage": (covered(default_quantiles), covered(walk_quantiles)),
        "raw_coverage": (covered(raw_quantiles), covered(walk_quantiles)),
        "range": (range_error(bands), range_error(walks)),
        "raw_range": (scores.log_error(raw["raw_ranges"], outcomes.ranges), range_error(walks)),
        "volatility": (
            scores.qlike(variance, realised, walk_variance),
            scores.qlike(walk_variance, realised, walk_variance),
        ),
    }


def table(metrics: Scores, stride: int) -> pd.DataFrame:
    """Means and 95% intervals, with a row for each horizon and metric."""
    rows = {}
    for step in range(metrics["error"][0].shape[1]):
        overlap = rc.ceil_div(step + 1, stride)
        for name, (model, baseline) in metrics.items():
            own = model[:, step]
            other = np.broadcast_to(baseline, model.shape)[:, step]
            other = np.where(np.isnan(own), np.nan, other)
            mean, *interval = scores.mean_with_interval(own, overlap)
            rows[step + 1, name] = (
                mean,
                *np.clip(interval, *LIMITS.get(name, LOSS)),
                scores.mean_with_interval(other, overlap)[0],
                *scores.mean_with_interval(own - other, overlap),
            )
    index = pd.MultiIndex.from_tuples(rows, names=["horizon", "metric"])
    return pd.DataFrame(list(rows.values()), index, TABLE_COLUMNS)
