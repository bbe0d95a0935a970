"""Sampling paths on the device: the history once, cached steps while the context lasts, then exact sliding windows.

All paths of a series continue one history, so a window is laid out as a fork: that history, then each path's own
tokens. The history is then computed once per series, in sliding windows and in the decoder too.
"""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import Tensor, nn
from rmat_cl.nn import functional as F

from .model import CROSS_HEADS, Kronos, folded_tables
from .tokenizer import KronosTokenizer

KEPT_SIZES = 3
S2_COUNTER = 1 << 30  # keeps s2's random numbers apart from s1's
GPU_STEPS_PER_REPORT = 16  # a report waits for the device


class Request(NamedTuple):
    """Everything that a recording of a forecast depends on."""

    series: int
    lookback: int
    horizon: int
    paths: int
    temperature: float
    top_k: int
    top_p: float


class Generator:
    """Normalised bars in, normalised paths out, exactly as upstream's generation defines them."""

    def __init__(self, tokenizer: KronosTokenizer, model: Kronos, max_context: int) -> None:
        self.tokenizer, self.model, self.max_context = tokenizer, model, max_context
        self._runs: OrderedDict[tuple[Request, rc.Device], _Run] = OrderedDict()
        self._lock = threading.Lock()

    def bytes_per_series(self, lookback: int, horizon: int, paths: int) -> int:
        """An upper bound on the device memory that each series of a batch takes."""
        history = min(lookback, self.max_context)
        cached = min(horizon - 1, self.max_context - history)
        slides = cached < horizon - 1

        def working(config: dict[str, int], rows: int) -> int:
            return rows * (12 * config["d_model"] + 3 * config["ff_dim"])

        model, tokenizer, width = self.model.config, self.tokenizer.config, self.model.d_model
        floats = (self.model.n_layers + 1) * 2 * width * (history + paths * cached) * bool(cached)
        floats += (
            working(tokenizer, lookback) + working(model, history + 2 * paths) + horizon * width
        )
        floats += 4 * paths * 2 ** max(self.model.s1_bits, self.model.s2_bits)
        floats += working(tokenizer, history + paths * horizon)
        floats += (
            2 * working(model, self.max_context + paths * horizon) * slides
        )  # windows of growing size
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
        progress: Callable[[int, int], None] | None = None,
    ) -> NDArray[np.float32]:
        """bars [series, lookback, 6] and stamps [series, lookback + horizon, 5] give [series, paths, horizon, 6]."""
        series, lookback, _ = bars.shape
        request = Request(
            series, lookback, stamps.shape[1] - lookback, paths, temperature, top_k, top_p
        )
        if lookback < 1 or not 1 <= request.horizon <= self.max_context:
            raise ValueError(
                f"expected some history and a horizon of 1 to {self.max_context} bars, got {request}"
            )
        key = request, self.model.norm.weight.device
        with self._lock, rc.no_grad():
            if key not in self._runs:
                if len(self._runs) == KEPT_SIZES:
                    vars(
                        self._runs.popitem(last=False)[1]
                    ).clear()  # frees its memory now, despite its cycles
                self._runs[key] = _Run(self.tokenizer, self.model, self.max_context, request)
            self._runs.move_to_end(key)
            return self._runs[key].generate(bars, stamps, seeds, progress)


class _Run:
    """The device state of forecasts of one size, and their three recordings: begin, step and finish."""

    def __init__(
        self, tokenizer: KronosTokenizer, model: Kronos, max_context: int, request: Request
    ) -> None:
        self.tokenizer, self.model, self.max_context, self.request = (
            tokenizer,
            model,
            max_context,
            request,
        )
        series, lookback, horizon, paths = request[:4]
        self.device, width = model.norm.weight.device, model.d_model
        self.history = min(lookback, max_context)
        self.cached_steps = min(horizon - 1, max_context - self.history)
        self.progress: Callable[[int, int], None] | None = None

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
        self.caches = [
            F.Cache.empty(
                series, self.history, paths, self.cached_steps, heads, width // heads, self.device
            )
            for heads in (
                [model.n_heads] * model.n_layers + [CROSS_HEADS] if self.cached_steps else []
            )
        ]
        self.begin, self.finish = rc.replay(self._begin), rc.replay(self._finish)
        self.step = rc.replay(self._step, persistent=self.device.has_ptx)

    def generate(
        self,
        bars: NDArray[np.floating],
        stamps: NDArray[np.int32],
        seeds: NDArray[np.uint64],
        progress: Callable[[int, int], None] | None,
    ) -> NDArray[np.float32]:
        self.progress = progress
        self.seeds.upload(seeds.view(np.int64))
        stamps = stamps[:, -self.history - self.request.horizon :]
        self.begin(rc.tensor(bars, device=self.device), rc.tensor(stamps, device=self.device))
        for done in range(1, 1 + self.cached_steps):
            self._report(done)
            self.step()
        paths = self.finish().numpy()
        if progress:
            progress(self.request.horizon, self.request.horizon)
        return paths

    def _report(self, done: int) -> None:
        """On a CPU always wait, so that Ctrl-C is heard between steps."""
        if self.device.is_cpu or (self.progress and done % GPU_STEPS_PER_REPORT == 0):
            self.device.synchronize()
            if self.progress:
                self.progress(done, self.request.horizon)

    def _table(self) -> Tensor:
        return rc.derived(folded_tables, self.model.embedding.sources())

    def _begin(self, bars: Tensor, stamps: Tensor) -> None:
        """Tokenize the history, run it once per series, and sample each path's first token."""
        model, history, table = self.model, self.history, self._table()
        self.tokenizer.assume_unchanged()
        self.steps.fill_(-1)
        for kept, ids in zip(
            self.history_tokens, self.tokenizer.encode(bars, half=True), strict=True
        ):
            kept.copy_(ids[:, -history:])
        times = model.time_emb(stamps)
        self.times.copy_(times[:, history:])
        s1, s2 = self.history_tokens
        x = F.embedding(s1, table) + F.embedding(s2, table[2**model.s1_bits :]) + times[:, :history]
        if self.history_inputs is not None:
            self.history_inputs.copy_(x)
        self._window(x, own=0, caches=self.caches)

    def _advance(self) -> Tensor:
        """File the latest tokens, and give the predictor's input for them: [series * paths, 1, width]."""
        series, _, horizon, paths = self.request[:4]
        x = rc.empty(series * paths, 1, self.model.d_model, device=self.device)
        run = rc.kernel(
            "kronos/advance.cl",
            "advance",
            device=self.device,
            group=1 if self.device.is_cpu else 256,
        )
        state = self.inputs, self.tokens, self.steps, self.latest, self._table(), self.times
        run(len(x), x, *state, 2**self.model.s1_bits, len(x), paths, horizon, self.model.d_model)
        return x

    def _step(self) -> None:
        """One more token for every path, from the caches."""
        series, lookback, _, paths = self.request[:4]

        def attend(cache: F.Cache, *qkv: Tensor) -> Tensor:
            q, k, v = (part.reshape(series, paths, *part.shape[2:]) for part in qkv)
            return F.cached_attention(q, cache, self.steps, (k, v))

        x = self._advance()
        positions = F.Positions(lookback, self.steps, self.cached_steps)
        for block, cache in zip(self.model.transformer, self.caches, strict=False):
            x = block.infer(x, positions, functools.partial(attend, cache))
        hidden = self.model.norm(x).reshape(series, paths, -1)
        cross = self.model.dep_layer.cross_attn
        keys, values, logits = _apply_all(
            [cross.k_proj, cross.v_proj, self.model.head.proj_s1], hidden
        )
        new = _cross_heads(keys), _cross_heads(values)
        self._sample(hidden, logits, lambda q: attend(self.caches[-1], q, *new))

    def _window(self, x: Tensor, own: int, caches: list[F.Cache]) -> None:
        """One more token for every path, from whole windows: x is the shared tokens, then `own` for each path."""
        paths = self.request.paths
        shared = x.shape[1] - paths * own

        def attend_and_keep(cache: F.Cache, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            cache.fill(k, v)
            return F.attention(q, k, v, causal=True)

        positions = F.Positions(fork=F.Fork(shared, max(own, 1)))
        for number, block in enumerate(self.model.transformer):
            x = block.infer(
                x, positions, functools.partial(attend_and_keep, caches[number]) if caches else None
            )
        hidden, cross = self.model.norm(x), self.model.dep_layer.cross_attn
        keys, values = map(_cross_heads, _apply_all([cross.k_proj, cross.v_proj], hidden))
        if caches:
            caches[-1].fill(keys, values)
        own_keys, own_values, own_hidden = (
            part[:, shared:].unflatten(1, (paths, own)) for part in (keys, values, hidden)
        )
        window = F.Cache(keys[:, :shared], values[:, :shared], own_keys, own_values)
        last = (own_hidden[:, :, -1] if own else hidden[:, -1:].expand(-1, paths, -1)).contiguous()
        self._sample(last, self.model.head.proj_s1(last), lambda q: F.cached_attention(q, window))

    def _sample(
        self, hidden: Tensor, s1_logits: Tensor, attend: Callable[[Tensor], Tensor]
    ) -> None:
        """Sample s1, then s2 given s1 and hidden [series, paths, width], into `latest`."""
        model, layer, cross = self.model, self.model.dep_layer, self.model.dep_layer.cross_attn
        model.assume_unchanged()
        _, _, _, _, temperature, top_k, top_p = self.request
        draw = functools.partial(
            F.sample, step=self.steps, temperature=temperature, top_k=top_k, top_p=top_p
        )
        s1 = draw(s1_logits, self.seeds, 1, out=self.latest[0])
        queries = rc.derived(
            F.linear, [model.embedding.emb_s1.weight, cross.q_proj.weight, cross.q_proj.bias]
        )
        mixed = attend(_cross_heads(F.embedding(s1, queries))).flatten(2)
        x = F.residual_linear(mixed, cross.out_proj.weight, cross.out_proj.bias, hidden)
        head = model.head.proj_s2
        logits = F.normalized_linear(
            x, F.Norm(layer.norm.weight, layer.norm.eps), head.weight, head.bias
        )
        draw(logits, self.seeds, 1 + S2_COUNTER, out=self.latest[1])

    def _finish(self) -> Tensor:
        """The steps past the context, each over its whole shifted window, then the decoder."""
        for done in range(1 + self.cached_steps, self.request.horizon):
            assert self.history_inputs is not None
            assert self.inputs is not None
            rc.host_step(functools.partial(self._report, done))
            self._advance()
            shared = self.history_inputs[:, done - self.max_context :]
            self._window(
                rc.cat([shared, self.inputs[:, :, :done].flatten(1, 2)], 1), own=done, caches=[]
            )
        self._advance()
        return self._decode()

    def _decode(self) -> Tensor:
        tokenizer, (_, _, horizon, paths) = self.tokenizer, self.request[:4]
        tokenizer.assume_unchanged()
        shared = min(self.history, self.max_context - horizon)
        s1, s2 = rc.cat(
            [self.history_tokens[:, :, self.history - shared :], self.tokens.flatten(2)], 2
        )
        x = tokenizer.post_quant_embed(tokenizer.codes(s1, s2))
        for block in tokenizer.decoder:
            x = block.infer(x, F.Positions(fork=F.Fork(shared, horizon)))
        bars: Tensor = tokenizer.head(x[:, shared:])
        return bars.unflatten(1, (paths, horizon))


def _joined(*tensors: Tensor) -> Tensor:
    return rc.cat(tensors)


def _apply_all(layers: list[nn.Linear], x: Tensor) -> tuple[Tensor, ...]:
    """Several linear maps of x, in one product."""
    weight = rc.derived(_joined, [layer.weight for layer in layers])
    bias = rc.derived(_joined, [layer.bias for layer in layers])
    return F.linear(x, weight, bias).split([layer.out_features for layer in layers], -1)


def _cross_heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (CROSS_HEADS, -1))
