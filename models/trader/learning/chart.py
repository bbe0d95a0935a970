"""What a chart rule is made of: comparisons of bars, and of the means and extremes of several.

A **summary** is the mean, highest or lowest value of a series over some bars. A **measure** is
(a − b) / (c − d) of four summaries. A **condition** holds where a measure is beyond a threshold,
and a **rule** where all its conditions do. It counts against its mirror image, the same chart
upside down. Prices are rebuilt from the features, so they are in typical moves.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .features import Scaler

Floats = NDArray[np.float32]

# A series is a feature's column, or one of these, which follow the features.
CLOSE, HIGH, LOW, ONES, ZEROS = range(-5, 0)
PRICES = (CLOSE, HIGH, LOW)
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
        self.deviations = np.mean([each.deviation for each in scalers], axis=0, dtype=np.float32)
        self.candle = [names.index(name) for name in CANDLE]
        self._signed = {*PRICES, *(at for at, name in enumerate(names) if name.startswith(SIGNED))}
        pairs = [(HIGH, LOW)]
        pairs += [(names.index(a), names.index(b)) for a, b in SWAPPED if {a, b} <= set(names)]
        self._partners = dict(pairs) | {b: a for a, b in pairs}

    @classmethod
    def of(cls, scalers: Sequence[Scaler]) -> Self | None:
        """None if the features do not describe a candle."""
        return cls(scalers) if set(CANDLE) <= set(scalers[0].names) else None

    def series(self, features: Floats) -> Floats:
        """[features + 5, bars]: the features in their own units, then CLOSE to ZEROS."""
        values = (features * self.deviations + self.means).T
        move, gap, upper, lower = values[self.candle[:4]]
        close = np.cumsum(move + gap, dtype=np.float64)
        high = close + upper + (-move).clip(min=0)
        low = close - lower - move.clip(min=0)
        constants = [np.ones_like(close), np.zeros_like(close)]
        return np.vstack([values, close, high, low, *constants], dtype=np.float32)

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


def describe_rule(rule: Rule, names: Sequence[str]) -> str:
    """As in "close > highest high[1..20] and volume > 0.3". Brackets count bars back."""
    series = [*names, "close", "high", "low"]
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
