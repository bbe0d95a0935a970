import warnings

import numpy as np
import pandas as pd

from rmat_models.bars import closed_bars, synthetic_bars, usable_bars
from rmat_models.bars.plain import has_plain_times, has_plain_values


def test_plain_bars_are_those_that_the_careful_checks_leave_alone():
    random = np.random.default_rng(0)
    now = pd.Timestamp.now("UTC").tz_localize(None).floor("h")
    verdicts = []
    for _ in range(200):
        count = int(random.integers(3, 40))
        bars = synthetic_bars(count)
        steps = np.full(count, random.choice([1, 60, 1440, 10080]))
        first = random.integers(count)
        steps[first : first + random.choice([0, 1, 2, 30])] *= random.choice([2, 24])
        end = now - pd.Timedelta(days=random.choice([0, 3, 20, 1000]))
        bars.index = end + pd.to_timedelta(steps.cumsum() - steps.sum(), unit="min")
        row = random.integers(count)
        bars.iloc[row:, :4] *= random.choice([1, 1, 1.2, 0.5])
        if random.random() < 0.2:
            bars.iloc[row, :5] = [*[bars["close"].iloc[row - 1]] * 4, 0]
        verdicts.append(has_plain_values(bars.to_numpy().T) and has_plain_times(bars.index.to_numpy()))
        if verdicts[-1]:
            with warnings.catch_warnings(action="error"):
                assert closed_bars(usable_bars(bars)).equals(bars)
    assert 20 < sum(verdicts) < 150
