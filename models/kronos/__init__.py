"""Kronos, the foundation model for candles: forecasting, evaluation and fine-tuning."""

from ..forecasting import Evaluation, Forecast, WalkForward, evaluate
from .finetuning import Finetuning, finetune
from .model import Kronos
from .predictor import KronosPredictor
from .tokenizer import KronosTokenizer

__all__ = [
    "Evaluation",
    "Finetuning",
    "Forecast",
    "Kronos",
    "KronosPredictor",
    "KronosTokenizer",
    "WalkForward",
    "evaluate",
    "finetune",
]
