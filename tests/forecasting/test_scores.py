import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from rmat_models.forecasting import scores

NORMAL_CRPS = 0.6628  # of a deviation of 2 that misses by 1


def test_crps_of_a_small_sample_is_unbiased():
    paths = np.random.default_rng(0).normal(0, 2, (40_000, 4, 1))
    assert scores.sample_crps(paths, np.ones((40_000, 1))).mean() == pytest.approx(NORMAL_CRPS, rel=0.02)


def test_crps_of_quantiles():
    assert scores.quantile_crps(2 * ndtri(scores.CRPS_LEVELS), np.array(1.0)) == pytest.approx(NORMAL_CRPS, rel=0.002)


def test_pinball_loss():
    assert scores.pinball(np.array([[0.0], [3.0]]), [0.9], np.ones(2)) == pytest.approx([0.9, 0.2])


def test_qlike_is_least_for_the_true_variance():
    realised = np.random.default_rng(0).normal(0, 2, 100_000) ** 2
    low, right, high = (scores.qlike(np.array(v), realised, np.array(4.0)).mean() for v in (3.0, 4.0, 5.0))
    assert right == pytest.approx(1, abs=0.02)
    assert right < min(low, high)


def test_rank_products_average_to_spearmans_correlation():
    moves = np.random.default_rng(0).integers(0, 9, (50, 2)).cumsum(1)
    expected = pd.DataFrame(moves).rank().corr().iloc[0, 1]
    assert scores.rank_products(moves[:, :1], moves[:, 1:]).mean() == pytest.approx(expected)


def test_intervals_respect_overlapping_windows():
    walks = np.random.default_rng(0).normal(size=(500, 1024)).cumsum(1)
    overlapping = walks[:, 24:] - walks[:, :-24]

    def coverage(overlap):
        return np.mean(
            [low < 0 < high for _, low, high in (scores.mean_with_interval(s, overlap) for s in overlapping)]
        )

    assert 0.92 <= coverage(24) <= 0.98
    assert math.isnan(scores.mean_with_interval(overlapping[0, :400], 24)[1])


def test_blocks_that_agree_by_chance_do_not_shrink_the_interval():
    _, low, high = scores.mean_with_interval(np.tile([1.0, 1, 1, 0, 0], 4), overlap=1)
    assert low < 0.5 < 0.6 < high
