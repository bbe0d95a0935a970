"""What `Forecaster.forecast` returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .bands import Bands
from .baselines import SeasonalWalk
from .history import CLOSE, COLUMNS, HIGH, LOW, VOLUME, Floats, History, wall_clock
from .predictions import Prediction
from .seasonality import size_quantiles
from .simulation import simulate
from .track_record import MIN_WINDOWS, Claims, TrackRecord, Weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .chart import Fan

LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
MIN_CHART_BARS = 48
MAX_CHART_BARS = 160
NO_PATHS = "this model gives quantiles and no paths"


@dataclass(frozen=True)
class Evidence:
    """The track record that a forecast's bands rest on."""

    windows: int
    stride: int
    get: Callable[[], TrackRecord] | None  # may forecast those windows; a pickle has none
    lack: str = ""  # why there are too few


class Forecast:
    """The coming bars of one series: the model's own forecast, and bands to rely on.

    The bands are those of a seasonal random walk, moved towards the model as far as its record on
    this series supports. The first call that needs them may forecast earlier windows.

    Args:
        prediction: The model's own.
        times: The future times.
        history: The bars before them.
        lookback: How many of those the model read.
        seed: That of the forecast.
        evidence: Finds the model's record. With None, bands are the model's raw ones.
    """

    def __init__(
        self,
        prediction: Prediction,
        times: pd.DatetimeIndex,
        history: History,
        lookback: int,
        seed: int,
        evidence: Callable[[], Evidence] | None,
    ) -> None:
        self.times = times
        self.lookback = lookback
        self.seed = seed
        self.notes = list(history.notes)  # what was adjusted or left out of the bars
        self._prediction = prediction
        self._history = history
        self._find_evidence = evidence

    def __repr__(self) -> str:
        return (
            f"<Forecast: {self.source} of {len(self.times)} bars after {self._history.index[-1]}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the record that the bands need, and not the model that makes it."""
        state = vars(self) | {"_find_evidence": None, "_evidence": None}
        if self._evidence is not None:
            state["_evidence"] = replace(self._evidence, get=None)
            if self.calibrated:
                state["track_record"] = self.track_record
        return state

    @property
    def has_paths(self) -> bool:
        """Whether the model samples paths, and does not just give quantiles."""
        return self._prediction.levels is None

    @property
    def paths(self) -> Floats:
        """The model's own, [paths, horizon, 6]: open, high, low, close, volume and amount."""
        if not self.has_paths:
            raise ValueError(f"{NO_PATHS}; use quantiles, or a Kronos model")
        return self._prediction.values

    @property
    def source(self) -> str:
        """What the model gave, in words."""
        return f"{len(self._prediction.values)} {'paths' if self.has_paths else 'quantiles'}"

    @property
    def last_close(self) -> float:
        return float(self._history.values[CLOSE, -1])

    @property
    def calibrated(self) -> bool:
        """Whether the bands rest on a record of the model."""
        return self._evidence is not None and self._evidence.windows >= MIN_WINDOWS

    @cached_property
    def track_record(self) -> TrackRecord:
        """The earlier windows that calibrated bands rest on."""
        if self._evidence is None or self._evidence.get is None or not self.calibrated:
            raise ValueError(f"the bands rest on no record: they are {self.bands}")
        return self._evidence.get()

    @property
    def weights(self) -> Weights:
        """How far the bands follow the model. Raw bands follow it wholly."""
        if self._evidence is None:
            return Weights(0, np.ones(len(self.times)), 1.0, 1.0)
        return self._bands.weights

    @property
    def bands(self) -> str:
        """Where quantiles and probabilities come from, in words."""
        if self._evidence is None:
            return "the model's raw bands: calibration is off"
        if not self.calibrated:
            return f"a seasonal random walk; the model has no weight, as {self._evidence.lack}"
        return f"a seasonal random walk; {self.weights}"

    def quantiles(
        self, levels: float | Sequence[float] = LEVELS, column: str = "close", raw: bool = False
    ) -> pd.DataFrame:
        """A row for each future time and a column for each level.

        Args:
            levels: Between 0 and 1.
            column: One of the six.
            raw: Give the model's own, whatever its record. Otherwise `.attrs` repeats `bands`.
        """
        wanted = np.atleast_1d(np.asarray(levels, float))
        if not np.all((wanted > 0) & (wanted < 1)):
            raise ValueError(f"quantile levels lie between 0 and 1, as 0.9 does; got {levels}")
        if column not in COLUMNS:
            raise ValueError(f"column must be one of {', '.join(COLUMNS)}, not {column!r}")
        which = COLUMNS.index(column)
        if raw or self._evidence is None:
            values = self._prediction.quantiles(wanted, which)
        elif which >= VOLUME:
            sizes = self._history.values[which, -len(self._walk.shapes) :]
            values = size_quantiles(sizes, self._walk.calendar, wanted)
        else:
            values = self._price_quantiles(wanted, which)
        table = pd.DataFrame(values, index=self.times, columns=wanted)
        if not raw:
            table.attrs["bands"] = self.bands
        return table

    def _price_quantiles(self, levels: Floats, column: int) -> Floats:
        closes = self._bands.quantiles(levels)
        if column == CLOSE:
            return closes
        values: Floats = np.quantile(self._candles[..., column], levels, axis=0).T
        # The close's far tails are exact, and reach beyond the simulated candles.
        if column == HIGH:
            return np.maximum(values, closes)
        return np.minimum(values, closes) if column == LOW else values

    def probability_up(self) -> pd.Series[float]:
        """For each future time, the probability of a close above the last known one."""
        if self._evidence is None:
            values = self._prediction.probability_above(self.last_close)
        else:
            values = self._bands.probability_up()
        return self._series(values, "probability_up")

    def probability_touch(self, price: float) -> pd.Series[float]:
        """For each future time, the probability that some bar up to it has reached `price`.

        Args:
            price: As the bars quote it. Highs reach one above the last close, and lows one below.
        """
        if not math.isfinite(price):
            raise ValueError(f"the price to touch must be a finite number, not {price}")
        if self._evidence is None and not self.has_paths:
            raise ValueError(f"{NO_PATHS}, so a touch needs the default bands, not raw ones")
        candles = self.paths if self._evidence is None else self._candles
        if price > self.last_close:
            reached = candles[..., HIGH] >= price
        else:
            reached = (candles[..., LOW] <= price) | (price == self.last_close)
        return self._series(np.maximum.accumulate(reached, 1).mean(0), "probability_touch")

    def range(self) -> pd.Series[float]:
        """Each coming bar's median high less low, in price."""
        values = self._prediction.ranges if self._evidence is None else self._bands.range
        return self._series(values, "range")

    def volatility(self) -> pd.Series[float]:
        """The root mean square of each coming bar's move from close to close, in price.

        Raw bands take it from the paths, and have NaN where the model gives none.
        """
        if self._evidence is not None:
            values = self._bands.volatility
        elif self.has_paths:
            moves = np.diff(self.paths[..., CLOSE], prepend=self.last_close)
            values = np.sqrt(np.mean(moves**2, 0))
        else:
            values = np.full(len(self.times), np.nan)
        return self._series(values, "volatility")

    def summary(self) -> pd.DataFrame:
        """A row for each future time, as `rmat-cl forecast --out` writes it.

        The columns are the close's quantiles `q05` to `q95`, `probability_up`, the kind of `bands`,
        `model_median`, the `model_weight` of that median, `range` and `volatility`.
        """
        names = [f"q{round(level * 100):02}" for level in LEVELS]
        table = self.quantiles().set_axis(names, axis=1)
        table["probability_up"] = self.probability_up().to_numpy()
        table["bands"] = "calibrated" if self.calibrated else "baseline"
        if self._evidence is None:
            table["bands"] = "raw"
        table["model_median"] = self._prediction.quantiles([0.5])[:, 0]
        table["model_weight"] = self.weights.move
        table["range"] = self.range().to_numpy()
        table["volatility"] = self.volatility().to_numpy()
        return table.rename_axis("time")

    def to_frame(self) -> pd.DataFrame:
        """Every candle of every path, indexed by path and time."""
        numbers = np.arange(len(self.paths))
        index = pd.MultiIndex.from_product([numbers, self.times], names=["path", "time"])
        return pd.DataFrame(self.paths.reshape(-1, len(COLUMNS)), index, list(COLUMNS))

    def recent(self, count: int) -> pd.DataFrame:
        """The last `count` bars before the forecast, of those that it keeps."""
        values = self._history.values[:, -count:].T
        return pd.DataFrame(values, self._history.index[-count:], list(COLUMNS))

    def plot(self, path: str | PathLike[str] | None = None, title: str = "") -> Figure:
        """Recent candles, a fan of bands, and the model's own median and paths.

        Args:
            path: Where to save the chart. Without one, it is left open for `pyplot.show()`.
            title: Shown above it.
        """
        from .chart import draw_fans

        return draw_fans({title: self.fan()}, path)

    def fan(self) -> Fan:
        """What the chart shows of this forecast."""
        from .chart import Fan

        return Fan(
            recent=self.recent(int(np.clip(3 * len(self.times), MIN_CHART_BARS, MAX_CHART_BARS))),
            quantiles=self.quantiles(),
            model_median=self._prediction.quantiles([0.5])[:, 0],
            model_closes=self.paths[..., CLOSE] if self.has_paths else None,
            caption=f"Bands: {self.bands}",
        )

    def _series(self, values: Floats, name: str) -> pd.Series[float]:
        series = pd.Series(values, index=self.times, name=name)
        series.attrs["bands"] = self.bands
        return series

    @cached_property
    def _evidence(self) -> Evidence | None:
        return self._find_evidence() if self._find_evidence else None

    @cached_property
    def _walk(self) -> SeasonalWalk:
        return SeasonalWalk.at(self._history, len(self._history), wall_clock(self.times))

    @cached_property
    def _bands(self) -> Bands:
        if self._evidence is None or not self.calibrated:
            return Bands.of_walk(self._walk)
        claims = Claims.of(self._prediction, self._walk)
        return Bands.of(self._walk, claims, self.track_record, self._evidence.stride)

    @cached_property
    def _candles(self) -> Floats:
        return simulate(self._bands, self._walk)
