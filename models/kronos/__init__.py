"""Kronos, the foundation model for candles: forecasting, evaluation and fine-tuning."""

from .evaluation import Evaluation, WalkForward, evaluate
from .finetuning import Finetuning, finetune
from .forecast import Forecast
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
