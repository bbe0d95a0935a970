"""Forecasts, bands, baselines, scores and evaluation, for any `Forecaster`."""

from .evaluation import WalkForward, compare, evaluate
from .forecast import Forecast
from .forecaster import Forecaster
from .results import Comparison, Evaluation

__all__ = [
    "Comparison",
    "Evaluation",
    "Forecast",
    "Forecaster",
    "WalkForward",
    "compare",
    "evaluate",
]
