"""Bar files, trade histories, future timestamps and synthetic series."""

from .calendar import future_times
from .dates import period
from .reader import as_bars, read_bars
from .synthetic import synthetic_bars
from .trades import read_trades

__all__ = ["as_bars", "future_times", "period", "read_bars", "read_trades", "synthetic_bars"]
