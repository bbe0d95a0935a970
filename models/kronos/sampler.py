"""Windows in, sampled paths out: seeds, batches that fit the device, and the way back to prices."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc

from ..forecasting.forecaster import Progress, part_of
from ..forecasting.history import CLOSE, Floats, Windows
from ..forecasting.inputs import check_count
from ..forecasting.predictions import keep_positive
from ..forecasting.settings import Settings
from .generation import Generator
from .windows import Scaling, join_to_history, repair_candles, time_stamps

# The generator keeps the buffers of a few batch sizes, so one batch may take only a share of the
# device's memory.
DEVICE_SHARE = 8
CPU_BATCH_BYTES = 256 << 20  # larger batches are no faster on a CPU


def window_seeds(seed: int, windows: Floats, stamps: NDArray[np.int32]) -> NDArray[np.uint64]:
    """A seed for each window, made from its ups and downs and its last time.

    So series draw independent numbers, which depend neither on their place in a batch nor on the
    unit of price.
    """
    check_count("seed", seed, least=0)
    rises = np.packbits(windows[:, CLOSE, 1:] > windows[:, CLOSE, :-1], axis=1)
    last_times = stamps[:, windows.shape[-1] - 1].astype(np.uint8)
    prefix = f"{seed}:".encode()
    rows = np.concatenate([rises, last_times], axis=1)
    digests = [hashlib.blake2b(prefix + row.tobytes(), digest_size=8).digest() for row in rows]
    return np.frombuffer(b"".join(digests), "<u8").copy()


@dataclass(frozen=True)
class Sampler:
    """A generator with the settings of one call.

    Args:
        generator: Samples normalised paths on the device.
        clip: The largest z-score that the tokenizer reads.
        settings: The horizon, and how to sample.
    """

    generator: Generator
    clip: float
    settings: Settings

    def batch_size(self, lookback: int) -> int:
        """How many series the device takes at once."""
        device = self.generator.model.device
        paths = self.settings.paths
        each = self.generator.bytes_per_series(lookback, self.settings.horizon, paths)
        if each > device.memory // 2:
            raise ValueError(
                f"{paths:,} paths after {lookback:,} bars need {each / 2**30:.1f} GB, over half of "
                f"the device's {device.memory / 2**30:.1f} GB; "
                "ask for fewer paths or a shorter lookback"
            )
        budget = device.memory // DEVICE_SHARE
        if device.is_cpu:
            budget = min(budget, CPU_BATCH_BYTES)
        return max(1, budget // each)

    def generate(
        self,
        windows: Floats,
        scaling: Scaling,
        stamps: NDArray[np.int32],
        seeds: NDArray[np.uint64],
        progress: Progress | None = None,
    ) -> Floats:
        """The model's raw candles, [series, paths, horizon, 6].

        Args:
            windows: [series, 6, lookback].
            scaling: The windows' statistics.
            stamps: [series, lookback + horizon, 5].
            seeds: One for each series.
            progress: Counts steps, summed over the series.
        """
        settings = self.settings
        series, _, lookback = windows.shape
        batches = rc.ceil_div(series, self.batch_size(lookback))
        size = rc.ceil_div(series, batches)
        bars = scaling.normalise(windows, self.clip)
        parts = []
        for first in range(0, series, size):
            batch = slice(first, min(first + size, series))
            done = first * settings.horizon
            report = part_of(progress, done, series * settings.horizon, each=batch.stop - first)
            parts.append(
                self.generator.generate(
                    bars[batch],
                    stamps[batch],
                    seeds[batch],
                    paths=settings.paths,
                    temperature=settings.temperature,
                    top_k=settings.top_k,
                    top_p=settings.top_p,
                    progress=report,
                )
            )
        paths = scaling.restore(np.concatenate(parts))
        if not np.isfinite(paths).all():
            raise FloatingPointError(
                "the forecast is not finite: the bars or the model's weights overflow"
            )
        return paths

    def candles(self, windows: Windows, seed: int, progress: Progress | None = None) -> Floats:
        """Valid candles [series, paths, horizon, 6] that continue the windows, in any unit."""
        stamps = time_stamps(windows.clock)
        seeds = window_seeds(seed, windows.values, stamps)
        scaling = Scaling.unit_free(windows.values).reaching(windows.values, self.clip)
        paths = self.generate(windows.values, scaling, stamps, seeds, progress)
        join_to_history(paths, windows, scaling)
        keep_positive(paths, windows)
        repair_candles(paths)
        return paths
