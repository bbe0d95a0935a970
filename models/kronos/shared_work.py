"""Forecasts as fixed pieces of work, which ranks share. The pieces do not depend on the number of ranks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..runs.pieces import Job
from ..runs.ranks import Arrays
from .forecast import Forecast
from .sampler import Progress, Sampler, part_of
from .windows import Clock, Floats

if TYPE_CHECKING:
    from .predictor import KronosPredictor

PIECE_SERIES = 16


def job_of(
    predictor: "KronosPredictor", portfolio: Iterable[pd.DataFrame], *settings: object
) -> Job:
    def inputs() -> Iterator[ArrayLike]:
        for network in (predictor.model, predictor.tokenizer):
            yield from network.state_dict().values()
        for bars in portfolio:
            yield from (
                bars.to_numpy(),
                str(bars.index.dtype),
                list(bars.columns),
                bars.index.to_numpy("M8[us]"),
            )

    return Job((predictor.max_context, predictor.clip, predictor.model.config, *settings), inputs())


def sample_together(
    job: Job, sampler: Sampler, windows: Floats, clock: Clock, seed: int, progress: Progress | None
) -> Floats:
    """`sampler.candles`, a few series at a time."""

    def sample(first: int) -> Arrays:
        report = part_of(progress, first * sampler.horizon, len(windows) * sampler.horizon)
        piece = slice(first, first + PIECE_SERIES)
        return {"candles": sampler.candles(windows[piece], clock[piece], seed, report)}

    return np.concatenate(
        [piece["candles"] for piece in job.spread(sample, range(0, len(windows), PIECE_SERIES))]
    )


def calibrate_together(job: Job, forecasts: Sequence[Forecast], progress: Progress) -> None:
    """Make the earlier forecasts that each one's bands need."""
    wanted = [forecast for forecast in forecasts if forecast.calibrated]
    pieces = job.spread(lambda forecast: {"paths": forecast.earlier_paths}, wanted, progress)
    for forecast, piece in zip(wanted, pieces, strict=True):
        forecast.earlier_paths = piece["paths"]
