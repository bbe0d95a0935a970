"""What the encoder sees of each bar."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import talib
from numpy.typing import NDArray

Features = Callable[[pd.DataFrame], pd.DataFrame]

WARM_UP = 400  # bars after which RSI and MACD have forgotten their start, to float32
MAX_FEATURES = 256
CLIP = 6.0  # deviations


def bar_features(bars: pd.DataFrame) -> pd.DataFrame:
    """The article's nine features, NaN until an indicator has enough bars.

    As in MetaTrader, ATR and the MACD signal are simple moving averages.

    Args:
        bars: With the columns open, high, low, close and volume.
    """
    return pd.DataFrame(bar_columns(bars, talib), index=bars.index)


def bar_columns(bars: Any, indicators: Any) -> dict[str, Any]:
    """The formulas of `bar_features`. An export runs them on a graph's columns.

    Args:
        bars: Gives a column for each name.
        indicators: TA-Lib, or what stands for it.
    """
    open_, high, low, close = (bars[name] for name in ("open", "high", "low", "close"))
    macd = indicators.EMA(close, 12) - indicators.EMA(close, 26)
    return {
        "close-open": close - open_,
        "high-open": high - open_,
        "low-open": low - open_,
        "volume": bars["volume"],
        "rsi": indicators.RSI(close, 14),
        "cci": indicators.CCI(high, low, close, 14),
        "atr": indicators.SMA(indicators.TRANGE(high, low, close), 14),
        "macd": macd,
        "macd signal": indicators.SMA(macd, 9),
    }


def compute(features: Features, bars: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The features of `bars`, and the number of leading rows that are still warming up."""
    table = pd.DataFrame(features(bars.copy())).astype(np.float64).rename(columns=str)
    if len(table) != len(bars) or not 1 <= table.shape[1] <= MAX_FEATURES:
        raise ValueError(
            f"features must have {len(bars)} rows, one a bar, "
            f"and 1 to {MAX_FEATURES} columns, not {table.shape}"
        )
    finite = np.isfinite(table.to_numpy())
    complete = finite.all(axis=1)
    warming_up = int(complete.argmax()) if complete.any() else len(bars)
    if not complete[warming_up:].all():
        row, column = np.argwhere(~finite[warming_up:])[0]
        time = bars.index[warming_up + row]
        cause = f"feature {table.columns[column]!r} is not a number at {time}"
        if not finite[warming_up + row :, column].any():
            cause += ", nor later; one that reads later bars, as shift(-1) does, ends like that"
        raise ValueError(cause)
    return table, warming_up


@dataclass(frozen=True)
class Scaler:
    """Standardises features with the statistics of the bars that were studied."""

    names: list[str]
    mean: list[float]
    deviation: list[float]

    @classmethod
    def fit(cls, table: pd.DataFrame) -> Self:
        values = table.to_numpy()
        varies = values.max(axis=0) > values.min(axis=0)
        return cls(
            list(table.columns),
            values.mean(axis=0).tolist(),
            (values.std(axis=0) * varies).tolist(),
        )

    @property
    def divisors(self) -> NDArray[np.float64]:
        """A feature that never varied in training taught nothing, so it stays at zero."""
        return np.where(np.array(self.deviation) > 0, self.deviation, np.inf)

    def __call__(self, table: pd.DataFrame) -> NDArray[np.float32]:
        if list(table.columns) != self.names:
            raise ValueError(
                f"the run was trained on the features {self.names}, not {list(table.columns)}"
            )
        scaled = np.nan_to_num((table.to_numpy() - self.mean) / self.divisors)
        return np.ascontiguousarray(scaled.clip(-CLIP, CLIP), dtype=np.float32)
