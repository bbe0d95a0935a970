"""The times of bars to come, inferred from the calendar of those before."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .dates import (
    DAY,
    HOUR,
    SUNDAY,
    WEEK,
    Micros,
    as_micros,
    clocks_changed,
    instants_of,
    wall_micros,
)
from .lengths import RECENT_BARS, live_row_start

WEEKEND = np.array([True, False, False, False, False, False, True])
RECENT_WEEKS = 5  # enough for ordinary weeks to outvote holidays
MAX_BARS = 200_000  # of those weeks; bounds the work on bars of seconds


def future_times(
    index: "pd.Index[Any] | pd.Series[Any] | Sequence[Any]", count: int
) -> pd.DatetimeIndex:
    """The times of the `count` bars that follow `index`, in its time zone.

    The last weeks give the trading days, hours and breaks. Weekly and monthly bars keep their
    place in the week or month. Holidays to come are not known.

    Args:
        index: The times of at least two bars, oldest first.
        count: How many bars to add.
    """
    index = _as_index(index, count)
    if (live_start := live_row_start(index)) is None:
        return _continue(index, count)
    # A vendor's live quote stands for the bar that it falls in.
    previous, last = wall_micros(index, 2)
    settled = index[:-1]
    if live_start != previous:
        start = index[-1] - pd.Timedelta(microseconds=last - live_start)
        settled = settled.insert(len(settled), start)
    future = _continue(pd.DatetimeIndex(settled), count + RECENT_BARS)
    return future[future > index[-1]][:count]


def _continue(index: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
    recent = wall_micros(index, RECENT_BARS)
    steps = np.sort(recent[1:] - recent[:-1])
    if steps[0] < -HOUR or steps[-1] <= 0:  # a clock change sets the time back by an hour at most
        raise ValueError(
            "the times must rise from oldest to newest; sort them, or pass the bars through as_bars"
        )
    steps = steps[steps > 0]
    step = int(steps[(len(steps) - 1) // 2])
    even = steps[0] == steps[-1]
    # Some wall-clock times do not exist in a zone.
    spare = 0 if index.tz is None else count + HOUR // step

    if step >= 28 * DAY and not (even and len(steps) > 3):
        return _in_zone(index, _next_months(recent, count + spare), count)
    if step >= 5 * DAY:
        if even:
            return _in_zone(index, _evenly(recent[-1], step, count + spare), count)
        return _in_zone(index, _next_weeks(recent, step, count + spare), count)

    weeks = _recent_weeks(index)
    instants = as_micros(instants_of(index)[-weeks:])
    within_day = step < DAY - HOUR
    if (within_day or recent[-1] % DAY) and (instants[1:] - instants[:-1] == step).all():
        return _from_instants(index, _evenly(instants[-1], step, count))
    history = instants if index.tz is None else wall_micros(index, weeks)
    if not within_day:
        # A daily bar's hour moves with daylight saving, even across midnight. The latest holds.
        history = history[-1] + (history - history[-1] + DAY // 2) // DAY * DAY
        step = (step + DAY // 2) // DAY * DAY
    wall = _next_sessions(history, step, count + spare)
    if within_day and spare and wall[count - 1] - history[-1] == count * step:
        # An open market ignores clock changes.
        return _from_instants(index, _evenly(instants[-1], step, count))
    return _in_zone(index, wall, count)


def _as_index(times: Any, count: int) -> pd.DatetimeIndex:
    if count < 0:
        raise ValueError(f"the number of future bars cannot be {count}")
    if len(times) < 2:
        raise ValueError(
            "future times cannot be inferred from fewer than two bars; give the times yourself"
        )
    if not isinstance(times, pd.DatetimeIndex) and pd.Index(times).dtype.kind in "iuf":
        raise ValueError("the bars' index holds numbers, not times; pass the bars through as_bars")
    return times if isinstance(times, pd.DatetimeIndex) else pd.DatetimeIndex(times)


def _recent_weeks(index: pd.DatetimeIndex) -> int:
    """How many bars the current week and the recent ones hold, at least."""
    times = instants_of(index)
    start = times.searchsorted(times[-1] - np.timedelta64(RECENT_WEEKS + 1, "W"))
    return min(max(len(times) - int(start), RECENT_BARS), MAX_BARS)


def _from_instants(index: pd.DatetimeIndex, instants: Micros) -> pd.DatetimeIndex:
    times = pd.DatetimeIndex(
        instants.view("M8[us]").astype(f"M8[{index.unit}]", copy=False), name=index.name
    )
    return times if index.tz is None else times.tz_localize("UTC").tz_convert(index.tz)


def _in_zone(index: pd.DatetimeIndex, wall: Micros, count: int) -> pd.DatetimeIndex:
    if index.tz is not None:
        times = pd.DatetimeIndex(wall.view("M8[us]"))
        times = times.tz_localize(
            index.tz, ambiguous=np.zeros(len(wall), bool), nonexistent="shift_forward"
        )
        wall = np.unique(as_micros(instants_of(times)))
    return _from_instants(index, wall[:count])


def _evenly(last: int, step: int, count: int) -> Micros:
    return last + step * np.arange(1, count + 1)


def _next_months(history: Micros, count: int) -> Micros:
    """Bars on one day of the month, its last day, or its first or last weekday: the best fit."""
    days = history.view("M8[us]").astype("M8[D]")
    past = days.astype("M8[M]")
    step = max(1, int(np.median(np.diff(past).view(np.int64))))
    months = np.append(past, past[-1] + step * np.arange(1, count + 1) * np.timedelta64(1, "M"))
    first = months.astype("M8[D]")
    last = (months + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    usual_day = np.bincount((days - first[: len(days)]).view(np.int64)).argmax()
    rules = [
        last,
        np.minimum(first + usual_day, last),
        np.busday_offset(last, 0, roll="backward"),
        np.busday_offset(first, 0, roll="forward"),
    ]
    best = max(rules, key=lambda rule: np.count_nonzero(rule[: len(days)] == days))
    future: Micros = best[len(days) :].view(np.int64) * DAY + history[-1] % DAY
    return future


def _next_weeks(history: Micros, step: int, count: int) -> Micros:
    """Bars on the usual weekday. A holiday or an unfinished week may have moved the last one."""
    weekdays = (history - SUNDAY) // DAY % 7
    usual = int(np.bincount(weekdays).argmax())
    move = usual - int(weekdays[-1])
    if WEEKEND[usual] or WEEKEND[weekdays[-1]]:
        # At the edge of the week the nearest such day is meant.
        move = (move + 3) % 7 - 3
    return _evenly(history[-1] + move * DAY, round(step / WEEK) * WEEK, count)


def _next_sessions(history: Micros, step: int, count: int) -> Micros:
    """Daily and shorter bars, by the timetable of the recent weeks."""
    last = int(history[-1])
    if history[0] // DAY == last // DAY or (history[1:] - history[:-1] == step).all():
        return _evenly(last, step, count)
    week = _repeating_week(history)
    if week is None:
        week = _usual_week(history, step)
    if not len(week):  # bars by ticks or by range keep no timetable
        return _evenly(last, step, count)
    times = (week + WEEK * np.arange(count // len(week) + 3)[:, None]).ravel()
    return times[times > last][:count]


def _repeating_week(history: Micros) -> Micros | None:
    """The last seven days' bars, if the weeks before were the same: the common, quick case."""
    size = len(history) - int(history.searchsorted(history[-1] - WEEK, side="right"))
    weeks = history[-RECENT_WEEKS * size :]
    repeats = len(weeks) >= 2 * size and (weeks[size:] - weeks[:-size] == WEEK).all()
    return weeks[-size:] if repeats else None


def _usual_week(history: Micros, step: int) -> Micros:
    """The times that the current week's bars would have if it were an ordinary one."""
    week_start = (int(history[-1]) - SUNDAY) // WEEK * WEEK + SUNDAY
    this_week = history[history >= week_start]
    # Whole weeks vote alone if there are enough, so that every weekday is on the same side of
    # a clock change.
    whole_weeks = history[(history < week_start) & (history >= week_start - RECENT_WEEKS * WEEK)]
    enough = len(whole_weeks) > 0 and whole_weeks[-1] - whole_weeks[0] > 2 * WEEK
    if not enough:
        return week_start + _timetable(history, step, history[0], history[-1])
    week = week_start + _timetable(whole_weeks, step, history[0], week_start)
    if step >= DAY or not len(week):
        return week

    def mismatches(shift: int) -> int:
        expected = week[week + shift <= history[-1]] + shift
        hits = this_week.take(this_week.searchsorted(expected), mode="clip") == expected
        return len(expected) + len(this_week) - 2 * int(np.count_nonzero(hits))

    # Where the bars' clock and the exchange's differ in daylight saving, the timetable moves.
    openings = week[np.diff(week, prepend=week[-1] - WEEK) > step]
    shifts = [shift for shift in (HOUR, -HOUR) if (openings + shift == this_week[0]).any()]
    if HOUR in shifts and not clocks_changed(int(this_week[0]) - 3 * WEEK, int(this_week[0])):
        shifts.remove(HOUR)  # a holiday opened the week late
    return week + min([0, *shifts], key=mismatches)


def _timetable(history: Micros, step: int, since: int, until: int) -> Micros:
    """The usual times of bars, counted from Sunday at midnight.

    `history` is complete from `since` to `until`.
    """
    start = (int(history[0]) - SUNDAY) // WEEK * WEEK + SUNDAY
    days, clock = np.divmod(history - start, DAY)
    unseen = clock[:0]
    if np.count_nonzero(days[1:] != days[:-1]) == 1:
        # With less than a day's trading to go by, the hours not yet seen count as open.
        unseen = np.arange(clock[-1], clock[0], step)
    slots = np.unique(np.append(clock, unseen))

    # These have the shape weeks × weekdays × slots.
    present = np.zeros((days.max() // 7 + 1, 7, len(slots)), bool)
    present.reshape(-1, len(slots))[days, slots.searchsorted(clock)] = True
    times = start + DAY * np.arange(len(present) * 7).reshape(-1, 7, 1) + slots
    covered = (times >= since) & (times <= until)
    traded = np.asarray(present.any(axis=2, keepdims=True))

    # A slot is open if it was on most such weekdays with any trading. All days settle a tie.
    seen = present.sum(axis=0)
    chances = (covered & traded).sum(axis=0)
    usual = 2 * seen.sum(axis=0) >= chances.sum(axis=0)
    is_open = np.where(2 * seen == chances, usual, 2 * seen > chances)
    if seen[is_open].sum() < 0.97 * chances[is_open].sum():  # a thin market skips bars at random
        is_open |= usual & (seen > 0)

    # Monday to Friday are open, and the weekend is closed, unless the history shows otherwise.
    days_traded = traded.sum(axis=(0, 2))
    # A week without trading says nothing.
    days_covered = (covered.any(axis=2) & traded.any(axis=1)).sum(axis=0)
    weekend_open = 2 * days_traded > days_covered
    weekday_open = (3 * days_traded >= days_covered) | (days_covered < 2)
    is_open &= np.where(WEEKEND, weekend_open, weekday_open)[:, None]
    weekday, slot = np.nonzero(is_open)
    timetable: Micros = weekday * DAY + slots[slot]
    return timetable
