"""Walk-forward evaluation of the close: forecast from many past origins, and score against what happened."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from ..bars import period
from . import calibration, scores
from .calibration import Band, Outline
from .predictor import KronosPredictor
from .sampler import Progress, check_count
from .windows import CLOSE, Bars, Floats, History

PIECE_WINDOWS = 64
BAND_LEVELS = (0.1, 0.9)  # the 80% band
# The least and the most that a metric's mean can be, and so its interval.
RANGES = {"error": (0, np.inf), "crps": (0, np.inf), "rank_correlation": (-1, 1)}
SHARE = (0, 1)  # of the other metrics

Piece = dict[str, Floats]  # named arrays, each [windows, horizon]


@dataclass(frozen=True)
class Evaluation:
    """`table` has a row for each horizon and metric.

    Its columns are the `model`'s mean, the `baseline`'s, and their `difference`, with 95% intervals for the model
    (`low`, `high`) and the difference (`difference_low`, `difference_high`). Errors and CRPS are in `unit`.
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
            return "The checkpoint does not record its training period: bars that it was trained on will flatter it."
        trained = f"The model was trained on bars up to {self.trained_until:%Y-%m-%d}"
        if not self.in_sample_windows:
            return f"{trained}. This period is out of sample, unless it had other training that it does not record."
        return (
            f"{trained}: {self.in_sample_windows:,} of {self.windows:,} windows lie within its training period, "
            "and may flatter it. Start after that date for an honest test."
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None where there is no number."""
        rows = self.table.reset_index()
        return {
            **{
                name: getattr(self, name)
                for name in ("unit", "windows", "lookback", "stride", "in_sample_windows")
            },
            "first": self.first.isoformat(),
            "last": self.last.isoformat(),
            "trained_until": self.trained_until and self.trained_until.isoformat(),
            "caveat": self.caveat,
            "scores": rows.astype(object).where(rows.notna(), None).to_dict("records"),
        }


class WalkForward:
    """An evaluation, cut into fixed `pieces` that can run in any order or process: `combine(map(run, pieces))`.

    Every forecast's bars lie between `start` and `end`; its lookback may reach further back. Origins are `stride`
    bars apart. With the default stride, forecasts and bands are those that `forecast` gives at each origin.
    """

    def __init__(
        self,
        predictor: KronosPredictor,
        bars: Bars,
        horizon: int = 24,
        paths: int = 32,
        lookback: int | None = None,
        seed: int = 0,
        *,
        start: str | date | None = None,
        end: str | date | None = None,
        stride: int | None = None,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 0.9,
    ) -> None:
        self.sampler = predictor.sampler(horizon, paths, temperature, top_k, top_p)
        self.trained_until = predictor.model.trained_until
        self.history = History.of(bars)
        self.horizon, self.lookback, self.seed = horizon, self.sampler.lookback(lookback), seed
        self.stride = calibration.spacing(horizon) if stride is None else stride
        check_count("the stride", self.stride)

        # An origin is the number of bars known to its forecast.
        rows = period(
            pd.DataFrame({"row": range(len(self.history))}, self.history.index), start, end
        )["row"]
        first, stop = (int(rows.iloc[0]), int(rows.iloc[-1]) + 1) if len(rows) else (0, 0)
        self.origins = range(max(first, self.lookback), stop - horizon + 1, self.stride)
        if not self.origins:
            raise ValueError(
                f"evaluation needs {horizon} bars in the period, after a lookback of {self.lookback}; found "
                f"{len(rows):,} in the period, of {len(self.history):,} from {self.history.index[0]} to "
                f"{self.history.index[-1]}. Widen the period or shorten the lookback"
            )
        # Bands are calibrated on earlier forecasts of the same walk, so only the first few need extra ones.
        self._calibration_step = -(-calibration.spacing(horizon) // self.stride) * self.stride
        reach = min(
            calibration.WINDOWS * self._calibration_step, self.origins.start - self.lookback
        )
        self.walk = range(
            self.origins.start - reach + reach % self.stride, self.origins.stop, self.stride
        )
        self.pieces = [
            self.walk[first : first + PIECE_WINDOWS]
            for first in range(0, len(self.walk), PIECE_WINDOWS)
        ]

    def run(self, origins: range) -> Piece:
        """Forecast one piece, and keep what scoring needs of its paths."""
        paths = self.sampler.replay_history(self.history, origins, self.lookback, self.seed)[
            ..., CLOSE
        ]
        pasts = self._closes(origins, -self.lookback, 0)
        outline = Outline.of(paths, pasts)
        low, high = np.quantile(paths, BAND_LEVELS, axis=1)
        return {
            "centre": outline.centre,
            "yardstick": outline.yardstick,
            "low": low,
            "high": high,
            "crps": scores.sample_crps(paths, self._closes(origins, 0, self.horizon)),
            "walk_deviation": calibration.random_walk_deviation(pasts, self.horizon),
        }

    def combine(self, results: Iterable[Piece]) -> Evaluation:
        """Score the results of all pieces, given in order."""
        pieces = list(results)
        walk = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        unit, metrics = self._score(walk)
        rows = {}
        for step in range(self.horizon):
            overlap = -(-(step + 1) // self.stride)
            for name, (model, baseline) in metrics.items():
                own = model[:, step]
                baseline = (
                    np.broadcast_to(baseline, model.shape)[:, step] + 0 * own
                )  # NaN where the model's is
                mean, *interval = scores.mean_with_interval(own, overlap)
                rows[step + 1, name] = (
                    mean,
                    *np.clip(interval, *RANGES.get(name, SHARE)),
                    scores.mean_with_interval(baseline, overlap)[0],
                    *scores.mean_with_interval(own - baseline, overlap),
                )
        columns = [
            "model",
            "low",
            "high",
            "baseline",
            "difference",
            "difference_low",
            "difference_high",
        ]
        table = pd.DataFrame(
            list(rows.values()),
            pd.MultiIndex.from_tuples(rows, names=["horizon", "metric"]),
            columns,
        )
        first, last = (
            self.history.index[self.origins[0]],
            self.history.index[self.origins[-1] + self.horizon - 1],
        )
        until = self.trained_until
        seen = (
            None
            if until is None
            else int(np.sum(self.history.clock[self.origins] <= np.datetime64(until)))
        )
        return Evaluation(
            table, unit, len(self.origins), self.lookback, self.stride, first, last, until, seen
        )

    def _score(self, walk: Piece) -> tuple[str, dict[str, tuple[Floats, Floats | float]]]:
        """For each metric, the model's scores [windows, horizon] and the baseline's."""
        calibrated = self._calibrated_hits(Outline(walk["centre"], walk["yardstick"]))
        own = {name: values[-len(self.origins) :] for name, values in walk.items()}
        last, outcomes = (
            self._closes(self.origins, -1, 0),
            self._closes(self.origins, 0, self.horizon),
        )
        unit, size = ("%", last / 100) if np.all(last > 0) else ("price", np.ones_like(last))
        predicted, actual = (own["centre"] - last) / size, (outcomes - last) / size
        walk_deviation = own["walk_deviation"] / size
        walk_hits = 1.0 * (np.abs(actual) <= NormalDist().inv_cdf(BAND_LEVELS[1]) * walk_deviation)
        return unit, {
            "error": (np.abs(predicted - actual), np.abs(actual)),
            "direction": (scores.direction_hits(predicted, actual), 0.5),
            "rank_correlation": (scores.rank_products(predicted, actual), 0.0),
            "crps": (own["crps"] / size, scores.normal_crps(actual, walk_deviation)),
            "coverage": (calibrated, walk_hits),
            "raw_coverage": (
                1.0 * ((own["low"] <= outcomes) & (outcomes <= own["high"])),
                walk_hits,
            ),
        }

    def _calibrated_hits(self, walk: Outline) -> Floats:
        """Whether each outcome fell in its calibrated band; NaN where the history was too short for one."""
        outcomes = self._closes(self.walk, 0, self.horizon)
        errors = walk.errors(outcomes)
        hits = np.full((len(self.origins), self.horizon), np.nan)
        for row, origin in enumerate(self.origins):
            earlier = calibration.earlier_origins(origin, self.lookback, self._calibration_step)
            if earlier:
                at = self.walk.index(origin)
                earlier_errors = errors[[self.walk.index(before) for before in earlier]]
                band = Band.of(Outline(walk.centre[at], walk.yardstick[at]), earlier_errors)
                low, high = band.quantiles(BAND_LEVELS).T
                hits[row] = (low <= outcomes[at]) & (outcomes[at] <= high)
        return hits

    def _closes(self, origins: range, first: int, stop: int) -> Floats:
        """[origins, bars]: the closes from `first` to `stop`, counted from each origin."""
        closes: Floats = self.history.values[CLOSE][np.add.outer(origins, np.arange(first, stop))]
        return closes


def evaluate(
    predictor: KronosPredictor,
    bars: Bars,
    *arguments: Any,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Run a whole `WalkForward`, whose arguments this takes. `progress` counts forecasts."""
    walk = WalkForward(predictor, bars, *arguments, **options)
    results = []
    for piece in walk.pieces:
        results.append(walk.run(piece))
        if progress:
            progress(walk.walk.index(piece[-1]) + 1, len(walk.walk))
    return walk.combine(results)
