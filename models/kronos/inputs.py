"""Checks on what callers pass to the predictor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from .windows import COLUMNS, Bars, Clock, Floats, History, Times, six_columns, wall_clock


class SeriesError(ValueError):
    """A mistake in one series of a portfolio, counted from 0."""

    def __init__(self, number: int, cause: str) -> None:
        super().__init__(number, cause)
        self.number, self.cause = number, cause

    def __str__(self) -> str:
        return f"series {self.number}: {self.cause}"


@contextmanager
def naming_series(number: int, count: int) -> Iterator[None]:
    """Say which series of a portfolio a mistake is in."""
    try:
        yield
    except ValueError as error:
        if count == 1:
            raise
        raise SeriesError(number, str(error)) from error


def as_portfolio(bars: Bars | Sequence[Bars]) -> list[Bars]:
    return list(bars) if isinstance(bars, Sequence) and not isinstance(bars, str) else [bars]


def times_for_each(times: Times | Sequence[Times] | None, count: int) -> list[Times | None]:
    """Future times given once for all series, or as a list with an entry for each."""
    if not (isinstance(times, list | tuple) and times and pd.api.types.is_list_like(times[0])):
        return [times] * count
    if len(times) != count:
        raise ValueError(
            f"expected future times for each of {count} series, found them for {len(times)}"
        )
    return list(times)


def checked_future(times: Times, history: History, horizon: int) -> pd.DatetimeIndex:
    clock = wall_clock(times)
    if len(clock) != horizon:
        raise ValueError(
            f"expected {horizon} future times, one for each bar of the horizon, found {len(clock)}"
        )
    future, last = pd.DatetimeIndex(pd.Index(times)), history.index[-1]
    if future.tz is not None and last.tz is not None:
        future = future.tz_convert(
            last.tz
        )  # the model embeds the hour, so one clock must serve past and future
        follows = future[0] > last
    else:
        follows = clock[0] > history.clock[-1]
    if not (follows and future.is_monotonic_increasing and future.is_unique):
        raise ValueError(
            f"future times must rise and follow the last bar, {last}; found {future[0]} to {future[-1]}"
        )
    return future


def upstream_windows(
    frames: Sequence[pd.DataFrame],
    past_times: Sequence[Times],
    future_times: Sequence[Times],
    horizon: int,
) -> tuple[Floats, Clock]:
    """Float32 windows [series, 6, lookback] and times [series, lookback + horizon], from `predict_batch`'s lists."""
    lists = frames, past_times, future_times
    if not all(
        isinstance(given, list | tuple) and len(given) == len(frames) > 0 for given in lists
    ):
        raise ValueError(
            "expected three lists of one length: the frames, their times and their future times"
        )
    windows, clocks = [], []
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
                    f"expected {len(frames[0])} bars as in series 0, found {bars}; forecast takes any mix"
                )
            if (len(clocks[-2]), len(clocks[-1])) != (bars, horizon):
                found = f"{len(clocks[-2])} and {len(clocks[-1])}"
                raise ValueError(
                    f"expected {bars} past times and {horizon} future ones, found {found}"
                )
    stacked = np.array(windows, np.float32)
    if not np.isfinite(stacked).all():
        number, column, row = np.argwhere(~np.isfinite(stacked))[0]
        with naming_series(number, len(frames)):
            raise ValueError(
                f"{COLUMNS[column]} is {stacked[number, column, row]} in row {frames[number].index[row]}"
            )
    return stacked, np.concatenate(clocks).reshape(len(frames), -1)
