"""From bars to what the networks read, and back. Arrays are [..., 6, bars], so that statistics run along memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..bars import as_bars
from ..bars.dates import instants_of

COLUMNS = ("open", "high", "low", "close", "volume", "amount")
OPEN, HIGH, LOW, CLOSE, VOLUME, AMOUNT = range(6)
PLAIN_LAYOUTS = {
    (*COLUMNS[:count], *extra): count for count in (4, 5, 6) for extra in ((), ("spread",))
}

Floats = NDArray[np.floating[Any]]
Clock = NDArray[np.datetime64]
Bars = pd.DataFrame | NDArray[Any]
Times = pd.Index | pd.Series | Sequence[Any] | Clock


def six_columns(frame: pd.DataFrame) -> Floats:
    """[6, bars]. A missing amount is volume × the mean price; a missing volume makes both zero."""
    values = _from_plain_layout(frame)
    if values is not None:
        return values
    names = frame.columns.tolist()
    used = COLUMNS[: 4 if "volume" not in names else 5 if "amount" not in names else 6]
    if any(names.count(name) != 1 for name in used):
        raise ValueError(
            f"expected the columns open, high, low and close, once each; found {names}"
        )
    return _completed(frame[list(used)].to_numpy(np.float64).T)


def _from_plain_layout(frame: pd.DataFrame) -> Floats | None:
    """The quick way, for numbers in the usual order: selecting columns costs pandas more than all the rest."""
    count = PLAIN_LAYOUTS.get(tuple(frame.columns.tolist()))
    if count is None:
        return None
    given = frame.to_numpy().T
    return _completed(given[:count]) if given.dtype.kind == "f" else None


def _completed(given: Floats) -> Floats:
    values = np.zeros((len(COLUMNS), given.shape[1]))
    values[: len(given)] = given
    if len(given) == AMOUNT:
        values[AMOUNT] = values[VOLUME] * np.add.reduce(values[:VOLUME]) / 4
    return values


def wall_clock(times: Times) -> Clock:
    """Times as their own clock shows them, which is what the model embeds."""
    dtype = getattr(times, "dtype", None)
    if (
        isinstance(times, pd.Index | pd.Series)
        and isinstance(dtype, np.dtype)
        and dtype.kind == "M"
    ):
        return np.asarray(times.values)
    index = pd.Index(times)
    if index.dtype.kind in "iufb":
        raise ValueError("expected times, found numbers; convert them with pd.to_datetime")
    return pd.DatetimeIndex(index).tz_localize(None).to_numpy()


def time_stamps(clock: Clock) -> NDArray[np.int32]:
    """[..., 5]: minute, hour, weekday (Monday is 0), day and month."""
    if np.isnat(clock).any():
        raise ValueError(f"the time of row {np.argwhere(np.isnat(clock))[0, -1]} is missing")
    unit, step = np.datetime_data(clock.dtype)
    minutes = clock.view(np.int64) // (np.timedelta64(1, "m") // np.timedelta64(step, unit))  # type: ignore[call-overload]
    hours = minutes // 60
    days = hours // 24
    first = days.min()
    # Calendar arithmetic is slow, so it runs once for each day, not for each bar.
    dates = np.arange(first, days.max() + 1).astype("M8[D]")
    months = dates.astype("M8[M]")
    calendar = np.zeros((len(dates), 5), np.int32)
    calendar[:, 2] = (dates.view(np.int64) + 3) % 7
    calendar[:, 3] = (dates - months).view(np.int64) + 1
    calendar[:, 4] = months.view(np.int64) % 12 + 1
    stamps: NDArray[np.int32] = calendar.take(days - first, axis=0)
    stamps[..., 0] = minutes - hours * 60
    stamps[..., 1] = hours - days * 24
    return stamps


def _is_sound(values: Floats, index: pd.DatetimeIndex) -> bool:
    if not (
        len(index) > 1
        and index.is_monotonic_increasing
        and index.is_unique
        and np.isfinite(values).all()
    ):
        return False
    return bool(np.minimum(values[HIGH] - values[LOW], values[VOLUME]).min() >= 0)


@dataclass(frozen=True)
class History:
    """A series' checked bars, as a copy that later changes to the caller's frame do not reach."""

    values: Floats  # [6, bars]
    index: pd.DatetimeIndex
    clock: Clock

    @classmethod
    def of(cls, bars: Bars) -> Self:
        # Plainly sound bars skip `as_bars`, which would take most of the host's time for a portfolio.
        if isinstance(bars, pd.DataFrame) and isinstance(index := bars.index, pd.DatetimeIndex):
            values = _from_plain_layout(bars)
            if values is not None and _is_sound(values, index):
                return cls(values, index, wall_clock(index))
        frame = as_bars(bars)
        assert isinstance(frame.index, pd.DatetimeIndex)
        return cls(six_columns(frame), frame.index, wall_clock(frame.index))

    def tail(self, count: int) -> "History":
        if count >= len(self):
            return self
        return History(self.values[:, -count:].copy(), self.index[-count:], self.clock[-count:])

    @property
    def instants(self) -> Clock:
        """Times that never fall, even where the wall clock is put back."""
        return np.maximum.accumulate(instants_of(self.index))

    def __len__(self) -> int:
        return len(self.clock)


@dataclass(frozen=True)
class Scaling:
    """Each window's own mean and deviation, both [series, 6, 1]."""

    mean: Floats
    deviation: Floats

    @classmethod
    def unit_free(cls, windows: Floats) -> Self:
        """Gives the same z-scores in any unit of price. A flat column has no deviation, and stays flat."""
        mean = windows.mean(-1, keepdims=True)
        centred = windows - mean
        deviation = np.sqrt(np.vecdot(centred, centred)[..., None] / windows.shape[-1])
        flat = deviation <= 1e-13 * np.abs(mean)  # no more than the rounding of the mean
        return cls(np.where(flat, windows[..., -1:], mean), np.where(flat, 0.0, deviation))

    @classmethod
    def upstream(cls, windows: Floats) -> Self:
        """Upstream's statistics, to the bit when `windows` is float32."""
        return cls(windows.mean(-1, keepdims=True), windows.std(-1, keepdims=True) + 1e-5)

    def normalise(self, windows: Floats, clip: float) -> NDArray[np.float32]:
        """[series, 6, bars] to the tokenizer's [series, bars, 6]."""
        scores = windows - self.mean
        scores /= np.where(self.deviation > 0, self.deviation, np.inf)
        return np.ascontiguousarray(scores.clip(-clip, clip, out=scores).swapaxes(1, 2), np.float32)

    def restore(self, paths: Floats) -> Floats:
        """[series, paths, horizon, 6] back in each window's units."""
        columns = np.moveaxis(paths, -1, 1).astype(
            self.mean.dtype, order="C"
        )  # NumPy is slow on rows of six
        columns *= self.deviation[..., None]
        columns += self.mean[..., None]
        return np.moveaxis(columns, 1, -1)


def repair_candles(paths: Floats) -> None:
    """Stretch high and low over the body, and lift negative volumes to zero, in place. `paths` is [..., 6]."""
    open_, high, low, close, volume, amount = np.moveaxis(paths, -1, 0)
    np.maximum(high, np.maximum(open_, close), out=high)
    np.minimum(low, np.minimum(open_, close), out=low)
    np.maximum(volume, 0, out=volume)
    np.maximum(amount, 0, out=amount, where=low >= 0)  # negative prices trade for negative amounts
