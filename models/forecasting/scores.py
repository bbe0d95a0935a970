"""Scores of forecasts, one for each window and horizon, and intervals for their means."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .history import Floats
from .seasonality import ratio

CONFIDENCE = 0.95
MAX_BLOCKS = 30
MIN_BLOCKS = 4
OVERLAPS_PER_BLOCK = 5
MAX_LOG_ERROR = 3
CRPS_LEVELS = np.arange(0.01, 1, 0.02)


def sample_crps(paths: Floats, outcomes: Floats) -> Floats:
    """E|X − y| − E|X − X'| / 2 over `paths` [windows, paths, horizon], unbiased at any count."""
    count = paths.shape[1]
    weights = (2 * np.arange(count) - count + 1) / max(1, count * (count - 1))
    errors = paths - outcomes[:, None]
    crps: Floats = np.abs(errors).mean(1) - weights @ np.sort(errors, axis=1)
    return crps


def pinball(quantiles: Floats, levels: ArrayLike, outcomes: Floats) -> Floats:
    """The quantile loss max(τ·e, (τ − 1)·e) of the error e, averaged over the levels τ."""
    errors = outcomes[..., None] - quantiles
    losses: Floats = np.mean(errors * (np.asarray(levels) - (errors < 0)), -1)
    return losses


def quantile_crps(quantiles: Floats, outcomes: Floats) -> Floats:
    """The CRPS of a forecast from its `quantiles` at `CRPS_LEVELS`: twice their pinball loss."""
    return 2 * pinball(quantiles, CRPS_LEVELS, outcomes)


def log_error(sizes: Floats, outcomes: Floats) -> Floats:
    """|log(size / outcome)|, at most `MAX_LOG_ERROR`; NaN where the outcome is 0."""
    limit = math.exp(MAX_LOG_ERROR)
    ratios = ratio(sizes, outcomes, otherwise=np.nan).clip(1 / limit, limit)
    errors: Floats = np.abs(np.log(ratios))
    return errors


def qlike(variance: Floats, realised: Floats, baseline: Floats) -> Floats:
    """realised / variance + log(variance / baseline), which the true variance makes least.

    Unlike a squared error it does not hang on a few wild bars. A right `baseline` scores 1.
    """
    relative = ratio(variance, baseline, otherwise=np.nan)
    return ratio(realised, variance, otherwise=np.nan) + np.log(relative)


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
    margin = float(stdtrit(blocks - 1, (1 + CONFIDENCE) / 2) * error)
    return mean, mean - margin, mean + margin
