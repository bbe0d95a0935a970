"""The bars' clock, and whether the last bar is still forming."""

import re
from datetime import UTC, datetime, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

import pandas as pd

from .dates import DAY, WEEK, Moment, describe_time, wall_micros
from .lengths import MONTH, bar_length, live_row_start, micros_of
from .metadata import about_last_bar, last_time, with_metadata, with_note

LastBar = Literal["closed", "forming"]

BROKER = "America/New_York+7"  # most MetaTrader servers: midnight is 17:00 in New York
# How far clocks are behind and ahead of UTC, at most.
MAX_BEHIND = pd.Timedelta(hours=12)
MAX_AHEAD = pd.Timedelta(hours=14)
ASK = (
    "pass --timezone with the bars' clock (such as UTC, Europe/London, or broker for New York "
    "+ 7 hours), or --last-bar closed or --last-bar forming"
)


def closed_bars(
    bars: pd.DataFrame,
    timezone: str | None = None,
    last_bar: LastBar | None = None,
    now: Moment | None = None,
) -> pd.DataFrame:
    """The bars without a last one that is forming, or that was when their file was saved.

    Leaving one out raises a `BarsWarning` and is kept for `notes`.

    Args:
        bars: A result of `usable_bars` or `as_bars`.
        timezone: The bars' clock: a name such as "Europe/London", an offset such as "UTC+2", or
            "broker" for New York + 7 hours. By default the index's zone or the file's offsets.
        last_bar: "closed" or "forming", if you know. No clock is needed then.
        now: The present, in UTC unless it has a zone. By default the computer's.

    Raises:
        ValueError: The last bar could be forming, and the clock is unknown.
    """
    if last_bar not in (None, "closed", "forming"):
        raise ValueError(f"last_bar must be 'closed' or 'forming', not {last_bar!r}")
    if timezone is not None:
        parse_timezone(timezone)
    known = about_last_bar(bars)
    index = pd.DatetimeIndex(bars.index)
    forming = 0
    if last_bar != "closed" and not known.get("closed"):
        live_start = live_row_start(index)
        if live_start is not None:
            forming = 2 if live_start == wall_micros(index, 2)[0] else 1
        elif last_bar == "forming" or _is_forming(bars, timezone, now):
            forming = 1
    if forming >= len(bars):
        raise ValueError("the only bar is still forming; export more bars")

    kept = bars.iloc[: len(bars) - forming]
    timezone = timezone or known.get("timezone", "")
    kept = with_metadata(kept, last_time=last_time(kept), timezone=timezone, closed=True)
    if not forming:
        return kept
    time = describe_time(wall_micros(index, forming)[0])
    remedy = "" if last_bar else " If it had closed, pass --last-bar closed."
    return with_note(kept, f"Left out the last bar, {time}, which was still forming.{remedy}")


def settled_bars(bars: pd.DataFrame, timezone: str | None) -> pd.DataFrame:
    """As `closed_bars`, where the last bar matters little: if in doubt, it is left out."""
    if len(bars) < 2 or about_last_bar(bars).get("closed"):
        return bars
    try:
        is_live = live_row_start(pd.DatetimeIndex(bars.index)) is not None
        is_open = is_live or _is_forming(bars, timezone, None)
    except ValueError:
        is_open = True
    return closed_bars(bars, timezone, "forming") if is_open else bars


def to_utc(bars: pd.DataFrame, time: Moment, timezone: str | None = None) -> pd.Timestamp | None:
    """The instant of a time on the bars' clock, or None if that clock is unknown.

    Args:
        bars: The bars. After `closed_bars` they remember its `timezone`.
        time: A wall-clock time. One that daylight saving repeats is taken for the later instant.
        timezone: As for `closed_bars`.
    """
    moment = pd.Timestamp(time)
    if name := timezone or about_last_bar(bars).get("timezone"):
        zone, ahead = parse_timezone(name)
    elif moment.tz is not None:
        return moment.tz_convert(UTC)
    elif own_zone := pd.DatetimeIndex(bars.index).tz:
        zone = own_zone
        ahead = pd.Timedelta(0)
    else:
        return None
    local = moment.tz_localize(None) - ahead
    return local.tz_localize(zone, ambiguous=False, nonexistent="shift_forward").tz_convert(UTC)


def parse_timezone(text: str) -> tuple[tzinfo, pd.Timedelta]:
    """A zone, and how far the clock is ahead of it."""
    name = BROKER if text.strip().lower() == "broker" else text.strip()
    ahead = pd.Timedelta(0)
    # Etc/GMT+3 is a zone's own name, and means three hours behind.
    offset = re.fullmatch(r"(?!Etc/)(.*?) ?([-+]) ?(\d\d?)(?::?([0-5]\d))?", name)
    if offset:
        name, sign, hours, minutes = offset.groups()
        ahead = pd.Timedelta(hours=int(hours), minutes=int(minutes or 0)) * int(f"{sign}1")
    try:
        if text.strip() and abs(ahead) <= MAX_AHEAD:
            return UTC if name.upper() in ("", "UTC", "GMT", "Z") else ZoneInfo(name), ahead
    except (KeyError, ValueError, OSError):
        pass
    raise ValueError(
        f"{text!r} is not a time zone; write it like UTC, UTC+2, Europe/London or broker"
    )


def _is_forming(bars: pd.DataFrame, timezone: str | None, now: Moment | None) -> bool:
    index = pd.DatetimeIndex(bars.index)
    length = bar_length(index)
    start = index[-1].tz_localize(None)
    end = _end_of_last_bar(index, length)
    present = pd.Timestamp(datetime.now(UTC) if now is None else now)
    present = present.tz_convert(UTC) if present.tz else present.tz_localize(UTC)
    # A file cannot hold a bar that began after it was saved. Some vendors stamp a bar with its end.
    earliest = start.tz_localize(UTC) - MAX_AHEAD - length
    if present < earliest:
        return False  # on no clock has it begun, so the bars are invented
    saved = pd.Timestamp(about_last_bar(bars).get("saved", 0), unit="s", tz=UTC)
    if "saved" in about_last_bar(bars) and earliest <= saved < present:
        present = saved

    closes = to_utc(bars, end, timezone)
    if closes is None:
        if end.tz_localize(UTC) + MAX_BEHIND <= present:
            return False
        raise ValueError(f"the last bar, {start}, may still be forming; {ASK}")
    if closes - (end - start) - length > present:
        raise ValueError(
            f"the last bar, {start}, had not begun by then, so the bars' clock is another; {ASK}"
        )
    return closes > present


def _end_of_last_bar(index: pd.DatetimeIndex, length: pd.Timedelta) -> pd.Timestamp:
    """Some vendors stamp a weekly or monthly bar with its first day, and some with its last."""
    earlier = index[-6:-1].tz_localize(None)
    last = index[-1].tz_localize(None)
    day = pd.Timedelta(microseconds=DAY)
    if micros_of(length) % MONTH == 0:
        if (earlier.day >= 25).all() and (earlier.hour == 0).all():
            return last.normalize() + pd.offsets.MonthEnd(0) + day
        # An hour before the month, on another clock, is a stamp of that month too.
        return last + day + pd.DateOffset(months=micros_of(length) // MONTH) - day
    if micros_of(length) == WEEK and (earlier.day_of_week == 4).mean() > 0.5:
        return last.normalize() + (5 - last.day_of_week) % 7 * day
    return last + length
