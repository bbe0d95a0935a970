"""Chronos-2: a general time-series model that gives quantiles of many steps in one pass."""

from .model import Chronos2
from .predictor import Chronos2Predictor

__all__ = ["Chronos2", "Chronos2Predictor"]
