"""The interface that a model implements, and the `forecast` call that it gets in return."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import rmat_cl as rc

from ..bars import future_times
from ..runs.pieces import Job
from ..runs.ranks import Arrays
from . import bands
from .forecast import CHART_BARS, Forecast
from .history import Bars, Floats, History, Times, Windows
from .inputs import as_portfolio, check_count, checked_future, naming_series, times_for_each
from .settings import Settings

Progress = Callable[[int, int], None]  # gets the work done, and all the work

PIECE_SERIES = 16  # what a rank takes at once; the pieces do not depend on the number of ranks


def part_of(progress: Progress | None, before: int, total: int, each: int = 1) -> Progress | None:
    """The progress of a part that starts at `before` of `total`, with steps worth `each`."""
    return (lambda steps, _: progress(before + each * steps, total)) if progress else None


def fresh_seed() -> int:
    """A seed from the framework's generator, so that `rc.manual_seed` fixes it."""
    return int(rc.randint(0, 2**31 - 1, (1,)).item())


class Forecaster(ABC):
    """A model of coming bars. One that gives these four members gets `forecast` and `evaluate`."""

    @property
    @abstractmethod
    def trained_until(self) -> datetime | None:
        """The time of the last bar that the weights have seen, if it is known."""

    @abstractmethod
    def identity(self) -> Iterator[ArrayLike]:
        """The weights, and all else of the model that its forecasts depend on."""

    @abstractmethod
    def default_lookback(self, horizon: int) -> int:
        """How many bars to read before `horizon` bars. Refuses a horizon past the model's limit."""

    @abstractmethod
    def predict_windows(
        self, windows: Windows, settings: Settings, seed: int, progress: Progress | None = None
    ) -> Floats:
        """The model's own forecasts, [windows, paths, horizon, 6].

        Args:
            windows: Any number of them. A forecast must not depend on the others in the batch.
            settings: The horizon, and how to sample.
            seed: Fixes the random numbers.
            progress: Counts forecast bars, summed over the windows.
        """

    def settings(self, horizon: int, lookback: int | None = None, **sampling: Any) -> Settings:
        """Checked `Settings`, with the model's own lookback if none is given."""
        default = self.default_lookback(check_count("the horizon", horizon))
        lookback = default if lookback is None else lookback
        return Settings(horizon=horizon, lookback=lookback, **sampling)

    @overload
    def forecast(
        self,
        bars: Bars,
        horizon: int,
        paths: int = ...,
        lookback: int | None = ...,
        seed: int | None = ...,
        **options: Any,
    ) -> Forecast: ...

    @overload
    def forecast(
        self,
        bars: Sequence[Bars],
        horizon: int,
        paths: int = ...,
        lookback: int | None = ...,
        seed: int | None = ...,
        **options: Any,
    ) -> list[Forecast]: ...

    def forecast(  # type: ignore[misc]
        self,
        bars: Bars | Sequence[Bars],
        horizon: int,
        paths: int = 32,
        lookback: int | None = None,
        seed: int | None = None,
        *,
        times: Times | Sequence[Times] | None = None,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 0.9,
        calibrate: bool = True,
        progress: Progress | None = None,
        job: Job | None = None,
    ) -> Forecast | list[Forecast]:
        """Forecast the bars that follow a series. A list of series gives a list of forecasts.

        Args:
            bars: A series, or a list of series of any lengths.
            horizon: Bars to forecast.
            paths: Futures to sample.
            lookback: Past bars that the model reads. Earlier ones calibrate the bands.
            seed: Fixes the result on a device. By default one is drawn.
            times: Future times, once for all series or as a list with an entry for each. By
                default they follow the bars' own calendar.
            temperature: Above 1, paths vary more.
            top_k: Sample among this many likeliest tokens; 0 for all.
            top_p: Sample among the likeliest tokens that make up this probability.
            calibrate: Whether to fit the bands to the errors of earlier forecasts.
            progress: Counts forecast bars, summed over the series.
            job: Shares the series among MPI ranks.
        """
        settings = self.settings(
            horizon, lookback, paths=paths, temperature=temperature, top_k=top_k, top_p=top_p
        )
        seed = fresh_seed() if seed is None else seed
        histories, futures = _checked_portfolio(as_portfolio(bars), times, settings)
        by_lookback = defaultdict(list)
        for number, history in enumerate(histories):
            by_lookback[min(settings.lookback, len(history))].append(number)

        predict = partial(self.predict_windows, settings=settings, seed=seed)
        forecasts: dict[int, Forecast] = {}
        for length, numbers in by_lookback.items():
            report = part_of(progress, len(forecasts) * horizon, len(histories) * horizon)
            windows = Windows.latest(
                [histories[number] for number in numbers],
                [futures[number] for number in numbers],
                length,
            )
            if job:
                candles = self._predict_together(job, windows, settings, seed, report)
            else:
                candles = predict(windows, progress=report)
            for number, own in zip(numbers, candles, strict=True):
                forecasts[number] = Forecast(
                    own, futures[number], histories[number], predict, settings, seed, calibrate
                )
        ordered = [forecasts[number] for number in range(len(histories))]
        return ordered if isinstance(bars, Sequence) else ordered[0]

    def _predict_together(
        self, job: Job, windows: Windows, settings: Settings, seed: int, progress: Progress | None
    ) -> Floats:
        """`predict_windows`, with ranks taking a few series at a time."""

        def predict(first: int) -> Arrays:
            report = part_of(progress, first * settings.horizon, len(windows) * settings.horizon)
            piece = windows[first : first + PIECE_SERIES]
            return {"candles": self.predict_windows(piece, settings, seed, report)}

        pieces = job.spread(predict, range(0, len(windows), PIECE_SERIES))
        return np.concatenate([piece["candles"] for piece in pieces])


def _checked_portfolio(
    portfolio: list[Bars], times: Times | Sequence[Times] | None, settings: Settings
) -> tuple[list[History], list[pd.DatetimeIndex]]:
    """The bars that each forecast keeps, and its future times."""
    kept = max(settings.lookback + bands.WINDOWS * bands.spacing(settings.horizon), CHART_BARS)
    histories: list[History] = []
    futures: list[pd.DatetimeIndex] = []
    previous_index = None
    for number, given in enumerate(times_for_each(times, len(portfolio))):
        with naming_series(number, len(portfolio)):
            history = History.of(portfolio[number])
            if len(history) < 2:
                raise ValueError(f"a forecast needs at least 2 bars, found {len(history)}")
            if given is not None:
                future = checked_future(given, history, settings.horizon)
                previous_index = None
            elif not history.index.equals(previous_index):
                future = future_times(history.index, settings.horizon)
                previous_index = history.index
        histories.append(history.tail(kept))
        futures.append(future)
    return histories, futures
