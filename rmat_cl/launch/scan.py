"""Launching running sums, products and extremes."""

from __future__ import annotations

import functools
from typing import Any, Literal

from ..runtime.kernel import kernel
from ..tensor import C_NAMES, DType, Tensor, allocate, int32, int64
from .copies import dense
from .grid import ceil_div
from .tuning import tuning
from .tuning.reductions import team_size


def _launch(
    template: str, name: str, x: Tensor, kept: dict[str, DType], short: bool, **others: Any
) -> Tensor:
    """`kept` names the arrays that sum up the parts of a row, where rows are cut.

    `short` rows would leave a vector nearly empty.
    """
    device = x.device
    tuned = tuning(device).scan
    length = max(x.shape[-1], 1)
    rows = x.numel() // length
    parts = max(min(tuned.groups // max(rows, 1), length // tuned.min_part), 1)
    team = team_size(tuned.teams, length, tuned.group)
    per_group = ceil_div(tuned.elements, length) if device.is_cpu else tuned.group // team
    element = C_NAMES[x.dtype]
    values: dict[str, Any] = {"team": team, "element": element, "short": short}
    run = functools.partial(
        kernel(template, name, device=device, group=tuned.group, **values),
        ceil_div(rows * parts, per_group),
        x=dense(x),
        rows=rows,
        rows_per_group=per_group,
        length=length,
        parts=parts,
        **others,
    )
    summaries: dict[str, Any] = dict.fromkeys(kept)
    if parts > 1:
        summaries = {name: allocate((rows, parts), device, dtype) for name, dtype in kept.items()}
        run(y=None, **summaries)
    y = allocate(x.shape, device, x.dtype)
    run(y=y, **summaries)
    return y


def cumsum_rows(x: Tensor, reverse: bool) -> Tensor:
    """Running sums along the last axis, from its end if `reverse`."""
    short = x.shape[-1] <= tuning(x.device).rows.max_short_row
    return _launch("generic/cumsum.cl", "cumsum", x, {"part_sums": x.dtype}, short, reverse=reverse)


def _scan(name: str, x: Tensor, **tensors: Tensor) -> Tensor:
    optional = dict.fromkeys(["positions", "g", "products"]) | tensors
    kept = {"part_a": x.dtype, "part_b": int32 if "positions" in tensors else x.dtype}
    return _launch("generic/scan.cl", name, x, kept, short=False, **optional)


def cumprod_rows(x: Tensor) -> Tensor:
    """Running products along the last axis."""
    return _scan("cumprod", x)


def cumprod_rows_backward(g: Tensor, x: Tensor, products: Tensor) -> Tensor:
    """The gradient of `x`, from that of its running `products`."""
    return _scan("cumprod_backward", x, g=dense(g), products=products)


def running_extremes(name: Literal["cummax", "cummin"], x: Tensor) -> tuple[Tensor, Tensor]:
    """The running maxima or minima along the last axis, and their positions."""
    positions = allocate(x.shape, x.device, int64)
    return _scan(name, x, positions=positions), positions
