"""Checks on the arguments of upstream's calls, `predict` and `predict_batch`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..forecasting.history import COLUMNS, Clock, Floats, Times, six_columns, wall_clock
from ..forecasting.inputs import naming_series


def upstream_windows(
    frames: Sequence[pd.DataFrame],
    past_times: Sequence[Times],
    future_times: Sequence[Times],
    horizon: int,
) -> tuple[Floats, Clock]:
    """Float32 windows [series, 6, lookback] and their past and future times."""
    lists = (frames, past_times, future_times)
    if not all(isinstance(one, list | tuple) and len(one) == len(frames) > 0 for one in lists):
        raise ValueError(
            "expected three lists of one length: the frames, their times and their future times"
        )
    windows = []
    clocks = []
    for number, (frame, past, future) in enumerate(zip(*lists, strict=True)):
        with naming_series(number, len(frames)):
            if not isinstance(frame, pd.DataFrame):
                raise ValueError(f"expected a DataFrame, found {type(frame).__name__}")
            windows.append(six_columns(frame))
            clocks += [wall_clock(past), wall_clock(future)]
            bars = windows[-1].shape[1]
            if bars == 0:
                raise ValueError("the frame has no bars")
            if bars != windows[0].shape[1]:
                raise ValueError(
                    f"expected {len(frames[0])} bars as in series 0, found {bars}; "
                    "forecast takes any mix"
                )
            if (len(clocks[-2]), len(clocks[-1])) != (bars, horizon):
                raise ValueError(
                    f"expected {bars} past times and {horizon} future ones, "
                    f"found {len(clocks[-2])} and {len(clocks[-1])}"
                )
    values = np.array(windows, np.float32)
    if not np.isfinite(values).all():
        number, column, row = np.argwhere(~np.isfinite(values))[0]
        label = frames[number].index[row]
        with naming_series(number, len(frames)):
            raise ValueError(f"{COLUMNS[column]} is {values[number, column, row]} in row {label}")
    return values, np.concatenate(clocks).reshape(len(frames), -1)
