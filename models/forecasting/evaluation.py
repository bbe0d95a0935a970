"""Walk-forward evaluation: forecast from many past origins, and score against what happened."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from ..bars import period, usable_bars
from ..bars.forming import settled_bars
from ..runs.ranks import Arrays, concatenated
from . import earlier_windows, metrics
from .bands import Bands
from .baselines import Moves, WalkForecast
from .forecaster import Forecaster, Progress, part_of
from .history import CLOSE, Bars, Windows
from .inputs import check_count, history_of
from .results import Comparison, Evaluation
from .saved_records import ModelRecord
from .seasonality import spacing
from .settings import MAX_COUNT
from .track_record import Claims, TrackRecord

WALK_ARRAYS = ("scale", "df", "volatility", "range")


class WalkForward:
    """An evaluation in fixed `pieces`, for any order or process: `combine(map(run, pieces))`.

    At each origin, the bands are those that `forecast` gives there with this evaluation's record:
    they know only the windows that had ended. For a cheap model the record starts before `start`.

    Args:
        predictor: The model.
        bars: One series.
        horizon: Bars to forecast from each origin.
        paths: Futures to sample.
        lookback: Past bars that the model reads. They may lie before `start`.
        seed: Fixes the result on a device.
        start: The first day that is forecast.
        end: The last.
        stride: Bars between origins. By default a little over the horizon.
        related: Other symbols' bars, whose closes the model reads too.
        timezone: Says that the related series are on the same clock as the bars.
        first_origin: The fewest bars that come before a scored forecast, if over the lookback.
        **sampling: `temperature`, `top_k` and `top_p`, as `forecast` takes them.
    """

    def __init__(
        self,
        predictor: Forecaster,
        bars: Bars,
        horizon: int = 24,
        paths: int = 32,
        lookback: int | None = None,
        seed: int = 0,
        *,
        start: str | date | None = None,
        end: str | date | None = None,
        stride: int | None = None,
        related: Bars | Sequence[Bars] = (),
        timezone: str | None = None,
        first_origin: int = 0,
        **sampling: float,
    ) -> None:
        self.predictor = predictor
        self.settings = predictor.settings(horizon, lookback, paths=paths, **sampling)
        others = predictor.usable_related(related)
        self.history = history_of(settled_bars(usable_bars(bars), timezone), others, timezone)
        self.horizon = self.settings.horizon
        self.lookback = self.settings.lookback
        self.seed = seed
        stride = spacing(horizon) if stride is None else stride
        self.stride = check_count("the stride", stride, most=MAX_COUNT)
        self.origins = self._origins(start, end, max(first_origin, self.lookback))

        fitted_until, self._trained_until = (
            until and predictor.on_clock_of(self.history, until)
            for until in (predictor.fitted_until, predictor.trained_until)
        )
        self._unseen = earlier_windows.first_unseen(self.history, fitted_until)
        room = max(0, self.origins.start - max(self.lookback, self._unseen)) // self.stride
        earlier = min(room, earlier_windows.affordable(predictor.cost(self.settings, len(others))))
        first = self.origins.start - earlier * self.stride
        self.all_origins = range(first, self.origins.stop, self.stride)  # the scored ones come last
        self.pieces = earlier_windows.in_pieces(self.all_origins)

    def _origins(self, start: str | date | None, end: str | date | None, least: int) -> range:
        """An origin is the number of bars known to its forecast."""
        index = self.history.index
        rows = period(pd.DataFrame({"row": range(len(index))}, index), start, end)["row"]
        span = range(int(rows.iloc[0]), int(rows.iloc[-1]) + 1) if len(rows) else range(0)
        origins = range(max(span.start, least), span.stop - self.horizon + 1, self.stride)
        if not origins:
            raise ValueError(
                f"evaluation needs {self.horizon} bars in the period, after a lookback of "
                f"{least}; found {len(rows):,} in the period, of {len(index):,} from "
                f"{index[0]} to {index[-1]}. Widen the period or shorten the lookback"
            )
        return origins

    def run(self, origins: range) -> Arrays:
        """Forecast one piece with the model and the baseline, and keep what scoring needs."""
        windows = Windows.at(self.history, origins, self.lookback, self.horizon)
        prediction = self.predictor.predict_windows(windows, self.settings, self.seed)
        walks = earlier_windows.walks_at(self.history, origins, self.horizon)
        return {
            **TrackRecord.of(self.history, origins, prediction, walks).arrays(),
            **metrics.raw_summary(prediction, self._outcomes(origins)),
            **{
                f"walk_{name}": np.array([vars(walk)[name] for walk in walks])
                for name in WALK_ARRAYS
            },
            "logarithmic": np.array([walk.moves.logarithmic for walk in walks]),
        }

    def evidence(
        self, pieces: Sequence[Arrays]
    ) -> Iterator[tuple[WalkForecast, Claims, TrackRecord]]:
        """For each scored origin: the baseline, the model's claims, and its record until then."""
        joined = concatenated(pieces)
        record = TrackRecord.joined(pieces)
        origins = self.all_origins
        first = np.searchsorted(origins, self._unseen)
        ended = np.searchsorted(origins, np.subtract(origins, self.horizon), side="right")
        for row in range(len(origins) - len(self.origins), len(origins)):
            last_close = float(self.history.values[CLOSE, origins[row] - 1])
            moves = Moves(last_close, bool(joined["logarithmic"][row]))
            walk = WalkForecast(moves, *(joined[f"walk_{name}"][row] for name in WALK_ARRAYS))
            yield walk, record.claims(row), record[first : ended[row]]

    def combine(self, results: Iterable[Arrays]) -> Evaluation:
        """Score the results of all pieces, given in order."""
        pieces = list(results)
        bands = [Bands.of(*known, self.stride) for known in self.evidence(pieces)]
        raw = {name: values[-len(self.origins) :] for name, values in concatenated(pieces).items()}
        unit, scores = metrics.score(raw, bands, self._outcomes(self.origins))

        whole = TrackRecord.joined(pieces)
        record = whole[np.searchsorted(self.all_origins, self._unseen) :]
        until = self._trained_until
        unseen = earlier_windows.first_unseen(self.history, until)
        return Evaluation(
            table=metrics.table(scores, self.stride),
            unit=unit,
            windows=len(self.origins),
            lookback=self.lookback,
            stride=self.stride,
            first=self.history.index[self.origins[0]],
            last=self.history.index[self.origins[-1] + self.horizon - 1],
            trained_until=until,
            in_sample_windows=None if until is None else int(np.searchsorted(self.origins, unseen)),
            weights=Bands.of(bands[-1].walk, whole.claims(-1), record, self.stride).weights,
            record=ModelRecord(self.predictor.fingerprint(), self.settings, self.stride, record),
            notes=list(self.history.notes),
        )

    def _outcomes(self, origins: range) -> metrics.Outcomes:
        return metrics.Outcomes.at(self.history, origins, self.horizon)


def on_same_windows(
    predictors: Mapping[str, Forecaster],
    bars: Bars,
    horizon: int = 24,
    paths: int = 32,
    lookback: int | None = None,
    seed: int = 0,
    *,
    related: Bars | Sequence[Bars] = (),
    **options: Any,
) -> dict[str, WalkForward]:
    """A `WalkForward`, whose arguments this takes, for each named model, all with the same origins.

    `related` goes to the models that read other symbols, of which there must then be one.
    """
    if not predictors:
        raise ValueError("name at least one model")
    bars = usable_bars(bars)
    longest = max(model.settings(horizon, lookback).lookback for model in predictors.values())
    any_reads = any(model.reads_related for model in predictors.values())
    return {
        name: WalkForward(
            model,
            bars,
            horizon,
            paths,
            lookback,
            seed,
            related=related if model.reads_related or not any_reads else (),
            first_origin=longest,
            **options,
        )
        for name, model in predictors.items()
    }


def evaluate(
    predictor: Forecaster,
    bars: Bars,
    *arguments: Any,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Run a whole `WalkForward`.

    Args:
        predictor: The model.
        bars: One series.
        *arguments: Those of `WalkForward`, from `horizon` on.
        progress: Counts forecasts.
        **options: Those of `WalkForward`.
    """
    return _finish(WalkForward(predictor, bars, *arguments, **options), progress)


def compare(
    predictors: Mapping[str, Forecaster],
    bars: Bars,
    *arguments: Any,
    progress: Progress | None = None,
    **options: Any,
) -> Comparison:
    """Evaluate several named models on the same windows. The other arguments are `evaluate`'s."""
    walks = on_same_windows(predictors, bars, *arguments, **options)
    total = sum(len(walk.all_origins) for walk in walks.values())
    done = 0
    evaluations = {}
    for name, walk in walks.items():
        evaluations[name] = _finish(walk, part_of(progress, done, total))
        done += len(walk.all_origins)
    return Comparison(evaluations)


def _finish(walk: WalkForward, progress: Progress | None) -> Evaluation:
    results = []
    for piece in walk.pieces:
        results.append(walk.run(piece))
        if progress:
            progress(walk.all_origins.index(piece[-1]) + 1, len(walk.all_origins))
    return walk.combine(results)
