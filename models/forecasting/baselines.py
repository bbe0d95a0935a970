"""The seasonal random walk, which a model must beat.

The close does not drift. Each coming bar has its own volatility, from the hour, the weekday and
the recent bars' true ranges, and moves follow Student's t. A series of positive prices walks in
logarithms. Every number is fitted on the bars before the forecast's origin.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, stdtrit

from .history import CLOSE, HIGH, LOW, VOLUME, Clock, Floats, History
from .seasonality import Calendar, SizeModel, following, ratio

MAX_LOG_MOVE = 50  # keeps the farthest tails finite and above 0
MAX_MOVE = 12  # in expected true ranges
DEGREES = np.geomspace(2.5, 40, 64)  # of freedom, that a fit can choose among

COVERED = 0.8  # the band whose width is matched to past moves

# What few bars fall back on, and how many bars each guess is worth. A Brownian bar's move has a
# deviation of √(π/8) mean ranges.
USUAL_DEVIATION = np.sqrt(np.pi / 8)
DEVIATION_PRIOR_BARS = 4
USUAL_DEGREES = 5
TAIL_PRIOR_BARS = 100
GROWTH_PRIOR_MOVES = 20  # for the guess that long moves grow as a random walk's do


@dataclass(frozen=True)
class Moves:
    """Prices as moves from the last close: logarithms of ratios, or else differences."""

    last_close: float
    logarithmic: bool

    def of(self, prices: Floats) -> Floats:
        if self.logarithmic:
            ratios = np.maximum(prices / self.last_close, np.exp(-MAX_LOG_MOVE))
            return np.asarray(np.log(ratios))
        return prices - self.last_close

    def in_price(self, sizes: Floats) -> Floats:
        """Small distances, such as a bar's range, at the last close."""
        return sizes * self.last_close if self.logarithmic else sizes

    def prices(self, moves: Floats) -> Floats:
        if self.logarithmic:
            return np.asarray(self.last_close * np.exp(moves.clip(-MAX_LOG_MOVE, MAX_LOG_MOVE)))
        return self.last_close + moves


@dataclass(frozen=True)
class WalkForecast:
    """The baseline's forecast from one origin. Sizes are in `moves`, one for each coming bar."""

    moves: Moves
    scale: Floats  # the close lies at scale × Student's t
    df: Floats  # its degrees of freedom
    volatility: Floats  # the standard deviation of the bar's own move, from close to close
    range: Floats  # the median of its high less its low

    @cached_property
    def half_width(self) -> Floats:
        """Of the band that holds `COVERED` of the closes."""
        return np.asarray(self.scale * stdtrit(self.df, (1 + COVERED) / 2))


@dataclass(frozen=True)
class SeasonalWalk(WalkForecast):
    """A fitted walk: its forecast, and what it takes to simulate candles."""

    true_range: Floats  # each coming bar's mean range, with any gap before it
    shapes: Floats  # [past, 4]: past candles from the close before, in expected true ranges
    calendar: Calendar

    @classmethod
    def at(cls, history: History, origin: int, future: Clock) -> Self:
        """Fit the walk to the recent bars.

        Args:
            history: The series.
            origin: How many of its bars are known, two at least.
            future: The times of the coming bars.
        """
        recent = history.recent(origin)
        values = history.values[:, recent]
        clock = np.concatenate([history.clock[recent], future])
        moves = Moves(float(values[CLOSE, -1]), history.is_positive(origin))
        prices = moves.of(values[:VOLUME])
        candles = prices[:, 1:] - prices[CLOSE, :-1]
        past = candles.shape[1]
        calendar = Calendar.of(clock)
        true_ranges = np.maximum(candles.max(0), 0) - np.minimum(candles.min(0), 0)
        model = SizeModel.fit(true_ranges, calendar)
        shapes = ratio(candles, model.next_bar()).clip(-MAX_MOVE, MAX_MOVE)
        (true_range,) = model.ahead(np.array([past]))

        # Some hours are all wick, and some all gap, so moves and ranges have their own profiles.
        move_profile = calendar.profile(np.abs(shapes[CLOSE]))
        ranges = shapes[HIGH] - shapes[LOW]
        range_profile = calendar.profile(ranges)
        sizes = true_range * move_profile[past:]
        one_bar = shapes[CLOSE] / move_profile[:past]
        several_bars, independent = _past_moves(prices[CLOSE], model, move_profile)
        scale, df = _student_fit(one_bar, several_bars, independent)
        mean_square = _blend(USUAL_DEVIATION**2, np.mean(one_bar**2), past, DEVIATION_PRIOR_BARS)
        return cls(
            moves=moves,
            scale=scale * np.sqrt(np.cumsum(sizes**2)),
            df=df,
            volatility=sizes * np.sqrt(mean_square),
            range=true_range * range_profile[past:] * np.median(ranges / range_profile[:past]),
            true_range=true_range,
            shapes=shapes.T,
            calendar=calendar,
        )


def _past_moves(closes: Floats, model: SizeModel, move_profile: Floats) -> tuple[Floats, Floats]:
    """Past moves of several bars over the sizes expected, and how many of them are independent.

    They are [horizon − 1, origins] and [horizon − 1], from two bars on.
    """
    origins = model.past_origins()
    horizon = len(model.weights)
    sizes = model.ahead(origins) * following(move_profile, origins, horizon)
    moves = following(closes, origins + 1, horizon) - closes[origins, None]
    scaled = ratio(moves, np.sqrt(np.cumsum(sizes**2, 1)))[:, 1:].clip(-MAX_MOVE, MAX_MOVE)
    independent = np.minimum(len(origins), origins.max(initial=0) / np.arange(2, horizon + 1))
    return np.ascontiguousarray(scaled.T), independent


def _absolute_moment(power: float, df: Floats) -> Floats:
    """E|T|^power of Student's t."""
    log_gammas = gammaln((power + 1) / 2) + gammaln((df - power) / 2) - gammaln(df / 2)
    moment: Floats = df ** (power / 2) * np.exp(log_gammas) / np.sqrt(np.pi)
    return moment


def _tail_weight(sizes: Floats) -> Floats:
    """1 / df of the t with each row's (E√|x|)² / E|x|. Such low powers suit fat tails."""
    shape = ratio(np.sqrt(sizes).mean(-1) ** 2, sizes.mean(-1))
    shapes = _absolute_moment(0.5, DEGREES) ** 2 / _absolute_moment(1, DEGREES)
    return np.asarray(np.interp(shape, shapes, 1 / DEGREES))


def _half_width(sizes: Floats) -> Floats:
    """Of the band that holds `COVERED` of the moves in each row, even if most of them are 0."""
    rank = min(round(COVERED * (sizes.shape[-1] + 1)), sizes.shape[-1]) - 1
    return np.asarray(np.maximum(np.partition(sizes, rank)[..., rank], sizes.mean(-1)))


def _student_fit(
    one_bar: Floats, several_bars: Floats, independent: Floats
) -> tuple[Floats, Floats]:
    """Scale and degrees of freedom at each horizon.

    Long moves are few, so they change what one-bar moves suggest only as their number allows.
    """
    horizon = 1 + len(several_bars)
    level = (1 + COVERED) / 2
    sizes = np.abs(one_bar)
    usual_width = USUAL_DEVIATION * stdtrit(USUAL_DEGREES, level)
    width = _blend(usual_width, _half_width(sizes), len(sizes), DEVIATION_PRIOR_BARS)
    tail = _blend(1 / USUAL_DEGREES, _tail_weight(sizes), len(sizes), TAIL_PRIOR_BARS)
    widths = np.full(horizon, width)
    tails = np.full(horizon, tail)
    if several_bars.size:
        sizes = np.abs(several_bars)
        widths[1:] = _blend(width, _half_width(sizes), independent, GROWTH_PRIOR_MOVES)
        tails[1:] = _blend(tail, _tail_weight(sizes), independent, TAIL_PRIOR_BARS)
    return widths / stdtrit(1 / tails, level), 1 / tails


def _blend(prior: ArrayLike, estimate: ArrayLike, samples: ArrayLike, worth: int) -> Floats:
    """The mean of an estimate from `samples`, and of a prior guess that is `worth` so many."""
    share = np.divide(samples, np.add(samples, worth))
    return np.asarray(prior + share * np.subtract(estimate, prior))
