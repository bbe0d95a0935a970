"""The R-MAT trader: train it, test it on unseen bars, and ask it for the next position."""

from .agent import LagGate
from .backtesting import Backtest, backtest
from .features import bar_features
from .instrument import Instrument
from .settings import Settings
from .signals import Account, Signal, signal
from .trader import Trader
from .training import train
from .walk import WalkForward, WalkResult

__all__ = [
    "Account",
    "Backtest",
    "Instrument",
    "LagGate",
    "Settings",
    "Signal",
    "Trader",
    "WalkForward",
    "WalkResult",
    "backtest",
    "bar_features",
    "signal",
    "train",
]
