"""Launching the normalisation of groups of channels."""

from __future__ import annotations

import math
from typing import Any

from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate
from .copies import dense
from .grid import CPU_LANES, ceil_div
from .tuning import tuning
from .tuning.reductions import team_size


def _launch(name: str, x: Tensor, groups: int, **arguments: Any) -> None:
    device = x.device
    tuned = tuning(device).scan
    rows = len(x) * groups
    channels = x.shape[1] // groups
    length = math.prod(x.shape[2:])
    team = team_size(tuned.teams, length, tuned.group)
    per_group = (
        ceil_div(tuned.elements, channels * length) if device.is_cpu else tuned.group // team
    )
    lanes = CPU_LANES if device.is_cpu else 1
    run = kernel(
        "generic/group_norm.cl", name, device=device, group=tuned.group, team=team, lanes=lanes
    )
    sizes = {"rows": rows, "groups": groups, "channels": channels, "length": length}
    run(ceil_div(rows, per_group), x=x, rows_per_group=per_group, **sizes, **arguments)


def forward(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor]:
    """The output, and what `backward` reads. The tensors are dense."""
    y = allocate(x.shape, x.device)
    stats = allocate((len(x) * groups, 2), x.device)
    _launch("group_norm", x, groups, y=y, stats=stats, weight=weight, bias=bias, eps=eps)
    return y, stats


def backward(
    g: Tensor, x: Tensor, groups: int, weight: Tensor | None, stats: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradient of `x`, and each sample's term of the weight's and of the bias's."""
    dx = allocate(x.shape, x.device)
    terms = {name: allocate(x.shape[:2], x.device) for name in ("d_weight", "d_bias")}
    _launch(
        "group_norm_backward", x, groups, dx=dx, g=dense(g), stats=stats, weight=weight, **terms
    )
    return dx, terms["d_weight"], terms["d_bias"]
