"""The interface that a model implements, and the `forecast` call that it gets in return."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from os import PathLike
from typing import Any, ClassVar, overload

import pandas as pd
from numpy.typing import ArrayLike

import rmat_cl as rc

from ..bars import LastBar, future_times, usable_bars
from ..runs.fingerprint import fingerprint
from ..runs.pieces import Job
from ..runs.ranks import Arrays
from . import earlier_windows
from .forecast import Evidence, Forecast
from .history import RECENT_BARS, Bars, History, Times, Windows
from .inputs import (
    as_portfolio,
    check_count,
    checked_future,
    closed_history,
    naming_series,
    plain_histories,
    times_for_each,
)
from .predictions import Prediction
from .saved_records import SavedRecords
from .seasonality import spacing
from .settings import Settings
from .track_record import MAX_WINDOWS, MIN_WINDOWS, TrackRecord

Progress = Callable[[int, int], None]  # gets the work done, and all the work

PIECE_SERIES = 16  # what a rank takes at once; the pieces do not depend on the number of ranks


def part_of(progress: Progress | None, before: int, total: int, each: int = 1) -> Progress | None:
    """The progress of a part that starts at `before` of `total`, with steps worth `each`."""
    return (lambda steps, _: progress(before + each * steps, total)) if progress else None


def fresh_seed() -> int:
    """A seed from the framework's generator, so that `rc.manual_seed` fixes it."""
    return int(rc.randint(0, 2**31 - 1, (1,)).item())


class Forecaster(ABC):
    """A model of coming bars. One that gives the abstract members can forecast and be evaluated."""

    has_paths: ClassVar[bool] = True  # otherwise it gives quantiles, and ignores how to sample
    reads_related: ClassVar[bool] = False  # whether it reads other symbols' closes

    @property
    @abstractmethod
    def trained_until(self) -> datetime | None:
        """The time of the last bar that the weights have seen, if it is known."""

    @property
    def fitted_until(self) -> datetime | None:
        """Likewise, without bars that were only held out. The model's record starts after it."""
        return self.trained_until

    def on_clock_of(self, history: History, until: datetime) -> datetime:
        """The latest that one of those two times can be on the clock of `history`."""
        return until

    @abstractmethod
    def identity(self) -> Iterator[ArrayLike]:
        """The weights, and all else of the model that its forecasts depend on."""

    @abstractmethod
    def default_lookback(self, horizon: int) -> int:
        """How many bars to read before `horizon` bars. Refuses a horizon past the model's limit."""

    @abstractmethod
    def cost(self, settings: Settings, related: int) -> float:
        """Roughly the multiply-adds of one forecast, with that many related symbols."""

    @abstractmethod
    def predict_windows(
        self, windows: Windows, settings: Settings, seed: int, progress: Progress | None = None
    ) -> Prediction:
        """The model's own forecasts.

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
        settings = Settings(horizon=horizon, lookback=lookback, **sampling)
        return settings if self.has_paths else Settings(horizon=horizon, lookback=lookback)

    def fingerprint(self) -> str:
        """Tells this model from any other."""
        return fingerprint(self.identity())

    def usable_related(self, related: Bars | Sequence[Bars]) -> list[pd.DataFrame]:
        """The related series as checked bars, if this model reads any."""
        others = as_portfolio(related)
        if others and not self.reads_related:
            raise ValueError(
                "this model reads one series alone; leave out the related ones, "
                "or use amazon/chronos-2"
            )
        return [usable_bars(other) for other in others]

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
        related: Bars | Sequence[Bars] = (),
        calibrate: bool = True,
        record: str | PathLike[str] | None = None,
        windows: int | None = None,
        timezone: str | None = None,
        last_bar: LastBar | None = None,
        progress: Progress | None = None,
        job: Job | None = None,
    ) -> Forecast | list[Forecast]:
        """Forecast the bars that follow a series. A list of series gives a list of forecasts.

        Args:
            bars: A series, or a list of series of any lengths.
            horizon: Bars to forecast.
            paths: Futures to sample.
            lookback: Past bars that the model reads. Earlier ones serve the bands.
            seed: Fixes the result on a device. By default one is drawn.
            times: Future times, once for all series or as a list with an entry for each. By
                default they follow the bars' own calendar.
            temperature: Above 1, paths vary more.
            top_k: Sample among this many likeliest tokens; 0 for all.
            top_p: Sample among the likeliest tokens that make up this probability.
            related: Other symbols' bars, whose closes the model reads too.
            calibrate: With False, bands are the model's raw ones, whatever its record.
            record: A file from `Evaluation.save_record`. Only windows that ended within the bars
                count.
            windows: Without a record, how many earlier forecasts to make for one. By default up
                to 128 if the model is cheap, and otherwise none.
            timezone: The bars' clock, to tell whether the last one has closed; see `closed_bars`.
            last_bar: "closed" or "forming", if you know. A forming bar is left out.
            progress: Counts forecast bars, summed over the series.
            job: Shares the series among MPI ranks.
        """
        settings = self.settings(
            horizon, lookback, paths=paths, temperature=temperature, top_k=top_k, top_p=top_p
        )
        seed = fresh_seed() if seed is None else seed
        others = self.usable_related(related)
        if not calibrate and (record is not None or windows is not None):
            raise ValueError("raw bands use no record and no earlier windows; leave those out")
        if record is not None and windows is not None:
            raise ValueError("give a record or a number of earlier windows, not both")
        saved = None if record is None else SavedRecords.read(record, self.fingerprint(), settings)
        if windows is not None:
            check_count("the number of earlier windows", windows, least=0, most=MAX_WINDOWS)

        portfolio = as_portfolio(bars)
        histories: list[History] = []
        futures: list[pd.DatetimeIndex] = []
        evidence: list[Callable[[], Evidence] | None] = []
        calendar_of = None  # most series of a portfolio share their times
        may_be_plain = not others and timezone is None and last_bar in (None, "closed")
        quick = plain_histories(portfolio) if may_be_plain else iter(())
        for number, given in enumerate(times_for_each(times, len(portfolio))):
            with naming_series(number, len(portfolio)):
                plain = next(quick, None)
                history = plain or closed_history(portfolio[number], others, timezone, last_bar)
                if given is not None:
                    future = checked_future(given, history, horizon)
                elif not history.index.equals(calendar_of):
                    future = future_times(history.index, horizon)
                calendar_of = history.index if given is None else None
                kept = _needed_bars(history, settings, windows)
                if saved:
                    evidence.append(partial(_saved_evidence, *saved.known_at_end_of(history)))
                else:
                    own = partial(self._own_evidence, kept, windows, settings, seed)
                    evidence.append(own if calibrate else None)
            histories.append(kept)
            futures.append(future)

        predictions = self._predict_latest(histories, futures, settings, seed, progress, job)
        forecasts = [
            Forecast(prediction, future, history, min(settings.lookback, len(history)), seed, known)
            for prediction, future, history, known in zip(
                predictions, futures, histories, evidence, strict=True
            )
        ]
        return forecasts if isinstance(bars, Sequence) else forecasts[0]

    def _own_evidence(
        self, history: History, count: int | None, settings: Settings, seed: int
    ) -> Evidence:
        """Up to `count` earlier windows, which are forecast when the bands first need them."""
        if count is None:
            count = earlier_windows.affordable(self.cost(settings, len(history.related)))
        fitted_until = self.fitted_until and self.on_clock_of(history, self.fitted_until)
        unseen = earlier_windows.first_unseen(history, fitted_until)
        last = len(history) - settings.horizon
        first = max(settings.lookback, unseen)
        origins = earlier_windows.latest_origins(first, last, count, settings.horizon)
        needed = settings.horizon + MIN_WINDOWS - 1
        if last - settings.lookback + 1 < MIN_WINDOWS:
            lack = f"a record needs {settings.lookback + needed} bars, and there are {len(history)}"
        elif last - unseen + 1 < MIN_WINDOWS:
            lack = f"a record needs {needed} bars after its training, which ran to "
            lack += f"{fitted_until:%Y-%m-%d %H:%M}"
        else:
            lack = "it has no record (evaluate --save-record, then forecast --record)"
        predict = partial(self.predict_windows, settings=settings, seed=seed)
        replay = partial(earlier_windows.replay, predict, history, origins, settings)
        return Evidence(len(origins), origins.step, replay, lack)

    def _predict_latest(
        self,
        histories: list[History],
        futures: list[pd.DatetimeIndex],
        settings: Settings,
        seed: int,
        progress: Progress | None,
        job: Job | None,
    ) -> list[Prediction]:
        """The forecast after each history. Those of one lookback run together."""
        by_lookback = defaultdict(list)
        for number, history in enumerate(histories):
            by_lookback[min(settings.lookback, len(history))].append(number)
        predictions: dict[int, Prediction] = {}
        for lookback, numbers in by_lookback.items():
            done = len(predictions) * settings.horizon
            report = part_of(progress, done, len(histories) * settings.horizon)
            windows = Windows.latest(
                [histories[number] for number in numbers],
                [futures[number] for number in numbers],
                lookback,
            )
            if job:
                batch = self._predict_together(job, windows, settings, seed, report)
            else:
                batch = self.predict_windows(windows, settings, seed, report)
            predictions |= {number: batch[row] for row, number in enumerate(numbers)}
        return [predictions[number] for number in range(len(histories))]

    def _predict_together(
        self, job: Job, windows: Windows, settings: Settings, seed: int, progress: Progress | None
    ) -> Prediction:
        """`predict_windows`, with ranks taking a few series at a time."""

        def predict(first: int) -> Arrays:
            report = part_of(progress, first * settings.horizon, len(windows) * settings.horizon)
            piece = windows[first : first + PIECE_SERIES]
            return self.predict_windows(piece, settings, seed, report).arrays()

        return Prediction.joined(job.spread(predict, range(0, len(windows), PIECE_SERIES)))


def _needed_bars(history: History, settings: Settings, windows: int | None) -> History:
    """Enough for the model and the baseline, at the last origin and `windows` earlier ones."""
    if len(history) <= RECENT_BARS:
        return history
    count = max(windows or 0, earlier_windows.MAX_DEFAULT_WINDOWS)
    reach = settings.horizon + count * spacing(settings.horizon)
    earliest = max(1, len(history) - reach)
    first = min(history.recent(earliest).start, earliest - settings.lookback)
    return history.tail(len(history) - first)


def _saved_evidence(known: TrackRecord, stride: int) -> Evidence:
    lack = f"{len(known)} of its record's windows had ended, and it needs {MIN_WINDOWS}"
    return Evidence(len(known), stride, lambda: known, lack)
