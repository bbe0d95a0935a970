"""The times of bars to come."""

import numpy as np
import pandas as pd


def future_times(index: pd.Index, count: int) -> pd.DatetimeIndex:
    """The times of the `count` bars that follow `index`."""
    times = pd.DatetimeIndex(index)
    step = np.median(np.diff(times.values[-200:]))
    return pd.date_range(times[-1], periods=count + 1, freq=pd.Timedelta(step))[1:]
