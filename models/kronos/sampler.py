"""Windows in, sampled paths out: seeds, batches that fit the device, and the way back to prices."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc

from .generation import Generator
from .windows import CLOSE, Clock, Floats, History, Scaling, repair_candles, time_stamps

Progress = Callable[[int, int], None]

# The generator keeps the buffers of a few batch sizes, so one batch may take only a share of the device's memory.
DEVICE_SHARE = 8
CPU_BATCH_BYTES = 256 << 20  # larger batches are no faster on a CPU


def check_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int | Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def part_of(progress: Progress | None, before: int, total: int, each: int = 1) -> Progress | None:
    """The progress of a part of the work, which starts at `before` of `total`, and whose steps count `each` times."""
    return (lambda steps, _: progress(before + each * steps, total)) if progress else None


def fresh_seed() -> int:
    """A seed from the framework's generator, so that `rc.manual_seed` fixes it."""
    return int(rc.randint(0, 2**31 - 1, (1,)).item())


def window_seeds(seed: int, windows: Floats, stamps: NDArray[np.int32]) -> NDArray[np.uint64]:
    """A seed for each window, made from its ups and downs and its last time.

    So series draw independent numbers, which depend neither on their place in a batch nor on the unit of price.
    """
    check_count("seed", seed, least=0)
    rises = np.packbits(windows[:, CLOSE, 1:] > windows[:, CLOSE, :-1], axis=1)
    last_times = stamps[:, windows.shape[-1] - 1].astype(np.uint8)
    prefix = f"{seed}:".encode()
    rows = np.concatenate([rises, last_times], axis=1)
    digests = b"".join(
        hashlib.blake2b(prefix + row.tobytes(), digest_size=8).digest() for row in rows
    )
    return np.frombuffer(digests, "<u8").copy()


@dataclass(frozen=True)
class Sampler:
    """A generator with the settings of one call."""

    generator: Generator
    max_context: int
    clip: float
    horizon: int
    paths: int
    temperature: float
    top_k: int
    top_p: float

    def __post_init__(self) -> None:
        check_count("the horizon", self.horizon)
        check_count("the number of paths", self.paths)
        check_count("top_k", self.top_k, least=0)
        if self.horizon > self.max_context:
            raise ValueError(
                f"a horizon of {self.horizon} bars is past the limit, the context of {self.max_context}"
            )
        if not 0 < self.temperature < np.inf:
            raise ValueError(
                f"the temperature must be above 0, not {self.temperature}; top_k=1 is greedy"
            )
        if not 0 <= self.top_p <= 1:
            raise ValueError(f"top_p must be between 0 and 1, not {self.top_p}")

    def lookback(self, asked: int | None) -> int:
        """By default the longest lookback whose window never slides, but at least half the context."""
        if asked is None:
            return max(self.max_context - self.horizon + 1, self.max_context // 2)
        check_count("the lookback", asked, least=2)
        return asked

    def batch_size(self, lookback: int) -> int:
        """How many series the device takes at once."""
        device = self.generator.model.device
        each = self.generator.bytes_per_series(lookback, self.horizon, self.paths)
        if each > device.memory // 2:
            raise ValueError(
                f"{self.paths:,} paths after {lookback:,} bars need {each / 2**30:.1f} GB, over half of the device's "
                f"{device.memory / 2**30:.1f} GB; ask for fewer paths or a shorter lookback"
            )
        budget = device.memory // DEVICE_SHARE
        return max(1, (min(budget, CPU_BATCH_BYTES) if device.is_cpu else budget) // each)

    def generate(
        self,
        windows: Floats,
        scaling: Scaling,
        stamps: NDArray[np.int32],
        seeds: NDArray[np.uint64],
        progress: Progress | None = None,
    ) -> Floats:
        """The model's raw candles [series, paths, horizon, 6] after `windows` [series, 6, lookback].

        `progress` counts steps, summed over the series.
        """
        series, _, lookback = windows.shape
        batches = -(-series // self.batch_size(lookback))
        size = -(-series // batches)
        bars = scaling.normalise(windows, self.clip)
        parts = []
        for first in range(0, series, size):
            batch = slice(first, min(first + size, series))
            report = part_of(
                progress, first * self.horizon, series * self.horizon, each=batch.stop - first
            )
            parts.append(
                self.generator.generate(
                    bars[batch],
                    stamps[batch],
                    seeds[batch],
                    paths=self.paths,
                    temperature=self.temperature,
                    top_k=self.top_k,
                    top_p=self.top_p,
                    progress=report,
                )
            )
        paths = scaling.restore(np.concatenate(parts))
        if not np.isfinite(paths).all():
            raise FloatingPointError(
                "the forecast is not finite: the bars or the model's weights overflow"
            )
        return paths

    def candles(
        self, windows: Floats, clock: Clock, seed: int, progress: Progress | None = None
    ) -> Floats:
        """Valid candles in any unit of price. `clock` [series, lookback + horizon] holds past and future times."""
        stamps = time_stamps(clock)
        seeds = window_seeds(seed, windows, stamps)
        paths = self.generate(windows, Scaling.unit_free(windows), stamps, seeds, progress)
        repair_candles(paths)
        return paths

    def replay_history(
        self, history: History, origins: Sequence[int], lookback: int, seed: int
    ) -> Floats:
        """The forecasts that would have been made when `history` had only `origin` bars, for each origin."""
        windows = np.stack([history.values[:, origin - lookback : origin] for origin in origins])
        clock = np.stack(
            [history.clock[origin - lookback : origin + self.horizon] for origin in origins]
        )
        return self.candles(windows, clock, seed)
