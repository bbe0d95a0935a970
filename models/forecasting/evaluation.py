"""Walk-forward evaluation: forecast from many past origins, and score against what happened."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

import rmat_cl as rc

from ..bars import period
from . import bands, scores
from .bands import Band, Summary
from .baselines import random_walk_deviation
from .forecaster import Forecaster, Progress
from .history import CLOSE, Bars, Floats, History, Windows
from .inputs import check_count

PIECE_WINDOWS = 64
BAND_LEVELS = (0.1, 0.9)  # the 80% band
# The least and the most that a metric's mean can be, and so its interval.
RANGES = {"error": (0, np.inf), "crps": (0, np.inf), "rank_correlation": (-1, 1)}
SHARE = (0, 1)  # of the other metrics
TABLE_COLUMNS = [
    "model",
    "low",
    "high",
    "baseline",
    "difference",
    "difference_low",
    "difference_high",
]

Piece = dict[str, Floats]  # named arrays, each [windows, horizon]


@dataclass(frozen=True)
class Evaluation:
    """`table` has a row for each horizon and metric.

    Its columns are the `model`'s mean, the `baseline`'s, and their `difference`, with 95% intervals
    for the model (`low`, `high`) and the difference (`difference_low`, `difference_high`). Errors
    and CRPS are in `unit`.
    """

    table: pd.DataFrame
    unit: str
    windows: int
    lookback: int
    stride: int
    first: pd.Timestamp
    last: pd.Timestamp
    trained_until: datetime | None
    in_sample_windows: int | None

    @property
    def caveat(self) -> str:
        """Whether the period is out of sample, in words."""
        if self.trained_until is None:
            return (
                "The checkpoint does not record its training period: "
                "bars that it was trained on will flatter it."
            )
        trained = f"The model was trained on bars up to {self.trained_until:%Y-%m-%d}"
        if not self.in_sample_windows:
            return (
                f"{trained}. This period is out of sample, "
                "unless it had other training that it does not record."
            )
        return (
            f"{trained}: {self.in_sample_windows:,} of {self.windows:,} windows lie within its "
            "training period, and may flatter it. Start after that date for an honest test."
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None where there is no number."""
        rows = self.table.reset_index()
        return {
            "unit": self.unit,
            "windows": self.windows,
            "lookback": self.lookback,
            "stride": self.stride,
            "in_sample_windows": self.in_sample_windows,
            "first": self.first.isoformat(),
            "last": self.last.isoformat(),
            "trained_until": self.trained_until and self.trained_until.isoformat(),
            "caveat": self.caveat,
            "scores": rows.astype(object).where(rows.notna(), None).to_dict("records"),
        }


class WalkForward:
    """An evaluation in fixed `pieces`, for any order or process: `combine(map(run, pieces))`.

    With the default stride, forecasts and bands are those that `forecast` gives at each origin.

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
        **sampling: float,
    ) -> None:
        self.predictor = predictor
        self.settings = predictor.settings(horizon, lookback, paths=paths, **sampling)
        self.history = History.of(bars)
        self.horizon = horizon
        self.lookback = self.settings.lookback
        self.seed = seed
        spacing = bands.spacing(horizon)
        self.stride = spacing if stride is None else check_count("the stride", stride)
        self.origins = self._origins(start, end)

        # Earlier forecasts of the walk calibrate the bands, so only the first few need extra ones.
        self._calibration_step = rc.ceil_div(spacing, self.stride) * self.stride
        reach = min(bands.WINDOWS * self._calibration_step, self.origins.start - self.lookback)
        first = self.origins.start - reach + reach % self.stride
        self.walk = range(first, self.origins.stop, self.stride)
        self.pieces = [
            self.walk[at : at + PIECE_WINDOWS] for at in range(0, len(self.walk), PIECE_WINDOWS)
        ]

    def _origins(self, start: str | date | None, end: str | date | None) -> range:
        """An origin is the number of bars known to its forecast."""
        index = self.history.index
        rows = period(pd.DataFrame({"row": range(len(index))}, index), start, end)["row"]
        span = range(int(rows.iloc[0]), int(rows.iloc[-1]) + 1) if len(rows) else range(0)
        origins = range(max(span.start, self.lookback), span.stop - self.horizon + 1, self.stride)
        if not origins:
            raise ValueError(
                f"evaluation needs {self.horizon} bars in the period, after a lookback of "
                f"{self.lookback}; found {len(rows):,} in the period, of {len(index):,} from "
                f"{index[0]} to {index[-1]}. Widen the period or shorten the lookback"
            )
        return origins

    def run(self, origins: range) -> Piece:
        """Forecast one piece, and keep what scoring needs of its paths."""
        windows = Windows.at(self.history, origins, self.lookback, self.horizon)
        paths = self.predictor.predict_windows(windows, self.settings, self.seed)[..., CLOSE]
        pasts = self._closes(origins, -self.lookback, 0)
        summary = Summary.of(paths, pasts)
        low, high = np.quantile(paths, BAND_LEVELS, axis=1)
        return {
            "centre": summary.centre,
            "scale": summary.scale,
            "low": low,
            "high": high,
            "crps": scores.sample_crps(paths, self._closes(origins, 0, self.horizon)),
            "walk_deviation": random_walk_deviation(pasts, self.horizon),
        }

    def combine(self, results: Iterable[Piece]) -> Evaluation:
        """Score the results of all pieces, given in order."""
        pieces = list(results)
        walk = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        unit, metrics = self._score(walk)
        until = self.predictor.trained_until
        in_sample = None
        if until is not None:
            in_sample = int(np.sum(self.history.clock[self.origins] <= np.datetime64(until)))
        return Evaluation(
            table=self._table(metrics),
            unit=unit,
            windows=len(self.origins),
            lookback=self.lookback,
            stride=self.stride,
            first=self.history.index[self.origins[0]],
            last=self.history.index[self.origins[-1] + self.horizon - 1],
            trained_until=until,
            in_sample_windows=in_sample,
        )

    def _table(self, metrics: dict[str, tuple[Floats, Floats | float]]) -> pd.DataFrame:
        rows = {}
        for step in range(self.horizon):
            overlap = rc.ceil_div(step + 1, self.stride)
            for name, (model, baseline) in metrics.items():
                own = model[:, step]
                other = np.broadcast_to(baseline, model.shape)[:, step]
                other = np.where(np.isnan(own), np.nan, other)
                mean, *interval = scores.mean_with_interval(own, overlap)
                rows[step + 1, name] = (
                    mean,
                    *np.clip(interval, *RANGES.get(name, SHARE)),
                    scores.mean_with_interval(other, overlap)[0],
                    *scores.mean_with_interval(own - other, overlap),
                )
        index = pd.MultiIndex.from_tuples(rows, names=["horizon", "metric"])
        return pd.DataFrame(list(rows.values()), index, TABLE_COLUMNS)

    def _score(self, walk: Piece) -> tuple[str, dict[str, tuple[Floats, Floats | float]]]:
        """For each metric, the model's scores [windows, horizon] and the baseline's."""
        calibrated = self._calibrated_hits(Summary(walk["centre"], walk["scale"]))
        own = {name: values[-len(self.origins) :] for name, values in walk.items()}
        last = self._closes(self.origins, -1, 0)
        outcomes = self._closes(self.origins, 0, self.horizon)
        unit = "%" if np.all(last > 0) else "price"
        size = last / 100 if unit == "%" else np.ones_like(last)
        predicted = (own["centre"] - last) / size
        actual = (outcomes - last) / size
        raw_hits = 1.0 * ((own["low"] <= outcomes) & (outcomes <= own["high"]))
        walk_deviation = own["walk_deviation"] / size
        walk_hits = 1.0 * (np.abs(actual) <= ndtri(BAND_LEVELS[1]) * walk_deviation)
        return unit, {
            "error": (np.abs(predicted - actual), np.abs(actual)),
            "direction": (scores.direction_hits(predicted, actual), 0.5),
            "rank_correlation": (scores.rank_products(predicted, actual), 0.0),
            "crps": (own["crps"] / size, scores.normal_crps(actual, walk_deviation)),
            "coverage": (calibrated, walk_hits),
            "raw_coverage": (raw_hits, walk_hits),
        }

    def _calibrated_hits(self, walk: Summary) -> Floats:
        """Whether each outcome fell in its calibrated band; NaN where there was none."""
        outcomes = self._closes(self.walk, 0, self.horizon)
        errors = walk.errors(outcomes)
        hits = np.full((len(self.origins), self.horizon), np.nan)
        for row, origin in enumerate(self.origins):
            earlier = bands.earlier_origins(origin, self.lookback, self._calibration_step)
            if earlier:
                at = self.walk.index(origin)
                earlier_errors = errors[[self.walk.index(before) for before in earlier]]
                band = Band.of(Summary(walk.centre[at], walk.scale[at]), earlier_errors)
                low, high = band.quantiles(BAND_LEVELS).T
                hits[row] = (low <= outcomes[at]) & (outcomes[at] <= high)
        return hits

    def _closes(self, origins: range, first: int, stop: int) -> Floats:
        """[origins, bars]: the closes from `first` to `stop`, counted from each origin."""
        closes: Floats = self.history.values[CLOSE][np.add.outer(origins, np.arange(first, stop))]
        return closes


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
    walk = WalkForward(predictor, bars, *arguments, **options)
    results = []
    for piece in walk.pieces:
        results.append(walk.run(piece))
        if progress:
            progress(walk.walk.index(piece[-1]) + 1, len(walk.walk))
    return walk.combine(results)
