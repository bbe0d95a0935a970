"""Launching row operations on batches of small matrices."""

from __future__ import annotations

import math
from typing import Any

from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, float32
from .copies import dense, join
from .grid import CPU_LANES, ceil_div
from .plans import planned
from .tuning import tuning

MAX_SIDE = 1024  # one work-group takes a matrix, and a longer launch might freeze a display
MAX_SWEEPS = 40  # Jacobi's method needs about ten


def _check_side(rows: int) -> None:
    if rows > MAX_SIDE:
        raise ValueError(f"expected matrices whose shorter side is at most {MAX_SIDE}, got {rows}")


def _launch(name: str, a: Tensor, beside: Tensor, **settings: Any) -> tuple[Tensor, Tensor]:
    device = a.device
    tuned = tuning(device).indexing
    rows, columns = a.shape[-2:]
    _check_side(rows)
    matrices = join([a, beside], a.ndim - 1, float32)
    group = tuned.lookup_group
    run = kernel(
        "generic/decompose.cl",
        name,
        device=device,
        group=group,
        team=min(tuned.row_team, group),
        lanes=CPU_LANES if device.is_cpu else 1,
    )
    count = math.prod(a.shape[:-2]) if a.numel() else 0
    run(count, matrices=matrices, rows=rows, columns=columns, width=matrices.shape[-1], **settings)
    return matrices.restride(a.shape, matrices.strides), matrices.restride(
        beside.shape, matrices.strides, columns
    )


def orthogonalize(a: Tensor, beside: Tensor) -> tuple[Tensor, Tensor]:
    """J·a and J·beside, for the rotation J that makes the rows of `a` orthogonal.

    `a` is [..., rows, columns], with no more rows than columns and a largest element near one.
    """
    return _launch("jacobi", a, beside, max_sweeps=MAX_SWEEPS)


def solve(a: Tensor, b: Tensor) -> Tensor:
    """a⁻¹·b, for [..., n, n] and [..., n, k]. A singular matrix raises at the next read."""
    return _launch("eliminate", a, b)[1]


@planned
def substitute(a: Tensor, b: Tensor, upper: bool, transposed: bool = False) -> Tensor:
    """Like `solve`, with the upper or the lower triangle of `a`, or that triangle's transpose."""
    device = a.device
    group = tuning(device).indexing.lookup_group
    lanes = CPU_LANES if device.is_cpu else 1
    *batch, rows, columns = b.shape
    _check_side(rows)
    x = allocate(b.shape, device)
    run = kernel("generic/substitute.cl", "substitute", device=device, group=group, lanes=lanes)
    run(
        ceil_div(math.prod(batch) * ceil_div(columns, lanes), group) if rows else 0,
        x=x,
        a=dense(a),
        b=dense(b),
        matrices=math.prod(batch),
        rows=rows,
        columns=columns,
        row_stride=1 if transposed else rows,
        column_stride=rows if transposed else 1,
        upper=upper != transposed,
    )
    return x


def cholesky(a: Tensor) -> Tensor:
    """In its upper triangle, the U with Uᵀ·U = a, of which only that triangle is read."""
    return _launch("cholesky", a, a.restride((*a.shape[:-1], 0), a.strides))[0]
