"""Choosing tiles by trying them on the device, and keeping a long job to its first tiles."""

from .records import in_use, recorded, write_record
from .search import Outcome, Report, reset, tune

__all__ = ["Outcome", "Report", "in_use", "recorded", "reset", "tune", "write_record"]
