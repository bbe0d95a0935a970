"""Scores of forecasts, one for each window and horizon, and intervals for their means."""

import math

import numpy as np
import pandas as pd

from .bands import student_quantile
from .history import Floats

CONFIDENCE = 0.95
MAX_BLOCKS = 30
MIN_BLOCKS = 4
OVERLAPS_PER_BLOCK = 5

_erf = np.vectorize(math.erf, otypes=[float])


def sample_crps(paths: Floats, outcomes: Floats) -> Floats:
    """E|X − y| − E|X − X'| / 2 over `paths` [windows, paths, horizon], unbiased at any count."""
    count = paths.shape[1]
    weights = (2 * np.arange(count) - count + 1) / max(1, count * (count - 1))
    errors = paths - outcomes[:, None]
    crps: Floats = np.abs(errors).mean(1) - weights @ np.sort(errors, axis=1)
    return crps


def normal_crps(errors: Floats, deviation: Floats) -> Floats:
    """The CRPS of a normal forecast, whose mean missed by `errors`."""
    z = np.divide(errors, deviation, out=np.copysign(np.inf, errors), where=deviation > 0)
    density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    spread = deviation * (2 * density - 1 / math.sqrt(math.pi))
    crps: Floats = errors * _erf(z / math.sqrt(2)) + spread
    return crps


def direction_hits(predicted: Floats, actual: Floats) -> Floats:
    """1 or 0; a half where no move was predicted, and NaN where none happened."""
    return np.where(actual == 0, np.nan, (np.sign(predicted) * np.sign(actual) + 1) / 2)


def rank_products(predicted: Floats, actual: Floats) -> Floats:
    """Products of standardised ranks. Their mean over the windows is Spearman's correlation."""
    first, second = (pd.DataFrame(moves).rank() for moves in (predicted, actual))
    products = (
        (first - first.mean()) / first.std(ddof=0) * (second - second.mean()) / second.std(ddof=0)
    )
    return products.to_numpy()


def mean_with_interval(scores: Floats, overlap: int) -> tuple[float, float, float]:
    """The mean of a score, and its 95% interval.

    The interval comes from the means of consecutive blocks, each several overlaps long and so
    nearly independent. It is NaN where the windows are too few for that.

    Args:
        scores: One for each window, in order. NaN is left out.
        overlap: How many neighbouring windows share bars.
    """
    scores = scores[~np.isnan(scores)]
    if len(scores) == 0:
        return math.nan, math.nan, math.nan
    mean = float(scores.mean())
    blocks = min(MAX_BLOCKS, len(scores) // (OVERLAPS_PER_BLOCK * overlap))
    if blocks < MIN_BLOCKS:
        return mean, math.nan, math.nan
    edges = np.linspace(0, len(scores), blocks + 1).astype(int)
    block_means = np.add.reduceat(scores, edges[:-1]) / np.diff(edges)
    # A few blocks can agree by chance, so the error of independent windows is the least.
    error = max(
        block_means.std(ddof=1) / math.sqrt(blocks), scores.std(ddof=1) / math.sqrt(len(scores))
    )
    margin = float(student_quantile((1 + CONFIDENCE) / 2, blocks - 1) * error)
    return mean, mean - margin, mean + margin
