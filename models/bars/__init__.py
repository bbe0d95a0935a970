"""Bar files, trade histories, future timestamps and synthetic series."""

from .calendar import future_times
from .frames import as_bars, period
from .reader import read_bars
from .synthetic import synthetic_bars
from .trades import read_trades

__all__ = ["as_bars", "future_times", "period", "read_bars", "read_trades", "synthetic_bars"]
