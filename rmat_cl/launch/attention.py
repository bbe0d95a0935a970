"""Flash attention, ordinary and relative: its launches.

kernels/include/attention.cl gives the formulas and the shapes.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate
from .attention_tiles import (
    Section,
    Tiling,
    section_of,
    tiling_for,
    tiling_for_few,
    tiling_in_halves,
)
from .copies import dense, fill
from .fallback import with_fallback
from .grid import GPU_LANES, ceil_div
from .tuning import tuning
from .watchdog import launch_in_parts

MAX_HEAD = 2048  # the CPU schedule keeps a few blocks of tokens on its stack
MIN_COUNTED_DIM = 32  # a smaller head is hardly quicker: the softmax costs as much

# By the parts of a key: the template, its forward kernel and its backward kernel.
_KERNELS = {
    1: ("generic/attention.cl", "attention", "attention_backward"),
    2: (
        "generic/relative_attention.cl",
        "MHRelativeAttentionOut",
        "MHRelativeAttentionInsideGradients",
    ),
}


class Fork(NamedTuple):
    """A sequence of history, then branches that each continue that history.

    Attributes:
        shared: The tokens of history.
        branch: The tokens in each branch.
    """

    shared: int
    branch: int


class RelativeBiases(NamedTuple):
    """What R-MAT's attention takes besides q, k and v. All seven are dense."""

    bk: Tensor
    bv: Tensor
    gc: Tensor
    gp: Tensor


class Dropout(NamedTuple):
    """The random key, and the share of the weights to drop."""

    drop_key: Tensor
    drop_rate: float


class AttentionGradients(NamedTuple):
    """dq is [parts, splits, *q.shape], and still to be summed. dbk is relative attention's."""

    dq: Tensor
    dk: Tensor
    dv: Tensor
    dbk: Tensor | None


class _Variant(NamedTuple):
    dim: int
    parts: int
    causal: bool
    dropout: bool
    aligned: bool


@functools.cache
def _compiled(device: Device, backward: bool, tiling: Tiling, variant: _Variant) -> Kernel:
    template, forward_name, backward_name = _KERNELS[variant.parts]
    name = backward_name if backward else forward_name
    band_groups = 0 if backward else tuning(device).attention.band_groups
    values = tiling._asdict() | variant._asdict()
    return kernel(template, name, device=device, band_groups=band_groups, **values)


@dataclass
class FlashAttention:
    """One call's operands. q, k and v are [batch, tokens, heads, dim], with a last stride of 1."""

    q: Tensor
    k: Tensor
    v: Tensor
    scale: float
    relative: RelativeBiases | None = None
    key_bias: Tensor | None = None
    causal: bool = False
    fork: Fork | None = None
    dropout: Dropout | None = None

    def forward(self, for_backward: bool) -> tuple[Tensor, Tensor | None]:
        """The output and, for a backward pass, each query's logsumexp."""
        return with_fallback(self._forward, section_of(self.q.storage.device), for_backward)

    def backward(self, g: Tensor, out: Tensor, logsumexp: Tensor | None) -> AttentionGradients:
        """The gradients, from that of `out`."""
        tuned = section_of(self.q.storage.device)
        return with_fallback(self._backward, tuned, dense(g), out, logsumexp)

    def _forward(self, tuned: Section, for_backward: bool) -> tuple[Tensor, Tensor | None]:
        batch, queries, heads, _ = self.q.shape
        device = self.q.storage.device
        tiling = self._tiling(tuned, backward=False)
        out = allocate(self.q.shape, device)
        logsumexp = allocate((batch, heads, queries), device) if for_backward else None
        run = self._kernel(tiling, backward=False)
        grid = batch * heads * ceil_div(queries, tiling.block), tiling.chunks
        work = self._work(tiling, self._parts + 1)
        launch_in_parts(run, grid, work, out=out, logsumexp=logsumexp, **self._arguments())
        return out, logsumexp

    def _backward(
        self, tuned: Section, g: Tensor, out: Tensor, logsumexp: Tensor | None
    ) -> AttentionGradients:
        batch, _, heads, _ = self.q.shape
        device = self.q.storage.device
        tiling = self._tiling(tuned, backward=True)
        run = self._kernel(tiling, backward=True, g_offset=g.offset)
        blocks = ceil_div(self.k.shape[1], tiling.block)
        limits = tuning(device).attention
        wanted = limits.backward_groups // max(batch * heads, 1)
        affordable = limits.max_split_elements // max(self.q.numel(), 1)
        splits = max(1, min(blocks, wanted, affordable, limits.max_splits))
        dq = allocate((self._parts, splits, *self.q.shape), device)
        # Some queries see none of a split's keys. The portable schedule zeroes theirs itself.
        if blocks == 0 or (self.causal and splits > 1 and not tiling.slice_dim):
            fill(dq, 0)
        names = ("dk", "dv", "dbk") if self.relative else ("dk", "dv")
        to_keys = {name: allocate(self.k.shape, device) for name in names}
        launch_in_parts(
            run,
            (batch * heads * splits, tiling.chunks),
            self._work(tiling, 3 * self._parts + 2),
            dq=dq,
            g=g,
            out=out,
            logsumexp=logsumexp,
            splits=splits,
            **to_keys,
            **self._arguments(),
        )
        return AttentionGradients(dq, to_keys["dk"], to_keys["dv"], to_keys.get("dbk"))

    @property
    def _parts(self) -> int:
        """Of a query or a key."""
        return 2 if self.relative else 1

    def _tiling(self, tuned: Section, backward: bool) -> Tiling:
        batch, queries, heads, dim = self.q.shape
        head = self.q.storage.device, tuned, dim, self._parts
        in_halves = None
        if not self.causal and self.key_bias is None and self.dropout is None:
            in_halves = tiling_in_halves(*head, max(queries, self.k.shape[1]), backward)
        tiling = in_halves or tiling_for(*head, backward)
        if backward or self.relative or self.dropout or not self._is_aligned():
            return tiling
        return tiling_for_few(tuned, dim, batch * heads * ceil_div(queries, tiling.block)) or tiling

    def _work(self, tiling: Tiling, products: int) -> int:
        """At most the multiply-adds of a pass that has so many for each score and dimension."""
        batch, queries, heads, dim = self.q.shape
        keys = min(self.k.shape[1], sum(self.fork)) if self.fork else self.k.shape[1]
        scores = batch * heads * (queries + tiling.block) * (keys + tiling.block)
        return scores * tiling.chunks * products * max(dim, MIN_COUNTED_DIM)

    def _is_aligned(self, g_offset: int = 0) -> bool:
        q, k, v = self.q, self.k, self.v
        sizes = [q.shape[3], *q.strides[:3], *k.strides[:3], *v.strides[:3], g_offset]
        sizes += [x.offset for x in (q, k, v, *(self.relative or ()))]
        return math.gcd(*sizes) % GPU_LANES == 0

    def _kernel(self, tiling: Tiling, backward: bool, g_offset: int = 0) -> Kernel:
        aligned = self._is_aligned(g_offset)
        variant = _Variant(self.q.shape[3], self._parts, self.causal, bool(self.dropout), aligned)
        return _compiled(self.q.storage.device, backward, tiling, variant)

    def _arguments(self) -> dict[str, Any]:
        """What both passes take."""
        q, k, v = self.q, self.k, self.v
        batch, queries, heads, _ = q.shape
        keys = k.shape[1]
        shared, branch = self.fork or (max(queries, keys), 1)
        return {
            "q": q,
            "k": k,
            "v": v,
            **(self.relative._asdict() if self.relative else {"key_bias": self.key_bias}),
            **(self.dropout._asdict() if self.dropout else {}),
            "q_sample": q.strides[0],
            "q_token": q.strides[1],
            "q_head": q.strides[2],
            "k_sample": k.strides[0],
            "k_token": k.strides[1],
            "k_head": k.strides[2],
            "v_sample": v.strides[0],
            "v_token": v.strides[1],
            "v_head": v.strides[2],
            "batch": batch,
            "heads": heads,
            "queries": queries,
            "keys": keys,
            "shared": shared,
            "branch": branch,
            "scale": self.scale,
        }
