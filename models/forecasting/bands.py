"""The default forecast: the seasonal walk, moved towards a model as far as its record supports."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from .baselines import WalkForecast
from .history import Floats
from .seasonality import ratio
from .track_record import MIN_WINDOWS, Claims, TrackRecord, Weights, lean


@dataclass(frozen=True)
class Bands:
    """The close lies at centre + scale × Student's t, in the walk's moves. Arrays are [horizon]."""

    walk: WalkForecast
    weights: Weights
    centre: Floats
    scale: Floats
    activity: Floats  # the bars' sizes over those that the walk expects

    @classmethod
    def of_walk(cls, walk: WalkForecast, windows: int = 0) -> Self:
        """The baseline's own bands, after too few `windows` to show anything."""
        zeros = np.zeros_like(walk.scale)
        return cls(walk, Weights(windows, zeros, 0.0, 0.0), zeros, walk.scale, zeros + 1)

    @classmethod
    def of(cls, walk: WalkForecast, claims: Claims, record: TrackRecord, stride: int) -> Self:
        """The walk's bands, with as much of `claims` as `record` supports; see `lean`."""
        if len(record) < MIN_WINDOWS:
            return cls.of_walk(walk, len(record))
        weights, kept = lean(record, claims, stride)
        centre = kept.move * walk.half_width
        return cls(walk, weights, centre, walk.scale * np.exp(kept.width), np.exp(kept.range))

    @property
    def range(self) -> Floats:
        """Each bar's median high less low, in price."""
        return self.walk.moves.in_price(self.walk.range * self.activity)

    @property
    def volatility(self) -> Floats:
        """The root mean square of each bar's move from close to close, in price."""
        return self.walk.moves.in_price(self.walk.volatility * self.activity)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """[horizon, levels]: of the close."""
        student = stdtrit(self.walk.df[:, None], levels)
        return self.walk.moves.prices(self.centre[:, None] + self.scale[:, None] * student)

    def probability_up(self) -> Floats:
        """Of a close above the last known one."""
        above = stdtr(self.walk.df, ratio(self.centre, self.scale))
        return np.where(self.scale > 0, above, 0.0)
