import numpy as np
import pandas as pd

from rmat_models.bars import synthetic_bars
from rmat_models.forecasting import history
from rmat_models.forecasting.inputs import closed_history, plain_histories


def test_series_that_are_checked_together_get_what_each_gets_alone(monkeypatch):
    monkeypatch.setattr(history, "MAX_BARS_TOGETHER", 120)
    frames = [synthetic_bars(40, seed=seed) for seed in range(14)]
    frames[1].iloc[7, 3] = np.inf
    frames[2].iloc[20:, :4] /= 2  # a split
    frames[4].iloc[5, 4] = 0  # perhaps filler
    frames[6] = frames[6].astype(np.float32)
    frames[7] = frames[7].iloc[:, :4]
    frames[8] = frames[8].iloc[:, ::-1]
    frames[10].index += pd.Timedelta(hours=1)
    frames[11] = frames[11].tz_localize("UTC")
    frames[12].attrs["note"] = True
    found = list(plain_histories(frames))
    assert [number for number, one in enumerate(found) if one is None] == [1, 2, 4, 8, 12]
    for one, frame in zip(found, frames, strict=True):
        if one is not None:
            alone = closed_history(frame, [], None, None)
            np.testing.assert_array_equal(one.values, alone.values)
            pd.testing.assert_index_equal(one.index, frame.index)
