"""How large a positive quantity, such as a bar's range, will be: calendar profile × recent level.

The level is a HAR model: a weighted mean of moving averages, from a few bars to the whole past.
Profile and weights are fitted on the bars given, and on nothing else.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count
from math import gcd
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .history import Clock, Floats

MINUTES_A_DAY = 24 * 60
LEVEL_DAYS = 5  # a profile compares each bar with those of about this many days around it
MIN_LEVEL_BARS = 24
MAX_RATIO = 8  # one crash must not set the profile of its hour, or the weights
MIN_FACTOR = 0.05  # an hour that was flat so far may still move
RATES = np.array([1 / 2, 1 / 8, 1 / 32, 1 / 128, 1 / 512, 0])  # of the exponential averages
RIDGE = 10.0  # pulls the averages' weights towards equal ones, which matters in short histories
MAX_SAMPLES = 200_000  # past outcomes that fit a distribution, over all horizons
MIN_WEIGHT = 0.01  # keeps the level above 0 after a flat stretch


@dataclass(frozen=True)
class Calendar:
    """The seasons of past and coming bars."""

    groups: list[NDArray[np.int64]]  # for each kind of season, each bar's group in it
    after_break: NDArray[np.bool_]  # whether the market was closed before the bar
    bars_a_day: int

    @classmethod
    def of(cls, clock: Clock) -> Self:
        """Of the bars at `clock[1:]`."""
        steps = np.diff(clock) / np.timedelta64(1, "m")
        step = max(float(np.median(steps)), 1 / 60)
        after_break = steps > 1.5 * step
        days, minute = np.divmod(clock[1:].astype("M8[m]").view(np.int64), MINUTES_A_DAY)
        weekday = days % 7
        hour = minute // 60
        groups = [hour, weekday, after_break.astype(np.int64), 24 * weekday + hour]
        if step < 60:
            groups.append(minute)
        return cls(groups, after_break, max(1, round(MINUTES_A_DAY / step)))

    def profile(self, ratios: Floats) -> Floats:
        """Seasonal factors around 1 for all bars, from `ratios` of the past ones."""
        profile = np.ones(len(self.after_break))
        if not ratios.any():
            return profile
        ratios = np.minimum(ratios / ratios.mean(), MAX_RATIO)
        past = slice(len(ratios))
        for group in self.groups:
            factors = _group_factors(ratios / profile[past], group[past], group.max() + 1)
            profile *= factors[group]
        return profile


def _group_factors(values: Floats, group: NDArray[np.int64], size: int) -> Floats:
    """Each group's mean over that of all, shrunk towards 1 by its noise (empirical Bayes)."""
    counts = np.bincount(group, minlength=size)
    seen = np.count_nonzero(counts)
    if seen < 2 or len(values) < 2 * seen:
        return np.ones(size)
    departures = values / values.mean() - 1
    means = np.bincount(group, departures, size) / np.maximum(counts, 1)
    between = counts @ means**2
    noise = max(departures @ departures - between, 0) / (len(values) - seen)
    effective_count = len(values) - counts @ counts / len(values)
    signal = (between - (seen - 1) * noise) / effective_count
    if signal <= 0:
        return np.ones(size)
    reliability = counts * signal / np.maximum(counts * signal + noise, signal)
    factors: Floats = np.maximum(1 + reliability * means, MIN_FACTOR)
    return factors


@dataclass(frozen=True)
class SizeModel:
    """Expected sizes of the calendar's bars, as seen from any earlier bar."""

    profile: Floats  # [past + horizon]
    averages: Floats  # [past + 1, rates]: row i knows the bars before bar i
    weights: Floats  # [horizon, rates]: from the averages to the level of each coming bar

    @classmethod
    def fit(cls, sizes: Floats, calendar: Calendar) -> Self:
        """From the `sizes` of the calendar's past bars, none of them negative."""
        span = max(MIN_LEVEL_BARS, LEVEL_DAYS * calendar.bars_a_day)
        profile = calendar.profile(ratio(sizes, _centred_means(sizes, span), otherwise=1))
        levels = sizes / profile[: len(sizes)]

        averages = _exponential_averages(levels)
        weights = [_next_bar_weights(averages[:-1], levels)]
        # With each forecast taken as the next level, the averages change by one linear map a bar.
        advance = np.diag(1 - RATES) + np.outer(RATES, weights[0])
        for _ in range(len(profile) - len(sizes) - 1):
            weights.append(weights[-1] @ advance)
        return cls(profile, averages, np.array(weights))

    def ahead(self, origins: NDArray[np.int64]) -> Floats:
        """[origins, horizon]: the expected sizes of the bars from each origin on."""
        profile = following(self.profile, origins, len(self.weights))
        sizes: Floats = self.averages[origins] @ self.weights.T * profile
        return sizes

    def past_origins(self) -> NDArray[np.int64]:
        """An even sample of the origins whose whole horizon is past."""
        horizon = len(self.weights)
        last = len(self.averages) - 1 - horizon
        return np.arange(last, -1, -spacing(1 + max(last, 0) * horizon // MAX_SAMPLES))

    def next_bar(self) -> Floats:
        """[past]: what was expected of each past bar just before it."""
        levels = self.averages[:-1] @ self.weights[0]
        sizes: Floats = levels * self.profile[: len(levels)]
        return sizes


def _centred_means(values: Floats, span: int) -> Floats:
    sums = np.append(0, np.cumsum(values))
    rows = np.arange(len(values))
    first = np.maximum(rows - span // 2, 0)
    stop = np.minimum(rows + span // 2 + 1, len(values))
    means: Floats = (sums[stop] - sums[first]) / (stop - first)
    return means


def _exponential_averages(values: Floats) -> Floats:
    """[values + 1, rates]: of the values before each row, starting from the mean of all."""
    size = 2 << len(values).bit_length()  # the convolution must not wrap around
    mean = values.mean()
    departures = np.fft.irfft(np.fft.rfft(values - mean, size) * _decay_spectra(size))
    averages: Floats = np.maximum(mean + departures[:, : len(values) + 1].T, 0)
    return averages


@lru_cache(maxsize=4)
def _decay_spectra(size: int) -> NDArray[np.complex128]:
    decays = RATES[:, None] * (1 - RATES[:, None]) ** np.arange(size // 2)
    return np.fft.rfft(np.pad(decays, ((0, 0), (1, 0))), size)


def _next_bar_weights(averages: Floats, levels: Floats) -> Floats:
    """Positive weights that sum to 1, by ridge regression on relative errors."""
    usual = averages.mean(1)
    features = ratio(averages, usual[:, None]) - 1
    target = np.minimum(ratio(levels, usual), MAX_RATIO) - 1
    gram = features.T @ features + RIDGE * np.eye(len(RATES))
    moments = features.T @ target

    # Each row of features sums to 0, so the ridge alone makes the changes sum to 0 as well.
    weights = 1 / len(RATES) + np.linalg.solve(gram, moments)
    weights = np.maximum(weights, MIN_WEIGHT)
    normalised: Floats = weights / weights.sum()
    return normalised


def size_quantiles(sizes: Floats, calendar: Calendar, levels: Floats) -> Floats:
    """[horizon, levels]: of a quantity such as volume, from its `sizes` in the past bars."""
    model = SizeModel.fit(np.abs(sizes), calendar)
    (expected,) = model.ahead(np.array([len(sizes)]))
    origins = model.past_origins()
    if len(origins) < MIN_LEVEL_BARS:
        return np.outer(expected, np.quantile(ratio(sizes, model.next_bar()), levels))
    outcomes = following(sizes, origins, len(expected))
    ratios = np.quantile(ratio(outcomes, model.ahead(origins)), levels, axis=0)
    quantiles: Floats = expected[:, None] * ratios.T
    return quantiles


def following(values: Floats, origins: NDArray[np.int64], bars: int) -> Floats:
    """[origins, bars]: the values from each origin on."""
    if not len(origins):
        return np.empty((0, bars))
    return sliding_window_view(values, bars)[origins]


@cache
def spacing(bars: int) -> int:
    """The least step of `bars` or more that passes through all hours and weekdays."""
    return next(step for step in count(bars) if gcd(step, 2 * 3 * 5 * 7) == 1)


def ratio(values: Floats, scale: Floats, otherwise: float = 0) -> Floats:
    """`values / scale`, and `otherwise` where the scale is 0, as in a flat series."""
    out = np.full(np.broadcast(values, scale).shape, float(otherwise))
    np.divide(values, scale, out=out, where=scale > 0)
    return out
