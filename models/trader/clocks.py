"""Puts bars on the clock that a run was trained on, since its features and limits know the hour."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..bars import bar_length, to_utc, usable_bars
from ..bars.forming import parse_timezone
from ..bars.metadata import counted, metadata, with_note
from ..bars.zones import agree, converted, converted_times, seasonal_zones, stated_clock, with_clock
from .learning.inputs import NamedBars, naming_related
from .market.inference import SPOT_KINDS
from .market.pauses import wall_clock
from .market.portfolio import naming_symbol
from .market.symbols import are_different
from .market.weekends import hours_apart
from .run import Description
from .trader import Trader

DAY = pd.Timedelta(days=1)


def clock_of(run: Description, bars: pd.DataFrame, timezone: str | None) -> str | None:
    """The clock of `bars`, if it is known. `timezone` is the user's word on it."""
    stated = stated_clock(bars)
    if timezone is None:
        # A part of a file no longer vouches for its clock, but gives no cause for doubt either.
        return stated or (run.timezone if metadata(bars).get("timezone") == run.timezone else None)
    given, files, own = (
        name and to_utc(bars, bars.index[-1], name) for name in (timezone, stated, run.timezone)
    )
    if own and files == own != given:
        if bar_length(bars.index) >= DAY:  # `timezone` then tells when the exchange's day ends
            return stated
        raise ValueError(
            f"the bars state the run's own clock, {run.timezone}, but --timezone says {timezone}; "
            "leave it out or, if the training file's clock was misstated too, train again with it"
        )
    return timezone


def on_own_clock(
    run: Description,
    bars: pd.DataFrame,
    related: NamedBars | None,
    timezone: str | None,
    symbol: str | None = None,
) -> tuple[pd.DataFrame, NamedBars]:
    """The bars and the related series on the run's clock. Another that is unknown is refused.

    Args:
        run: Of one symbol.
        bars: Usable ones.
        related: Other series.
        timezone: The user's word on the clock of `bars`, and of related series that state none.
        symbol: Names the bars.
    """
    own = run.timezone
    clock = clock_of(run, bars, timezone)
    related = related or {}
    if own and clock and _shows_same_times(bars, clock, own):
        clock = own
    elif own and clock and (zone := _zone_of_both(run, bars, clock, own)):
        note = f"The run saw only {own}, a season of {zone}, so these bars count as on its clock."
        bars = with_note(bars, note)
        clock = zone
    elif own and clock and (moved := _moved(run, bars, clock, own)) is not None:
        note = f"Converted the bars' times from {clock} to the run's clock, {own}."
        if lost := len(bars) - len(moved):
            note += f" Left out {counted(lost, 'bar')} at times that summer time skips."
        bars = with_note(moved, note)
        related = related_on_own_clock(related, clock, own, is_vouched=timezone is not None)
        clock = own

    # Other exchanges have other hours.
    has_own_hours = run.instrument.kind in SPOT_KINDS or not are_different(
        symbol or "", run.instrument.symbol
    )
    apart = None
    if has_own_hours and run.weekends:
        apart = hours_apart(bars, run.weekends, pd.Timestamp(run.symbols[0].priced_at))
    if apart and abs(apart) > _seasons_apart(own):
        remedy = (
            f"give theirs with --timezone, to have them converted to {own}"
            if own
            else "export them on the clock of training, or train again and state it with --timezone"
        )
        raise ValueError(
            f"these bars' weeks open and close {abs(apart):g} hours "
            f"{'later' if apart > 0 else 'earlier'} than in training, as on another clock; {remedy}"
        )
    if own and clock is None and apart is None and bar_length(bars.index) < DAY:
        raise ValueError(
            f"the run was trained on the clock {own}, and these bars do not show theirs; give it "
            "with --timezone, such as UTC, or broker for New York + 7 hours"
        )
    return with_clock(bars, clock or own), related


def related_on_own_clock(related: NamedBars, clock: str, own: str, is_vouched: bool) -> NamedBars:
    """The series beside bars that were converted from `clock` to `own`.

    Those that state no clock are on `clock` if `is_vouched`. They might as well be on `own`.
    """
    moved = {}
    for name, data in related.items():
        with naming_related(name):
            other = usable_bars(data)
            stated = stated_clock(other)
            if not stated and bar_length(other.index) >= DAY:
                moved[name] = _over_on_both(other, clock, own)
            elif stated or is_vouched:
                moved[name] = converted(other, stated or clock, own)
            else:
                raise ValueError(
                    f"it does not state its clock, and the bars are converted from {clock} to "
                    f"{own}; export it with UTC offsets or, if it is on the bars' clock, "
                    f"give --timezone {clock}"
                )
    return moved


def each_on_own_clock(
    traders: Mapping[str, Trader],
    bars: Mapping[str, pd.DataFrame],
    related: NamedBars | None,
    timezone: str | None,
) -> tuple[dict[str, pd.DataFrame], NamedBars]:
    """As `on_own_clock`, for each symbol by name. Related series go by the first's clock."""
    results = {}
    for name, each in bars.items():
        run = traders[name].description
        with naming_symbol(name, len(bars)):
            results[name] = on_own_clock(run, each, related, timezone, name)
    first_related = next((others for _, others in results.values()), {})
    return {name: each for name, (each, _) in results.items()}, first_related


def _seasons_apart(clock: str | None) -> int:
    """The hours by which weekends move on a southern clock, whose summer is New York's winter."""
    zone = parse_timezone(clock or "UTC")[0]
    january, july = (pd.Timestamp(2025, month, 15, tz=zone).utcoffset() for month in (1, 7))
    return 2 if january and july and january > july else 0


def _over_on_both(days: pd.DataFrame, clock: str, own: str) -> pd.DataFrame:
    """Bars with bare dates, which have no clock, timed to end when they have on both clocks."""
    ends = wall_clock(days) + bar_length(days.index)
    delays = pd.Series(converted_times(ends, clock, own) - ends).ffill().bfill()
    return days.set_axis(days.index + np.maximum(delays.to_numpy(), np.timedelta64(0, "s")))


def _shows_same_times(bars: pd.DataFrame, clock: str, own: str) -> bool:
    times = wall_clock(bars)
    is_same = parse_timezone(clock) == parse_timezone(own)
    return is_same or converted_times(times, clock, own).equals(times)


def _zone_of_both(run: Description, bars: pd.DataFrame, clock: str, own: str) -> str | None:
    """The zone of `bars`, if training saw only one of its two offsets."""
    if own == "UTC" and not stated_clock(bars):
        return None
    zones = seasonal_zones(own, run.first_bar, run.last_bar)
    return next((zone for zone in zones if agree(zone, clock, bars.index[0], bars.index[-1])), None)


def _moved(run: Description, bars: pd.DataFrame, clock: str, own: str) -> pd.DataFrame | None:
    """`bars` on the clock `own`, or None if their times stay as they are."""
    moved = converted(bars, clock, own)
    length = min(bar_length(bars.index), DAY)

    def begin_as_in_training(each: pd.DataFrame) -> bool:
        since = wall_clock(each) - pd.Timestamp(run.symbols[0].priced_at)
        return bool(np.any(since % length == pd.Timedelta(0)))

    if begin_as_in_training(moved):
        return moved
    if length == DAY and begin_as_in_training(bars):
        return None  # each is its own clock's day
    raise ValueError(
        f"these bars, on the clock {clock}, begin at other moments than the run's, on {own}; "
        "export them as for training, or train a run on them"
    )
