"""Normalised bars in, sampled paths out: checks, the memory they take, and the kept decoders."""

import threading
from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc

from .caching import Plan, Planner
from .decoding import CachedDecoder
from .model import Kronos
from .plain_decoding import PlainDecoder
from .request import Progress, Request
from .tokenizer import KronosTokenizer

KEPT_SIZES = 3


class Generator:
    """Samples paths exactly as upstream's generation defines them.

    Args:
        tokenizer: Turns bars into tokens and back.
        model: The predictor.
        max_context: The most tokens that the predictor sees.
    """

    def __init__(self, tokenizer: KronosTokenizer, model: Kronos, max_context: int) -> None:
        self.tokenizer = tokenizer
        self.model = model
        self.max_context = max_context
        self._planner = Planner(max_context)
        self._decoders: OrderedDict[tuple[Request, Plan, rc.Device], CachedDecoder] = OrderedDict()
        self._lock = threading.Lock()

    def bytes_per_series(self, lookback: int, horizon: int, paths: int) -> int:
        """An upper bound on the device memory that each series of a batch takes."""
        model = self.model
        history = min(lookback, self.max_context)
        cached_steps = min(horizon - 1, self.max_context - history)

        def working(network: Kronos | KronosTokenizer, rows: int) -> int:
            return rows * (12 * network.d_model + 3 * int(network.config["ff_dim"]))

        floats = working(self.tokenizer, lookback)
        floats += working(model, history + 2 * paths)
        floats += horizon * model.d_model  # the time embeddings
        floats += 4 * paths * 2 ** max(model.s1_bits, model.s2_bits)  # logits and their noise
        floats += working(self.tokenizer, history + paths * horizon)
        if cached_steps:  # the KV caches
            floats += (model.n_layers + 1) * 2 * model.d_model * (history + paths * cached_steps)
        if cached_steps < horizon - 1:  # sliding windows, of growing size
            floats += 2 * working(model, self.max_context + paths * horizon)
        return int(4 * floats)

    def generate(
        self,
        bars: NDArray[np.floating],
        stamps: NDArray[np.int32],
        seeds: NDArray[np.uint64],
        *,
        paths: int,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        progress: Progress | None = None,
    ) -> NDArray[np.float32]:
        """Normalised paths [series, paths, horizon, 6].

        Args:
            bars: Normalised, [series, lookback, 6].
            stamps: The time fields of past and future bars, [series, lookback + horizon, 5].
            seeds: One for each series.
            paths: How many to sample for each series.
            temperature, top_k, top_p: As in `F.sample`.
            progress: Called with the steps done and the horizon.
        """
        series, lookback, _ = bars.shape
        horizon = stamps.shape[1] - lookback
        request = Request(series, lookback, horizon, paths, temperature, top_k, top_p)
        if lookback < 1 or not 1 <= horizon <= self.max_context:
            raise ValueError(
                f"expected some history and a horizon of 1 to {self.max_context} bars, "
                f"got {request}"
            )
        device = self.model.device
        with self._lock, rc.no_grad():
            decoder = self._decoder(request)
            had_stalled = device.has_stalled
            try:
                return decoder.generate(bars, stamps, seeds, progress)
            except rc.DeviceError:
                if had_stalled or not device.has_stalled:
                    raise
            # Its persistent kernel stalled. The step is now recorded anew, as plain launches.
            return decoder.generate(bars, stamps, seeds, progress)

    def _decoder(self, request: Request) -> CachedDecoder | PlainDecoder:
        plan = self._planner.plan(self.tokenizer, self.model)
        if plan.caches is None:
            return PlainDecoder(self.tokenizer, self.model, self.max_context, request)
        key = request, plan, self.model.device
        if key not in self._decoders:
            if len(self._decoders) == KEPT_SIZES:
                _, oldest = self._decoders.popitem(last=False)
                vars(oldest).clear()  # frees its memory now, despite its cycles
            decoder = CachedDecoder(self.tokenizer, self.model, self.max_context, request, plan)
            self._decoders[key] = decoder
        self._decoders.move_to_end(key)
        return self._decoders[key]
