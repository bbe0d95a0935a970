"""The chart rules that screening found, as a part of the encoder."""

from collections.abc import Sequence

import numpy as np

import rmat_cl as rc
from rmat_cl import nn
from rmat_cl.nn import functional as F

from .chart import (
    DAY_MARGIN,
    LEVELS,
    MAX_CONDITIONS,
    MAX_RULES,
    MAX_SUMMARIES,
    MEAN,
    MIN_UNIT,
    PRICES,
    RULE_SCALE,
    Chart,
    Condition,
    Measure,
    Rule,
    Summary,
)

OUTSIDE = -1e9  # added to the bars that an extreme does not cover


class ChartRules(nn.Module):
    """[batch, window, features] to [batch, MAX_RULES]. `set` gives its numbers, not gradients.

    Args:
        window: The number of bars.
        width: The number of features.
    """

    summaries: rc.Tensor  # the fields of each Summary
    candle_weights: rc.Tensor  # from features to a bar's move, gap and wicks
    candle_biases: rc.Tensor
    series_weights: rc.Tensor  # from features and prices to each summary's series, negated for
    series_biases: rc.Tensor  # a lowest value
    day_weights: rc.Tensor  # from features to the days since Monday
    day_biases: rc.Tensor
    level_weights: rc.Tensor  # 1 where a summary is a level
    shares: rc.Tensor  # [window, summaries], of each bar in a mean
    masks: rc.Tensor  # 0 or OUTSIDE
    kinds: rc.Tensor
    operands: rc.Tensor  # [a to d, plain or mirrored, conditions, rules], among the summaries
    thresholds: rc.Tensor  # [conditions, rules]
    slopes: rc.Tensor
    offsets: rc.Tensor  # 0 for a sign, 1/2 for a step, and 1 for no condition
    mirror_weights: rc.Tensor

    def __init__(self, window: int, width: int) -> None:
        super().__init__()
        gates = (MAX_CONDITIONS, MAX_RULES)
        shapes = {
            "candle_weights": (4, width),
            "candle_biases": (4,),
            "series_weights": (MAX_SUMMARIES, width + len(PRICES)),
            "series_biases": (MAX_SUMMARIES,),
            "day_weights": (1, width),
            "day_biases": (1,),
            "level_weights": (MAX_SUMMARIES, len(LEVELS)),
            "shares": (window, MAX_SUMMARIES),
            "masks": (window, MAX_SUMMARIES),
            "kinds": (MAX_SUMMARIES,),
            "thresholds": gates,
            "slopes": gates,
        }
        for name, shape in shapes.items():
            self.register_buffer(name, rc.zeros(*shape))
        self.register_buffer("summaries", rc.zeros(MAX_SUMMARIES, 4, dtype=rc.int64))
        self.register_buffer("operands", rc.zeros(4, 2, *gates, dtype=rc.int64))
        self.register_buffer("offsets", rc.ones(*gates))
        self.register_buffer("mirror_weights", rc.ones(MAX_RULES))

    def forward(self, windows: rc.Tensor) -> rc.Tensor:
        candles = F.linear(windows, self.candle_weights, self.candle_biases)
        move, gap, upper, lower = candles.chunk(4, dim=2)
        close = (move + gap).cumsum(1)
        high = close + upper + (-move).relu()
        low = close - lower - move.relu()
        columns = rc.cat([windows, close, high, low], 2)
        series = F.linear(columns, self.series_weights, self.series_biases)
        summaries = (series * self.shares).sum(1) + self.kinds * (series + self.masks).amax(1)
        weekday = F.linear(windows, self.day_weights, self.day_biases).floor()
        summaries = summaries + F.linear(_levels(weekday, close, high, low), self.level_weights)

        a, b, c, d = summaries[:, self.operands].chunk(4, dim=1)
        measures = (a - b) / (c - d).clamp(min=MIN_UNIT)  # [batch, 1, 2, conditions, rules]
        gates = (self.slopes * (measures - self.thresholds)).tanh()
        gates = self.offsets + (1 - self.offsets) * gates
        sides = gates[:, 0, :, 0]
        for condition in range(1, MAX_CONDITIONS):
            sides = sides * gates[:, 0, :, condition]
        values: rc.Tensor = RULE_SCALE * (sides[:, 0] - self.mirror_weights * sides[:, 1])
        return values

    def set(self, rules: Sequence[Rule], chart: Chart) -> None:
        """Compute `rules` from now on. It must have none yet, or the same."""
        state = {name: value.numpy() for name, value in self.state_dict().items()}
        window = len(state["shares"])
        # Each series from the columns, in the order of Chart.series.
        scales = np.r_[chart.deviations, np.ones(len(PRICES))]
        weights = np.vstack([np.diag(scales), np.zeros((2, len(scales)))])
        weights = np.insert(weights, [len(chart.names)] * len(LEVELS), 0, axis=0)
        biases = np.r_[chart.means, np.zeros(len(LEVELS) + len(PRICES)), 1, 0]
        state["candle_weights"][:] = weights[chart.candle[:4], : -len(PRICES)]
        state["candle_biases"][:] = biases[chart.candle[:4]]
        if chart.week is not None:
            state["day_weights"][:] = weights[chart.week, : -len(PRICES)]
            state["day_biases"][:] = biases[chart.week] + DAY_MARGIN

        summaries = chart.summaries_of(rules)
        state["summaries"][: len(summaries)] = summaries
        for slot, (series, lag, span, kind) in enumerate(summaries):
            state["series_weights"][slot] = (kind or 1) * weights[series]
            state["series_biases"][slot] = (kind or 1) * biases[series]
            state["level_weights"][slot] = np.equal(LEVELS, series)
            state["kinds"][slot] = kind
            bars = slice(window - lag - span, window - lag)
            state["shares"][bars, slot] = (kind == MEAN) / span
            state["masks"][:, slot] = OUTSIDE
            state["masks"][bars, slot] = 0

        for slot, rule in enumerate(rules):
            state["mirror_weights"][slot] = rule.mirror_weight
            for gate, (measure, threshold, slope, is_signed) in enumerate(rule.conditions):
                for side, operands in enumerate((measure, chart.mirrored(measure))):
                    state["operands"][:, side, gate, slot] = list(map(summaries.index, operands))
                state["thresholds"][gate, slot] = threshold
                state["slopes"][gate, slot] = slope
                state["offsets"][gate, slot] = 0 if is_signed else 0.5
        self.load_state_dict(state)

    def read_with(self, chart: Chart) -> None:
        """Keep the rules, for features that are standardised as `chart` knows them."""
        self.set([self.rule(slot) for slot in range(MAX_RULES)], chart)

    def rule(self, slot: int) -> Rule:
        """One of those that `set` was given."""
        state = {name: value.numpy() for name, value in self.state_dict().items()}
        summaries = [Summary(*fields) for fields in state["summaries"].tolist()]
        conditions = tuple(
            Condition(
                Measure(*(summaries[at] for at in state["operands"][:, 0, gate, slot])),
                float(state["thresholds"][gate, slot]),
                float(state["slopes"][gate, slot]),
                is_signed=offset == 0,
            )
            for gate, offset in enumerate(state["offsets"][:, slot].tolist())
            if offset < 1
        )
        return Rule(conditions, float(state["mirror_weights"][slot]))


def _levels(weekday: rc.Tensor, close: rc.Tensor, high: rc.Tensor, low: rc.Tensor) -> rc.Tensor:
    """[batch, LEVELS], for each window's last bar. The arguments are [batch, window, 1]."""
    next_weekday = rc.cat([weekday[:, 1:], weekday[:, -1:]], 1)
    ends_day = (next_weekday - weekday).abs().clamp(max=1)
    days_ago = ends_day.sum(1, keepdim=True) - ends_day.cumsum(1) + ends_day
    today = OUTSIDE * days_ago
    yesterday = OUTSIDE * (days_ago - 1).abs()
    last_of_yesterday = yesterday + OUTSIDE * (1 - ends_day)
    masked = [high + today, today - low, high + yesterday, yesterday - low]
    extremes = rc.cat([*masked, close + last_of_yesterday], 2).amax(1)
    top, bottom, last_top, last_bottom, last_close = extremes.chunk(5, dim=1)
    pivot = (last_top - last_bottom + last_close) / 3
    return rc.cat([top, -bottom, last_top, -last_bottom, last_close, pivot], 1)
