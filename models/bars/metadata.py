"""What is known about bars beyond their rows. It travels in `DataFrame.attrs`, as plain JSON."""

import warnings
from typing import TypedDict, Unpack

import pandas as pd

KEY = "rmat_cl"


class BarsWarning(UserWarning):
    """Bars were adjusted or left out."""


class Metadata(TypedDict, total=False):
    """Times are wall-clock times as text. A split's ratio is the new shares for each old one."""

    notes: list[str]
    digits: int
    extra: list[str]  # columns that are the user's own, whatever their names look like
    adjust: bool
    real_jumps: bool
    file_splits: dict[str, float]  # marked in the file, and not yet applied
    given_splits: dict[str, float]  # named by the user, and not yet applied; 1 is a real jump
    applied_splits: dict[str, float]  # by the time of the first bar at the new prices
    # The rest holds only while the bars end at `last_time`, as frames get extended and shifted.
    last_time: str
    timezone: str
    saved: float  # when the file was written, in seconds since 1970
    closed: bool  # the last bar is known to be closed


def metadata(bars: pd.DataFrame) -> Metadata:
    found: Metadata = bars.attrs.get(KEY, {})
    return found


def with_metadata(bars: pd.DataFrame, **changes: Unpack[Metadata]) -> pd.DataFrame:
    """A frame that shares the bars' values, so that the caller's own is not changed."""
    bars = bars.copy(deep=False)
    bars.attrs[KEY] = {**metadata(bars), **changes}
    return bars


def last_time(bars: pd.DataFrame) -> str:
    return str(bars.index[-1].tz_localize(None))


def about_last_bar(bars: pd.DataFrame) -> Metadata:
    """The metadata, or nothing if it was recorded for another last bar."""
    known = metadata(bars)
    return known if known.get("last_time") == last_time(bars) else {}


def with_note(bars: pd.DataFrame, note: str) -> pd.DataFrame:
    warnings.warn(note, BarsWarning, stacklevel=3)
    return with_metadata(bars, notes=[*notes(bars), note])


def notes(bars: pd.DataFrame) -> list[str]:
    """What was adjusted or left out, in whole sentences.

    Args:
        bars: A result of `read_bars`, `as_bars`, `usable_bars` or `closed_bars`, or a part of one.
    """
    return list(metadata(bars).get("notes", ()))


def written_digits(bars: pd.DataFrame) -> int | None:
    """The decimals with which a text file wrote its prices: 2 for 4500.10. None if not known.

    MetaTrader counts its spread in the last of these digits, whatever the symbol's tick.

    Args:
        bars: A result of `read_bars`, or what was made of one.
    """
    return metadata(bars).get("digits")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
