"""Launching factorisations and triangular solves, on batches of matrices."""

from __future__ import annotations

import math
from typing import Any

from ..runtime.kernel import kernel
from ..runtime.recording import state
from ..tensor import Tensor, allocate, int64
from .copies import copy_into, dense, dense_copy, zeros
from .grid import CPU_LANES, GPU_LANES, ceil_div, round_up
from .plans import planned
from .tuning import tuning

MAX_SIDE = 1024  # a triangular solve is one launch, and a longer one might freeze a display
MAX_SWEEPS = 100  # Jacobi's method needs ten, and sixty for large columns of very unlike scales


def _count(a: Tensor) -> int:
    """Of the matrices that have elements."""
    rows = a.shape[-2]
    if rows > MAX_SIDE:
        raise ValueError(f"expected matrices whose shorter side is at most {MAX_SIDE}, got {rows}")
    return math.prod(a.shape[:-2]) if a.numel() else 0


def orthogonalize(a: Tensor, beside: Tensor) -> tuple[Tensor, Tensor]:
    """J·a and J·beside, for the rotation J that makes the rows of `a` orthogonal.

    `a` is [..., rows, columns], with no more rows than columns and a largest element near one.
    Large matrices wait for the device, except in a replay, whose spare launches end at once.
    """
    device = a.device
    tuned = tuning(device).linalg
    count = _count(a)
    rows, columns = a.shape[-2:]
    lanes = CPU_LANES if device.is_cpu else GPU_LANES
    padded = round_up(columns, lanes)
    matrices = zeros((*a.shape[:-1], padded + round_up(beside.shape[-1], lanes)), device)
    a = copy_into(matrices.restride(a.shape, matrices.strides), a)
    beside = copy_into(matrices.restride(beside.shape, matrices.strides, padded), beside)
    blocks = 2 * ceil_div(rows, 2 * tuned.block_rows) if rows > tuned.max_whole_rows else 2
    is_whole = blocks == 2
    team = tuned.whole_team if is_whole else max(1, tuned.group // tuned.block_rows)
    run = kernel(
        "generic/jacobi.cl",
        "jacobi",
        device=device,
        group=tuned.group,
        team=team,
        lanes=lanes,
    )
    turned = None if is_whole else zeros((MAX_SWEEPS, count), device, int64)
    arguments = {
        "matrices": matrices,
        "turned": turned,
        "rows": rows,
        "columns": columns,
        "width": matrices.shape[-1],
        "blocks": blocks,
        "block_rows": ceil_div(rows, blocks),
        "sweeps": MAX_SWEEPS if is_whole else 1,
    }
    for sweep in range(1 if is_whole else MAX_SWEEPS):
        for stage in range(blocks - 1):
            run(count * blocks // 2, stage=stage, first_sweep=sweep, **arguments)
        if turned is not None and not state.recording and not turned.numpy()[sweep].any():
            break
    return a, beside


def suits_rough_basis(a: Tensor) -> bool:
    return a.device.is_cpu and a.shape[-2] >= tuning(a.device).linalg.min_bidiagonal_rows


def rough_basis(a: Tensor, beside: Tensor) -> Tensor:
    """Nearly the J·beside of `orthogonalize`, for a square `beside` and a fraction of the work."""
    basis = dense_copy(beside)
    run = kernel("cpu/bidiagonal.cl", "bidiagonal", device=a.device, group=1, max_rows=MAX_SIDE)
    run(_count(a), a=dense_copy(a), basis=basis, rows=a.shape[-2], columns=a.shape[-1])
    return basis


def _factor(name: str, a: Tensor, **arguments: Any) -> Tensor:
    """A copy of `a`, after the kernel `name` of generic/factor.cl."""
    device = a.device
    tuned = tuning(device).linalg
    count = _count(a)
    matrices = dense_copy(a)
    run = kernel(
        "generic/factor.cl",
        name,
        device=device,
        group=tuned.group,
        panel=tuned.panel,
        tile=tuned.tile,
        lanes=CPU_LANES if device.is_cpu else 1,
    )
    size = a.shape[-1]
    panels = ceil_div(size, tuned.panel)
    has_last_swaps = name == "lu" and panels > 1  # which earlier panels get in one more step
    for step in range(panels + has_last_swaps):
        run(count * panels, matrices=matrices, size=size, panels=panels, step=step, **arguments)
    return matrices


def cholesky(a: Tensor) -> Tensor:
    """In its upper triangle, the U with Uᵀ·U = a, of which only that triangle is read."""
    return _factor("cholesky", a)


@planned
def lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """The factors and the pivoting order of [..., n, n]. A zero pivot raises at the next read.

    The rows of `a`, in that order, are (L·U)ᵀ. One matrix holds L, and U without its ones.
    """
    order, pivots = (allocate(a.shape[:-1], a.device, int64) for _ in range(2))
    return _factor("lu", a.mT, order=order, pivots=pivots), order


@planned
def solve(factors: Tensor, order: Tensor, b: Tensor, transposed: bool = False) -> Tensor:
    """a⁻¹·b for [..., n, k], or with a's transpose, from `lu(a)`."""
    if transposed:
        halfway = substitute(factors, b, upper=False)
        return substitute(factors, halfway, upper=True, unit=True, x_order=order)
    halfway = substitute(factors, b, upper=True, transposed=True, unit=True, b_order=order)
    return substitute(factors, halfway, upper=False, transposed=True)


@planned
def substitute(
    a: Tensor,
    b: Tensor,
    upper: bool,
    transposed: bool = False,
    unit: bool = False,
    x_order: Tensor | None = None,
    b_order: Tensor | None = None,
) -> Tensor:
    """t⁻¹·b, where t is the upper or the lower triangle of `a`, or that triangle's transpose.

    With `unit` its diagonal counts as ones. An order says where each row of x or of b stands.
    """
    device = a.device
    tuned = tuning(device).linalg
    lanes = CPU_LANES if device.is_cpu else 1
    count = _count(a)
    rows, columns = b.shape[-2:]
    vectors = count * ceil_div(columns, lanes)
    is_shared = rows > tuned.sum_team and vectors <= tuned.max_shared_columns
    # A team has its own work-group, so that few columns still spread over the compute units.
    team, group = (tuned.sum_team, tuned.sum_team) if is_shared else (1, tuned.group)
    if team > 1 and transposed:  # its members read along a row
        a, upper, transposed = a.detach().mT, not upper, False
    x = allocate(b.shape, device)
    values = {"group": group, "team": team, "lanes": lanes}
    kernel("generic/substitute.cl", "substitute", device=device, **values)(
        ceil_div(vectors * team, group),
        x=x,
        a=dense(a),
        b=dense(b),
        x_order=x_order,
        b_order=b_order,
        matrices=count,
        rows=rows,
        columns=columns,
        row_stride=1 if transposed else rows,
        column_stride=rows if transposed else 1,
        upper=upper != transposed,
        unit=unit,
    )
    return x
