"""Sampling on the device: a prefill, KV-cached steps while the context lasts, then sliding windows.

All paths of a series continue one history, so a window is laid out as a fork: that history, then
each path's own tokens. The history is then computed once per series, in sliding windows and in the
tokenizer's decoder too.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import Tensor, nn
from rmat_cl.nn import functional as F

from .caching import Plan
from .model import CROSS_HEADS, Kronos, TokenEmbedding
from .plain_decoding import decode_each_path
from .request import Progress, Request
from .tokenizer import KronosTokenizer

STEPS_PER_REPORT = 16  # a report waits for the device; a persistent kernel does these at once
CPU_ROWS_PER_REPORT = 128  # paths times steps: about a tenth of a second
GPU_GROUP = 256  # that of the step's other kernels, so that all can be one persistent kernel


class CachedDecoder:
    """The device state of forecasts of one size, and three recordings: prefill, step and finish."""

    def __init__(
        self,
        tokenizer: KronosTokenizer,
        model: Kronos,
        max_context: int,
        request: Request,
        plan: Plan,
    ) -> None:
        self.tokenizer = tokenizer
        self.model = model
        self.max_context = max_context
        self.request = request
        self.forks_decoder = plan.forks_decoder
        self.device = model.device
        series, lookback, horizon, paths = request[:4]
        width = model.d_model
        self.history = min(lookback, max_context)
        self.cached_steps = min(horizon - 1, max_context - self.history)
        self.progress: Progress | None = None

        empty = functools.partial(rc.empty, device=self.device)
        self.seeds = empty(series, dtype=rc.int64)
        self.history_tokens = empty(2, series, self.history, dtype=rc.int32)
        self.tokens = empty(2, series, paths, horizon, dtype=rc.int32)
        self.latest = empty(2, series, paths, dtype=rc.int32)
        self.steps = empty(series * paths, dtype=rc.int32)  # the index of the last token filed
        self.times = empty(series, horizon, width)
        slides = self.cached_steps < horizon - 1
        self.history_inputs = empty(series, self.history, width) if slides else None
        self.inputs = empty(series, paths, horizon, width) if slides else None
        # One for each self-attention, then the dependency layer's.
        layout = [*(plan.caches or ()), (CROSS_HEADS, width // CROSS_HEADS)]
        sizes = series, self.history, paths, self.cached_steps
        self.caches = [
            F.Cache.empty(*sizes, *heads, self.device) for heads in layout if self.cached_steps
        ]
        self.prefill = rc.replay(self._prefill)
        self.step: Any = rc.replay(self._step)
        # A persistent kernel takes seconds to compile, which a single forecast does not earn back.
        is_merged = self.device.has_ptx
        self.later_step = rc.replay(self._step, persistent=True) if is_merged else self.step
        self.finish = rc.replay(self._finish)

    def generate(
        self,
        bars: NDArray[np.floating],
        stamps: NDArray[np.int32],
        seeds: NDArray[np.uint64],
        progress: Progress | None,
    ) -> NDArray[np.float32]:
        """As `Generator.generate`."""
        self.progress = progress
        self.seeds.upload(seeds.view(np.int64))
        stamps = stamps[:, -self.history - self.request.horizon :]
        self.prefill(rc.tensor(bars, device=self.device), rc.tensor(stamps, device=self.device))
        self._steps()
        self.step = self.later_step
        paths = self.finish().numpy()
        if progress:
            progress(self.request.horizon, self.request.horizon)
        return paths

    def _steps(self) -> None:
        """All KV-cached steps, as many at once as may pass between two reports."""
        at_once = STEPS_PER_REPORT
        if self.device.is_cpu:
            rows = self.request.series * self.request.paths
            at_once = max(1, min(at_once, CPU_ROWS_PER_REPORT // rows))
        done = 1
        while done <= self.cached_steps:
            self._report(done)
            count = min(at_once - done % at_once, 1 + self.cached_steps - done)
            self.step.repeat(count)
            done += count

    def _report(self, done: int) -> None:
        """On a CPU always wait, so that Ctrl-C is heard soon."""
        if self.device.is_cpu or (self.progress and done % STEPS_PER_REPORT == 0):
            self.device.synchronize()
            if self.progress:
                self.progress(done, self.request.horizon)

    def _prefill(self, bars: Tensor, stamps: Tensor) -> None:
        """Tokenize the history, run it once per series, and sample each path's first token."""
        history = self.history
        self.steps.fill_(-1)
        halves = self.tokenizer.encode(bars, half=True)
        for kept, ids in zip(self.history_tokens, halves, strict=True):
            kept.copy_(ids[:, -history:])
        times = self.model.time_emb(stamps)
        self.times.copy_(times[:, history:])
        x = self.model.embedding(*self.history_tokens) + times[:, :history]
        if self.history_inputs is not None:
            self.history_inputs.copy_(x)
        self._window(x, own=0, caches=self.caches)

    def _advance(self) -> Tensor:
        """File the latest tokens, and embed them with their times: [series * paths, 1, width]."""
        request = self.request
        embedding = self.model.embedding
        table = embedding.table() if nn.is_stock(embedding, TokenEmbedding) else None
        x = rc.empty(request.series * request.paths, 1, self.model.d_model, device=self.device)
        run = rc.kernel(
            "kronos/advance.cl",
            "advance",
            device=self.device,
            group=1 if self.device.is_cpu else GPU_GROUP,
            from_table=table is not None,
        )
        run(
            len(x),
            x=x,
            inputs=self.inputs,
            tokens=self.tokens,
            steps=self.steps,
            latest=self.latest,
            rows=embedding(*self.latest).contiguous() if table is None else table,
            times=self.times,
            s2_row=0 if table is None else len(embedding.emb_s1.weight),
            paths=len(x),
            paths_per_series=request.paths,
            horizon=request.horizon,
            width=self.model.d_model,
        )
        return x

    def _step(self) -> None:
        """One more token for every path, from the KV caches."""
        model = self.model
        series, lookback, _, paths = self.request[:4]
        caches = iter(self.caches)

        def attend(*qkv: Tensor) -> Tensor | F.SplitAttention:
            q, k, v = (part.reshape(series, paths, *part.shape[2:]) for part in qkv)
            return F.split_attention(q, next(caches), self.steps, (k, v)).reshape(qkv[0].shape)

        with F.decoding(F.Positions(lookback, self.steps, self.cached_steps), attend):
            hidden = model.transform(self._advance()).reshape(series, paths, -1)
        keys, values, logits = model.dep_layer.keys_and_values(hidden, model.head.proj_s1)
        self._sample(hidden, logits, lambda q: attend(q, keys, values))

    def _window(self, x: Tensor, own: int, caches: list[F.Cache]) -> None:
        """One more token for every path, from whole windows.

        Args:
            x: The embedded tokens that the paths share, then `own` for each path.
            own: 0 in the prefill.
            caches: To fill with the keys and values, if there are any.
        """
        model = self.model
        paths = self.request.paths
        shared = x.shape[1] - paths * own
        unfilled = iter(caches)

        def attend_and_keep(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            next(unfilled).fill(k, v)
            return F.attention(q, k, v, causal=True)

        positions = F.Positions(fork=F.Fork(shared, max(own, 1)))
        with F.decoding(positions, attend_and_keep if caches else None):
            hidden = model.transform(x)
        keys, values = model.dep_layer.keys_and_values(hidden)
        if caches:
            caches[-1].fill(keys, values)

        def per_path(tokens: Tensor) -> Tensor:
            return tokens[:, shared:].unflatten(1, (paths, own))

        window = F.Cache(keys[:, :shared], values[:, :shared], per_path(keys), per_path(values))
        last = per_path(hidden)[:, :, -1] if own else hidden[:, -1:].expand(-1, paths, -1)
        last = last.contiguous()
        self._sample(last, model.head.proj_s1(last), lambda q: F.split_attention(q, window))

    def _sample(
        self,
        hidden: Tensor,
        s1_logits: Tensor,
        attend: Callable[[Tensor], Tensor | F.SplitAttention],
    ) -> None:
        """Sample s1, then s2 given s1 and hidden [series, paths, width], into `latest`."""
        model = self.model
        s1 = self._draw(s1_logits, half=0)
        s2_logits = model.dep_layer.condition(
            hidden, s1, attend, before=model.embedding.emb_s1, then=model.head.proj_s2
        )
        self._draw(s2_logits, half=1)

    def _draw(self, logits: Tensor, half: int) -> Tensor:
        """`steps` counts from -1, so it is one less than the bars done."""
        return self.request.draw(
            logits, self.seeds, half, 1, step=self.steps, out=self.latest[half]
        )

    def _finish(self) -> Tensor:
        """The steps past the context, each over its whole shifted window, then the decoder."""
        for done in range(1 + self.cached_steps, self.request.horizon):
            assert self.history_inputs is not None
            assert self.inputs is not None
            rc.host_step(functools.partial(self._report, done))
            self._advance()
            shared = self.history_inputs[:, done - self.max_context :]
            own = self.inputs[:, :, :done].flatten(1, 2)
            self._window(rc.cat([shared, own], 1), own=done, caches=[])
        self._advance()
        return self._bars()

    def _bars(self) -> Tensor:
        """The sampled tokens, decoded after as much of the history as the context holds."""
        tokenizer = self.tokenizer
        if not self.forks_decoder:
            return decode_each_path(tokenizer, self.history_tokens, self.tokens, self.max_context)
        horizon = self.request.horizon
        shared = min(self.history, self.max_context - horizon)
        history = self.history_tokens[:, :, self.history - shared :]
        s1, s2 = rc.cat([history, self.tokens.flatten(2)], 2)
        with F.decoding(F.Positions(fork=F.Fork(shared, horizon))):
            bars = tokenizer.bars_of(tokenizer.codes(s1, s2), first=shared)
        return bars.unflatten(1, (self.request.paths, horizon))
