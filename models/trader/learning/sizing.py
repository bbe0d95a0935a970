"""From a forecast to a position: as large as held-back bars justify, and changed only if it pays.

The critic values a position p at p × expected move − risk × p² / 2 − cost × |p − held|. What
maximises that is a band around expected move / risk: inside it the position stays, and outside it
goes to the nearer edge. A forecast that lasts earns its move on many bars for one cost, so the band
is narrower than the cost by a share that is fitted.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import nn

from ..market.returns import pool

Values = NDArray[np.floating]

MAX_DOUBT = 2.5  # the t-statistic on held-back bars up to which an unscreened forecast gets nothing
CONVINCING = 3.0  # this much more gives the full size
FULL_DEVIATIONS = 3.0  # a forecast of this many of its deviations takes a full position,
MIN_RISK = 0.1  # if it is at least this many typical moves
BANDS = (1.25, 1, 0.8, 0.6, 0.45, 0.3, 0.2, 0.12, 0.06, 0.03, 0)  # shares of the cost
TRIAL_BARS = 512  # bands are tried on stretches of this length, side by side


class Sizing(nn.Module):
    """Gives the band of positions for a forecast. `calibrate` sets its numbers, not gradients."""

    drift: rc.Tensor  # the studied bars' mean return: not an edge, so not traded
    doubt: rc.Tensor  # what `evidence` must exceed
    evidence: rc.Tensor  # the forecast's t-statistic on the held-back bars
    gain: rc.Tensor  # position for each typical move of forecast
    entry: rc.Tensor  # half the band's width for each typical move of cost, to add to a position
    exit: rc.Tensor  # and to reduce one

    def __init__(self) -> None:
        super().__init__()
        for name in ("drift", "evidence", "gain", "entry", "exit"):
            self.register_buffer(name, rc.zeros(1))
        self.register_buffer("doubt", rc.full((1,), MAX_DOUBT))

    def forward(self, forecast: rc.Tensor, cost: rc.Tensor) -> rc.Tensor:
        """[bars, 2], the lowest and highest position to keep. Both arguments are [bars, 1]."""
        aim = self.gain * (forecast - self.drift)
        to_add = self.entry * cost
        to_reduce = self.exit * cost
        low = rc.maximum(aim - to_add, (aim - to_reduce).clamp(max=0))
        high = rc.minimum(aim + to_add, (aim + to_reduce).clamp(min=0))
        return rc.cat([low, high], -1)

    def set(self, **numbers: float) -> None:
        for name, value in numbers.items():
            getattr(self, name).copy_(rc.full((1,), float(value)))

    def calibrate(
        self, forecasts: Values, returns: Values, costs: Values, moments: NDArray[np.int64]
    ) -> None:
        """Fit size and band to held-back bars that can be traded, in their order.

        Args:
            forecasts: Of `returns`, in typical moves.
            returns: What followed.
            costs: Of changing the position by a full one, in typical moves.
            moments: Equal for bars of the same time, which are one piece of evidence.
        """
        self.set(evidence=0, gain=0, entry=0, exit=0)
        if len(forecasts) < 2 or forecasts.std() < 1e-6:
            return
        centred = forecasts.astype(np.float64) - forecasts.mean()
        gains = pool(moments, centred * (returns - returns.mean()))
        evidence = t_statistic(gains)
        self.set(evidence=evidence)
        doubt = self.doubt.item()
        share = belief(evidence, doubt)
        if not share:
            return

        # The band is for the moves that are expected once the doubt is taken off. Size then scales
        # all of it, so that a small position is traded as well as a large one.
        slope = min(gains.sum() / (centred @ centred), 1) * (1 - doubt / evidence)
        risk = max(FULL_DEVIATIONS * slope * centred.std(), MIN_RISK)
        aims = slope / risk * (forecasts - self.drift.item())
        # A run that trains for free may be tested with costs, and needs a band then.
        entry, exit_ = best_band(aims, costs / risk if costs.any() else aims.std() + 0 * costs)
        size = share / risk
        self.set(gain=size * slope, entry=size * entry, exit=size * exit_)


def t_statistic(gains: Values) -> float:
    """Of the sum of independent `gains`, against a mean of 0."""
    return float(gains.sum() / (math.sqrt(gains @ gains) or math.inf))


def belief(evidence: float, doubt: float) -> float:
    """The share of the full size that a t-statistic on held-back bars earns."""
    return min(max((evidence - doubt) / CONVINCING, 0.0), 1.0)


def best_band(aims: Values, costs: Values) -> tuple[float, float]:
    """The shares of the cost, to add and to reduce, that maximise the critic's value.

    That is the expected gain and not the realised one, so the choice has no luck in it.

    Args:
        aims: The best positions if trading were free.
        costs: Over the risk.
    """
    pairs = np.array(list(itertools.combinations_with_replacement(BANDS, 2)))
    entry, exit_ = pairs.T[:, :, None]
    stretches = max(len(aims) // TRIAL_BARS, 1)
    length = len(aims) // stretches
    by_step = (values[: stretches * length].reshape(stretches, -1).T for values in (aims, costs))
    held = np.zeros((len(pairs), stretches))
    value = np.zeros_like(held)
    for aim, cost in zip(*by_step, strict=True):
        low = np.maximum(aim - entry * cost, np.minimum(aim - exit_ * cost, 0))
        high = np.minimum(aim + entry * cost, np.maximum(aim + exit_ * cost, 0))
        position = held.clip(low, high).clip(-1, 1)
        value += position * (aim - position / 2) - cost * np.abs(position - held)
        held = position
    best = pairs[value.sum(axis=1).argmax()]
    return float(best[0]), float(best[1])
