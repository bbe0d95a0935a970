"""Checks on what callers pass to a forecaster."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from ..bars import LastBar, bar_length, closed_bars, known_closes, notes, usable_bars
from ..bars.plain import has_plain_times, has_plain_values
from ..bars.related import closed_beside
from .history import Bars, History, TidyBars, Times, wall_clock


class SeriesError(ValueError):
    """A mistake in one series of a portfolio.

    Args:
        number: The series, counted from 0.
        cause: What is wrong with it.
    """

    def __init__(self, number: int, cause: str) -> None:
        super().__init__(number, cause)
        self.number = number
        self.cause = cause

    def __str__(self) -> str:
        return f"series {self.number}: {self.cause}"


class RelatedError(SeriesError):
    """A mistake in one of the related series."""

    def __str__(self) -> str:
        return f"related {super().__str__()}"


@contextmanager
def naming_series(number: int, count: int) -> Iterator[None]:
    """Say which series of a portfolio a mistake is in."""
    try:
        yield
    except ValueError as error:
        if count == 1:
            raise
        raise SeriesError(number, str(error)) from error


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`."""
    if not isinstance(value, int | Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if int(value) > most:
        raise ValueError(f"{name} can be {most:,} at most, not {value:,}")
    return int(value)


def _at_least_two(bars: pd.DataFrame) -> pd.DataFrame:
    """The bars, unless they are too few to show a move."""
    if len(bars) < 2:
        raise ValueError(f"a forecast needs at least 2 bars, found {len(bars)}")
    return bars


def history_of(
    bars: pd.DataFrame, related: Sequence[pd.DataFrame], timezone: str | None
) -> History:
    """Usable bars, with the closes of usable `related` ones. A `timezone` vouches for one clock."""
    history = replace(History.of(_at_least_two(bars)), notes=tuple(notes(bars)))
    closes = []
    for number, other in enumerate(related):
        try:
            closes.append(
                known_closes(bars, other, timezone is not None, "name it with --timezone")
            )
        except ValueError as error:
            raise RelatedError(number, str(error)) from error
    if not closes:
        return history
    lengths = [math.ceil(bar_length(other.index) / bar_length(bars.index)) for other in related]
    return replace(history, related=np.array(closes), related_lengths=tuple(lengths))


def plain_histories(portfolio: Sequence[Bars]) -> Iterator[History | None]:
    """The quick way to `closed_history`, for each series that plainly needs no care; else None."""
    group = None
    for bars in portfolio:
        earlier = group
        group = None if getattr(bars, "attrs", None) else TidyBars.of(bars, earlier)
        if earlier and group is not earlier:
            yield from _plain_among(earlier)
        if group is None:
            yield None
    if group:
        yield from _plain_among(group)


def _plain_among(group: TidyBars) -> Sequence[History | None]:
    if has_plain_times(group.clock):
        return group.histories(has_plain_values)
    return [None] * len(group.series)


def closed_history(
    bars: Bars, related: list[pd.DataFrame], timezone: str | None, last_bar: LastBar | None
) -> History:
    """As `history_of`, from any bars, and without a last one that is still forming."""
    frame = closed_bars(_at_least_two(usable_bars(bars)), timezone, last_bar)
    history = history_of(frame, related, timezone)
    closed = [closed_beside(frame, other, timezone, last_bar) for other in related]
    if sum(map(len, closed)) < sum(map(len, related)):
        history = history_of(frame, closed, timezone)
    for number, closes in enumerate(history.related):
        if np.isnan(closes[-1]):
            cause = f"it has no close near the last bar, {frame.index[-1]}; export it up to then"
            raise RelatedError(number, cause)
    return history


def as_portfolio(bars: Bars | Sequence[Bars]) -> list[Bars]:
    """One series or several, as a list."""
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
    """The caller's future times, if there is one for each bar and they follow `history`."""
    clock = wall_clock(times)
    if len(clock) != horizon:
        raise ValueError(
            f"expected {horizon} future times, one for each bar of the horizon, found {len(clock)}"
        )
    future = pd.DatetimeIndex(pd.Index(times))
    last = history.index[-1]
    if future.tz is not None and last.tz is not None:
        # Models read the hour, so one clock must serve past and future.
        future = future.tz_convert(last.tz)
        follows = future[0] > last
    else:
        follows = clock[0] > history.clock[-1]
    if not (follows and future.is_monotonic_increasing and future.is_unique):
        raise ValueError(
            f"future times must rise and follow the last bar, {last}; "
            f"found {future[0]} to {future[-1]}"
        )
    return future
