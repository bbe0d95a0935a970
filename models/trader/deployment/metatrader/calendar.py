"""The rollover's pause and the limits on hours and weekends, as a graph over the bars' times.

market/pauses.py and market/limits.py state the rules, for whole files. These functions answer for
the last of `times` alone, from the few weeks before it. All are in whole seconds.
"""

import functools
import math
import operator
from typing import NamedTuple

import numpy as np
import pandas as pd

from rmat_cl.onnx import Value, cat, where

from ....bars import rollover
from ....bars.dates import clocks_changed
from ...market import limits, pauses
from ...market.instrument import Instrument
from ...market.terms import parse_hours


def seconds(span: np.timedelta64) -> int:
    return int(span / np.timedelta64(1, "s"))


HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
MONDAY = 4 * DAY  # since 1970 began
SUNDAY = 3 * DAY
SATURDAY = 5 * DAY  # since a Monday began
BEFORE = seconds(pauses.BEFORE)
PAUSE = BEFORE + seconds(pauses.AFTER)
WEEKEND = seconds(pauses.WEEKEND)
WEEKS_SEEN = rollover.VOTING_WEEKS + 2
YEARS = 130  # that tables of daylight saving cover, from 1970


class Pause(NamedTuple):
    """Of one bar.

    Args:
        paused: No order fills at its open.
        stale: Its close cannot be trusted either.
        rollovers: Moments with the times of day that its rollover may have; the likeliest first.
        is_seen: Whether the weekends show them. Otherwise the run's hour stands in.
    """

    paused: Value
    stale: Value
    rollovers: list[Value]
    is_seen: Value


def has_pauses(instrument: Instrument, length: int) -> bool:
    return instrument.rollover and length <= seconds(pauses.MAX_PAUSED_BAR)


def has_limits(instrument: Instrument) -> bool:
    return bool(instrument.trading_hours or instrument.flat_before_weekend)


def bars_needed(instrument: Instrument, length: int) -> int:
    """How many times the functions here must be given."""
    if not (has_pauses(instrument, length) or has_limits(instrument)):
        return 1
    return math.ceil(WEEKS_SEEN * instrument.bars_per_year * 7 / 365.25)


def pause_of(times: Value, instrument: Instrument, length: int) -> Pause:
    """As `find_pauses`."""
    if not has_pauses(instrument, length):
        never = times.graph.constant(False)
        return Pause(never, never, [], never)
    usual, is_seen = _usual_opening(times, length)
    usual = where(is_seen, usual, round(instrument.rollover_hour * 60) * 60)
    lasts, openings, _ = _latest_gaps(times, _gaps(times) >= WEEKEND, 3)
    opening = openings[0]
    moved = _around_zero(opening - openings[1])
    in_week = (lasts + length - MONDAY) % WEEK
    early_by = in_week.reduce("Max", [0]) - in_week[0]  # a holiday brought the close forward
    closing = lasts[0] + length + where(early_by > HOUR, early_by, 0)
    closing += where(abs(moved) <= HOUR, moved, 0)

    is_on_time = abs(_around_zero(opening - usual)) <= HOUR
    early = where(is_seen, where(is_on_time, opening, usual), usual - HOUR)
    late = where(is_seen, closing, usual + max(length, HOUR))
    time = times[-1]
    may_be_earlier = _of_week(_summer_only_in_america(), time) & (usual % DAY).eq(0)
    rollovers = [usual, early, late, where(may_be_earlier, usual - HOUR, usual)]

    paused = stale = is_seen & time.eq(opening + 5 * DAY) & (length > HOUR)
    for moment in rollovers:
        opens = (time - moment + BEFORE) % DAY
        closes = (opens + length) % DAY
        paused |= _is_paused(opens, length)
        stale |= (closes > 0) & (closes < PAUSE)
    return Pause(paused, stale, rollovers, is_seen)


def is_other_clock(pause: Pause, instrument: Instrument, length: int) -> Value:
    """Whether the weeks open at another hour than in training, by more than daylight saving."""
    if not pause.rollovers:
        return pause.is_seen
    apart = _around_zero(pause.rollovers[0] - round(instrument.rollover_hour * HOUR))
    return pause.is_seen & (abs(apart) > max(length, HOUR))


def may_hold(times: Value, pause: Pause, instrument: Instrument, length: int) -> Value:
    """As `limits.may_hold`."""
    if not has_limits(instrument):
        return times.graph.constant(True)
    time = times[-1]
    exit_ = time + length
    # Waiting out one rollover's pause may lead into another's, so each gets as many turns as all.
    for moment in pause.rollovers * len(pause.rollovers):
        opens = (exit_ - moment + BEFORE) % DAY
        bars_to_wait = ((PAUSE - opens) % DAY + length - 1) // length
        exit_ += where(_is_paused(opens, length), length * bars_to_wait, 0)

    reaches_weekend, is_always_open = _weekend(times, exit_, length)
    allowed = ~reaches_weekend | (is_always_open & (not instrument.flat_before_weekend))
    if instrument.trading_hours:
        held = exit_ - time + _night(times, exit_, length)
        within = [
            (time - seconds(start)) % DAY + held <= seconds(duration)
            for start, duration in parse_hours(instrument.trading_hours)
        ]
        allowed &= functools.reduce(operator.or_, within)
    return allowed


def _usual_opening(times: Value, length: int) -> tuple[Value, Value]:
    """When ordinary weeks open, as in `last_rollover`, and whether the times show that."""
    count = rollover.VOTING_WEEKS
    weeks = (times - SUNDAY) // WEEK
    lasts, firsts, is_found = _latest_gaps(times, _gaps(weeks) > 0, count + 1)
    openings = (firsts - SUNDAY + 600) % WEEK // 1800 * 1800
    is_closed = (is_found & (firsts - lasts >= WEEKEND))[:count]

    # Weeks from before a move for daylight saving have no vote.
    step = abs(openings[:count] - openings[1:])
    moved = (step.eq(HOUR) | step.eq(max(length, HOUR))) & _of_week(_changes(), firsts[:count])
    later_moves = moved.astype(np.int64).op("CumSum", 0, exclusive=1)
    has_vote = is_closed & later_moves.eq(0)
    openings = openings[:count]
    votes = (openings[:, None].eq(openings) & has_vote).astype(np.int64).reduce("Sum", [1])
    usual = (openings - WEEK * votes).reduce("Min", [0]) % WEEK  # of equals, the earliest

    hours = times // HOUR % 24
    seen = hours.like(np.zeros(24)).op("ScatterElements", hours, hours * 0 + 1).reduce("Sum", [0])
    is_round_the_clock = seen * max(length // HOUR, 1) >= rollover.MIN_HOURS_A_DAY
    closes = 2 * is_closed.astype(np.int64).reduce("Sum", [0]) > count
    return usual, closes & is_round_the_clock


def _weekend(times: Value, exit_: Value, length: int) -> tuple[Value, Value]:
    """Whether the last bar, held until `exit_`, risks the weekend; and whether that is traded."""
    noons = times + (MONDAY + SATURDAY + DAY // 2 - times) % WEEK
    is_traded = noons < times + length
    lasts, firsts, is_found = _latest_gaps(times, ~is_traded[:-1] & (noons[:-1] < times[1:]), 3)
    is_always_open = where(is_traded, times, 0).reduce("Max", [0]) > where(is_found, firsts, 0)[0]
    closes = where(is_found, (lasts + length - MONDAY) % WEEK, seconds(limits.EARLY_CLOSE))
    close = where(is_always_open, SATURDAY, _middle(closes))
    in_week = (times[-1] - MONDAY) % WEEK
    is_late = in_week + exit_ - times[-1] >= close - seconds(limits.WEEKEND_MARGIN)
    return is_late & (is_always_open | (in_week < SATURDAY + DAY)), is_always_open


def _night(times: Value, exit_: Value, length: int) -> Value:
    """The night that the last bar's exit must wait for, if it is a session's last."""
    idle = _gaps(times) - length
    is_night = (idle >= seconds(limits.MIN_NIGHT)) & (idle < WEEKEND)
    lasts, firsts, is_found = _latest_gaps(times, is_night, 3)
    # Of two the lower counts, and one stands alone.
    closes, nights = (
        _middle(where(is_found, values, values.take([0, 0, 1]).minimum(values[0])))
        for values in ((lasts + length) % DAY, firsts - lasts - length)
    )
    is_recent = is_found[0] & (times[-1] - firsts[0] < WEEK)
    return where(is_recent & ((exit_ - closes) % DAY < exit_ - times[-1]), nights, 0)


def _gaps(values: Value) -> Value:
    return values[1:] - values[:-1]


def _latest_gaps(times: Value, marked: Value, count: int) -> tuple[Value, Value, Value]:
    """The times before and after the last `count` marked gaps, newest first; and which exist."""
    keys = where(marked, times[1:], 0)
    after, rows = times.graph.add("TopK", [keys, keys.like([count])], [np.int64] * 2)
    return times.take(rows), times.take(rows + 1), after > 0


def _middle(three: Value) -> Value:
    return three.reduce("Sum", [0]) - three.reduce("Max", [0]) - three.reduce("Min", [0])


def _around_zero(span: Value) -> Value:
    return (span + DAY // 2) % DAY - DAY // 2


def _is_paused(opens: Value, length: int) -> Value:
    return (opens < PAUSE) | (opens + length > DAY)


def _mondays() -> np.ndarray:
    return (MONDAY + WEEK * np.arange(52 * YEARS)).astype("M8[s]").astype("M8[us]")


@functools.cache
def _changes() -> np.ndarray:
    """For each week, whether any clocks changed since the one before."""
    micros = _mondays().astype(np.int64).tolist()
    return np.array([False, *map(clocks_changed, micros, micros[1:])])


@functools.cache
def _summer_only_in_america() -> np.ndarray:
    return pauses.only_america_has_summer_time(_mondays() + 3 * pauses.DAY)


def _of_week(table: np.ndarray, times: Value) -> Value:
    return times.graph.constant(table).take(((times - SUNDAY) // WEEK).clip(0, len(table) - 1))


def phases(time: Value) -> Value:
    """As `Market.clocks`: the sines of the year's, month's, week's and day's phase, [4]."""
    months = np.arange(12 * YEARS + 1).astype("M8[M]").astype("M8[D]").astype(np.int64)
    starts = time.like(months)
    date = time // DAY
    month = (starts[1:-1] <= date).astype(np.int64).reduce("Sum", [0])
    first = starts.take(month)
    spans = [
        (date - starts.take(month - month % 12), time.like(366)),
        (date - first, starts.take(month + 1) - first),
        (weekday(time), time.like(7)),
        (time.like(0), time.like(1)),
    ]
    days, lengths = (
        cat([x[None] for x in part]).astype(float) for part in zip(*spans, strict=True)
    )
    return (2 * np.pi * (days + share_of_day(time)) / lengths).op("Sin")


def weekday(times: Value) -> Value:
    return (times - MONDAY) // DAY % 7


def share_of_day(times: Value) -> Value:
    return (times % DAY // 60).astype(float) / (24 * 60)


def days_at_noon() -> pd.DatetimeIndex:
    """The days that a table by day has, from 1970 on."""
    return pd.date_range("1970-01-01 12:00", periods=365 * YEARS, freq="D", unit="s")
