"""Ridge regression of the next bar on the window of features: the linear baseline."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

RIDGE_INPUTS = 2048  # of a wider window, only the latest bars are used
RIDGE_BARS = 50_000
RIDGE_PENALTIES = (0.01, 0.1, 1, 10, 100)  # for each bar fitted


def fit_ridge(
    features: NDArray[np.float32],
    returns: NDArray[np.float32],
    window: int,
    studied: Sequence[range],
    validated: Sequence[range],
) -> NDArray[np.float64]:
    """Weights [lags, features], scaled so that forecasts deviate by half a full position.

    They are fitted on the `studied` bars, and the `validated` ones pick the penalty. Each has a
    range for each market.
    """
    lags = min(window, RIDGE_INPUTS // features.shape[1])
    windows = sliding_window_view(features, (lags, features.shape[1]))[:, 0]
    fitted = np.concatenate([bars[-(RIDGE_BARS // len(studied)) :] for bars in studied])
    gram = np.zeros((windows[0].size,) * 2)
    moment = np.zeros(windows[0].size)
    for first in range(0, len(fitted), 4096):
        bars = fitted[first : first + 4096]
        inputs = windows[bars - lags + 1].reshape(len(bars), -1)
        gram += inputs.T @ inputs / len(fitted)
        moment += returns[bars] @ inputs / len(fitted)

    values, vectors = np.linalg.eigh(gram)
    candidates = [vectors @ (moment @ vectors / (values + penalty)) for penalty in RIDGE_PENALTIES]

    def error(weights: NDArray[np.float64]) -> float:
        by_lag = weights.reshape(lags, -1)
        misses = [ridge_forecast(features, by_lag, bars) - returns[bars] for bars in validated]
        return float(np.mean(np.concatenate(misses) ** 2))

    best: NDArray[np.float64] = min(candidates, key=error)
    return best.reshape(lags, -1) / (2 * float(np.sqrt(best @ gram @ best)) or 1)


def ridge_forecast(
    features: NDArray[np.float32], weights: NDArray[np.float64], bars: range
) -> NDArray[np.float64]:
    """The forecast at the close of each of `bars`."""
    inputs = features[bars.start - len(weights) + 1 : bars.stop].astype(np.float64)
    forecast: NDArray[np.float64] = np.sum(
        [np.correlate(*pair) for pair in zip(inputs.T, weights.T, strict=True)], axis=0
    )
    return forecast
