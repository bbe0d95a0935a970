import numpy as np
import pytest

import reference
import rmat_cl as rc
from rmat_cl.nn import functional as F

pytestmark = pytest.mark.usefixtures("schedule")


def filtered(logits, temperature, top_k, top_p):
    """The exact distribution, by sorting."""
    order = np.argsort(-logits)[: top_k or None]
    ranked = reference.softmax(logits[order].astype(np.float64) / temperature)
    result = np.zeros(len(logits))
    result[order] = np.where(ranked.cumsum() - ranked <= top_p, ranked, 0)
    return result / result.sum()


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"), [(1, 0, 1), (0.5, 0, 0.9), (2, 7, 1), (1.5, 12, 0.7), (1, 1, 1), (1, 0, 0)]
)
def test_frequencies_follow_the_filtered_distribution(temperature, top_k, top_p, rng):
    logits, draws = (rng.standard_normal(52) * 2 - 3).astype(np.float32), 6000
    rows = rc.tensor(logits).expand(2, draws // 2, 52)
    drawn = F.sample(rows, rc.tensor([1, 2]), temperature=temperature, top_k=top_k, top_p=top_p).numpy()
    counts, expected = np.bincount(drawn.ravel(), minlength=52), draws * filtered(logits, temperature, top_k, top_p)
    assert not counts[expected == 0].any()
    assert (abs(counts - expected) <= 4 * np.sqrt(expected) + 1).all()


def test_a_draw_depends_on_its_own_seed_path_and_step_only():
    logits = rc.randn(3, 20, 257)
    together = F.sample(logits, rc.tensor([5, 6, 7]), 9).numpy()
    alone = F.sample(logits[1:2, :10], rc.tensor([6]), 4, rc.tensor(5, rc.int32)).numpy()
    np.testing.assert_array_equal(alone, together[1:2, :10])
    assert (F.sample(logits, rc.tensor([5, 6, 7]), 10).numpy() != together).mean() > 0.9


@pytest.mark.parametrize("logits", [[0, np.nan, 1], [0, np.inf, 1], [-np.inf] * 3])
def test_bad_logits_are_an_error(logits):
    with pytest.raises(FloatingPointError, match="cannot sample"):
        F.sample(rc.tensor([[logits]]), rc.tensor([1]), top_k=2, top_p=0.5).numpy()
