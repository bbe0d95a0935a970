"""Kernels that work on each row of the last axis: softmax and the normalisations."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, float32
from .copies import dense
from .grid import CPU_LANES, GPU_LANES, ceil_div
from .plans import planned
from .tuning import tuning
from .tuning.reductions import team_size


class NormalizeGradients(NamedTuple):
    """The input's gradient, and [parts, width] terms that sum to the weight's and the bias's."""

    dx: Tensor
    weight_terms: Tensor | None
    bias_terms: Tensor | None


def _cpu_rows_per_group(device: Device, width: int) -> int:
    return max(1, tuning(device).rows.elements // (width or 1))


def launch_rows(
    template: str, name: str, like: Tensor, values: dict[str, Hashable], /, **arguments: Any
) -> None:
    """Launch a kernel that is written with include/rows.cl.

    Args:
        template: The kernel's file.
        name: The kernel's name.
        like: A dense tensor whose rows are the work.
        values: What the template needs, besides its schedule.
        arguments: The kernel's own arguments.
    """
    count = like.numel()
    if count == 0:
        return
    device = like.storage.device
    tuned = tuning(device).rows
    width = like.shape[-1]
    rows = count // width
    if device.is_cpu:
        lanes = CPU_LANES
        team = 1
        per_group = _cpu_rows_per_group(device, width)
    else:
        offsets = [x.offset for x in arguments.values() if isinstance(x, Tensor)]
        lanes = 1 if any(n % GPU_LANES for n in (width, *offsets)) else GPU_LANES
        team = team_size(tuned.teams, width // lanes, tuned.group)
        # With few rows latency decides, so each work-item should load once. The shortest rows stay
        # together, in few enough work-groups for a replay to merge their launch.
        if rows <= device.units and team > team_size(tuned.teams, 0, tuned.group):
            team = max(team, min(tuned.group, 1 << (width // lanes - 1).bit_length()))
        per_group = tuned.group // team
    run = kernel(template, name, device=device, group=tuned.group, team=team, lanes=lanes, **values)
    run(ceil_div(rows, per_group), rows=rows, width=width, rows_per_group=per_group, **arguments)


def _dense_floats(x: Tensor | None) -> Any:
    if x is None:
        return None
    if x.dtype is not float32:
        raise TypeError(f"expected a float32 tensor, got {x.dtype}")
    return dense(x)


def has_column_softmax(x: Tensor, dim: int) -> bool:
    """Whether softmax can run along this inner axis with no transposition."""
    short = 0 < x.shape[dim] <= tuning(x.device).rows.max_column_length
    return short and math.prod(x.shape[dim + 1 :]) >= CPU_LANES


def _launch_softmax(like: Tensor, dim: int, log: bool, backward: bool, **tensors: Tensor) -> None:
    name = ("log_softmax" if log else "softmax") + ("_backward" if backward else "")
    values: dict[str, Any] = {"log": log, "backward": backward}
    shape = like.shape
    if dim == len(shape) - 1:
        launch_rows("generic/softmax.cl", name, like, values, **tensors)
        return
    inner = math.prod(shape[dim + 1 :])
    run = kernel("cpu/softmax_columns.cl", name, device=like.device, group=1, **values)
    grid = ceil_div(inner, CPU_LANES), math.prod(shape[:dim])
    run(grid, width=shape[dim], inner=inner, **tensors)


@planned
def softmax(x: Tensor, dim: int, log: bool) -> Tensor:
    """Softmax, or its log, along the last axis or one for which `has_column_softmax`."""
    y = allocate(x.shape, x.storage.device)
    _launch_softmax(y, dim, log, False, y=y, x=_dense_floats(x))
    return y


@planned
def softmax_backward(g: Tensor, y: Tensor, dim: int, log: bool) -> Tensor:
    """The input's gradient, from the output `y` and its gradient."""
    dx = allocate(y.shape, y.storage.device)
    _launch_softmax(y, dim, log, True, dx=dx, g=_dense_floats(g), y=y)
    return dx


@planned
def normalize_rows(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centered: bool
) -> Tensor:
    """Layer normalisation of each row if `centered`, else RMS normalisation."""
    x = _dense_floats(x)
    y = allocate(x.shape, x.storage.device)
    launch_rows(
        "generic/normalize.cl",
        "layer_norm" if centered else "rms_norm",
        y,
        {"centered": centered, "backward": False},
        y=y,
        x=x,
        weight=_dense_floats(weight),
        bias=_dense_floats(bias),
        eps=eps,
    )
    return y


@planned
def normalize_rows_backward(
    g: Tensor,
    x: Tensor,
    weight: Tensor | None,
    eps: float,
    centered: bool,
    *,
    to_weight: bool,
    to_bias: bool,
) -> NormalizeGradients:
    """The gradients of `normalize_rows`. A CPU's work-item sums the terms of its own rows."""
    g = _dense_floats(g)
    device = x.storage.device
    width = x.shape[-1]
    rows = math.prod(x.shape[:-1])
    parts = ceil_div(rows, _cpu_rows_per_group(device, width)) if device.is_cpu else rows
    dx = allocate(x.shape, device)
    weight_terms = allocate((parts, width), device) if to_weight else None
    bias_terms = allocate((parts, width), device) if to_bias and device.is_cpu else None
    launch_rows(
        "generic/normalize.cl",
        "layer_norm_backward" if centered else "rms_norm_backward",
        dx,
        {"centered": centered, "backward": True},
        dx=dx,
        weight_terms=weight_terms,
        bias_terms=bias_terms,
        g=g,
        x=dense(x),
        weight=_dense_floats(weight),
        eps=eps,
    )
    if to_bias and bias_terms is None:
        bias_terms = g.restride((rows, width), (width, 1))
    return NormalizeGradients(dx, weight_terms, bias_terms)
