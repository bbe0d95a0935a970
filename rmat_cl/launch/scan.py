"""Launching running sums."""

from __future__ import annotations

from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Tensor, allocate
from .copies import dense
from .grid import ceil_div
from .tuning import tuning
from .tuning.reductions import team_size


def cumsum_rows(x: Tensor, reverse: bool) -> Tensor:
    """Running sums along the last axis, from its end if `reverse`."""
    x = dense(x)
    device = x.device
    tuned = tuning(device).scan
    y = allocate(x.shape, device, x.dtype)
    length = max(x.shape[-1], 1)
    rows = y.numel() // length
    team = team_size(tuned.teams, length, tuned.group)
    per_group = ceil_div(tuned.elements, length) if device.is_cpu else tuned.group // team
    element = C_NAMES[x.dtype]
    run = kernel(
        "generic/cumsum.cl", "cumsum", device=device, group=tuned.group, team=team, element=element
    )
    groups = ceil_div(rows, per_group)
    run(groups, y=y, x=x, rows=rows, rows_per_group=per_group, length=length, reverse=reverse)
    return y
