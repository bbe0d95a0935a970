"""The measures that a search for chart rules tries, and their values over a history."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .chart import (
    CLOSE,
    HIGH,
    HIGHEST,
    LEVELS,
    LOW,
    LOWEST,
    MEAN,
    MIN_UNIT,
    ONE,
    PRICES,
    TODAY_HIGH,
    TODAY_LOW,
    YESTERDAY_HIGH,
    YESTERDAY_LOW,
    ZERO,
    Chart,
    Floats,
    Measure,
    Summary,
)

SPANS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100)
COMMON_SPANS = (3, 5, 10, 20, 50, 100)
NEAR_BARS = 4  # the highs, lows and closes of so many are all compared with each other
FEATURE_LAGS = 3
THREE_HOURS = 0.92  # the day's cosine is above this for so long
# The kinds of summary over several bars that prices have.
PRICE_KINDS = ((CLOSE, MEAN), (CLOSE, HIGHEST), (CLOSE, LOWEST), (HIGH, HIGHEST), (LOW, LOWEST))


def over(series: int, lag: int, span: int, kind: int = MEAN) -> Summary:
    """One bar's mean, highest and lowest are the same summary."""
    return Summary(series, lag, span, kind if span > 1 else MEAN)


class Measures:
    """Every summary of every bar, and the measures made of them that fit the window.

    Args:
        chart: How to read `features`.
        features: [bars, features], standardised.
        window: Measures read at most this many bars.
    """

    def __init__(self, chart: Chart, features: Floats, window: int) -> None:
        self.chart = chart
        self.window = window
        series = chart.series(features)
        move, _, _, _, *sizes = chart.candle
        kinds = [*PRICE_KINDS, *itertools.product([move, *sizes], (MEAN, HIGHEST, LOWEST))]
        bars_a_day = np.median(np.bincount(chart.days(features)))
        first = LEVELS.start if chart.knows_days and 2 * bars_a_day <= window else CLOSE
        keys = [(each, 1, MEAN) for each in range(first, features.shape[1])]
        keys += [(each, span, kind) for each, kind in kinds for span in SPANS[1:] if span <= window]
        self.table = np.stack([_rolling(series[each], span, kind) for each, span, kind in keys])
        self._starts = {key: row * len(features) for row, key in enumerate(keys)}
        self._places: dict[Measure, list[list[int]]] = {}
        self.common = self._usable(
            [*_of_prices(), *_of_levels(), *_of_features(chart), *_of_clock(chart)]
        )

    def places(self, measures: Sequence[Measure]) -> NDArray[np.int32]:
        """[measures, 2, 4]: where bar 0's summaries are in the flat `table`; mirror second."""
        for measure in measures:
            if measure not in self._places:
                self._places[measure] = [
                    [self._starts[series, span, kind] - lag for series, lag, span, kind in side]
                    for side in (measure, self.chart.mirrored(measure))
                ]
        return np.array([self._places[measure] for measure in measures], np.int32)

    def values(self, measures: Sequence[Measure], rows: NDArray[np.int64]) -> Floats:
        """[measures, 2, rows], the mirror image's second."""
        a, b, c, d = self.table.take(np.moveaxis(self.places(measures), 2, 0)[..., None] + rows)
        return np.asarray((a - b) / (c - d).clip(min=MIN_UNIT))

    def seeds(self) -> list[tuple[Measure, float]]:
        """Common measures and thresholds: a rising bar, and three hours at a time."""
        hours = [(each, THREE_HOURS) for each in self._usable([*_of_clock(self.chart)][::3])]
        return [(Measure(Summary(self.chart.candle[0])), 0), *hours]

    def near(self, measure: Measure) -> list[Measure]:
        """`measure`, and those that differ from it by one change."""
        changed = [measure, *self.shifted(measure)]
        for old in set(measure) - {ZERO, ONE}:
            changed += [
                Measure(*(new if each == old else each for each in measure)) for new in _near(old)
            ]
        # Summaries of one length, or that meet at one bar, move together.
        for span, new in itertools.product({each.span for each in measure} - {1}, SPANS[1:]):
            if span / 3 <= new <= 3 * span:
                changed.append(Measure(*(_stretched(each, span, new) for each in measure)))
        if measure.a.series in PRICES:
            changed += [Measure(*measure[:2], *_width(span)) for span in (1, *COMMON_SPANS)]
            changed.append(Measure(*measure[:2]))
        elif measure.a.series in (lengths := self.chart.candle[2:6]):
            units = [ONE, *(Summary(each, measure.a.lag) for each in lengths)]
            changed += [Measure(*measure[:2], unit) for unit in units]
        return self._usable(sorted(changed))

    def shifted(self, measure: Measure) -> list[Measure]:
        """The same measure some bars earlier or later."""
        return self._usable(
            [
                Measure(*(_moved(each, bars) for each in measure))
                for bars in (-2, -1, 1, 2, 3, 4, 5, 6, 8, 10)
            ]
        )

    def _usable(self, measures: Sequence[Measure]) -> list[Measure]:
        def fits(each: Summary) -> bool:
            is_known = (each.series, each.span, each.kind) in self._starts
            max_lag = 0 if each.series in LEVELS else self.window - each.span
            return is_known and 0 <= each.lag <= max_lag

        distinct = dict.fromkeys(measures)
        return [each for each in distinct if each.a != each.b and all(map(fits, each))]


def _rolling(values: Floats, span: int, kind: int) -> Floats:
    """Over the `span` bars that end with each."""
    filters = {
        MEAN: ndimage.uniform_filter1d,
        HIGHEST: ndimage.maximum_filter1d,
        LOWEST: ndimage.minimum_filter1d,
    }
    return np.asarray(filters[kind](values, span, origin=(span - 1) // 2))


def _width(span: int) -> tuple[Summary, Summary]:
    return over(HIGH, 0, span, HIGHEST), over(LOW, 0, span, LOWEST)


def _of_prices() -> Iterator[Measure]:
    close = Summary(CLOSE)
    near = [Summary(series, lag) for lag in range(NEAR_BARS) for series in PRICES]
    earlier = [Summary(CLOSE, lag) for lag in (1, 2, *COMMON_SPANS)]
    means = [Summary(CLOSE, 0, span) for span in COMMON_SPANS]
    for levels in (near, earlier, means):
        yield from itertools.starmap(Measure, itertools.combinations(levels, 2))
    yield from (Measure(close, Summary(CLOSE, lag)) for lag in SPANS)
    for span in (1, 2, *COMMON_SPANS):
        for series, kind in PRICE_KINDS:
            before = over(series, 1, span, kind)
            yield Measure(close, before)
            yield Measure(Summary(series), before)
            yield Measure(over(series, 0, span, kind), over(series, span, span, kind))
        width = _width(span)
        yield Measure(*width)
        for level in (width[1], Summary(CLOSE, span), Summary(CLOSE, 0, span)):
            yield Measure(close, level, *width)
        for longer in COMMON_SPANS:
            if 2 * span < longer <= 6 * span:
                yield Measure(*width, *_width(longer))


def _of_levels() -> Iterator[Measure]:
    """Where the close is among the levels, whether it has just passed one, and the days' ranges."""
    close = Summary(CLOSE)
    for level in map(Summary, LEVELS):
        yield Measure(close, level)
        yield Measure(Summary(CLOSE, 1), level)
    today = Summary(TODAY_HIGH), Summary(TODAY_LOW)
    yesterday = Summary(YESTERDAY_HIGH), Summary(YESTERDAY_LOW)
    for high, low in (today, yesterday):
        yield Measure(high, low)
        yield Measure(close, low, high, low)
    yield Measure(Summary(HIGH), yesterday[0])
    yield Measure(today[0], yesterday[0])
    yield Measure(*today, *yesterday)


def _of_features(chart: Chart) -> Iterator[Measure]:
    for lag, feature in itertools.product(range(FEATURE_LAGS), range(len(chart.names))):
        yield Measure(Summary(feature, lag))
    move, _, upper, lower, body, extent, volume = chart.candle
    for first, second in itertools.combinations((upper, lower, body), 2):
        yield Measure(Summary(first), Summary(second))
        yield Measure(Summary(first), ZERO, Summary(second))
    yield Measure(Summary(body), ZERO, Summary(extent))
    for span, kind in itertools.product(SPANS[1:6], (HIGHEST, LOWEST)):
        yield Measure(Summary(move, 0, span, kind))
    for size, span in itertools.product((body, extent, volume), (1, *COMMON_SPANS[:-2])):
        for kind in (MEAN, HIGHEST, LOWEST):
            yield Measure(Summary(size), over(size, 1, span, kind))
        yield Measure(Summary(size, 0, span))
        yield Measure(Summary(size, 0, span), Summary(size, 0, 5 * span))


def _of_clock(chart: Chart) -> Iterator[Measure]:
    """On hourly bars, each of these peaks at another hour."""
    if "day cosine" in chart.names:
        yield from (Measure(Summary(chart.names.index("day cosine"), lag)) for lag in range(24))


def _near(summary: Summary) -> Iterator[Summary]:
    """With another lag, span or kind, or of another price."""
    series, lag, span, kind = summary
    for bars in (1, 2, 3, 5, lag // 4, lag // 2):
        yield from (_moved(summary, -bars), _moved(summary, bars))
    kinds = [(series, each) for each in (MEAN, HIGHEST, LOWEST)]
    for other, other_kind in PRICE_KINDS if series in PRICES else kinds:
        if span == 1 or (other, other_kind) == (series, kind):
            lengths = [length for length in SPANS if span / 3 <= length <= 3 * span + 2]
        else:
            lengths = [span]
        for length in lengths:
            yield over(other, lag, length, other_kind)
            yield over(other, lag + span - length, length, other_kind)  # from the same first bar


def _moved(summary: Summary, bars: int) -> Summary:
    return summary if summary in (ZERO, ONE) else summary._replace(lag=summary.lag + bars)


def _stretched(summary: Summary, span: int, new: int) -> Summary:
    lag = new if summary.lag == span else summary.lag
    return summary._replace(lag=lag, span=new if summary.span == span else summary.span)
