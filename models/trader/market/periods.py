"""Which rows of the bars a period covers, and what is typical of them."""

from datetime import date

import numpy as np
import pandas as pd

from ...bars import period
from .quotes import MOVE_BARS

Day = str | date | None


def history_start(first: int, window: int) -> int:
    """The earliest row that a decision at row `first` reads, once the features are made."""
    return max(first - max(window, MOVE_BARS), 0)


def rows_of(bars: pd.DataFrame, start: Day, end: Day) -> range:
    """The rows from `start` to `end`, whole days included."""
    rows = bars[[]].assign(row=np.arange(len(bars)))
    numbered = period(rows, start, end)["row"].to_numpy()
    if not len(numbered):
        wanted = f"from {start or 'the start'} to {end or 'the end'}"
        raise ValueError(
            f"there are no bars {wanted}; they run from {bars.index[0]} to {bars.index[-1]}"
        )
    return range(numbered[0], numbered[-1] + 1)


def bar_seconds(times: pd.Index) -> float:
    """The length of a bar. Weekends and nights leave gaps, but most bars follow straight on."""
    return float(np.median(np.diff(times.to_numpy()) / np.timedelta64(1, "s")))


def typical_price(bars: pd.DataFrame) -> float:
    """The mean of the latest closes."""
    return float(bars["close"].iloc[-MOVE_BARS:].abs().mean())
