"""Forecasts, bands, baselines, scores and evaluation, for any `Forecaster`."""

from .evaluation import Evaluation, WalkForward, evaluate
from .forecast import Forecast
from .forecaster import Forecaster

__all__ = ["Evaluation", "Forecast", "Forecaster", "WalkForward", "evaluate"]
