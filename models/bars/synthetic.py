"""Invented bars with a known edge, or with none."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def synthetic_bars(
    count: int,
    seed: int = 0,
    lags: Mapping[int, float] | None = None,
    *,
    noise: float = 100.0,
    spread: float = 10.0,
    price: float = 1.10,
    digits: int = 5,
    start: str = "2020-01-06",
) -> pd.DataFrame:
    """Hourly bars, Monday to Friday, that start at `price` and lie on a grid of `digits` decimals.

    A bar's return, `close - open`, is `r[t] = Σ weight × r[t - k] + noise`. Each bar opens at the
    previous close. Wicks and volumes are random and say nothing about later bars.

    Args:
        count: The number of bars. A longer series with the same seed starts with the same bars.
        seed: Fixes the random numbers.
        lags: `{k: weight}` of the formula. Without it the series is a random walk.
        noise: The standard deviation of the normal noise, in points, the grid's steps.
        spread: The value of the spread column, in points.
        price: The first open.
        digits: The decimals of a price.
        start: The first bar's date.
    """
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}")
    return_rng, wick_rng, volume_rng = np.random.default_rng(seed).spawn(3)
    returns = _returns(return_rng.normal(0, noise, count), lags or {})
    close = round(price * 10**digits) + np.cumsum(returns)
    open_ = close - returns
    wicks = np.rint(np.abs(wick_rng.normal(0, noise / 2, (count, 2))))
    points = {
        "open": open_,
        "high": np.maximum(open_, close) + wicks[:, 0],
        "low": np.minimum(open_, close) - wicks[:, 1],
        "close": close,
    }
    columns = {name: values / 10**digits for name, values in points.items()}
    columns["volume"] = np.ceil(volume_rng.lognormal(7.5, 0.5, count))
    columns["spread"] = np.full(count, float(spread))
    return pd.DataFrame(columns, index=_weekday_hours(start, count))


def _returns(shocks: NDArray[np.float64], lags: Mapping[int, float]) -> NDArray[np.float64]:
    """Returns in whole points, built on rounded ones, so the rule holds for prices as written."""
    if not lags:
        return np.rint(shocks)
    if min(lags) < 1:
        raise ValueError(f"lags count bars back from 1, not {min(lags)}")
    returns = [0] * max(lags)
    for shock in shocks.tolist():
        value = shock + sum(weight * returns[-lag] for lag, weight in lags.items())
        if abs(value) > 2**50:
            raise ValueError(
                f"returns grow without bound under lags={dict(lags)}; use smaller weights"
            )
        returns.append(round(value))
    return np.array(returns[max(lags) :], dtype=np.float64)


def _weekday_hours(start: str, count: int) -> pd.DatetimeIndex:
    days, hours = np.divmod(np.arange(count), 24)
    dates = np.busday_offset(np.datetime64(start, "D"), days, roll="forward")
    return pd.DatetimeIndex((dates + hours.astype("m8[h]")).astype("M8[us]"), name="time")
