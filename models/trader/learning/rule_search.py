"""Finds the chart rule that best foretells what is left of the returns.

It is a beam search that adds one condition at a time, and then improves each condition with the
others in place. A rule's margin is its squared t-statistic less what its freedom gives by chance.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc

from ..market.simulator import launcher
from .chart import MAX_CONDITIONS, MIN_UNIT, Condition, Floats, Measure, Rule
from .measures import Measures

Conditions = tuple[Condition, ...]

BEAM = 6
MAX_LIKENESS = 0.75  # the correlation above which two rules take one place in the beam
FIRST_CONDITIONS = 40  # scored exactly, of all that the kernel tried
NEXT_CONDITIONS = 5  # likewise, for each rule of the beam
REPLACEMENTS = 3  # and for each condition that is polished
POLISHED = 4  # rules, each for up to
POLISHES = 3  # rounds
HOPELESS = -22.0  # rules grow no longer once their margin is this far under 0, or under the best
QUANTILES = np.array([0.06, 0.16, 0.3, 0.5, 0.7, 0.84, 0.94])  # the thresholds, besides 0
SAMPLED_BARS = 600  # for the quantiles
NEGLIGIBLE = 1e-3  # a bar's weight
SPLITS = 16  # of the bars, among work-items
# A slope is one of these over the measure's deviation: from a step to nearly a line.
SHARPNESSES = (40, 8, 3, 1.5, 0.7, 0.3)
NUDGES = np.array([-0.3, -0.15, -0.06, 0.06, 0.15, 0.3])  # of a threshold, in deviations
ABOVE, BELOW, SIGN = range(3)  # the shapes of a condition
# How many choices a condition is counted as, beyond its measure. Neighbours are much alike.
SHAPES = 2
SIGNED = 3
FURTHER_CONDITION = 2
FREE_THRESHOLD = 4
UNCOMMON_MEASURE = 20
SOFTENING = 4  # these two count once for a rule
ONE_SIDED = 8


class RuleSearch:
    """Chart rules over the bars `rows` of `measures`, each with a weight in `weights`."""

    def __init__(self, measures: Measures, rows: NDArray[np.int64], weights: Floats) -> None:
        self.measures = measures
        self.rows = rows
        self.weights = weights
        self._table = rc.tensor(measures.table)
        self._common = set(measures.common)
        self._sample = rows[np.linspace(0, len(rows) - 1, SAMPLED_BARS).astype(int)]
        self._thresholds: dict[Measure, Floats] = {}
        self._deviations: dict[Measure, float] = {}
        # These do not refer to `self`, so that its tables are freed as soon as it is dropped.
        measured = functools.lru_cache(32)(lambda each: measures.values([each], rows)[0])
        self._gate = functools.lru_cache(64)(lambda each: _gate(each, measured(each.measure)))
        self.aim_at(np.zeros(len(rows), np.float32))

    def values(self, rule: Rule) -> Floats:
        """For each of the rows."""
        plain, mirrored = self._sides(rule.conditions)
        return np.asarray(plain - np.float32(rule.mirror_weight) * mirrored)

    def rarity_of(self, rule: Rule) -> float:
        """As `rarity`, with the choice of the slopes and of the form."""
        return self.rarity(rule.conditions) * SOFTENING * (1 if rule.mirror_weight else ONE_SIDED)

    def rarity(self, conditions: Conditions) -> float:
        """The number of rules that are as simple."""
        count = float(FURTHER_CONDITION ** (len(conditions) - 1))
        for condition in conditions:
            count *= SHAPES * len(self._common)
            count *= SIGNED if condition.is_signed else 1
            count *= FREE_THRESHOLD if condition.threshold else 1
            count *= 1 if condition.measure in self._common else UNCOMMON_MEASURE
        return count

    def aim_at(self, residual: Floats) -> None:
        """Score rules against `residual` from now on."""
        self._residual = residual * self.weights
        self._variances = self.weights**2 * residual.var()
        self._margins: dict[Conditions, float] = {}

    def find(self, residual: Floats) -> list[Rule]:
        """The best few rules for `residual`, which is weighted already."""
        self.aim_at(residual)
        beam = self._best(self.extensions((), self.measures.common, FIRST_CONDITIONS), BEAM + 1)
        if not beam:  # nothing is left to explain
            return []
        found = beam.copy()
        found += map(self._softened, beam[:2])
        # These may mean nothing alone: the latest bar's direction, and each part of the day.
        beam += [(self._condition(*seed, ABOVE),) for seed in self.measures.seeds()]
        for _ in range(MAX_CONDITIONS - 1):
            longer = [self.extensions(rule, self._pool(rule), NEXT_CONDITIONS) for rule in beam]
            beam = self._best([*itertools.chain(*longer)], BEAM)
            record = max(map(self.margin, found))
            if not beam or self.margin(beam[0]) < max(HOPELESS, record + HOPELESS):
                break
            beam = [self._polished(rule, widely=False) for rule in beam]
            found += [*beam, self._softened(beam[0])]
        best = self._best(found, POLISHED)
        widely = self.margin(best[0]) > 0
        best = [self._polished(self._softened(rule), widely) for rule in best]
        return [each for rule in self._best(best, POLISHED) for each in self._forms(rule)]

    def margin(self, conditions: Conditions) -> float:
        if conditions not in self._margins:
            # Not White's statistic, which would reward a condition for leaving out noisy bars.
            values = self.values(Rule(conditions))
            score = float((values @ self._residual) ** 2 / (values**2 @ self._variances + 1))
            self._margins[conditions] = score - 2 * math.log(self.rarity(conditions))
        return self._margins[conditions]

    def _forms(self, conditions: Conditions) -> list[Rule]:
        """Against the mirror image, and either side alone."""
        chart = self.measures.chart
        other = tuple(each._replace(measure=chart.mirrored(each.measure)) for each in conditions)
        return [Rule(conditions), Rule(conditions, 0), Rule(other, 0)]

    def _best(self, rules: Sequence[Conditions], count: int) -> list[Conditions]:
        """Those with the highest margins that are unlike each other."""
        kept: dict[Conditions, Floats] = {}
        for rule in sorted(rules, key=self.margin, reverse=True):
            values = self.values(Rule(rule))
            values /= np.linalg.norm(values) or 1
            if all(abs(values @ other) < MAX_LIKENESS for other in kept.values()):
                kept[rule] = values
            if len(kept) == count:
                break
        return list(kept)

    def _pool(self, rule: Conditions) -> list[Measure]:
        """The common measures, and the rule's own at other times."""
        own = [each for condition in rule for each in self.measures.shifted(condition.measure)]
        return [*self.measures.common, *own]

    def _polished(self, rule: Conditions, widely: bool) -> Conditions:
        """Change each condition for a near one or, `widely`, for any; or drop it, or add one."""
        for _ in range(POLISHES):
            before = rule
            for condition in before:
                others = tuple(each for each in rule if each != condition)
                pool = self.measures.near(condition.measure)
                pool += self._pool(others) if widely else []
                options = self.extensions(others, pool, REPLACEMENTS)
                options += [(*each[:-1], self._as_soft(each[-1], condition)) for each in options]
                options.insert(0, rule)
                rule = max([*options, others] if widely and others else options, key=self.margin)
            if widely and len(rule) < MAX_CONDITIONS:
                longer = self.extensions(rule, self._pool(rule), REPLACEMENTS)
                rule = max([rule, *longer], key=self.margin)
            if widely:
                rule = self._softened(rule)
            if not widely or self.margin(rule) < self.margin(before) + 1:
                break
        return rule

    def _softened(self, rule: Conditions) -> Conditions:
        """With the threshold and the slope of each condition that fit best."""
        for at in range(len(rule)):
            for name in ("slope", "threshold"):
                old = rule[at]
                deviation = self._deviations[old.measure]
                if name == "slope":
                    values = np.copysign(SHARPNESSES, old.slope) / deviation
                else:
                    values = old.threshold + deviation * NUDGES
                options = [old, *(old._replace(**{name: value}) for value in values.tolist())]
                rule = max(((*rule[:at], new, *rule[at + 1 :]) for new in options), key=self.margin)
        return rule

    def extensions(self, rule: Conditions, pool: list[Measure], count: int) -> list[Conditions]:
        """`rule` with one more condition, for the `count` best measures of `pool`."""
        weights = (self._sides(rule) * self._residual).T
        weights[np.abs(weights) < NEGLIGIBLE] = 0
        if not weights.any():
            return []
        thresholds = self._thresholds_of(pool)
        # Against its mirror image, a lone sign says no more than a step.
        scores = self._scores(weights, pool, thresholds)[:, : None if rule else SIGN]
        scores -= 2 * math.log(FREE_THRESHOLD) * (thresholds != 0)[:, None]
        scores[:, SIGN:] -= 2 * math.log(SIGNED)
        uncommon = np.array([measure not in self._common for measure in pool])
        best = scores.max(axis=(1, 2)) - 2 * math.log(UNCOMMON_MEASURE) * uncommon
        extended = []
        for at in np.argsort(-best, kind="stable")[:count]:
            shape, level = np.unravel_index(scores[at].argmax(), scores[at].shape)
            extended.append((*rule, self._condition(pool[at], thresholds[at, level], int(shape))))
        return extended

    def _scores(self, weights: Floats, pool: list[Measure], thresholds: Floats) -> Floats:
        """Squared t-statistics [measures, shapes, thresholds], for `weights` [rows, 2]."""
        # Bars with the same sides at 0 go together, so that the kernel's branches are foreseeable.
        sides = (weights != 0) @ np.array([1, 2], np.int8)
        active = np.argsort(sides, kind="stable")[(sides == 0).sum() :]
        sums = rc.empty(len(pool), SPLITS, 3, thresholds.shape[1])
        launcher("trader/conditions.cl", "score_conditions", len(pool) * SPLITS, min_unit=MIN_UNIT)(
            summaries=self._table,
            places=rc.tensor(self.measures.places(pool), dtype=rc.int32),
            thresholds=rc.tensor(thresholds),
            rows=rc.tensor(self.rows[active], dtype=rc.int32),
            weights=rc.tensor(weights[active]),
            sums=sums,
            measures=len(pool),
            splits=SPLITS,
            count=len(active),
        )
        above, squares, overlap = np.moveaxis(sums.numpy().sum(axis=1, dtype=np.float64), 1, 0)
        whole = weights[active, 0] - weights[active, 1]
        scores = []
        for a, b in ((1, 0), (1, 1), (2, 1)):  # each shape is ±(a × above − b × whole)
            variance = a * a * squares - 2 * a * b * overlap + b * (whole @ whole)
            scores.append((a * above - b * whole.sum()) ** 2 / (variance.clip(min=0) + 1))
        return np.stack(scores, axis=1)

    def _condition(self, measure: Measure, threshold: float, shape: int) -> Condition:
        slope = SHARPNESSES[0] / self._deviations[measure]
        slope *= -1 if shape == BELOW else 1
        return Condition(measure, float(threshold), slope, is_signed=shape == SIGN)

    def _as_soft(self, condition: Condition, other: Condition) -> Condition:
        sharpness = abs(other.slope) * self._deviations[other.measure]
        slope = math.copysign(sharpness / self._deviations[condition.measure], condition.slope)
        return condition._replace(slope=slope)

    def _thresholds_of(self, pool: Sequence[Measure]) -> Floats:
        """[measures, 8]."""
        if new := [measure for measure in pool if measure not in self._thresholds]:
            sample = np.sort(self.measures.values(new, self._sample).reshape(len(new), -1))
            quantiles = sample[:, (QUANTILES * sample.shape[1]).astype(int)]
            self._thresholds |= zip(new, np.pad(quantiles, ((0, 0), (1, 0))), strict=True)
            self._deviations |= zip(new, sample.std(axis=1).clip(min=1e-3).tolist(), strict=True)
        return np.array([self._thresholds[measure] for measure in pool])

    def _sides(self, conditions: Conditions) -> Floats:
        """[2, rows]: the product of `conditions`, and that in the mirror image."""
        ones = np.ones((2, len(self.rows)), np.float32)
        return math.prod(map(self._gate, conditions), start=ones)


def _gate(condition: Condition, measured: Floats) -> Floats:
    gate = np.tanh(condition.slope * (measured - condition.threshold))
    return np.asarray(gate if condition.is_signed else (gate + 1) / 2)
