"""Sampling without a KV cache, for a model with layers that a cache cannot be shown to suit.

Each step calls the model's `forward` on every path's whole window, as upstream does.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import Tensor

from .model import Kronos
from .request import Progress, Request
from .tokenizer import KronosTokenizer

BATCH_TOKENS = 4096


def _in_batches(function: Callable[..., Tensor], *windows: Tensor) -> Tensor:
    """`function` of windows [paths, tokens, ...], a few paths at a time to bound the memory."""
    size = max(1, BATCH_TOKENS // windows[0].shape[1])
    batches = zip(*(x.split(size) for x in windows), strict=True)
    return rc.cat([function(*batch).clone() for batch in batches])


def _for_each_path(x: Tensor, paths: int) -> Tensor:
    """[series, ...] to [series * paths, ...]."""
    return x.unsqueeze(1).expand(-1, paths, *x.shape[1:]).flatten(0, 1)


def decode_each_path(
    tokenizer: KronosTokenizer, history: Tensor, sampled: Tensor, max_context: int
) -> Tensor:
    """Normalised bars [series, paths, horizon, 6], with each path decoded after its history.

    Args:
        tokenizer: Its `decode` is called.
        history: s1 and s2, [2, series, bars].
        sampled: s1 and s2, [2, series, paths, horizon].
        max_context: The most tokens that the decoder sees.
    """
    _, series, paths, horizon = sampled.shape
    windows = [
        rc.cat([_for_each_path(past, paths), own.flatten(0, 1)], 1)[:, -max_context:]
        for past, own in zip(history, sampled, strict=True)
    ]
    bars = _in_batches(lambda *ids: tokenizer.decode(ids, half=True)[:, -horizon:], *windows)
    return bars.unflatten(0, (series, paths))


class PlainDecoder:
    """Forecasts of one size. It draws the random numbers that `CachedDecoder` does."""

    def __init__(
        self, tokenizer: KronosTokenizer, model: Kronos, max_context: int, request: Request
    ) -> None:
        self.tokenizer = tokenizer
        self.model = model
        self.max_context = max_context
        self.request = request

    def generate(
        self,
        bars: NDArray[np.floating],
        stamps: NDArray[np.int32],
        seeds: NDArray[np.uint64],
        progress: Progress | None,
    ) -> NDArray[np.float32]:
        """As `Generator.generate`."""
        device = self.model.device
        series, lookback, horizon, paths = self.request[:4]
        history = rc.stack(self.tokenizer.encode(rc.tensor(bars, device=device), half=True))
        times = _for_each_path(rc.tensor(stamps, device=device), paths)
        keys = rc.tensor(seeds.view(np.int64), device=device)
        tokens = rc.zeros(2, series, paths, lookback + horizon, dtype=rc.int32, device=device)
        tokens[..., :lookback] = history.unsqueeze(2)
        for done in range(horizon):
            end = lookback + done
            window = slice(max(0, end - self.max_context), end)
            s1, s2 = tokens[..., window].flatten(1, 2)
            # The first pass is for s1's logits, and the second for s2's given the s1 just drawn.
            for half in range(2):
                next_s1 = tokens[0, :, :, end].reshape(-1, 1)
                logits = self._logits(half, s1, s2, times[:, window], next_s1)
                drawn = self.request.draw(logits.reshape(series, paths, -1), keys, half, done)
                tokens[half, :, :, end] = drawn
            device.synchronize()  # so that Ctrl-C is heard
            if progress:
                progress(done + 1, horizon)
        sampled = tokens[..., lookback:]
        return decode_each_path(self.tokenizer, history, sampled, self.max_context).numpy()

    def _logits(self, half: int, *inputs: Tensor) -> Tensor:
        return _in_batches(lambda *batch: self.model(*batch)[half], *inputs)
