"""Bars that Python callers pass."""

from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def as_bars(data: pd.DataFrame | NDArray[Any]) -> pd.DataFrame:
    """Checked bars, oldest first, from a DataFrame or a `copy_rates` array. Clean bars come back as they are."""
    frame = pd.DataFrame(data).rename(columns=lambda name: str(name).lower())
    frame = frame.rename(columns={"tick_volume": "volume", "datetime": "time", "timestamps": "time"})
    if "time" in frame:
        times = frame["time"]
        frame.index = pd.DatetimeIndex(pd.to_datetime(times, unit="s" if times.dtype.kind in "iu" else None))
    if "volume" not in frame:
        frame["volume"] = 0.0
    names = [name for name in ("open", "high", "low", "close", "volume", "amount", "spread") if name in frame]
    frame = frame[names].astype(np.float64).sort_index()
    for row, column in np.argwhere(~np.isfinite(frame.to_numpy())):
        raise ValueError(f"row {row}: {names[column]} is missing")
    return frame


def period(bars: pd.DataFrame, start: str | date | None = None, end: str | date | None = None) -> pd.DataFrame:
    """The bars from `start` to `end`. A date includes its whole day."""
    return bars.loc[slice(start and str(start), end and str(end))]
