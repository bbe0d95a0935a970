"""Share splits: finding them in a file, adjusting for them, and refusing unexplained ones.

A ratio is the new shares for each old one, so the price falls by that factor.
"""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .dates import DAY, Micros, Moment, describe_time, span_of, wall_micros
from .metadata import metadata, with_metadata, with_note

Floats = NDArray[np.float64]
Splits = Mapping[Moment, float | str]

PRICES = ["open", "high", "low", "close"]
MAX_RATIO = 1e6
MIN_ADJ_CLOSE_STEP = 1.09  # smaller steps are ordinary dividends, which stay in the prices
CLEAR_RATIO = 1.25  # a smaller split looks like any day's move, so it must be just where it is said
VOLATILITY_BARS = 20
MAX_EQUAL_SPLITS = 20  # a column with more is a running factor


def parse_splits(splits: Splits) -> dict[str, float]:
    """The user's splits, checked, by the start of their day."""
    parsed = {}
    for date, ratio in splits.items():
        start, end = span_of(date)
        if end - start > pd.Timedelta(days=1):
            raise ValueError(f"a split needs its day, not {date}; write it like 2020-08-31")
        if not (value := _ratio(str(ratio))):
            raise ValueError(f"{ratio!r} is not a split's ratio; write it like 4, 3:2 or 1:10")
        parsed[str(start.normalize())] = value
    return parsed


def marked_splits(
    wall: NDArray[np.datetime64], columns: Mapping[str, NDArray[Any]]
) -> dict[str, float]:
    """The splits that a split column or the steps of an adjusted close show, by their day."""
    days = wall.astype("M8[D]")
    found = {}
    if "adj_close" in columns:
        with np.errstate(all="ignore"):
            factor = columns["adj_close"] / columns["close"]
        rows = np.flatnonzero(np.isfinite(factor) & (factor > 0))
        rows = rows[np.argsort(wall[rows], kind="stable")]
        steps = factor[rows[1:]] / factor[rows[:-1]]
        large = np.abs(np.log(steps)) > math.log(MIN_ADJ_CLOSE_STEP)
        for row, step in zip(rows[1:][large], steps[large], strict=True):
            found[str(pd.Timestamp(days[row]))] = _rounded(float(step))
    if "split" in columns:
        for cell in np.unique(columns["split"]):
            if (ratio := _ratio(cell.decode(errors="replace"))) in (0, 1):
                continue
            marked = np.unique(days[columns["split"] == cell])
            if len(marked) <= MAX_EQUAL_SPLITS:
                found |= {str(pd.Timestamp(day)): ratio for day in marked}
    return found


def adjust_for_splits(bars: pd.DataFrame) -> pd.DataFrame:
    """Apply the splits that the prices still show: many vendors mark ones they have applied."""
    known = metadata(bars)
    given = known.get("given_splits", {})
    pending = known.get("file_splits", {}) | given
    wall = wall_micros(pd.DatetimeIndex(bars.index))
    real = {day: ratio for day, ratio in given.items() if ratio == 1}
    if pending != real:
        bars = with_metadata(bars.copy(), file_splits={}, given_splits=real)
    for day, ratio in sorted(pending.items()):
        rows = _rows_near(wall, day)
        if ratio == 1 or not rows:
            continue
        date = day[:10]
        if (row := _apply(bars, rows, ratio)) is not None:
            applied = metadata(bars).get("applied_splits", {})
            first = str(pd.Timestamp(wall[row], unit="us"))
            bars = with_metadata(bars, applied_splits=applied | {first: ratio})
            bars = with_note(
                bars,
                f"Adjusted the bars before {date} for a {_describe(ratio)} split; "
                "the latest prices are as quoted.",
            )
        elif day in given:
            note = f"The prices show no {_describe(ratio)} split on {date}, so none was applied."
            bars = with_note(bars, note)
    if not known.get("real_jumps"):
        _refuse_unexplained(bars, wall, {row for day in real for row in _rows_near(wall, day)})
    return bars


def split_factor(bars: pd.DataFrame, times: ArrayLike | pd.Timestamp) -> Floats:
    """What the prices at `times` were divided by: `quoted = adjusted × factor`.

    Args:
        bars: A result of `usable_bars`, or a part of one.
        times: One wall-clock time, or several.
    """
    moments = np.asarray(times, "M8[us]")
    factor = np.ones(moments.shape)
    for first, ratio in metadata(bars).get("applied_splits", {}).items():
        factor[moments < np.datetime64(first)] *= ratio
    return factor


def _ratio(text: str) -> float:
    """The value of 4, 4:1, 1/10 or 3-for-2, or 0 if the text is none of these."""
    try:
        new, *old = map(float, re.split(r":|/|-?for-?", text.replace(",", "."), maxsplit=1))
        ratio = new / old[0] if old else new
    except (ValueError, ZeroDivisionError):
        return 0
    return ratio if 1 / MAX_RATIO <= ratio <= MAX_RATIO else 0


def _simple_fraction(ratio: float) -> Fraction:
    fraction = Fraction(max(ratio, 1 / ratio)).limit_denominator(10)
    return fraction if ratio > 1 else 1 / fraction


def _rounded(ratio: float) -> float:
    """Adjusted closes are rounded, which blurs a split's ratio."""
    simple = float(_simple_fraction(ratio))
    whole = round(ratio) if ratio > 1 else 1 / round(1 / ratio)
    return next((near for near in (whole, simple) if abs(near / ratio - 1) < 0.005), ratio)


def _describe(ratio: float) -> str:
    fraction = _simple_fraction(ratio)
    if math.isclose(fraction, ratio, rel_tol=1e-4):
        return f"{fraction.numerator}:{fraction.denominator}"
    return f"{ratio:.4g}:1"


def _rows_near(wall: Micros, day: str) -> list[int]:
    """Where a split of that day may show: first the day's first bar, then those around it."""
    start = int(np.datetime64(day, "us").astype(np.int64))
    first, next_day = wall.searchsorted([start, start + DAY]).tolist()
    # A weekly or monthly last bar may hold the day.
    reach = int(wall[-1] - wall[-2]) if len(wall) > 1 else 0
    if next_day == 0 or start >= wall[-1] + reach:
        return []
    rows = [first, first - 1, *range(first + 1, next_day + 1)]
    return [row for row in rows if 0 <= row < len(wall)]


def _apply(bars: pd.DataFrame, rows: list[int], ratio: float) -> int | None:
    """Adjust in place at the first of `rows` whose move is nearer to the split than to none."""
    open_, high, low, close = bars[PRICES].to_numpy(copy=True).T
    size = abs(math.log(ratio))
    clear = size >= math.log(CLEAR_RATIO)

    def shows(before: float, after: float) -> bool:
        return before > 0 and after > 0 and abs(math.log(before / after / ratio)) < size / 2

    between = (row for row in (rows if clear else rows[:1]) if row)
    row = next((row for row in between if shows(close[row - 1], open_[row])), None)
    if row is None and clear:
        row = next((row for row in rows[:2] if shows(open_[row], close[row])), None)
        if row is not None:
            # A long bar holds the split. Its open and one extreme are at the old prices.
            open_[row] /= ratio
            (high if ratio > 1 else low)[row] /= ratio
            high[row] = max(high[row], open_[row], close[row])
            low[row] = min(low[row], open_[row], close[row])
    if row is None:
        return None
    divisor = np.where(np.arange(len(bars)) < row, ratio, 1)
    for name, values in zip(PRICES, (open_, high, low, close), strict=True):
        bars[name] = values / divisor
    bars["volume"] = bars["volume"] * divisor
    if "spread" in bars:
        bars["spread"] = bars["spread"] / divisor
    return row


def _refuse_unexplained(bars: pd.DataFrame, wall: Micros, real_rows: set[int]) -> None:
    open_ = bars["open"].to_numpy()
    close = bars["close"].to_numpy()
    before = close[:-1]
    after = open_[1:]
    large = (np.minimum(before, after) > 0) & ((before > 1.4 * after) | (after > 1.4 * before))
    for row in (np.flatnonzero(large) + 1).tolist():
        if row in real_rows or not (ratio := _likely_split(open_, close, row)):
            continue
        date = describe_time(wall[row])[:10]
        raise ValueError(
            f"the price jumps from {close[row - 1]:g} to {open_[row]:g} on {date}, like a "
            f"{_describe(ratio)} split. If it was one, pass --split {date}={_describe(ratio)}; "
            f"if the move was real, pass --split {date}=1, or --real-jumps for all such moves"
        )


def _likely_split(open_: Floats, close: Floats, row: int) -> float:
    """The usual ratio that the gap before `row` resembles, or 0."""
    first = max(row - VOLATILITY_BARS, 0)
    around = close[first : first + 2 * VOLATILITY_BARS]
    if around.min() <= 0:
        return 0
    gap = math.log(close[row - 1] / open_[row])
    if math.log(close[row - 1] / close[row]) / gap < 0.5:
        return 0  # a bad tick, gone by the close
    other_moves = np.delete(np.abs(np.diff(np.log(around))), row - 1 - first)
    if abs(gap) * len(other_moves) < 5 * other_moves.sum():
        return 0  # a share of a few cents jumps like this every day
    factor = math.exp(abs(gap))
    # The day's own move comes on top of a split's.
    usual, tolerance = (1.5, 0.03) if factor < 1.75 else (round(factor), 0.1)
    if abs(math.log(factor / usual)) > tolerance:
        return 0
    return usual if gap > 0 else 1 / usual
