"""Windows for fine-tuning, prepared as generation prepares them, and split by time."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import rmat_cl as rc

from ..bars import BarsWarning
from ..forecasting.history import History
from ..forecasting.inputs import naming_series
from .windows import Scaling, time_stamps

VALIDATION_PARTS = 5  # the last fifth is held out
MAX_VALIDATION_WINDOWS = 128

# Bars [windows, bars, 6] and stamps [windows, bars, 5].
Batch = tuple[NDArray[np.float32], NDArray[np.int32]]


class TrainingWindows:
    """Training and validation windows, each known by its origin: its first counted bar.

    One moment splits all series, since related markets would otherwise leak into each other.
    Training windows end before it, and validation counts only bars from it on.

    Args:
        histories: The series.
        lookback: The bars that open a window, and alone give its statistics.
        horizon: The bars after them, which the loss counts.
        clip: The limit of a normalised value.
    """

    def __init__(
        self, histories: Sequence[History], lookback: int, horizon: int, clip: float
    ) -> None:
        if not histories:
            raise ValueError("fine-tuning needs at least one series")
        needed = lookback + VALIDATION_PARTS * horizon
        for number, history in enumerate(histories):
            with naming_series(number, len(histories)):
                if len(history) < needed:
                    raise ValueError(
                        f"fine-tuning needs at least {needed:,} bars for a lookback of {lookback} "
                        f"and a horizon of {horizon}, found {len(history):,}; "
                        "add bars, or shorten either"
                    )
        self.histories = histories
        self.lookback = lookback
        self.horizon = horizon
        self.clip = clip
        self.values = np.concatenate([history.values for history in histories], axis=1)
        self.stamps = np.concatenate([time_stamps(history.clock) for history in histories])
        clock = np.concatenate([history.clock for history in histories])

        counted = np.sort(np.concatenate([history.instants[lookback:] for history in histories]))
        split = counted[-(len(counted) // VALIDATION_PARTS)]
        training = []
        validation = []
        offset = 0
        for number, history in enumerate(histories):
            before = int(np.searchsorted(history.instants, split))
            training.append(offset + np.arange(lookback, before - horizon + 1))
            if not len(training[-1]):
                message = (
                    f"Series {number + 1} of {len(histories)} starts at {history.index[0]}, too "
                    f"late to be trained on: all are held out from {pd.Timestamp(split)}. To train "
                    "on it, shorten the longer ones (--start)."
                )
                warnings.warn(message, BarsWarning, stacklevel=3)
            validation.append(
                offset + np.arange(max(before, lookback), len(history) - horizon + 1, horizon)
            )
            offset += len(history)
        self.training = np.concatenate(training)
        held_out = np.concatenate(validation)
        self.validation = held_out[:: rc.ceil_div(len(held_out), MAX_VALIDATION_WINDOWS)]
        self.last_time = clock.max()
        self.last_training_time = clock[self.training + horizon - 1].max()

    def draw(self, seed: int, step: int, count: int) -> NDArray[np.int64]:
        """A step's training origins. Nothing else settles them, so a resumed run draws the same."""
        return np.random.default_rng([seed, step]).choice(self.training, count)

    def batch(self, origins: NDArray[np.int64]) -> Batch:
        spans = [slice(origin - self.lookback, origin + self.horizon) for origin in origins]
        windows = np.stack([self.values[:, span] for span in spans])
        bars = Scaling.unit_free(windows[..., : self.lookback]).normalise(windows, self.clip)
        return bars, np.stack([self.stamps[span] for span in spans])
