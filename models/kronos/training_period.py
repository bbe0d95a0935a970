"""A fine-tuned checkpoint's notes of how far its training went.

Their times are on the training bars' clock, which most files do not state. So each has a mark of
the bar that ended then: a series with the same bar at the same time is on the same clock.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from ..bars.forming import MAX_AHEAD, MAX_BEHIND
from ..forecasting.history import VOLUME, History
from ..runs.fingerprint import fingerprint
from .model import Kronos
from .pretrained import CLOCK_MARKS, FINGERPRINT_DIGITS
from .training_windows import TrainingWindows


def period_notes(untuned: Kronos, windows: TrainingWindows) -> dict[str, Any]:
    """Of the last bar that gradients saw, and of the last held-out bar, which chose them."""

    def later(time: np.datetime64, earlier: datetime | None) -> datetime:
        own = pd.Timestamp(time).ceil("s").to_pydatetime()
        return max(own, earlier or own)

    ends = {
        "trained_until": later(windows.last_time, untuned.trained_until),
        "fitted_until": later(windows.last_training_time, untuned.fitted_until),
    }
    marks = set(untuned.notes.get(CLOCK_MARKS, ()))
    marks.update(*(_marks(history, end) for history in windows.histories for end in ends.values()))
    return {name: end.isoformat(" ") for name, end in ends.items()} | {CLOCK_MARKS: sorted(marks)}


def latest_on_clock(history: History, end: datetime, notes: Mapping[str, Any]) -> datetime:
    """The latest that a time of these notes can be on the clock of `history`."""
    if _marks(history, end).isdisjoint(notes.get(CLOCK_MARKS, ())):
        return end + (MAX_AHEAD + MAX_BEHIND).to_pytimedelta()
    return end


def _marks(history: History, time: datetime) -> set[str]:
    """Of the bar before the one at `time`, which may itself have been forming."""
    before = np.flatnonzero(history.clock[1:] == np.datetime64(time))
    prices = history.values[:VOLUME, before].T.astype(np.float32)
    return {fingerprint([time.isoformat(), bar])[:FINGERPRINT_DIGITS] for bar in prices}
