"""The earlier windows that a forecast makes for itself, when it has no saved record."""

from collections.abc import Callable
from datetime import datetime

import numpy as np

from ..runs.ranks import Arrays
from .baselines import SeasonalWalk
from .history import History, Windows
from .predictions import Prediction
from .seasonality import spacing
from .settings import Settings
from .track_record import MIN_WINDOWS, TrackRecord

# They may take this many multiply-adds, which two default forecasts of Kronos-small take. Where
# that buys too few windows to show anything, none is made.
BUDGET = 7e10
MAX_DEFAULT_WINDOWS = 128
PIECE_WINDOWS = 64


def affordable(cost: float) -> int:
    """How many earlier windows are made by default, if each takes `cost` multiply-adds."""
    windows = min(int(BUDGET / cost), MAX_DEFAULT_WINDOWS)
    return windows if windows >= MIN_WINDOWS else 0


def first_unseen(history: History, fitted_until: datetime | None) -> int:
    """The first origin after all bars that the model was fitted to. Those would flatter it."""
    if fitted_until is None:
        return 0
    seen = np.flatnonzero(history.clock <= np.datetime64(fitted_until))
    return int(seen[-1]) + 1 if len(seen) else 0


def latest_origins(first: int, last: int, count: int, horizon: int) -> range:
    """Up to `count` origins from `first` to `last`. They overlap only if there is no room."""
    room = max(1, (last - first) // max(1, count - 1))
    stride = max(
        step for step in range(1, min(room, spacing(horizon)) + 1) if spacing(step) == step
    )
    return range(last, first - 1, -stride)[:count][::-1]


def in_pieces(origins: range) -> list[range]:
    return [origins[at : at + PIECE_WINDOWS] for at in range(0, len(origins), PIECE_WINDOWS)]


def walks_at(history: History, origins: range, horizon: int) -> list[SeasonalWalk]:
    """The baseline's forecast from each origin, with only the bars before it."""
    return [SeasonalWalk.at(history, at, history.future(at, horizon)) for at in origins]


def replay(
    predict: Callable[[Windows], Prediction], history: History, origins: range, settings: Settings
) -> TrackRecord:
    """Forecast from each origin, and compare with what happened."""

    def record_of(piece: range) -> Arrays:
        prediction = predict(Windows.at(history, piece, settings.lookback, settings.horizon))
        walks = walks_at(history, piece, settings.horizon)
        return TrackRecord.of(history, piece, prediction, walks).arrays()

    return TrackRecord.joined([record_of(piece) for piece in in_pieces(origins)])
