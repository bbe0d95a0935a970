"""Bar files, trade histories, future timestamps and synthetic series."""

from .calendar import future_times
from .dates import period
from .forming import LastBar, closed_bars, to_utc
from .lengths import bar_length
from .metadata import BarsWarning, notes, written_digits
from .reader import as_bars, read_bars
from .related import known_closes
from .rollover import last_rollover
from .series import read_columns
from .splits import split_factor
from .synthetic import synthetic_bars
from .trades import read_trades
from .usable import usable_bars

__all__ = [
    "BarsWarning",
    "LastBar",
    "as_bars",
    "bar_length",
    "closed_bars",
    "future_times",
    "known_closes",
    "last_rollover",
    "notes",
    "period",
    "read_bars",
    "read_columns",
    "read_trades",
    "split_factor",
    "synthetic_bars",
    "to_utc",
    "usable_bars",
    "written_digits",
]
