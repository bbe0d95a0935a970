"""A model's track record on one series, and the weight that it earns.

Each earlier window keeps three claims of the model, all measured against the seasonal walk of
that origin: where the close will go, how wide its band is, and how large the bars' ranges are.
A claim's weight is the slope of the outcomes on it, from 0 to 1, cut back by how easily chance
could have given it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..runs.ranks import Arrays, concatenated
from .baselines import COVERED, WalkForecast
from .history import CLOSE, HIGH, LOW, Clock, Floats, History
from .predictions import Prediction
from .seasonality import ratio

MIN_WINDOWS = 16  # fewer show nothing
MAX_WINDOWS = 2000  # only the latest count
MIN_EVIDENCE = 2.0  # in standard errors
MAX_MOVE = 4.0  # in half-widths of the walk's band, so that one crash decides nothing
MAX_LOG_RATIO = 3.0
DECIMALS = 4  # as a saved record has them
MARK_BARS = 8


@dataclass(frozen=True)
class Claims:
    """How a model's forecast departs from the walk's. Each is [horizon]."""

    move: Floats  # its median, in half-widths of the walk's band
    width: Floats  # the logarithm of its band's width over the walk's
    range: Floats  # likewise for the bar's range

    @classmethod
    def of(cls, prediction: Prediction, walk: WalkForecast) -> Self:
        """From one window's forecasts."""
        levels = [(1 - COVERED) / 2, 0.5, (1 + COVERED) / 2]
        low, median, high = walk.moves.of(prediction.quantiles(levels)).T
        return cls(
            move=_in_half_widths(median, walk),
            width=_log_ratio(high - low, 2 * walk.half_width),
            range=_log_ratio(prediction.ranges, walk.moves.in_price(walk.range)),
        )


@dataclass(frozen=True)
class TrackRecord:
    """Earlier windows, oldest first. Claims and outcomes are [windows, horizon], as in `Claims`."""

    start: NDArray[np.int64]  # the time of the last bar known, in microseconds
    end: NDArray[np.int64]  # of the last bar forecast
    marks: Floats  # [windows, 1 + related]: by which the series is recognised
    claimed_move: Floats
    claimed_width: Floats
    claimed_range: Floats
    move: Floats
    range: Floats

    @classmethod
    def of(
        cls,
        history: History,
        origins: Sequence[int],
        prediction: Prediction,
        walks: Sequence[WalkForecast],
    ) -> Self:
        """From the model's and the walk's forecasts at `origins`."""
        horizon = prediction.values.shape[-2]
        claims = [Claims.of(prediction[row], walk) for row, walk in enumerate(walks)]
        moves = []
        ranges = []
        for origin, walk in zip(origins, walks, strict=True):
            bars = history.values[:, origin : origin + horizon]
            moves.append(_in_half_widths(walk.moves.of(bars[CLOSE]), walk))
            ranges.append(_log_ratio(bars[HIGH] - bars[LOW], walk.moves.in_price(walk.range)))
        known = np.array(origins)
        return cls(
            start=microseconds(history.clock[known - 1]),
            end=microseconds(history.clock[known + horizon - 1]),
            marks=marks_at(history, known),
            claimed_move=np.array([claim.move for claim in claims]),
            claimed_width=np.array([claim.width for claim in claims]),
            claimed_range=np.array([claim.range for claim in claims]),
            move=np.array(moves),
            range=np.array(ranges),
        )

    @classmethod
    def joined(cls, pieces: Sequence[Arrays]) -> Self:
        """From the `arrays` of consecutive records."""
        arrays = concatenated(pieces)
        return cls(*(arrays[field.name] for field in fields(cls)))

    def arrays(self) -> Arrays:
        """For a file, or for another rank."""
        return dict(vars(self))

    def __getitem__(self, windows: slice | NDArray[Any]) -> "TrackRecord":
        return TrackRecord(*(values[windows] for values in vars(self).values()))

    def __len__(self) -> int:
        return len(self.start)

    def claims(self, window: int) -> Claims:
        """What the model said in one window."""
        return Claims(
            self.claimed_move[window], self.claimed_width[window], self.claimed_range[window]
        )


def microseconds(clock: Clock) -> NDArray[np.int64]:
    return clock.astype("M8[us]").view(np.int64)


def marks_at(history: History, origins: NDArray[np.int64]) -> Floats:
    """[origins, 1 + related]: each series' net move over its gross move, in its own last bars.

    Unlike a price, that survives the adjustment for a later split or dividend. It is 0 where some
    of those bars are unknown.
    """
    marks = []
    series = history.values[CLOSE], *history.related
    for closes, length in zip(series, (1, *history.related_lengths), strict=True):
        bars = np.add.outer(origins - 1, length * np.arange(-MARK_BARS, 1))
        moves = np.diff(np.where(bars < 0, np.nan, closes[np.maximum(bars, 0)]))
        moves[np.isnan(moves).any(-1)] = 0
        marks.append(ratio(moves.sum(-1), np.abs(moves).sum(-1)))
    return np.stack(marks, 1).round(DECIMALS)


def _in_half_widths(moves: Floats, walk: WalkForecast) -> Floats:
    return ratio(moves, walk.half_width).clip(-MAX_MOVE, MAX_MOVE).round(DECIMALS)


def _log_ratio(sizes: Floats, usual: Floats) -> Floats:
    limit = np.exp(MAX_LOG_RATIO)
    logarithms: Floats = np.log(ratio(sizes, usual, otherwise=1).clip(1 / limit, limit))
    return logarithms.round(DECIMALS)


@dataclass(frozen=True)
class Weights:
    """How far the bands follow each claim of the model: 0 is the seasonal walk, 1 the model.

    Args:
        windows: How many earlier windows they rest on.
        move: [horizon]: the share of the model's median move.
        width: Of its band's departure from its usual width, at all horizons.
        range: Likewise for the bars' ranges and volatility.
    """

    windows: int
    move: Floats
    width: float
    range: float

    def __str__(self) -> str:
        most = self.move.max()
        return (
            f"on {self.windows:,} earlier windows the model earned a weight of "
            f"{'up to ' if most else ''}{most:.0%} for the move, {self.width:.0%} for the width "
            f"and {self.range:.0%} for the range"
        )


def lean(record: TrackRecord, claims: Claims, stride: int) -> tuple[Weights, Claims]:
    """The weights that a record supports, and as much of `claims` as they let through.

    Args:
        record: At least one window, whose outcome was known when `claims` were made.
        claims: The model's, for the forecast in hand.
        stride: Bars between the record's windows.
    """
    record = record[-MAX_WINDOWS:]
    overlaps = np.ceil(np.arange(1, len(claims.move) + 1) / stride)
    products = record.claimed_move * record.move
    move_weight = _earned(products, record.claimed_move**2, overlaps)

    # A model that knows the way leaves smaller errors than the walk's.
    errors = np.abs(record.move - move_weight * record.claimed_move)
    narrowing = _log_ratio(errors.mean(0), np.abs(record.move).mean(0))
    relative_errors = ratio(errors, errors.mean(0), otherwise=1)
    width_weight, width = _size_claim(
        record.claimed_width, relative_errors, claims.width, overlaps[-1]
    )
    range_weight, size = _size_claim(record.claimed_range, record.range, claims.range, overlaps[-1])
    weights = Weights(len(record), move_weight, width_weight, range_weight)
    return weights, Claims(move_weight * claims.move, narrowing + width, size)


def _size_claim(
    claimed: Floats, outcomes: Floats, claim: Floats, overlap: Floats
) -> tuple[float, Floats]:
    """The weight of a claim of size, and the claim so weighted.

    The model's usual bias is taken out, and all horizons count together.
    """
    usual = claimed.mean(0)
    departures = claimed - usual
    products = departures * (outcomes - outcomes.mean(0))
    weight = float(_earned(products.sum(1), np.sum(departures**2, 1), overlap))
    return weight, weight * (claim - usual).clip(departures.min(), departures.max())


def _earned(products: Floats, squares: Floats, overlap: Floats) -> Floats:
    """The slope Σxy / Σx² over axis 0, within 0 to 1, times 1 − (MIN_EVIDENCE / t)⁴ if positive.

    t is the score statistic Σxy / √(overlap × Σ(xy)²), which no single window can lift over 1.
    """
    total = products.sum(0)
    slope = ratio(total, squares.sum(0)).clip(0, 1)
    doubt = ratio(MIN_EVIDENCE**2 * overlap * np.sum(products**2, 0), total**2, otherwise=1)
    weights: Floats = slope * (1 - np.minimum(doubt, 1) ** 2)
    return weights
