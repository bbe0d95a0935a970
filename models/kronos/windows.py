"""From windows of bars [..., 6, bars] to what Kronos's networks read, and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..forecasting.history import CLOSE, COLUMNS, HIGH, LOW, OPEN, VOLUME, Clock, Floats, Windows
from ..forecasting.seasonality import ratio

# A path's first gap may be as large as this share of the window's own, plus some recent ranges.
# The ranges are allowed in full up to one z-score of the last close, and not at all from another.
USUAL_GAPS = 0.9
ALLOWED_RANGES = 2
RANGE_BARS = 24
Z_SCORES = (2, 3)


def time_stamps(clock: Clock) -> NDArray[np.int32]:
    """[..., 5]: minute, hour, weekday (Monday is 0), day and month."""
    if np.isnat(clock).any():
        raise ValueError(f"the time of row {np.argwhere(np.isnat(clock))[0, -1]} is missing")
    if clock.ndim == 2 and len(clock) > 1 and (clock == clock[0]).all():  # as in most portfolios
        return np.tile(time_stamps(clock[0]), (len(clock), 1, 1))
    unit, step = np.datetime_data(clock.dtype)
    tick = np.timedelta64(step, unit)  # type: ignore[call-overload]
    minutes = clock.view(np.int64) // (np.timedelta64(1, "m") // tick)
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


@dataclass(frozen=True)
class Scaling:
    """Each window's own mean and deviation, both [series, 6, 1]."""

    mean: Floats
    deviation: Floats

    @classmethod
    def unit_free(cls, windows: Floats) -> Self:
        """Gives the same z-scores in any unit of price. A flat column stays flat."""
        mean = windows.mean(-1, keepdims=True)
        centred = windows - mean
        deviation = np.sqrt(np.vecdot(centred, centred)[..., None] / windows.shape[-1])
        flat = deviation <= 1e-13 * np.abs(mean)  # no more than the rounding of the mean
        return cls(np.where(flat, windows[..., -1:], mean), np.where(flat, 0.0, deviation))

    def reaching(self, windows: Floats, clip: float) -> "Scaling":
        """With the prices' deviation widened where the last bar would be clipped.

        After a run-up or a crash the tokenizer would otherwise see flat candles at the limit.
        """
        distances = np.abs(windows[:, :VOLUME, -1:] - self.mean[:, :VOLUME])
        deviation = self.deviation.copy()
        scores = ratio(distances, deviation[:, :VOLUME]).max(1, keepdims=True)
        deviation[:, :VOLUME] *= np.maximum(1, scores / clip)
        return Scaling(self.mean, deviation)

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
        # NumPy is slow on rows of six.
        columns = paths.transpose(0, 3, 1, 2).astype(self.mean.dtype, order="C")
        columns *= self.deviation[..., None]
        columns += self.mean[..., None]
        return columns.transpose(0, 2, 3, 1)


def join_to_history(paths: Floats, windows: Windows, scaling: Scaling) -> None:
    """Shift, in place, each path that opens too far from the last close.

    A token places a price only to a share of the window's deviation, and worst far from its mean.
    So the model can open many ranges away from the close that it has just read. Small gaps stay,
    since coarse tokens put part of a foreseen move there.
    """
    values = windows.values
    closes = values[:, CLOSE]
    # Gaps and ranges grow and shrink with a positive price.
    divisors = np.where(windows.positive[:, None], closes, 1)
    growth = divisors[:, -1:] / divisors
    gaps = np.abs(values[:, OPEN, 1:] - closes[:, :-1]) * growth[:, :-1]
    recent = values[..., -RANGE_BARS:]
    ranges = (recent[:, HIGH] - recent[:, LOW]) * growth[:, -RANGE_BARS:]
    z_score = ratio(np.abs(closes[:, -1:] - scaling.mean[:, CLOSE]), scaling.deviation[:, CLOSE])
    usual = int(USUAL_GAPS * (gaps.shape[1] - 1))
    limit = np.partition(gaps, usual)[:, usual, None]
    limit += ranges.mean(1, keepdims=True) * np.interp(z_score, Z_SCORES, (ALLOWED_RANGES, 0))
    first_gaps = paths[:, :, 0, OPEN] - closes[:, -1:]
    shifts = np.minimum(np.maximum(first_gaps, -limit), limit) - first_gaps
    paths[..., :VOLUME] += shifts[..., None, None]


def repair_candles(paths: Floats) -> None:
    """Stretch high and low over the body, and lift negative volumes to zero, in place [..., 6]."""
    open_, high, low, close, volume, amount = (paths[..., i] for i in range(len(COLUMNS)))
    np.maximum(high, np.maximum(open_, close), out=high)
    np.minimum(low, np.minimum(open_, close), out=low)
    np.maximum(volume, 0, out=volume)
    np.maximum(amount, 0, out=amount, where=low >= 0)  # negative prices trade for negative amounts
