"""Runs the features' own formulas, which are written for pandas, on a graph's bars.

A column computes only its last rows, and asks its sources for as many more as it looks back. So
the number of bars that the adviser must fetch follows from the formulas.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rmat_cl.onnx import Value, where

FORGOTTEN = 1e-12  # an exponential average reaches back until its weights are this small
ROUNDING = 1e-14  # of a price: a smaller deviation from its mean is none

UFUNCS: dict[str, Callable[..., Value]] = {
    "maximum": Value.maximum,
    "minimum": Value.minimum,
    "rint": lambda x: x.op("Round"),
    "log": lambda x: x.op("Log"),
    "sin": lambda x: x.op("Sin"),
    "cos": lambda x: (x + math.pi / 2).op("Sin"),  # ONNX Runtime 1.14 has no Cos of float64
}


def _binary(function: Callable[[Any, Any], Value]) -> Callable[["Column", Any], "Column"]:
    return lambda self, other: combined(function, self, other)


class Column:
    """A number for each bar, with as much of a pandas Series as the features use.

    Args:
        last: Gives the values of that many of the latest bars, oldest first, in float64.
    """

    iloc = (math.nan,)  # a graph never reaches back to a file's first row

    def __init__(self, last: Callable[[int], Value]) -> None:
        self.last = functools.cache(last)

    __add__ = __radd__ = _binary(operator.add)
    __mul__ = __rmul__ = _binary(operator.mul)
    __sub__ = _binary(operator.sub)
    __truediv__ = _binary(operator.truediv)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "Column":
        return combined(UFUNCS[ufunc.__name__], *operands)

    def abs(self) -> "Column":
        return combined(abs, self)

    def replace(self, old: float, new: float) -> "Column":
        return combined(lambda x: where(x.eq(old), new, x), self)

    def shift(self, periods: int = 1, fill_value: float = math.nan) -> "Column":
        return Column(lambda rows: self.last(rows + periods)[:rows])

    def diff(self) -> "Column":
        return self - self.shift()

    def rolling(self, window: int, min_periods: int = 1) -> "Windows":
        return Windows(self, window)


def combined(function: Callable[..., Value], *operands: Any) -> Column:
    """`function` of columns and numbers, bar by bar."""
    return Column(
        lambda rows: function(*(x.last(rows) if isinstance(x, Column) else x for x in operands))
    )


class Windows:
    """For each bar, the `count` values of `column` that end with it."""

    def __init__(self, column: Column, count: int) -> None:
        self.column = column
        self.count = count

    def apply(self, function: Callable[[Value], Value]) -> Column:
        """`function` takes [rows, count], and gives [rows]."""

        def last(rows: int) -> Value:
            values = self.column.last(rows + self.count - 1)
            places = values.graph.arange(rows)[:, None] + values.graph.arange(self.count)
            return function(values.take(places))

        return Column(last)

    def sum(self) -> Column:
        return self.apply(lambda windows: windows.reduce("Sum", [1]))

    def mean(self) -> Column:
        return self.sum() / self.count

    def max(self) -> Column:
        return self.apply(lambda windows: windows.reduce("Max", [1]))

    def min(self) -> Column:
        return self.apply(lambda windows: windows.reduce("Min", [1]))


def _smoothed(column: Column, share: float) -> Column:
    """An exponential average, as a weighted sum, so that it needs no state."""
    count = math.ceil(math.log(FORGOTTEN) / math.log(1 - share))
    weights = (1 - share) ** np.arange(count)[::-1]
    weights /= weights.sum()
    return Windows(column, count).apply(lambda windows: (windows * weights).reduce("Sum", [1]))


class Indicators:
    """Those of TA-Lib's functions that the features call, on columns."""

    @staticmethod
    def SMA(values: Column, count: int) -> Column:
        return values.rolling(count).mean()

    @staticmethod
    def EMA(values: Column, count: int) -> Column:
        return _smoothed(values, 2 / (count + 1))

    @staticmethod
    def TRANGE(high: Column, low: Column, close: Column) -> Column:
        before = close.shift()
        return combined(Value.maximum, high, before) - combined(Value.minimum, low, before)

    @staticmethod
    def RSI(close: Column, count: int) -> Column:
        change = close.diff()
        gains = _smoothed(combined(Value.maximum, change, 0), 1 / count)
        return 100 * gains / _smoothed(change.abs(), 1 / count).replace(0, math.inf)

    @staticmethod
    def CCI(high: Column, low: Column, close: Column, count: int) -> Column:
        def index(prices: Value) -> Value:
            centred = prices - prices.reduce("Sum", [1], keepdim=True) / count
            deviation = abs(centred).reduce("Sum", [1]) / count
            is_still = deviation <= ROUNDING * abs(prices[:, -1])
            return where(is_still, 0, centred[:, -1] / (0.015 * deviation))

        return ((high + low + close) / 3).rolling(count).apply(index)
