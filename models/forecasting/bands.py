"""Bands as wide as the model's errors on earlier windows of the same history.

Each forecast has a centre (the median path) and a scale (the size of move that the model and the
recent bars suggest). Earlier errors, measured in their own scales, give a factor for each horizon.
The band is

    centre + scale × factor × Student's t, with a degree of freedom for each earlier window,

which allows for how little ten errors say about their size.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count
from math import gcd
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .baselines import random_walk_deviation
from .history import Floats

WINDOWS = 10
MIN_WINDOWS = 5
SMOOTHING = 0.3  # horizons within about 30% of each other share a factor


def spacing(horizon: int) -> int:
    """Bars between windows that do not overlap, and that pass through all hours and weekdays."""
    return next(bars for bars in count(horizon) if gcd(bars, 2 * 3 * 5 * 7) == 1)


def earlier_origins(origin: int, lookback: int, step: int) -> range:
    """Origins of the windows that calibrate the forecast at `origin`; none if too few fit."""
    origins = range(origin - step, lookback - 1, -step)[:WINDOWS]
    return origins if len(origins) >= MIN_WINDOWS else range(0)


@dataclass(frozen=True)
class Summary:
    """What calibration needs to know of forecasts. Both are [..., horizon]."""

    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, paths: Floats, past: Floats) -> Self:
        """From one column's `paths` [..., paths, horizon] and `past` [..., bars]."""
        model_move = np.sqrt(np.mean((paths - past[..., None, -1:]) ** 2, -2))
        walk_move = random_walk_deviation(past, paths.shape[-1])
        return cls(np.median(paths, -2), np.hypot(model_move, walk_move))

    def errors(self, outcomes: Floats) -> Floats:
        """In units of the scale. A flat window has none, and counts as one."""
        errors: Floats = np.ones_like(outcomes)
        return np.divide(outcomes - self.centre, self.scale, out=errors, where=self.scale > 0)


@dataclass(frozen=True)
class Band:
    """A calibrated distribution for each horizon."""

    centre: Floats
    width: Floats
    df: int  # degrees of freedom

    @classmethod
    def of(cls, summary: Summary, earlier_errors: Floats) -> Self:
        """`earlier_errors` is [windows, horizon]."""
        factor = _smoothing(earlier_errors.shape[1]) @ np.sqrt(np.mean(earlier_errors**2, 0))
        return cls(summary.centre, summary.scale * factor, len(earlier_errors))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """[horizon, levels]"""
        return self.centre[:, None] + self.width[:, None] * student_quantile(levels, self.df)

    def probability_above(self, value: float) -> Floats:
        angles, probabilities = _student_table(self.df)
        angle = np.arctan2(self.centre - value, self.width * np.sqrt(self.df))
        return np.where(
            self.width > 0, np.interp(angle, angles, probabilities), self.centre > value
        )


@lru_cache(maxsize=1)
def _smoothing(horizon: int) -> Floats:
    """Weights that average nearby horizons, so that an earlier jump makes no step in the bands."""
    steps = np.arange(1, horizon + 1)
    weights: Floats = np.exp(-((np.log(steps[:, None] / steps) / SMOOTHING) ** 2) / 2) / steps
    weights /= weights.sum(1, keepdims=True)
    return weights


def student_quantile(levels: ArrayLike, df: int) -> Floats:
    angles, probabilities = _student_table(df)
    quantiles: Floats = np.sqrt(df) * np.tan(
        np.interp(np.asarray(levels, float), probabilities, angles)
    )
    return quantiles


@cache
def _student_table(df: int) -> tuple[Floats, Floats]:
    """The CDF over the angle a, where t = √df · tan a. Its density is cos(a)^(df − 1)."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, 4001)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (df - 1)
    return angles, np.concatenate([[0], np.cumsum(density) / density.sum()])
