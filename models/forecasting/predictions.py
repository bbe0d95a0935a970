"""A model's own forecasts, as sampled paths or as quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..runs.ranks import Arrays
from .history import CLOSE, HIGH, LOW, VOLUME, Floats, Windows


@dataclass(frozen=True)
class Prediction:
    """Forecasts of some windows or, without the first axis, of one.

    Args:
        values: [windows, draws, horizon, 6]. A draw is a sampled path, or one level's quantiles.
        ranges: [windows, horizon]: each bar's median high less low.
        levels: The rising quantile levels of the draws, or None for paths.
    """

    values: Floats
    ranges: Floats
    levels: Floats | None = None

    @classmethod
    def of_paths(cls, paths: Floats) -> Self:
        """From sampled candles, [windows, paths, horizon, 6]."""
        return cls(paths, np.median(paths[..., HIGH] - paths[..., LOW], axis=1))

    @classmethod
    def joined(cls, pieces: Sequence[Arrays]) -> Self:
        """From the `arrays` of consecutive predictions."""
        values = np.concatenate([piece["values"] for piece in pieces])
        ranges = np.concatenate([piece["ranges"] for piece in pieces])
        return cls(values, ranges, pieces[0].get("levels"))

    def arrays(self) -> Arrays:
        """For a file, or for another rank."""
        arrays = {"values": self.values, "ranges": self.ranges}
        return arrays if self.levels is None else arrays | {"levels": self.levels}

    def __getitem__(self, windows: int | slice) -> "Prediction":
        return Prediction(self.values[windows], self.ranges[windows], self.levels)

    def quantiles(self, levels: ArrayLike, column: int = CLOSE) -> Floats:
        """[windows, horizon, levels]. Beyond a model's own levels, its outermost quantile holds."""
        draws = self.values[..., column].swapaxes(-1, -2)
        wanted = np.asarray(levels, float)
        if self.levels is None:
            return np.moveaxis(np.asarray(np.quantile(draws, wanted, axis=-1)), 0, -1)
        shares = [np.interp(wanted, self.levels, unit) for unit in np.eye(len(self.levels))]
        quantiles: Floats = draws @ np.array(shares)
        return quantiles

    def probability_above(self, price: float) -> Floats:
        """[horizon]: of a close above `price`, in one window."""
        closes = self.values[..., CLOSE]
        if self.levels is None:
            return np.asarray(np.mean(closes > price, 0))
        below = [np.interp(price, quantiles, self.levels) for quantiles in closes.T]
        return np.where(np.ptp(closes, axis=0) > 0, 1 - np.array(below), closes[0] > price)


def keep_positive(values: Floats, windows: Windows) -> None:
    """Bend a positive series' lowest forecasts so that they approach 0 and never reach it.

    The bend starts at half the window's lowest price and keeps the order of prices, so ordinary
    forecasts do not change and candles stay valid. `values` [windows, ..., 6] changes in place.
    """
    knees = windows.values[:, :VOLUME].min((1, 2)) / 2
    for prices, knee, positive in zip(values[..., :VOLUME], knees, windows.positive, strict=True):
        if positive and (low := prices < knee).any():
            prices[low] = knee**2 / (2 * knee - prices[low])
