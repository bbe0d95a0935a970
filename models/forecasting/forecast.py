"""What `Forecaster.forecast` returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from . import bands
from .bands import Band, Summary
from .history import CLOSE, COLUMNS, HIGH, LOW, OPEN, Floats, History, Windows
from .settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .chart import Fan

LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
CHART_BARS = 160


class Forecast:
    """Sampled futures of one series.

    The first call that needs calibrated bands forecasts up to ten earlier windows of the history.

    Args:
        paths: The model's own, [paths, horizon, 6]: open, high, low, close, volume and amount.
        times: The future times.
        history: The bars before them.
        predict: The model, for earlier windows.
        settings: Those of the forecast.
        seed: Likewise.
        calibrate: Whether to fit the bands to earlier errors.
    """

    def __init__(
        self,
        paths: Floats,
        times: pd.DatetimeIndex,
        history: History,
        predict: Callable[[Windows], Floats],
        settings: Settings,
        seed: int,
        calibrate: bool,
    ) -> None:
        self.paths = paths
        self.times = times
        self.lookback = min(settings.lookback, len(history))
        self._settings = settings
        self.seed = seed
        self._history = history
        self._predict = predict
        self._calibrate = calibrate

    def __repr__(self) -> str:
        paths, horizon, _ = self.paths.shape
        return f"<Forecast: {paths} paths of {horizon} bars after {self._history.index[-1]}>"

    @property
    def last_close(self) -> float:
        return float(self._history.values[CLOSE, -1])

    @property
    def calibrated(self) -> bool:
        return bool(self._origins)

    @property
    def bands(self) -> str:
        """Where quantiles and probabilities come from, in words."""
        if self.calibrated:
            return f"calibrated on {len(self._origins)} earlier windows"
        if not self._calibrate:
            return "the model's raw bands: calibration is off"
        needed = self._settings.lookback + bands.MIN_WINDOWS * bands.spacing(len(self.times))
        return (
            f"the model's raw bands: calibration needs {needed} bars, "
            f"and there are {len(self._history)}"
        )

    def quantiles(
        self, levels: float | Sequence[float] = LEVELS, column: str = "close"
    ) -> pd.DataFrame:
        """A row for each future time and a column for each level. `.attrs` repeats `bands`.

        Args:
            levels: Between 0 and 1.
            column: One of the six.
        """
        wanted = np.atleast_1d(np.asarray(levels, float))
        if not np.all((wanted > 0) & (wanted < 1)):
            raise ValueError(f"quantile levels lie between 0 and 1, as 0.9 does; got {levels}")
        if column not in COLUMNS:
            raise ValueError(f"column must be one of {', '.join(COLUMNS)}, not {column!r}")
        which = COLUMNS.index(column)
        if self.calibrated:
            values = self._band(which).quantiles(wanted)
            if which in (HIGH, LOW):  # each column is calibrated by itself, so tails could cross
                bodies = [self._band(body).quantiles(wanted) for body in (OPEN, CLOSE)]
                values = (np.max if which == HIGH else np.min)([values, *bodies], axis=0)
        else:
            values = np.quantile(self.paths[..., which], wanted, axis=0).T
        if min(self.paths[..., which].min(), self._history.values[which].min()) >= 0:
            values = values.clip(min=0)
        table = pd.DataFrame(values, index=self.times, columns=wanted)
        table.attrs["bands"] = self.bands
        return table

    def probability_up(self) -> pd.Series[float]:
        """For each future time, the probability of a close above the last known one."""
        if self.calibrated:
            values = self._band(CLOSE).probability_above(self.last_close)
        else:
            values = np.mean(self.paths[..., CLOSE] > self.last_close, 0)
        series = pd.Series(values, index=self.times, name="probability_up")
        series.attrs["bands"] = self.bands
        return series

    def summary(self) -> pd.DataFrame:
        """Quantiles of the close (`q05` to `q95`), `probability_up`, and the kind of `bands`."""
        table = self.quantiles().set_axis([f"q{round(level * 100):02}" for level in LEVELS], axis=1)
        table["probability_up"] = self.probability_up().to_numpy()
        table["bands"] = "calibrated" if self.calibrated else "raw"
        return table.rename_axis("time")

    def to_frame(self) -> pd.DataFrame:
        """Every candle of every path, indexed by path and time."""
        index = pd.MultiIndex.from_product(
            [range(len(self.paths)), self.times], names=["path", "time"]
        )
        return pd.DataFrame(
            self.paths.reshape(-1, len(COLUMNS)), index=index, columns=list(COLUMNS)
        )

    def recent(self, count: int) -> pd.DataFrame:
        """The last `count` bars before the forecast, of those that it keeps."""
        return pd.DataFrame(
            self._history.values[:, -count:].T, self._history.index[-count:], list(COLUMNS)
        )

    def plot(self, path: str | PathLike[str] | None = None, title: str = "") -> Figure:
        """Recent candles and a fan of bands.

        Args:
            path: Where to save the chart. Without one, it is left open for `pyplot.show()`.
            title: Shown above it.
        """
        from .chart import draw

        return draw({title: self.fan()}, path)

    def fan(self) -> Fan:
        """What the chart shows of this forecast."""
        from .chart import Fan

        return Fan(
            recent=self.recent(int(np.clip(3 * len(self.times), 48, CHART_BARS))),
            quantiles=self.quantiles(),
            closes=self.paths[..., CLOSE],
            caption=f"{len(self.paths)} paths; {self.bands}",
        )

    @cached_property
    def _origins(self) -> range:
        if not self._calibrate:
            return range(0)
        return bands.earlier_origins(
            len(self._history), self.lookback, bands.spacing(len(self.times))
        )

    @cached_property
    def earlier_paths(self) -> Floats:
        """[windows, paths, horizon, 6]: the earlier forecasts that calibrate the bands."""
        windows = Windows.at(self._history, self._origins, self.lookback, len(self.times))
        return self._predict(windows)

    def _band(self, column: int) -> Band:
        values = self._history.values[column]
        pasts = np.stack([values[origin - self.lookback : origin] for origin in self._origins])
        outcomes = np.stack([values[origin : origin + len(self.times)] for origin in self._origins])
        errors = Summary.of(self.earlier_paths[..., column], pasts).errors(outcomes)
        return Band.of(Summary.of(self.paths[..., column], values[-self.lookback :]), errors)
