"""What a chart rule is made of: comparisons of bars, and of the means and extremes of several.

A **summary** is the mean, highest or lowest value of a series over some bars. A **measure** is
(a − b) / (c − d) of four summaries. A **condition** holds where a measure is beyond a threshold,
and a **rule** where all its conditions do. It counts against its mirror image, the same chart
upside down. Prices are rebuilt from the features, so they are in typical moves. A **level** is a
price of the deciding bar's calendar day, or of the last day before it that has bars.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .features import Scaler

Floats = NDArray[np.float32]

# A series is a feature's column, or one of these, which follow the features.
LEVELS = range(-11, -5)
TODAY_HIGH, TODAY_LOW, YESTERDAY_HIGH, YESTERDAY_LOW, YESTERDAY_CLOSE, PIVOT = LEVELS
CLOSE, HIGH, LOW, ONES, ZEROS = range(-5, 0)
PRICES = (CLOSE, HIGH, LOW)
LEVEL_NAMES = (
    *("today's high", "today's low"),
    *("yesterday's high", "yesterday's low", "yesterday's close", "daily pivot"),
)
DAY_MARGIN = 0.005  # of a day, so that rounding leaves midnight's bar in its own
MEAN, HIGHEST, LOWEST = 0, 1, -1
MIN_UNIT = 0.05  # the least that c − d counts as
MAX_CONDITIONS = 4
MAX_RULES = 4
MAX_SUMMARIES = 48  # in all rules and their mirror images
RULE_SCALE = 2.0  # as an input of the encoder, a rule is about as large as a standardised feature

CANDLE = ("move", "gap", "upper wick", "lower wick", "body", "range", "volume")
# Features that change their sign in the mirror, by the start of their names, and those that swap.
SIGNED = ("move", "gap", "macd", "change ", "above mean ", "above middle ", "rsi", "cci")
SWAPPED = (("upper wick", "lower wick"), ("below top 20", "above bottom 20"))
NEUTRAL_RSI = 50


class Summary(NamedTuple):
    """Of the `span` bars that end `lag` bars before the deciding one."""

    series: int
    lag: int = 0
    span: int = 1
    kind: int = MEAN


ZERO = Summary(ZEROS)
ONE = Summary(ONES)


class Measure(NamedTuple):
    """(a − b) / (c − d)."""

    a: Summary
    b: Summary = ZERO
    c: Summary = ONE
    d: Summary = ZERO


class Condition(NamedTuple):
    """tanh(slope × (measure − threshold)): from 0 to 1, or if it `is_signed` from −1 to 1."""

    measure: Measure
    threshold: float
    slope: float
    is_signed: bool = False


class Rule(NamedTuple):
    """The product of `conditions`, less `mirror_weight` × that in the mirror image."""

    conditions: tuple[Condition, ...]
    mirror_weight: float = 1


class Chart:
    """Reads bars back from standardised features that include those of `CANDLE`.

    Args:
        scalers: Of each symbol. They differ little, since the features have no unit.
    """

    def __init__(self, scalers: Sequence[Scaler]) -> None:
        self.names = names = scalers[0].names
        means = np.mean([scaler.mean for scaler in scalers], axis=0, dtype=np.float32)
        self.means = means - np.float32(NEUTRAL_RSI) * (np.array(names) == "rsi")
        deviations = [scaler.deviation for scaler in scalers]
        self.deviations = np.asarray(np.mean(deviations, axis=0, dtype=np.float32))
        self.candle = [names.index(name) for name in CANDLE]
        self.week = names.index("week") if "week" in names else None
        self.knows_days = self.week is not None and _agree(scalers, self.week)
        signed = [at for at, name in enumerate(names) if name.startswith(SIGNED)]
        self._signed = {*PRICES, *LEVELS, *signed}
        pairs = [(HIGH, LOW), (TODAY_HIGH, TODAY_LOW), (YESTERDAY_HIGH, YESTERDAY_LOW)]
        pairs += [(names.index(a), names.index(b)) for a, b in SWAPPED if {a, b} <= set(names)]
        self._partners = dict(pairs) | {b: a for a, b in pairs}

    @classmethod
    def of(cls, scalers: Sequence[Scaler]) -> Self | None:
        """None if the features do not describe a candle."""
        return cls(scalers) if set(CANDLE) <= set(scalers[0].names) else None

    def series(self, features: Floats) -> Floats:
        """[features + 11, bars]: the features in their own units, LEVELS, and CLOSE to ZEROS."""
        values = (features * self.deviations + self.means).T
        move, gap, upper, lower = values[self.candle[:4]]
        close = np.cumsum(move + gap, dtype=np.float64)
        high = close + upper + (-move).clip(min=0)
        low = close - lower - move.clip(min=0)
        constants = [np.ones_like(close), np.zeros_like(close)]
        levels = _levels(self.days(features), close, high, low)
        return np.vstack([values, *levels, close, high, low, *constants], dtype=np.float32)

    def days(self, features: Floats) -> NDArray[np.int64]:
        """Each bar's calendar day, counted from 0. Without the feature "week" there is one."""
        if self.week is None:
            return np.zeros(len(features), np.int64)
        week = features[:, self.week] * self.deviations[self.week] + self.means[self.week]
        weekday = np.floor(week + DAY_MARGIN)
        return np.cumsum(np.diff(weekday, prepend=weekday[0]) != 0)

    def mirrored(self, measure: Measure) -> Measure:
        """What gives the value that `measure` has on the chart turned upside down."""
        a, b, c, d = measure
        return Measure(*self._mirrored(a, b), *self._mirrored(c, d))

    def summaries_of(self, rules: Sequence[Rule]) -> list[Summary]:
        """All that `rules` and their mirror images read, each once."""
        measures = [condition.measure for rule in rules for condition in rule.conditions]
        measures += map(self.mirrored, measures.copy())
        return list(dict.fromkeys([ZERO, ONE, *(each for measure in measures for each in measure)]))

    def _mirrored(self, first: Summary, second: Summary) -> tuple[Summary, Summary]:
        is_signed = first.series in self._signed
        first, second = (
            each._replace(
                series=self._partners.get(each.series, each.series),
                kind=-each.kind if is_signed else each.kind,
            )
            for each in (first, second)
        )
        return (second, first) if is_signed else (first, second)


def _agree(scalers: Sequence[Scaler], week: int) -> bool:
    """Whether their average reads each one's days right, as when the symbols share their hours."""
    statistics = np.array([(each.mean[week], each.deviation[week]) for each in scalers])
    mean_error, deviation_error = np.abs(statistics - statistics.mean(axis=0)).max(axis=0)
    return bool(mean_error + 2 * deviation_error < DAY_MARGIN)


def _levels(days: NDArray[np.int64], *prices: NDArray[np.floating]) -> list[NDArray[np.floating]]:
    """LEVELS as they are known at each bar's close. The first day's yesterday is its first bar."""
    close, high, low = prices
    highest = pd.Series(high).groupby(days).cummax().to_numpy()
    lowest = pd.Series(low).groupby(days).cummin().to_numpy()
    last_of_yesterday = (np.searchsorted(days, days) - 1).clip(min=0)
    yesterday = [each[last_of_yesterday] for each in (highest, lowest, close)]
    return [highest, lowest, *yesterday, np.mean(yesterday, axis=0)]


def describe_rule(rule: Rule, names: Sequence[str]) -> str:
    """As in "close > highest high[1..20] and volume > 0.3". Brackets count bars back."""
    series = [*names, *LEVEL_NAMES, "close", "high", "low"]
    series = [f"(rsi − {NEUTRAL_RSI})" if name == "rsi" else name for name in series] + ["1", "0"]

    def summary(each: Summary) -> str:
        name = series[each.series]
        if each.span == 1:
            return f"{name}[{each.lag}]" if each.lag else name
        kind = {MEAN: "mean", HIGHEST: "highest", LOWEST: "lowest"}[each.kind]
        return f"{kind} {name}[{each.lag}..{each.lag + each.span - 1}]"

    def condition(each: Condition) -> str:
        a, b, c, d = map(summary, each.measure)
        beyond = ">" if each.slope > 0 else "<"
        if each.threshold == 0:
            text = f"{a} {beyond} {b}"
        else:
            difference = a if each.measure.b == ZERO else f"{a} − {b}"
            unit = f" × {c}" if each.measure.d == ZERO else f" × ({c} − {d})"
            unit = unit.removesuffix(" × 1")
            text = f"{difference} {beyond} {each.threshold:.3g}{unit}"
        return f"{text} (or else the opposite trade)" if each.is_signed else text

    text = " and ".join(map(condition, rule.conditions))
    return f"{text}; and its mirror image" if rule.mirror_weight else text
