"""How long bars last: the latest ones' length, where it changed, and a vendor's live last row."""

from typing import Any

import numpy as np
import pandas as pd

from .dates import DAY, HOUR, MINUTE, SUNDAY, WEEK, Micros, instants_of, wall_micros

MONTH = 30 * DAY
RECENT_BARS = 25  # enough to tell the length of a bar
# A stretch in the middle of a file needs this many steps to be no accident of a thin market.
STRETCH_STEPS = 20
LIVE_HISTORY = 1500  # a day of the shortest usual bars


def bar_length(index: "pd.Index[Any]") -> pd.Timedelta:
    """How long the latest bars last. A month counts as 30 days.

    Args:
        index: The times of at least two bars, oldest first.
    """
    steps = _steps(wall_micros(pd.DatetimeIndex(index), RECENT_BARS))
    if not (steps > 0).any():
        raise ValueError("the length of a bar cannot be told from fewer than two bars")
    return pd.Timedelta(microseconds=_latest_length(steps))


def micros_of(length: pd.Timedelta) -> int:
    return length // pd.Timedelta(microseconds=1)


def describe_length(length: int) -> str:
    """Such as "daily" or "15-minute"."""
    units = {
        MONTH: ("monthly", "month"),
        WEEK: ("weekly", "week"),
        DAY: ("daily", "day"),
        HOUR: ("hourly", "hour"),
        MINUTE: ("1-minute", "minute"),
    }
    for unit, (single, name) in units.items():
        if length % unit == 0:
            return single if length == unit else f"{length // unit}-{name}"
    return f"{length / 1e6:g}-second"


def last_stretch(index: pd.DatetimeIndex) -> tuple[int, int]:
    """The first row of the last bars of one length, and the length before it. Zeros if uniform."""
    steps = _steps(wall_micros(index))
    if len(steps) < 4 or not (steps[-RECENT_BARS + 1 :] > 0).any():
        return 0, 0
    length = _latest_length(steps[-RECENT_BARS + 1 :])
    # Nights, weekends and holes are single steps of another size. Other bars are a run of them.
    edges = np.flatnonzero(np.diff(steps != length, prepend=False, append=False))
    starts = edges[::2]
    stops = edges[1::2]
    at_an_end = (starts == 0) | (stops == len(steps))
    long_enough = stops - starts >= np.where(at_an_end, 3, STRETCH_STEPS)
    for start, stop in zip(starts[long_enough][::-1], stops[long_enough][::-1], strict=True):
        if stop == len(steps):
            # Too few longer bars to have set the length. The run's first step leads into them.
            run = steps[start + 1 :]
            if len(run) >= 5 and _other_length(run, length) >= DAY:
                return int(start) + 1, length
            continue
        other = _other_length(steps[start : stop - 1][-2 * STRETCH_STEPS :], length)
        # In a thin market, short steps come back. The very last may lead to a live row.
        later = steps[stop:-1]
        if other > length or (other and not ((later > 0) & (later < length)).any()):
            return int(stop), other
    return 0, 0


def live_row_start(index: pd.DatetimeIndex) -> int | None:
    """When the last row's bar began, if the row is stamped with the time of a live quote.

    That is the time of the row before, if the vendor lists the unfinished bar there too.
    """
    if len(index) < 5:
        return None
    if not np.diff(instants_of(index)[-3:].view(np.int64), 2).any():
        return None
    wall = wall_micros(index, LIVE_HISTORY)
    earlier = wall[:-1]
    last = int(wall[-1])
    steps = _steps(earlier[-RECENT_BARS:])
    if last <= earlier[-1] or steps.min() <= 0:
        return None
    length, share = _mode(steps)
    if share < 0.4:  # bars by ticks or by range begin at any time
        return None
    if length < DAY:
        return _intraday_start(earlier, last, length)
    return _daily_start(earlier[-RECENT_BARS:], last, length)


def _intraday_start(earlier: Micros, last: int, length: int) -> int | None:
    if (earlier % DAY == last % DAY).any():
        return None
    step = last - int(earlier[-1])
    grid = int(np.gcd.reduce(np.append(np.diff(earlier), 30 * MINUTE)))
    too_soon = step < length and step != length - HOUR  # a clock change shortens a step too
    return last - step % length if step % grid or too_soon else None


def _daily_start(earlier: Micros, last: int, length: int) -> int | None:
    previous = int(earlier[-1])
    if length >= MONTH:
        months = np.array([previous, last], "M8[us]").astype("M8[M]")
        if months[0] == months[1] and last - previous < 27 * DAY:
            return previous
    elif length >= WEEK and last - previous < WEEK - HOUR:
        on_mondays = _mode((earlier - SUNDAY) // DAY % 7)[0] == 1
        week_start = SUNDAY + (DAY if on_mondays else 0)
        if (previous - week_start) // WEEK == (last - week_start) // WEEK:
            return previous
    # Daylight saving moves the usual time of day by an hour.
    offsets = (np.append(earlier, last) - previous + DAY // 2) % DAY - DAY // 2
    usual = (offsets == 0) | (np.abs(offsets) == HOUR)
    return last - (last - previous) % DAY if usual[:-1].all() and not usual[-1] else None


def _steps(wall: Micros) -> Micros:
    """The times from bar to bar, with days and months made equal."""
    steps = np.diff(wall)
    long = np.flatnonzero(steps >= DAY - HOUR)
    days = np.rint(steps[long] / DAY)
    steps[long] = np.where(days < 28, days, np.rint(days / 30.44) * 30).astype(np.int64) * DAY
    return steps


def _mode(values: Micros) -> tuple[int, float]:
    """The commonest value, the smallest of equals, and its share."""
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()]), counts.max() / len(values)


def _latest_length(steps: Micros) -> int:
    steps = steps[steps > 0]
    length, share = _mode(steps)
    if len(steps) > 3 and share * len(steps) < 2:  # bars by ticks or by range
        return int(np.sort(steps)[len(steps) // 2])
    # Three shorter steps in a row are the start of shorter bars.
    thrice = steps[2:][(steps[2:] == steps[1:-1]) & (steps[2:] == steps[:-2])]
    return min(length, int(thrice[-1])) if len(thrice) else length


def _other_length(run: Micros, length: int) -> int:
    """The length of the bars with these steps, or 0 if they may be holes among bars of `length`."""
    other, share = _mode(run)
    if share < 0.5 or other <= 0 or share * len(run) < 2:
        return 0
    if other >= DAY and (other >= 4 * length or length < DAY):
        return other if length < DAY or len(run) >= 4 else 0
    if other < length:
        return other if len(run) >= STRETCH_STEPS - 1 else 0
    # Holes are any multiple of the length, while longer bars keep to their own grid.
    return other if len(run) >= 8 and np.gcd.reduce(run[:-1]) >= 2 * length else 0
