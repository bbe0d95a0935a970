"""The host's part, in float64: scaling series, cutting them into patches, and pooling quantiles."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..forecasting.history import Floats


@dataclass(frozen=True)
class Scaling:
    """Each series' mean and population deviation over the values that it has, as [..., 1].

    A flat series has a deviation of exactly 0, so its forecast is its value in any unit. A series
    without values has NaN.
    """

    mean: Floats
    deviation: Floats
    arcsinh: bool

    @classmethod
    def of(cls, context: Floats, arcsinh: bool) -> Self:
        """The scaling of `context` [..., steps], in which gaps are NaN."""
        lowest = np.fmin.reduce(context, -1, keepdims=True)
        span = np.fmax.reduce(context, -1, keepdims=True) - lowest
        # Within [0, 1] no square overflows or vanishes, whatever the unit.
        shares = (context - lowest) / np.where(span > 0, span, 1)
        count = np.maximum(np.isfinite(context).sum(-1, keepdims=True), 1)
        mean = np.nansum(shares, -1, keepdims=True) / count
        variance = np.nansum((shares - mean) ** 2, -1, keepdims=True) / count
        return cls(lowest + span * mean, span * np.sqrt(variance), arcsinh)

    def normalise(self, context: Floats) -> Floats:
        """What the network reads."""
        scores = (context - self.mean) / np.where(self.deviation > 0, self.deviation, 1)
        return np.arcsinh(scores) if self.arcsinh else scores

    def restore(self, quantiles: Floats) -> Floats:
        """The network's [..., steps, levels], in the series' own units."""
        scores = np.sinh(quantiles) if self.arcsinh else quantiles
        return scores * self.deviation[..., None] + self.mean[..., None]


def patches_of(values: Floats, size: int, future: int, time_scale: float) -> NDArray[np.float32]:
    """[..., patches, 3 * size]: each step's time, its value, and whether it has one.

    Args:
        values: Normalised, [..., steps], with NaN for gaps. The first patch is filled with gaps.
        size: Steps in a patch.
        future: How many empty patches follow, for the network to fill.
        time_scale: Divides the times, which count steps from the first future one.
    """
    padding = [(0, 0)] * (values.ndim - 1) + [(-values.shape[-1] % size, future * size)]
    steps = np.pad(values, padding, constant_values=np.nan)
    times = (np.arange(-steps.shape[-1], 0) + future * size) / time_scale
    fields = np.broadcast_arrays(times, np.nan_to_num(steps), ~np.isnan(steps))
    in_patches = [field.reshape(*steps.shape[:-1], -1, size) for field in fields]
    return np.concatenate(in_patches, -1, dtype=np.float32)


def _masses(levels: Floats) -> Floats:
    """Each level stands for half the probability between its two neighbours."""
    edges = np.concatenate([[0], levels, [1]])
    return np.asarray(edges[2:] - edges[:-2])


def pooled(quantiles: Floats, levels: Floats, scenario_levels: Floats) -> Floats:
    """The quantiles [..., levels] of a mixture of forecasts [..., scenarios, levels]."""
    masses = np.outer(_masses(scenario_levels), _masses(levels)).ravel()
    masses /= masses.sum()
    samples = quantiles.reshape(-1, len(masses))
    rows = [
        np.interp(levels, masses[order].cumsum(), row[order])
        for row, order in zip(samples, samples.argsort(-1), strict=True)
    ]
    return np.reshape(rows, (*quantiles.shape[:-2], len(levels)))
