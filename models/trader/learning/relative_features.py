"""The default features. None has a unit, so they mean the same at any price and volatility."""

from typing import Any

import numpy as np
import pandas as pd
import talib
from pandas.api.typing import Rolling

from ..market.inference import DEVIATION_PER_MEAN_CHANGE
from ..market.pauses import wall_clock
from ..market.quotes import MOVE_BARS
from ..settings import Settings
from .features import Features, bar_columns, bar_features


def relative_features(bars: pd.DataFrame) -> pd.DataFrame:
    """The bar's shape, the article's indicators, trends and the clock. NaN while warming up.

    Distances are in typical moves: 1.25 × the mean absolute change of the close over the 100 bars
    before. docs/trader.md lists the formulas.

    Args:
        bars: With the columns open, high, low, close and volume, indexed by time.
    """
    times = wall_clock(bars)
    day = (times.hour.to_numpy() + times.minute.to_numpy() / 60) / 24
    with_clock = bars.assign(day=day, weekday=times.day_of_week.to_numpy())
    return pd.DataFrame(relative_columns(with_clock, talib), index=bars.index)


def relative_columns(bars: Any, indicators: Any) -> dict[str, Any]:
    """The formulas of `relative_features`. An export runs them on a graph's columns.

    Args:
        bars: Gives a column for each name, with the share of the `day` and the `weekday`.
        indicators: TA-Lib, or what stands for it.
    """
    open_, high, low, close, volume = (
        bars[name] for name in ("open", "high", "low", "close", "volume")
    )
    article = bar_columns(bars, indicators)
    typical = DEVIATION_PER_MEAN_CHANGE * _last(close.diff().abs(), MOVE_BARS).mean().shift()
    middle = (_last(close, 100).max() + _last(close, 100).min()) / 2
    distances = {
        "move": close - open_,
        "body": (close - open_).abs(),
        "upper wick": high - np.maximum(open_, close),
        "lower wick": np.minimum(open_, close) - low,
        "range": high - low,
        "gap": open_ - close.shift(),
        "atr": article["atr"],
        "macd": article["macd"],
        "macd signal": article["macd signal"],
        **{
            f"change {count}": close - close.shift(count, fill_value=close.iloc[0])
            for count in (5, 24, 60, 120)
        },
        **{f"above mean {count}": close - _last(close, count).mean() for count in (50, 200)},
        "below top 20": _last(close, 20).max() - close,
        "above bottom 20": close - _last(close, 20).min(),
        "above middle 100": close - middle,
    }
    day = bars["day"]
    return {name: _ratio(values, typical) for name, values in distances.items()} | {
        "volume": np.log(0.1 + _ratio(volume, _last(volume, MOVE_BARS).mean())),
        "rsi": article["rsi"],
        "cci": article["cci"],
        "day sine": np.sin(2 * np.pi * day),
        "day cosine": np.cos(2 * np.pi * day),
        "week": bars["weekday"] + day,
    }


def built_in_features(settings: Settings) -> Features:
    """Those that `settings.model` names."""
    return relative_features if settings.model == "gated" else bar_features


def _last(values: pd.Series, count: int) -> "Rolling[pd.Series]":
    """Windows of `count` bars, or of as many as there are."""
    return values.rolling(count, min_periods=1)


def _ratio(values: pd.Series, unit: pd.Series) -> pd.Series:
    """0 where the unit is, as in a dead market or a file without volumes."""
    return values / unit.replace(0, np.inf)
