"""Signs that a user's own positions were made from bars that had not closed yet."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import to_utc
from ..market.quotes import Market

HOUR = pd.Timedelta(hours=1)
DAY = pd.Timedelta(days=1)
MIN_DATES = 6  # fewer rows may lie on a coarse grid by chance
MIN_TIMES = 20
# Knowing the next bar's direction gives 0.8, and no real forecast comes near.
MAX_CORRELATION = 0.6
MIN_BARS = 50
# Of the turns with a later move's direction. An honest rule on a planted momentum of 0.5 has 0.2.
MAX_TURN_CORRELATION = 0.45
# Of the sides with the direction over several bars, where that honest rule has 0.2 at most.
MAX_STRETCH_CORRELATION = 0.35
STRETCHES = (4, 6, 12, 24)  # bars
MIN_STANDARD_ERRORS = 4
BARS_AHEAD = 24
ADVICE = "Give each position the time of the last bar that it was made from, on the bars' clock."


def check_clocks_agree(positions: pd.DataFrame, bars: pd.DataFrame) -> None:
    """Refuse positions whose file states another UTC offset than the bars' file."""
    last = pd.DatetimeIndex(positions.index)[-1]
    if last.tz is not None:  # such times are converted
        return
    own = to_utc(positions, last)
    theirs = to_utc(bars, last)
    if own is None or theirs is None:
        return
    # Each offset is that of the file's last row, and daylight saving may lie between the two.
    ends_apart = abs(bars.index[-1].tz_localize(None) - last) > DAY
    if abs(own - theirs) > int(ends_apart) * HOUR:
        raise ValueError(
            "the positions' times have another UTC offset than the bars'; use the bars' own times"
        )


def check_not_from_longer_bars(positions: pd.Series, bar_length: pd.Timedelta) -> None:
    """Refuse times that look like the opens of longer bars, whose closes came later."""
    times = pd.DatetimeIndex(positions.index).tz_localize(None)
    clock = times - times.normalize()
    step = pd.Timedelta(np.gcd.reduce(clock.as_unit("ns").to_numpy(np.int64), initial=DAY.value))
    if step < DAY:
        is_timetable = positions.groupby(clock).nunique().max() == 1  # it reads no price
        if step < 2 * bar_length or len(times) < MIN_TIMES or is_timetable:
            return
        cause = f"all lie on a grid of {step.total_seconds() / 60:g} minutes"
    elif len(times) < MIN_DATES:
        return
    elif bar_length < 0.9 * DAY:
        cause = "have dates and no times"
    elif bar_length < 4 * DAY and set(times.day_name()) in ({"Sunday"}, {"Monday"}):
        cause = "all lie at the start of a week"
    elif bar_length < 20 * DAY and times.is_month_start.all():
        cause = "all lie at the start of a month"
    else:
        return
    raise ValueError(
        f"the positions {cause}, so a longer bar's close might be traded before it was known; "
        "give each the time of the bar at whose close it was decided, or a second later"
    )


def find_look_ahead(held: NDArray[np.float64], market: Market, first: int, has_edge: bool) -> str:
    """A verdict on the positions `held` from row `first` on, or "" if they show no look-ahead.

    The fainter signs count only against a result that would otherwise be called an edge.
    """
    signs = (_saw_next_bar, _saw_later_bars, _saw_stretch) if has_edge else (_saw_next_bar,)
    return next(filter(None, (sign(held, market, first) for sign in signs)), "")


def _saw_next_bar(held: NDArray[np.float64], market: Market, first: int) -> str:
    """A verdict, if the positions fit the bars that they trade too well to be a forecast."""
    rows = slice(first, first + len(held))
    counted = market.can_trade[rows]
    correlation = _correlation(np.sign(held[counted]), market.next_returns()[rows][counted])
    if counted.sum() < MIN_BARS or abs(correlation) <= MAX_CORRELATION:
        return ""
    return (
        f"LOOK-AHEAD: the positions have a correlation of {correlation:.2f} with the bars that "
        f"they trade, so they must have seen them. {ADVICE}"
    )


def _saw_later_bars(held: NDArray[np.float64], market: Market, first: int) -> str:
    """A verdict, if the positions turn too surely with moves that were still to come.

    A slow rule that is shifted by a few bars, as by another clock, fits no single bar well. But it
    turns because of the last bar that it saw, so its turns give that bar away.
    """
    turns = np.sign(np.diff(held))
    rows = first + 1 + np.flatnonzero(turns)
    turns = turns[turns != 0]
    if not len(turns):
        return ""
    ahead = (rows[:, None] + np.arange(BARS_AHEAD + 1)).clip(max=len(market.times) - 1)
    closes = market.table["close"][ahead].T
    # Each later bar's own move, and the whole move up to it.
    moves = np.sign(np.concatenate([np.diff(closes, axis=0), closes[1:] - closes[0]]))
    correlations = np.array([_correlation(turns, move) for move in moves])
    best = int(correlations.argmax())
    chance = MIN_STANDARD_ERRORS / math.sqrt(len(turns))
    if correlations[best] <= max(MAX_TURN_CORRELATION, chance):
        return ""
    bars = best % BARS_AHEAD + 1
    return (
        f"LOOK-AHEAD: the changes of position have a correlation of {correlations[best]:.2f} with "
        f"the price {bars} bar{'s' * (bars > 1)} later, so they must have seen it. {ADVICE}"
    )


def _saw_stretch(held: NDArray[np.float64], market: Market, first: int) -> str:
    """A verdict, if the positions know where the price goes, as with a centred average."""
    closes = market.table["close"][first : first + len(held) + 1]
    for bars in STRETCHES:
        moves = np.sign(closes[bars:] - closes[:-bars])
        correlation = _correlation(np.sign(held[: len(moves)]), moves)
        chance = MIN_STANDARD_ERRORS * math.sqrt(bars / len(held))  # the stretches overlap
        if correlation > max(MAX_STRETCH_CORRELATION, chance):
            return (
                f"LOOK-AHEAD: the positions have a correlation of {correlation:.2f} with the move "
                f"over the next {bars} bars, so they must have seen it. {ADVICE}"
            )
    return ""


def _correlation(one: NDArray[np.number], other: NDArray[np.number]) -> float:
    if len(one) < 2 or not (one.std() and other.std()):
        return 0.0
    return float(np.corrcoef(one, other)[0, 1])
