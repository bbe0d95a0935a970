"""A model's own forecasts, as sampled paths or as quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..runs.ranks import Arrays, concatenated
from .history import CLOSE, HIGH, LOW, VOLUME, Floats, Windows


@dataclass(frozen=True)
class Prediction:
    """Forecasts of some windows or, without the first axis, of one.

    Args:
        values: [windows, draws, horizon, 6]. A draw is a sampled path, or one level's quantiles.
        levels: The rising quantile levels of the draws, or None for paths.
        median_ranges: [windows, horizon]: of each bar's high less low. Paths need none.
    """

    values: Floats
    levels: Floats | None = None
    median_ranges: Floats | None = None

    @classmethod
    def joined(cls, pieces: Sequence[Arrays]) -> Self:
        """From the `arrays` of consecutive predictions."""
        joined = concatenated(pieces)
        return cls(joined["values"], pieces[0].get("levels"), joined.get("median_ranges"))

    def arrays(self) -> Arrays:
        """For a file, or for another rank."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def __getitem__(self, windows: int | slice) -> "Prediction":
        ranges = None if self.median_ranges is None else self.median_ranges[windows]
        return Prediction(self.values[windows], self.levels, ranges)

    @property
    def ranges(self) -> Floats:
        """[windows, horizon]: each bar's median high less low."""
        if self.median_ranges is not None:
            return self.median_ranges
        return np.asarray(np.median(self.values[..., HIGH] - self.values[..., LOW], axis=-2))

    def quantiles(self, levels: ArrayLike, column: int = CLOSE) -> Floats:
        """[windows, horizon, levels]. Beyond a model's own levels, its outermost quantile holds."""
        draws = self.values[..., column].swapaxes(-1, -2)
        wanted = np.asarray(levels, float)
        if self.levels is None:
            return np.moveaxis(np.asarray(np.quantile(draws, wanted, axis=-1)), 0, -1)
        return quantiles_at(wanted, self.levels, draws)

    def probability_above(self, price: float) -> Floats:
        """[horizon]: of a close above `price`, in one window."""
        closes = self.values[..., CLOSE]
        if self.levels is None:
            return np.asarray(np.mean(closes > price, 0))
        below = [np.interp(price, quantiles, self.levels) for quantiles in closes.T]
        return np.where(np.ptp(closes, axis=0) > 0, 1 - np.array(below), closes[0] > price)


def quantiles_at(wanted: Floats, levels: Floats, quantiles: Floats) -> Floats:
    """Quantiles [..., levels], interpolated to [..., wanted]."""
    weights = np.array([np.interp(wanted, levels, one_hot) for one_hot in np.eye(len(levels))])
    return np.asarray(quantiles @ weights)


def keep_positive(values: Floats, windows: Windows) -> None:
    """Bend a positive series' lowest forecasts so that they approach 0 and never reach it.

    The bend starts at half the window's lowest price and keeps the order of prices, so ordinary
    forecasts do not change and candles stay valid. `values` [windows, ..., 6] changes in place.
    """
    knees = windows.values[:, :VOLUME].min((1, 2)) / 2
    lowest = values[..., :VOLUME].min(tuple(range(1, values.ndim)))
    for row in np.flatnonzero(windows.positive & (lowest < knees)):
        prices = values[row, ..., :VOLUME]
        low = prices < knees[row]
        prices[low] = knees[row] ** 2 / (2 * knees[row] - prices[low])
