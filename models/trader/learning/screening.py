"""Finds which features and lags foretell the next bar, alone or in products of up to three.

Gradients find a product of two among thousands of inputs slowly or never, and meanwhile fit noise.
Trying them all is a few matrix products. So this is forward selection (orthogonal matching
pursuit), and a term must beat the best that chance gives among all terms of its kind.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Floats = NDArray[np.float32]

MAX_INPUTS = 16  # pairs of a feature and a lag, in all terms together
MAX_TERMS = 16
MAX_FACTORS = 3
MAX_BARS = 160_000  # of a longer history, the latest are screened
SCANS = 3  # each can add a factor to the terms of the last
SHORTLIST = 300  # terms that a scan hands on, to be scored beside those already chosen
PAIRED_FEATURES = 64  # of the latest bar, the first so many are paired with the whole window
NEAR_LAGS = 3  # every feature of this many bars is paired with every other
# Chance passes a term with this probability, over the product of its factors' rarities. A factor
# is expected to be of the latest bar, an earlier move or anything else once in so many times.
FALSE_TERM_RATE = 0.15
LATEST_RARITY = 1.5
MOVE_RARITY = 4
OTHER_RARITY = 8

# A factor is tanh(slope × (x − a quantile of x)) + offset: nearly x itself, its sign, and steps
# for unusually high and low values.
SLOPES = np.array([0.3, 6, 4, -4], np.float32)
QUANTILES = (0.5, 0.5, 0.88, 0.12)
OFFSETS = np.array([0, 0, 1, 1], np.float32)
SHAPE_RARITIES = (2, 4, 8, 8)
SHAPES = len(SLOPES)
LINE = 0
SIGN = 1


class Factor(NamedTuple):
    lag: int  # 0 is the deciding bar
    feature: int
    shape: int


Term = tuple[Factor, ...]  # their product


class Screened(NamedTuple):
    """The forecast is a constant plus the sum of `weights` × (term − `means`) / `deviations`.

    Args:
        terms: In the order of their choice. If none is significant, the one that came closest.
        centres: [features, SHAPES], the quantiles at which the factors turn.
        surplus: By how many standard errors the strongest term passed its threshold.
    """

    terms: list[Term]
    weights: Floats
    means: Floats
    deviations: Floats
    centres: Floats
    surplus: float


def inputs_of(terms: Sequence[Term]) -> list[tuple[int, int]]:
    """The lags and features that `terms` read, each once."""
    return list(dict.fromkeys((factor.lag, factor.feature) for term in terms for factor in term))


def screen(
    features: Floats,
    returns: Floats,
    counted: NDArray[np.bool_],
    moments: NDArray[np.int64],
    studied: Sequence[range],
    window: int,
) -> Screened:
    """Choose terms that foretell `returns`.

    Args:
        features: [bars, features], standardised. The first is taken for the bar's own move.
        returns: For each bar, the next one's.
        counted: For each bar, whether its return can be traded.
        moments: Equal for bars of the same time, which are one piece of evidence.
        studied: The rows to learn from, a range for each market.
        window: Terms read this many bars.
    """
    search = _Search(features, returns, counted, moments, studied, window)
    shortlist: list[Term] = []
    for scan in range(SCANS):
        shortlist = search.scan(near_misses=shortlist[:8])
        if not search.choose_from(shortlist) and scan:
            break

    terms = search.terms or [search.closest]
    values = search.values(terms)
    means = values.mean(axis=1)
    deviations = values.std(axis=1).clip(min=1e-3)
    standardised = (values.T - means) / deviations
    weights = np.linalg.lstsq(standardised, search.returns, rcond=1e-4)[0].astype(np.float32)
    return Screened(terms, weights, means, deviations, search.centres, search.surplus)


class _Search:
    """The terms so far, and what they leave unexplained."""

    def __init__(
        self,
        features: Floats,
        returns: Floats,
        counted: NDArray[np.bool_],
        moments: NDArray[np.int64],
        studied: Sequence[range],
        window: int,
    ) -> None:
        spans = [span[-(MAX_BARS // len(studied)) :] for span in studied]
        read = [np.arange(span.start - window + 1, span.stop) for span in spans]
        source = np.concatenate(read)
        has_window = np.concatenate([np.arange(len(rows)) >= window - 1 for rows in read])
        usable = np.flatnonzero(has_window & counted[source])
        self.rows = usable[np.argsort(moments[source][usable], kind="stable")]
        self._moment_starts = np.unique(moments[source][self.rows], return_index=True)[1]
        self.window = window
        self.width = features.shape[1]
        features = features[source]
        self.centres = np.quantile(features[self.rows], QUANTILES, axis=0).T.astype(np.float32)
        factors = np.tanh(SLOPES * (features[:, :, None] - self.centres)) + OFFSETS
        # [features × SHAPES, bars]. Rounding keeps subnormal numbers out of the products.
        self.factors = np.ascontiguousarray(factors.reshape(len(source), -1).T).round(4)
        self.returns = returns[source][self.rows]
        self.residual = self.returns - self.returns.mean()
        self.terms: list[Term] = []
        self.closest: Term = (Factor(0, 0, LINE),)
        self.surplus = -math.inf
        self._directions = np.zeros((0, len(self.rows)), np.float32)  # of `terms`, orthonormal

    def values(self, terms: Sequence[Term]) -> Floats:
        """[terms, rows]."""
        values = np.ones((len(terms), len(self.rows)), np.float32)
        for row, term in zip(values, terms, strict=True):
            for lag, feature, shape in term:
                row *= self.factors[feature * SHAPES + shape].take(self.rows - lag)
        return values

    def threshold(self, term: Term) -> float:
        """The t-statistic that chance rarely reaches among all terms as simple as this one."""
        count = 1 / math.factorial(len(term))
        for factor in term:
            count *= SHAPE_RARITIES[factor.shape]
            if factor.lag == 0:
                count *= LATEST_RARITY * self.width
            elif factor.feature == 0:
                count *= MOVE_RARITY * self.window
            else:
                count *= OTHER_RARITY * self.width * self.window
        return -float(ndtri(FALSE_TERM_RATE / count / 2))

    def scan(self, near_misses: Sequence[Term]) -> list[Term]:
        """The terms that best match the residual, each scored on its own. The best is first."""
        if near_misses and not self.terms:  # the residual is the same, so only these are new
            found = dict(self._extensions(near_misses))
        else:
            latest = [(factor,) for factor in self._factors_at(0)[: PAIRED_FEATURES * SHAPES]]
            moves = [Factor(lag, 0, SIGN) for lag in range(min(NEAR_LAGS + 1, self.window))]
            parts = [
                part
                for term in self.terms
                for size in range(1, MAX_FACTORS)
                for part in itertools.combinations(term, size)
            ]
            parents = [(), *latest, *itertools.combinations(moves, 2), *parts, *near_misses]
            found = dict(self._extensions(parents)) | dict(self._pairs())
        margins = {term: score - self.threshold(term) for term, score in found.items()}
        return sorted(margins, key=margins.__getitem__, reverse=True)[:SHORTLIST]

    def choose_from(self, shortlist: list[Term]) -> bool:
        """Add terms while one is significant beside those before. Returns whether any was."""
        before = len(self.terms)
        thresholds = np.array([self.threshold(term) for term in shortlist])
        values = self.values(shortlist)
        values -= values.mean(axis=1, keepdims=True)
        values -= values @ self._directions.T @ self._directions
        while len(self.terms) < MAX_TERMS:
            by_moment = np.add.reduceat(values * self.residual, self._moment_starts, axis=1)
            scores = _t_statistic(by_moment.sum(axis=1), (by_moment**2).sum(axis=1))
            fits = [len(inputs_of([*self.terms, term])) <= MAX_INPUTS for term in shortlist]
            best = int(np.where(fits, scores**2 - thresholds**2, -np.inf).argmax())
            surplus = float(scores[best] - thresholds[best])
            if surplus > self.surplus:
                self.surplus = surplus
                self.closest = shortlist[best]
            if surplus <= 0 or not fits[best]:
                break
            direction = values[best] / np.linalg.norm(values[best])
            self.terms.append(shortlist[best])
            self._directions = np.vstack([self._directions, direction])
            self.residual = self.residual - (self.residual @ direction) * direction
            values -= np.outer(values @ direction, direction)
        return len(self.terms) > before

    def _factors_at(self, lag: int) -> list[Factor]:
        return [Factor(lag, *divmod(column, SHAPES)) for column in range(len(self.factors))]

    def _extensions(self, parents: Sequence[Term]) -> Iterator[tuple[Term, float]]:
        """Each parent times every factor of the window: its best few, and their scores."""
        parents = [term for term in dict.fromkeys(parents) if len(term) < MAX_FACTORS] or [()]
        bars = self.factors.shape[1]
        weighted = np.zeros((len(parents), bars), np.float32)
        weighted[:, self.rows] = self.values(parents) * self.residual

        def by_lag(left: Floats, right: Floats) -> Floats:
            sums = [left[:, lag:] @ right[:, : bars - lag].T for lag in range(self.window)]
            return np.stack(sums, axis=1)

        scores = _t_statistic(by_lag(weighted, self.factors), by_lag(weighted**2, self.factors**2))
        for parent, table in zip(parents, scores, strict=True):
            # The latest bar and the moves have lower thresholds, so they get places of their own.
            for part in (table, table[:1], table[:, :SHAPES]):
                for index in np.argsort(-part, axis=None, kind="stable")[: 3 if parent else 60]:
                    lag, column = divmod(int(index), part.shape[1])
                    term = (*parent, Factor(lag, *divmod(column, SHAPES)))
                    yield tuple(sorted(term)), float(part[lag, column])

    def _pairs(self) -> Iterator[tuple[Term, float]]:
        """Among recent factors and all moves, each one's best partner, and their score."""
        near = range(1, min(NEAR_LAGS, self.window))
        far = range(near.stop, self.window)
        pool = [factor for lag in near for factor in self._factors_at(lag)]
        pool += [Factor(lag, 0, shape) for lag in far for shape in (LINE, SIGN)]
        values = self.values([(factor,) for factor in pool])
        weighted = values * self.residual
        scores = _t_statistic(weighted @ values.T, weighted**2 @ (values**2).T)
        for factor, row in zip(pool, scores, strict=True):
            yield tuple(sorted((factor, pool[int(row.argmax())]))), float(row.max())


def _t_statistic(sums: Floats, squares: Floats) -> Floats:
    """Of summands with these sums and sums of squares. It allows for unequal variances (White).

    The 1 silences a term that is next to nothing on every bar.
    """
    return np.asarray(np.abs(sums) / np.sqrt(squares + 1), np.float32)
