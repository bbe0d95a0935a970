"""Tiled attention with an online softmax: ordinary, and R-MAT's relative kind. Memory is linear in length."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..autograd import Gradient, Summands, is_tracked, record, wants_grad
from ..launch.attention import Fork
from ..launch.grid import ceil_div
from ..launch.random import next_key
from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate
from .linear import dense_rows, summed
from .registry import op

LARGEST_HEAD = 2048  # the CPU schedule keeps a few blocks of 64 heads on its stack
MOST_SPLITS = 32
SPLIT_ELEMENTS = (
    1 << 24
)  # the memory that splits may take for their shares of the queries' gradient


class _Tiling(NamedTuple):
    template: str
    group: int
    block: int  # tokens that one work-group keeps
    chunks: int
    values: dict[str, Any]


@functools.cache
def _tiling(device: Device, dim: int, parts: int, backward: bool) -> _Tiling:
    """On a GPU, the largest tiles that fit its local memory."""
    if device.is_cpu:
        return _Tiling("cpu/attention.cl", 1, 64, 1, {})
    chunks = ceil_div(dim, 64 // parts)
    chunk = ceil_div(dim, 8 * chunks) * 8
    wide, narrow = parts * chunk + 4, chunk + 4
    for block, tile in [
        (64, 32 if backward or parts * chunk > 32 else 64),
        (64, 32),
        (32, 32),
        (32, 16),
        (16, 16),
    ]:
        kept = wide + narrow * backward + (tile + 4) * (backward or not device.has_ptx) + 3
        if 4 * (block * kept + tile * (wide + narrow + narrow // 4 + 2)) <= device.local_bytes:
            break
    return _Tiling("gpu/attention.cl", 2 * block, block, chunks, {"tile": tile, "chunk": chunk})


@dataclass
class _Attention:
    """One call's operands, as the kernels take them (include/attention.cl)."""

    q: Tensor
    k: Tensor
    v: Tensor
    extras: tuple[Tensor | None, ...]  # bk, bv, gc and gp, or the key bias
    scale: float
    causal: bool = False
    fork: Fork | None = None
    dropout: tuple[Tensor, float] | tuple[()] = ()

    @property
    def parts(self) -> int:
        """Of a query or a key: two in relative attention."""
        return 2 if len(self.extras) > 1 else 1

    def _tiling(self, backward: bool) -> _Tiling:
        return _tiling(self.q.device, self.q.shape[3], self.parts, backward)

    def _launch(self, backward: bool, groups_per_head: int, *first: Any) -> None:
        (batch, queries, heads, dim), keys, tiling = (
            self.q.shape,
            self.k.shape[1],
            self._tiling(backward),
        )
        relative = self.parts == 2
        names = ("MHRelativeAttentionOut", "MHRelativeAttentionInsideGradients")
        strides = [stride for x in (self.q, self.k, self.v) for stride in x.strides[:3]]
        offsets = [
            x.offset
            for x in (self.q, self.k, self.v, *self.extras * relative, *first)
            if isinstance(x, Tensor)
        ]
        run = kernel(
            tiling.template,
            (names if relative else ("attention", "attention_backward"))[backward],
            device=self.q.device,
            group=tiling.group,
            dim=dim,
            relative=relative,
            backward=backward,
            causal=self.causal,
            dropout=bool(self.dropout),
            aligned=all(n % 4 == 0 for n in (dim, *strides, *offsets)),
            **tiling.values,
        )
        sizes = batch, heads, queries, keys, *(self.fork or (max(queries, keys), 1))
        operands = self.q, self.k, self.v, *self.extras, *self.dropout
        run(
            (batch * heads * groups_per_head, tiling.chunks),
            *first,
            *operands,
            *strides,
            *sizes,
            self.scale,
        )

    def forward(self, keep: bool) -> tuple[Tensor, Tensor | None]:
        (batch, queries, heads, _), device = self.q.shape, self.q.device
        out = allocate(self.q.shape, device)
        log_totals = allocate((batch, heads, queries), device) if keep else None
        self._launch(False, ceil_div(queries, self._tiling(False).block), out, log_totals)
        return out, log_totals

    def backward(
        self, g: Tensor, out: Tensor, log_totals: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        """The summands of the queries' gradient, [parts, splits, ...], then the gradients of k, v and perhaps bk."""
        (batch, _, heads, _), device, parts = self.q.shape, self.q.device, self.parts
        blocks = ceil_div(self.k.shape[1], self._tiling(True).block)
        wanted = (2 if device.is_cpu else 4) * device.units // max(batch * heads, 1)
        splits = max(1, min(blocks, wanted, MOST_SPLITS, SPLIT_ELEMENTS // max(self.q.numel(), 1)))
        dq = allocate((parts, splits, *self.q.shape), device)
        if blocks == 0 or (self.causal and splits > 1):  # some queries see none of a split's keys
            dq.zero_()
        others = [allocate(self.k.shape, device) for _ in range(1 + parts)]
        self._launch(True, splits, dq, *others, g.contiguous(), out, log_totals, splits)
        return dq, others


def _check(q: Tensor, k: Tensor, v: Tensor) -> None:
    if (
        q.ndim != 4
        or k.shape != v.shape
        or (k.shape[:1], k.shape[2:]) != (q.shape[:1], q.shape[2:])
    ):
        raise ValueError(
            "attention expects q [batch, queries, heads, dim], and k and v [batch, keys, heads, dim], "
            f"got {q.shape}, {k.shape} and {v.shape}"
        )
    if not 0 < q.shape[3] <= LARGEST_HEAD:
        raise ValueError(
            f"attention expects a head size from 1 to {LARGEST_HEAD}, got {q.shape[3]}"
        )


@op("F")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = False,
    key_bias: Tensor | None = None,
    dropout_p: float = 0.0,
    scale: float | None = None,
    fork: Fork | None = None,
) -> Tensor:
    """softmax(q·kᵀ · scale + key_bias)·v per head, on [batch, tokens, heads, dim]. The scale defaults to 1/sqrt(dim).

    With `causal`, query i sees keys up to i; with a `fork` too, only the history and its own branch. `key_bias` is
    [batch, keys], where -inf hides a key. A query that sees no key gives zeros.
    """
    _check(q, k, v)
    if key_bias is not None and (key_bias.shape != k.shape[:2] or wants_grad(key_bias)):
        raise ValueError(
            f"expected a key_bias of shape {k.shape[:2]} that needs no gradient, got {key_bias.shape}"
        )
    if not 0 <= dropout_p < 1:
        raise ValueError(f"expected a dropout_p in [0, 1), got {dropout_p}")
    tracked = is_tracked(q, k, v)
    if fork and (tracked or not causal or fork.branch < 1 or fork.shared < 0):
        raise ValueError(
            f"a fork needs causal=True, rc.no_grad() and branches of at least one token, got {fork}"
        )
    extras = (None if key_bias is None else key_bias.contiguous(),)
    scale = q.shape[3] ** -0.5 if scale is None else scale
    dropout = (next_key(q.device), dropout_p) if dropout_p else ()
    call = _Attention(
        dense_rows(q), dense_rows(k), dense_rows(v), extras, scale, causal, fork, dropout
    )
    out, log_totals = call.forward(tracked)

    def backward(g: Tensor) -> list[Gradient]:
        dq, others = call.backward(g, out, log_totals)
        return [summed(dq[0]), *others]

    return record(out.detach(), [q, k, v], backward, [q, k, v, key_bias, out])


@op("F")
def relative_attention(
    q: Tensor, k: Tensor, v: Tensor, bk: Tensor, bv: Tensor, gc: Tensor, gp: Tensor
) -> Tensor:
    """R-MAT's attention. All are [batch, tokens, heads, dim], but gc and gp lack the batch. Per head:

    e[i, j] = (q[i]·k[j] + q[i]·bk[j] + k[j]·bk[j] + gc[i]·k[j] + gp[i]·bk[j]) / sqrt(dim)
    out[i] = sum over j of softmax_j(e[i, j]) · (v[j] + bv[j])
    """
    _check(q, k, v)
    if (
        bk.shape != k.shape
        or bv.shape != k.shape
        or gc.shape != q.shape[1:]
        or gp.shape != q.shape[1:]
    ):
        raise ValueError(
            f"relative attention expects bk and bv of shape {k.shape}, and gc and gp of shape {q.shape[1:]}, "
            f"got {bk.shape}, {bv.shape}, {gc.shape} and {gp.shape}"
        )
    inputs = [q, k, v, bk, bv, gc, gp]
    dense = [x.detach().contiguous() for x in inputs]
    call = _Attention(dense[0], dense[1], dense[2], tuple(dense[3:]), q.shape[3] ** -0.5)
    out, log_totals = call.forward(is_tracked(*inputs))

    def backward(g: Tensor) -> list[Gradient]:
        dq, (dk, dv, dbk) = call.backward(g, out, log_totals)
        dgc, dgp = (Summands(part) for part in dq.flatten(1, 2))
        return [
            dq[0, 0] + dq[1, 0] if dq.shape[1] == 1 else Summands(dq.flatten(0, 1)),
            dk,
            dv,
            dbk,
            dv,
            dgc,
            dgp,
        ]

    return record(out.detach(), inputs, backward, [*inputs, out])
