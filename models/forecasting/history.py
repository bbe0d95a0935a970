"""A series' checked bars as arrays, and the windows of them that a model reads.

Arrays are [..., 6, bars], so that statistics run along memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..bars import as_bars, future_times
from ..bars.dates import instants_of

COLUMNS = ("open", "high", "low", "close", "volume", "amount")
OPEN, HIGH, LOW, CLOSE, VOLUME, AMOUNT = range(6)
PLAIN_LAYOUTS = {
    (*COLUMNS[:count], *extra): count for count in (4, 5, 6) for extra in ((), ("spread",))
}

# The recent bars, which fit the baseline: this many, or more if they span less than some weeks.
RECENT_BARS = 4000
RECENT_TIME = np.timedelta64(3, "W")
MAX_RECENT_BARS = 20_000
MAX_BARS_TOGETHER = 8192  # of several series that are checked at once: they should stay in cache

Floats = NDArray[np.floating[Any]]
Clock = NDArray[np.datetime64]
Bars = pd.DataFrame | NDArray[Any]
Times = pd.Index | pd.Series | Sequence[Any] | Clock
Test = Callable[[Floats], NDArray[np.bool_]]  # of [series, 6, bars], for each series


def six_columns(frame: pd.DataFrame) -> Floats:
    """[6, bars]. A missing amount is volume × the mean price; a missing volume makes both zero."""
    given = _in_plain_layout(frame)
    if given is None:
        given = _by_name(frame)
    values: Floats = _completed([given])[0]
    return values


def _by_name(frame: pd.DataFrame) -> Floats:
    names = frame.columns.tolist()
    used = COLUMNS[:VOLUME]
    if "volume" in names:
        used = COLUMNS if "amount" in names else COLUMNS[:AMOUNT]
    if any(names.count(name) != 1 for name in used):
        raise ValueError(
            f"expected the columns open, high, low and close, once each; found {names}"
        )
    return frame[list(used)].to_numpy(np.float64).T


def _in_plain_layout(frame: pd.DataFrame, like: "TidyBars | None" = None) -> Floats | None:
    """[4 to 6, bars], if they are numbers in the usual order: pandas is slow to select columns."""
    names = frame.columns.values
    # Names that are kept in Arrow compare ten times as fast as they are listed.
    if like and isinstance(names, pd.arrays.ArrowStringArray) and names.equals(like.names):
        count: int | None = len(like.series[0])
    else:
        count = PLAIN_LAYOUTS.get(tuple(names.tolist()))
    if count is None:
        return None
    given = frame.to_numpy().T
    return given[:count] if given.dtype.kind == "f" else None


def _completed(series: Sequence[Floats]) -> NDArray[np.float64]:
    """Some [4 to 6, bars] of one shape, as [series, 6, bars]."""
    columns, bars = series[0].shape
    values = np.empty((len(series), len(COLUMNS), bars))
    for row, given in enumerate(series):
        values[row, :columns] = given
    if columns == AMOUNT:
        values[:, AMOUNT] = values[:, VOLUME] * np.add.reduce(values[:, :VOLUME], 1) / 4
    else:
        values[:, columns:] = 0
    return values


def wall_clock(times: Times) -> Clock:
    """Times as their own clock shows them, without a zone."""
    dtype = getattr(times, "dtype", None)
    is_naive = isinstance(dtype, np.dtype) and dtype.kind == "M"
    if is_naive and isinstance(times, pd.Index | pd.Series):
        return np.asarray(times.values)
    index = pd.Index(times)
    if index.dtype.kind in "iufb":
        raise ValueError("expected times, found numbers; convert them with pd.to_datetime")
    return pd.DatetimeIndex(index).tz_localize(None).to_numpy()


class TidyBars:
    """Frames in the usual layout that share their times, as most series of a portfolio do.

    They are checked together, since a NumPy call takes longer than its work on one short series.
    """

    def __init__(self, index: pd.DatetimeIndex, columns: pd.Index, given: Floats) -> None:
        self.index = index
        self.names = columns.values
        self.clock = wall_clock(index)
        self.series = [given]
        self._instants = index.asi8.tobytes()

    @classmethod
    def of(cls, bars: Bars, earlier: "TidyBars | None" = None) -> "TidyBars | None":
        """`earlier` with these bars added, if they are alike; else a new group; None if untidy."""
        if not (
            isinstance(bars, pd.DataFrame) and isinstance(index := bars.index, pd.DatetimeIndex)
        ):
            return None
        given = _in_plain_layout(bars, earlier)
        if given is None:
            return None
        if earlier and earlier._takes(index, given):
            earlier.series.append(given)
            return earlier
        if len(index) > 1 and index.is_monotonic_increasing and index.is_unique:
            return cls(index, bars.columns, given)
        return None

    def _takes(self, index: pd.DatetimeIndex, given: Floats) -> bool:
        if given.shape != self.series[0].shape or index.dtype != self.index.dtype:
            return False
        has_room = len(self.series) * given.shape[1] < MAX_BARS_TOGETHER
        return has_room and index.asi8.tobytes() == self._instants

    def histories(self, test: Test | None = None) -> "list[History | None]":
        """Each series that is sound, and whose values pass `test`; None for the others."""
        values = _completed(self.series)
        with np.errstate(all="ignore"):  # the careful way names what is not finite
            lowest = np.minimum(values[:, HIGH] - values[:, LOW], values[:, VOLUME]).min(1)
            passed = (lowest >= 0) & np.isfinite(values.sum((1, 2)))
            if test:
                passed &= test(values)
        unrelated = values[0, :0]
        return [
            History(series, self.index, self.clock, unrelated) if has_passed else None
            for series, has_passed in zip(values, passed.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class History:
    """A series' checked bars, as a copy that later changes to the caller's frame do not reach."""

    values: Floats  # [6, bars]
    index: pd.DatetimeIndex
    clock: Clock
    related: Floats  # [symbols, bars]: other closes, as known at each bar's close, or NaN
    notes: tuple[str, ...] = ()  # what was adjusted or left out
    related_lengths: tuple[int, ...] = ()  # of each symbol's bars, in these bars, rounded up

    @staticmethod
    def of(bars: Bars) -> "History":
        """Check a DataFrame or a `copy_rates` array."""
        if (tidy := TidyBars.of(bars)) and (history := tidy.histories()[0]) is not None:
            return history
        frame = as_bars(bars)
        assert isinstance(frame.index, pd.DatetimeIndex)
        values = six_columns(frame)
        return History(values, frame.index, wall_clock(frame.index), values[:0])

    def tail(self, count: int) -> "History":
        """The last `count` bars."""
        if count >= len(self):
            return self
        return replace(
            self,
            values=self.values[:, -count:].copy(),
            index=self.index[-count:],
            clock=self.clock[-count:],
            related=self.related[:, -count:].copy(),
        )

    def recent(self, origin: int) -> slice:
        """The rows of the recent bars, when `origin` bars were known."""
        if origin <= RECENT_BARS:
            return slice(0, origin)
        earliest = max(0, origin - MAX_RECENT_BARS)
        since = self.clock[origin - 1] - RECENT_TIME
        first = earliest + int(self.clock[earliest:origin].searchsorted(since))
        return slice(min(first, origin - RECENT_BARS), origin)

    def is_positive(self, origin: int) -> bool:
        """Whether the recent prices were all above 0, when `origin` bars were known."""
        return bool(self.values[:VOLUME, self.recent(origin)].min() > 0)

    def future(self, origin: int, horizon: int) -> Clock:
        """The coming times, as `origin` bars foretold them. The real ones would show closures."""
        return wall_clock(future_times(self.index[:origin], horizon))

    @property
    def instants(self) -> Clock:
        """Times that never fall, even where the wall clock is put back."""
        return np.maximum.accumulate(instants_of(self.index))

    def __len__(self) -> int:
        return len(self.clock)


@dataclass(frozen=True)
class Windows:
    """All that a model may know for a batch of forecasts of one lookback."""

    values: Floats  # [windows, 6, lookback]
    clock: Clock  # [windows, lookback + horizon]: past and future times
    related: Floats  # [windows, symbols, lookback]
    positive: NDArray[np.bool_]  # whether the series' prices have been above 0

    @classmethod
    def at(cls, history: History, origins: Sequence[int], lookback: int, horizon: int) -> Self:
        """What was known when `history` had only `origin` bars, for each origin."""
        futures = [history.future(origin, horizon) for origin in origins]
        return cls._cut([history] * len(origins), origins, futures, lookback)

    @classmethod
    def latest(
        cls, histories: Sequence[History], futures: Sequence[pd.DatetimeIndex], lookback: int
    ) -> Self:
        """The last `lookback` bars of each history, and its future times."""
        origins = [len(history) for history in histories]
        distinct = {id(times): times for times in futures}
        clocks = {key: wall_clock(times) for key, times in distinct.items()}
        return cls._cut(histories, origins, [clocks[id(times)] for times in futures], lookback)

    @classmethod
    def _cut(
        cls,
        histories: Sequence[History],
        origins: Sequence[int],
        futures: Sequence[Clock],
        lookback: int,
    ) -> Self:
        values = []
        clocks = []
        related = []
        for history, origin in zip(histories, origins, strict=True):
            past = slice(origin - lookback, origin)
            values.append(history.values[:, past])
            clocks.append(history.clock[past])
            related.append(history.related[:, past])
        windows = np.array(values)
        clock = np.concatenate([np.array(clocks), np.array(futures)], 1)
        positive = windows[:, :VOLUME].min((1, 2)) > 0
        for row, (history, origin) in enumerate(zip(histories, origins, strict=True)):
            if origin > lookback:
                positive[row] &= history.is_positive(origin)
        return cls(windows, clock, np.array(related), positive)

    def __getitem__(self, part: slice) -> "Windows":
        return Windows(self.values[part], self.clock[part], self.related[part], self.positive[part])

    def __len__(self) -> int:
        return len(self.values)
