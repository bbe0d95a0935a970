"""The R-MAT trader: train it, test it on unseen bars, and ask it for the next position."""

from .deployment.metatrader.comparison import Comparison, compare
from .deployment.metatrader.exporting import Export, export
from .deployment.portfolio import PortfolioSignal, signal_portfolio
from .deployment.signals import Signal, signal
from .evaluation.backtesting import Backtest, backtest
from .evaluation.portfolio import Portfolio, backtest_portfolio
from .evaluation.positions import backtest_positions
from .evaluation.walk_forward import WalkForward, WalkResult
from .learning.agent import LagGate
from .learning.features import bar_features
from .learning.judging import judge
from .learning.relative_features import relative_features
from .learning.training import train
from .market.account import Account
from .market.broker import read_terms
from .market.instrument import Instrument
from .settings import Settings
from .trader import Trader

__all__ = [
    "Account",
    "Backtest",
    "Comparison",
    "Export",
    "Instrument",
    "LagGate",
    "Portfolio",
    "PortfolioSignal",
    "Settings",
    "Signal",
    "Trader",
    "WalkForward",
    "WalkResult",
    "backtest",
    "backtest_portfolio",
    "backtest_positions",
    "bar_features",
    "compare",
    "export",
    "judge",
    "read_terms",
    "relative_features",
    "signal",
    "signal_portfolio",
    "train",
]
