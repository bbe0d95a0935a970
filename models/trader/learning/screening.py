"""Finds which features and lags foretell the next bar, alone or in products of up to three.

Gradients find a product of two among thousands of inputs slowly or never, and meanwhile fit noise.
Trying them all is a few matrix products. So this is forward selection (orthogonal matching
pursuit), and a term must beat the best that chance gives among all terms of its kind. Chart
rules, which compare several bars, compete with the products as inputs of their own.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft
from scipy.special import ndtri

from .chart import MAX_RULES, MAX_SUMMARIES, RULE_SCALE, Chart, Floats, Rule
from .measures import Measures
from .rule_search import RuleSearch
from .targets import Targets

MAX_INPUTS = 16  # pairs of a feature and a lag, in all terms together
MAX_TERMS = 16
MAX_FACTORS = 3
MAX_BARS = 160_000  # of a longer history, the latest are screened
SCANS = 3  # each can add a factor to the terms of the last
SHORTLIST = 300  # terms that a scan hands on, to be scored beside those already chosen
PAIRED_FEATURES = 64  # of the latest bar, the first so many are paired with the whole window
NEAR_LAGS = 3  # every feature of this many bars is paired with every other
MIN_FFT = 64
FFT_ROWS = 32  # transformed at a time
# Chance passes a term with this probability, over the product of its factors' rarities. A factor
# is expected to be of the latest bar, an earlier move or anything else once in so many times.
FALSE_TERM_RATE = 0.15
LATEST_RARITY = 1.5
MOVE_RARITY = 4
OTHER_RARITY = 8
# Validation guards against a false first term, but it tests only the sum, which a false further
# term dilutes. So past this many bars, the probability for those falls as the bars grow.
AMPLE_BARS = 25_000
# A term's rivals correlate with it. Their odds fall by e for so much less of a squared t-statistic.
MIN_LIKENESS = 0.5
MAX_LIKENESS = 0.98
MAX_RIVALS = 5
RIVAL_TEMPERATURE = 5.0
MIN_ODDS = 0.1
NEEDED = 0.7  # of its threshold, which a term must still reach beside all others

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
    feature: int  # the rules follow the features
    shape: int


Term = tuple[Factor, ...]  # their product


class Screened(NamedTuple):
    """The forecast is a constant plus the sum of `weights` × (term − `means`) / `deviations`.

    Args:
        terms: In the order of their choice. If none is significant, the one that came closest.
        centres: [features and rules, SHAPES], the quantiles at which the factors turn.
        surplus: By how many standard errors the strongest term passed its threshold.
        rules: Those that the terms read.
    """

    terms: list[Term]
    weights: Floats
    means: Floats
    deviations: Floats
    centres: Floats
    surplus: float
    rules: list[Rule]


def inputs_of(terms: Sequence[Term]) -> list[tuple[int, int]]:
    """The lags and features that `terms` read, each once."""
    return list(dict.fromkeys((factor.lag, factor.feature) for term in terms for factor in term))


def screen(
    features: Floats,
    targets: Targets,
    moments: NDArray[np.int64],
    studied: Sequence[range],
    window: int,
    chart: Chart | None = None,
) -> Screened:
    """Choose terms that foretell `targets`.

    Args:
        features: [bars, features], standardised. The first is taken for the bar's own move.
        targets: For each bar, the next one's return and its weight.
        moments: Equal for bars of the same time, which are one piece of evidence.
        studied: The rows to learn from, a range for each market.
        window: Terms read this many bars.
        chart: How to read bars from the features, if chart rules are to be tried.
    """
    search = _Search(features, targets, moments, studied, window, chart)
    shortlist: list[Term] = []
    for scan in range(SCANS):
        shortlist = search.scan(near_misses=shortlist[:8])
        if not search.choose_from(shortlist) and scan:
            break

    terms, shares = search.with_rivals(search.needed_terms() or [search.closest])
    values = search.values(terms)
    means = values.mean(axis=1)
    deviations = values.std(axis=1).clip(min=1e-3)
    weights = shares @ search.fit((values.T - means) / deviations @ shares)[0]
    rules = search.rules_of(terms)
    kept = [*range(search.width), *(search.width + search.rules.index(rule) for rule in rules)]
    terms = [tuple(Factor(lag, kept.index(at), shape) for lag, at, shape in term) for term in terms]
    centres = np.pad(search.centres, ((0, len(rules)), (0, 0)))
    return Screened(terms, weights, means, deviations, centres, search.surplus, rules)


class _Search:
    """The terms so far, and what they leave unexplained."""

    def __init__(
        self,
        features: Floats,
        targets: Targets,
        moments: NDArray[np.int64],
        studied: Sequence[range],
        window: int,
        chart: Chart | None,
    ) -> None:
        spans = [span[-(MAX_BARS // len(studied)) :] for span in studied]
        read = [np.arange(span.start - window + 1, span.stop) for span in spans]
        source = np.concatenate(read)
        has_window = np.concatenate([np.arange(len(rows)) >= window - 1 for rows in read])
        usable = np.flatnonzero(has_window & (targets.weights[source] > 0))
        self.rows = usable[np.argsort(moments[source][usable], kind="stable")]
        self._moment_starts = np.unique(moments[source][self.rows], return_index=True)[1]
        self.window = window
        self.width = features.shape[1]
        features = features[source]
        self.centres = np.quantile(features[self.rows], QUANTILES, axis=0).T.astype(np.float32)
        factors = np.tanh(SLOPES * (features[:, :, None] - self.centres)) + OFFSETS
        # [features × SHAPES, bars]. Rounding keeps subnormal numbers out of the products.
        self.factors = np.ascontiguousarray(factors.reshape(len(source), -1).T).round(4)
        self.targets = targets.values[source][self.rows]
        self.weights = targets.weights[source][self.rows]
        constant = self.weights / np.linalg.norm(self.weights)
        self._directions = constant[None]  # then those of `terms`, weighted and orthonormal
        self.residual = self.targets - (self.targets @ constant) * constant
        self.rules: list[Rule] = []  # all that were candidates
        self._rule_search = chart and RuleSearch(
            Measures(chart, features, window), self.rows, self.weights
        )
        self.terms: list[Term] = []
        self._rivals: dict[Term, dict[Term, float]] = {}
        self.closest: Term = (Factor(0, 0, LINE),)
        self.surplus = -math.inf

    def values(self, terms: Sequence[Term]) -> Floats:
        """[terms, rows]."""
        values = np.ones((len(terms), len(self.rows)), np.float32)
        for row, term in zip(values, terms, strict=True):
            for lag, feature, shape in term:
                if self._rule_search and feature >= self.width:
                    rule = self._rule_search.values(self.rules[feature - self.width])
                    row *= np.tanh(SLOPES[LINE] * RULE_SCALE * rule)
                else:
                    row *= self.factors[feature * SHAPES + shape].take(self.rows - lag)
        return values

    def rules_of(self, terms: Sequence[Term]) -> list[Rule]:
        return [self.rules[at - self.width] for _, at in inputs_of(terms) if at >= self.width]

    def fit(self, values: Floats) -> tuple[Floats, Floats]:
        """The least-squares weights of [rows, terms] beside a constant, and their t-statistics."""
        design = np.column_stack([values, np.ones(len(values))]) * self.weights[:, None]
        inverse = np.linalg.pinv(design.T @ design, 1e-8, hermitian=True)
        weights = inverse @ (self.targets @ design)
        errors = np.sqrt(np.diag(inverse)) * self.residual.std() + 1e-12
        return weights[:-1].astype(np.float32), np.abs(weights / errors)[:-1]

    def needed_terms(self) -> list[Term]:
        """Without those that stood in for others, which were chosen later."""
        terms = self.terms.copy()
        while len(terms) > 1:
            scores = self.fit(self.values(terms).T)[1] / list(map(self.threshold, terms))
            if scores.min() > NEEDED:
                break
            del terms[scores.argmin()]
        return terms

    def with_rivals(self, chosen: list[Term]) -> tuple[list[Term], Floats]:
        """`chosen` and terms that nearly took their places, and each one's share of each place.

        Luck decides among terms that are alike, so their average forecasts better than the winner.
        """
        terms = chosen.copy()
        shares = np.eye(MAX_TERMS, len(chosen), dtype=np.float32)
        rivals = [
            (odds, place, rival)
            for place, term in enumerate(chosen)
            for rival, odds in self._rivals.get(term, {}).items()
        ]
        for odds, place, rival in sorted(rivals, key=lambda each: -abs(each[0])):
            if rival not in terms and self._fit_the_encoder([*terms, rival]):
                shares[len(terms), place] = odds
                terms.append(rival)
        return terms, shares[: len(terms)]

    def threshold(self, term: Term) -> float:
        """The t-statistic that chance rarely reaches among all terms as simple as this one."""
        count = 1 / math.factorial(len(term))
        for factor in term:
            if self._rule_search and factor.feature >= self.width:
                count *= self._rule_search.rarity_of(self.rules[factor.feature - self.width])
                continue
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
            rules = []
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
            rules = self._new_rules()
        margins = {term: score - self.threshold(term) for term, score in found.items()}
        return sorted(margins, key=margins.__getitem__, reverse=True)[:SHORTLIST] + rules

    def choose_from(self, shortlist: list[Term]) -> bool:
        """Add terms while one is significant beside those before. Returns whether any was."""
        before = len(self.terms)
        as_first = np.array([self.threshold(term) for term in shortlist])
        as_further = np.sqrt(as_first**2 + 2 * math.log(max(len(self.rows) / AMPLE_BARS, 1)))
        values = self.values(shortlist) * self.weights
        values -= values @ self._directions.T @ self._directions
        while len(self.terms) < MAX_TERMS:
            thresholds = as_further if self.terms else as_first
            by_moment = np.add.reduceat(values * self.residual, self._moment_starts, axis=1)
            scores = _t_statistic(by_moment.sum(axis=1), (by_moment**2).sum(axis=1))
            fits = [self._fit_the_encoder([*self.terms, term]) for term in shortlist]
            margins = np.where(fits, scores**2 - thresholds**2, -np.inf)
            best = int(margins.argmax())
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
            overlaps = values @ direction
            correlations = overlaps / np.linalg.norm(values, axis=1).clip(min=1e-6)
            self._rivals[shortlist[best]] = _rivals(shortlist, margins, correlations)
            values -= np.outer(overlaps, direction)
        return len(self.terms) > before

    def _new_rules(self) -> list[Term]:
        if not self._rule_search or len(self.rules_of(self.terms)) == MAX_RULES:
            return []
        found = self._rule_search.find(self.residual)
        self.rules += [rule for rule in dict.fromkeys(found) if rule not in self.rules]
        return [(Factor(0, self.width + self.rules.index(rule), LINE),) for rule in found]

    def _fit_the_encoder(self, terms: Sequence[Term]) -> bool:
        if self._rule_search and (rules := self.rules_of(terms)):
            summaries = self._rule_search.measures.chart.summaries_of(rules)
            if len(rules) > MAX_RULES or len(summaries) > MAX_SUMMARIES:
                return False
        return len(terms) <= MAX_TERMS and len(inputs_of(terms)) <= MAX_INPUTS

    def _factors_at(self, lag: int) -> list[Factor]:
        return [Factor(lag, *divmod(column, SHAPES)) for column in range(len(self.factors))]

    def _extensions(self, parents: Sequence[Term]) -> Iterator[tuple[Term, float]]:
        """Each parent times every factor of the window: its best few, and their scores."""
        parents = [term for term in dict.fromkeys(parents) if len(term) < MAX_FACTORS] or [()]
        bars = self.factors.shape[1]
        weighted = np.zeros((len(parents), bars), np.float32)
        weighted[:, self.rows] = self.values(parents) * (self.weights * self.residual)
        sums = lagged_products(weighted, self.factors, self.window)
        squares = lagged_products(weighted**2, self.factors**2, self.window)
        for parent, table in zip(parents, map(_t_statistic, sums, squares), strict=True):
            # The latest bar and the moves have lower thresholds, so they get places of their own.
            for part in (table, table[:1], table[:, :SHAPES]):
                count = min(3 if parent else 60, part.size)
                for index in np.sort(np.argpartition(-part, count - 1, axis=None)[:count]):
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
        weighted = values * (self.weights * self.residual)
        scores = _t_statistic(weighted @ values.T, weighted**2 @ (values**2).T)
        for factor, row in zip(pool, scores, strict=True):
            yield tuple(sorted((factor, pool[int(row.argmax())]))), float(row.max())


def _rivals(terms: Sequence[Term], margins: Floats, correlations: Floats) -> dict[Term, float]:
    """Those that are like the best and nearly as good, with odds that have their sign."""
    is_alike = (np.abs(correlations) > MIN_LIKENESS) & (np.abs(correlations) < MAX_LIKENESS)
    odds = np.exp((margins - margins.max()) / RIVAL_TEMPERATURE) * is_alike
    closest = [at for at in np.argsort(-odds, kind="stable")[:MAX_RIVALS] if odds[at] > MIN_ODDS]
    return {terms[at]: math.copysign(odds[at], correlations[at]) for at in closest}


def lagged_products(left: Floats, right: Floats, lags: int) -> Iterator[Floats]:
    """For each row of `left`, [lags, rows of `right`]: the sum over t of left[t] × right[t − lag].

    These are cross-correlations by FFT, in blocks whose spectra are summed by a matrix product.
    """
    size = max(fft.next_fast_len(2 * lags, real=True), MIN_FFT)
    step = size - lags + 1
    spare = -left.shape[1] % step
    overlapping = sliding_window_view(np.pad(right, ((0, 0), (lags - 1, spare))), size, axis=1)
    spectra = np.ascontiguousarray(fft.rfft(overlapping[:, ::step]).T)  # [size, blocks, right]
    for first in range(0, len(left), FFT_ROWS):
        rows = np.pad(left[first : first + FFT_ROWS], ((0, 0), (0, spare)))
        blocks = fft.rfft(rows.reshape(len(rows), -1, step), size).conj().transpose(2, 0, 1)
        sums = fft.irfft(np.ascontiguousarray(blocks) @ spectra, size, axis=0)
        yield from sums[lags - 1 :: -1].swapaxes(0, 1)


def _t_statistic(sums: Floats, squares: Floats) -> Floats:
    """Of summands with these sums and sums of squares. It allows for unequal variances (White).

    The 1 silences a term that is next to nothing on every bar.
    """
    return np.asarray(np.abs(sums) / np.sqrt(np.abs(squares) + 1), np.float32)
