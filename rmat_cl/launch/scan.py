"""Launching running sums, products and extremes."""

from __future__ import annotations

from typing import Any, Literal

from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Tensor, allocate, int64
from .copies import dense
from .grid import ceil_div
from .tuning import tuning
from .tuning.reductions import team_size


def _launch(template: str, name: str, like: Tensor, **arguments: Any) -> None:
    device = like.device
    tuned = tuning(device).scan
    length = max(like.shape[-1], 1)
    rows = like.numel() // length
    team = team_size(tuned.teams, length, tuned.group)
    per_group = ceil_div(tuned.elements, length) if device.is_cpu else tuned.group // team
    element = C_NAMES[like.dtype]
    run = kernel(template, name, device=device, group=tuned.group, team=team, element=element)
    run(ceil_div(rows, per_group), rows=rows, rows_per_group=per_group, length=length, **arguments)


def cumsum_rows(x: Tensor, reverse: bool) -> Tensor:
    """Running sums along the last axis, from its end if `reverse`."""
    y = allocate(x.shape, x.device, x.dtype)
    _launch("generic/cumsum.cl", "cumsum", x, y=y, x=dense(x), reverse=reverse)
    return y


def _scan(name: str, x: Tensor, **tensors: Tensor) -> Tensor:
    y = allocate(x.shape, x.device, x.dtype)
    optional = dict.fromkeys(["positions", "g", "products"]) | tensors
    _launch("generic/scan.cl", name, x, y=y, x=dense(x), **optional)
    return y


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
