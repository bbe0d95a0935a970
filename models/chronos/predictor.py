"""`Chronos2Predictor`: Chronos-2 as a `Forecaster`."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

import rmat_cl as rc

from ..forecasting.checkpoints import Source
from ..forecasting.forecaster import Forecaster, Progress
from ..forecasting.history import AMOUNT, CLOSE, HIGH, LOW, OPEN, VOLUME, Floats, Windows
from ..forecasting.predictions import Prediction, keep_positive
from ..forecasting.seasonality import ratio
from ..forecasting.settings import Settings
from .model import PUBLISHED, Chronos2

DEFAULT_LOOKBACK = 512  # three weeks of hourly bars; the work grows in proportion
BATCH_WINDOWS = 16  # between reports of progress
AMOUNT_BARS = 24
MIN_RANGE = 0.05  # of the window's mean range, so that a flat bar has a logarithm
RANGE = 5  # the group's row after open, high, low, close and volume


class Chronos2Predictor(Forecaster):
    """Chronos-2, ready to forecast bars. It gives quantiles, and no paths.

    One group of series holds a bar's open, high, low, close and volume, the logarithm of its range,
    and the closes of any related symbols.

    Args:
        model: The network.
    """

    has_paths = False
    reads_related = True

    def __init__(self, model: Chronos2) -> None:
        self.model = model

    @classmethod
    def from_pretrained(cls, model: Source = PUBLISHED) -> Self:
        """Load `model`, a folder or a hub name."""
        return cls(Chronos2.from_pretrained(model))

    @property
    def trained_until(self) -> datetime | None:
        return None

    def identity(self) -> Iterator[ArrayLike]:
        yield json.dumps(self.model.config, sort_keys=True)
        yield from self.model.state_dict().values()

    def default_lookback(self, horizon: int) -> int:
        if horizon > self.model.max_horizon:
            raise ValueError(
                f"a horizon of {horizon} bars is past the limit of {self.model.max_horizon}"
            )
        return min(DEFAULT_LOOKBACK, self.model.max_context)

    def cost(self, settings: Settings, related: int) -> float:
        steps = min(settings.lookback, self.model.max_context) + settings.horizon
        patches = (RANGE + 1 + related) * (rc.ceil_div(steps, self.model.patch_size) + 1)
        return float(patches * sum(tensor.numel() for tensor in self.model.parameters()))

    def predict_windows(
        self, windows: Windows, settings: Settings, seed: int, progress: Progress | None = None
    ) -> Prediction:
        ranges = windows.values[:, HIGH] - windows.values[:, LOW]
        mean_range = ranges.mean(-1, keepdims=True)
        log_ranges = np.log(np.maximum(ratio(ranges, mean_range), MIN_RANGE))
        rows = [windows.values[:, :AMOUNT], log_ranges[:, None], windows.related]
        groups = np.concatenate(rows, axis=1)
        batches = []
        for first in range(0, len(groups), BATCH_WINDOWS):
            batch = groups[first : first + BATCH_WINDOWS]
            batches.append(self.model.predict_quantiles(batch, settings.horizon))
            if progress:
                progress((first + len(batch)) * settings.horizon, len(groups) * settings.horizon)

        # [windows, levels, horizon, rows]. Sorting mends quantiles that cross.
        quantiles = np.sort(np.concatenate(batches)[:, : RANGE + 1]).swapaxes(1, 3)
        levels = np.array(self.model.quantile_levels)
        median_log_range = quantiles[:, np.abs(levels - 0.5).argmin(), :, RANGE]
        values = _as_candles(quantiles[..., :RANGE], windows)
        return Prediction(values, levels, mean_range * np.exp(median_log_range))


def _as_candles(quantiles: Floats, windows: Windows) -> Floats:
    """The six columns, with high and low around the body at each level."""
    values = np.concatenate([quantiles, np.empty_like(quantiles[..., :1])], axis=-1)
    keep_positive(values, windows)
    values[..., HIGH] = values[..., [OPEN, HIGH, CLOSE]].max(-1)
    values[..., LOW] = values[..., [OPEN, LOW, CLOSE]].min(-1)
    values[..., VOLUME] = np.maximum(values[..., VOLUME], 0)

    # The amount follows the volume, at the recent bars' rate.
    recent = windows.values[..., -AMOUNT_BARS:].sum(-1)
    rate = ratio(recent[:, AMOUNT], recent[:, VOLUME])
    values[..., AMOUNT] = np.sort(values[..., VOLUME] * rate[:, None, None], axis=1)
    return values
