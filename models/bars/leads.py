"""Tells from two markets' moves that one's clock is behind the other's.

Markets react to news at once. So moves that fit later ones better than those of their own time are
stamped too early, however weak the fit. A weak one is enough: a learner turns a correlation of 0.1
with the next bar into a Sharpe ratio of 5.
"""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]

HOUR = pd.Timedelta(hours=1)
MAX_CLOCK_DIFFERENCE = 26 * HOUR
# Stretches of these lengths are tested beside the whole. Markets may move together in some years
# only, and two rules for daylight saving differ for a few weeks.
STRETCHES = (4096, 256)
FALSE_ALARM_RATE = 1e-4  # for each length
MAX_PRODUCTS = 20_000_000  # bars × leads; beyond that, the latest bars are tested


def find_lead(
    own: pd.Series, other: Floats, length: pd.Timedelta, other_length: pd.Timedelta
) -> int:
    """The bars by which the moves of `other` come before those of `own`, or 0.

    Args:
        own: Closes, by time.
        other: Another market's, as they seem to be known at each of those.
        length: Of a bar of `own`.
        other_length: Of one of the other market's.
    """
    leads = min(MAX_CLOCK_DIFFERENCE // length, len(own) - 2)
    if leads < 1:
        return 0
    rows = slice(-(MAX_PRODUCTS // leads), None)
    hours = pd.DatetimeIndex(own.index).hour.to_numpy()[rows]
    moves, other_moves = (_ranked_moves(each[rows], hours) for each in (own.to_numpy(), other))
    # What a market's own last move foretells is no lead of the other's.
    moves[1:] -= moves[:-1] * (moves[1:] @ moves[:-1] / (moves @ moves or 1))
    later = np.pad(moves, (0, leads))
    starts = np.arange(0, len(moves), STRETCHES[-1])
    products = (later[lead : lead + len(moves)] * other_moves for lead in range(leads + 1))
    # [leads + 1, 2, stretches]: the products' sum, and that of their squares.
    sums = np.array([np.add.reduceat([each, each**2], starts, axis=1) for each in products])

    shares = np.ones((leads, 1))  # of the fit at their own time, which a lead must pass
    if max(length, other_length) > HOUR:  # as little as an hour of each bar may be early
        shares[0] = min(HOUR / length, 1) / 2
    for bars in (len(moves), *STRETCHES):
        firsts = np.arange(0, len(starts), math.ceil(bars / STRETCHES[-1]))
        total, squares = np.add.reduceat(sums, firsts, axis=2).swapaxes(0, 1)
        t_statistics = np.abs(total) / np.sqrt(squares + 1e-12)
        early = t_statistics[1:] * (t_statistics[1:] > shares * t_statistics[0])
        if early.max() > -NormalDist().inv_cdf(FALSE_ALARM_RATE / 2 / early.size):
            return 1 + int(early.max(axis=1).argmax())
    return 0


def _ranked_moves(closes: Floats, hours: NDArray[np.integer]) -> Floats:
    """Ranks, so that one shared crash is no fit; less each hour's mean, as of a rollover's dip."""
    moves = pd.Series(np.diff(closes)).replace(0, np.nan)  # a still market is no evidence
    ranked: pd.Series = moves.abs().rank(pct=True) * np.sign(moves.to_numpy())
    return np.array((ranked - ranked.groupby(hours[1:]).transform("mean")).fillna(0))
