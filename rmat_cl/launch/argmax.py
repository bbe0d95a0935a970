"""Launching the search for each row's largest or smallest element."""

from __future__ import annotations

from typing import Literal

from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Tensor, allocate, float32, int64
from .copies import dense
from .grid import CPU_LANES, ceil_div
from .tuning import tuning
from .tuning.reductions import team_size

Search = Literal["argmax", "argmin"]


def search_rows(search: Search, x: Tensor, earlier: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The winning values and positions along the last axis, which is kept with size one.

    A long row is split into parts. A second pass then searches their winners, and gets the
    positions of those as `earlier`.
    """
    x = dense(x)
    device = x.device
    tuned = tuning(device).argmax
    length = x.shape[-1]
    team = team_size(tuned.teams, length, tuned.group)
    per_group = ceil_div(tuned.elements, length) if device.is_cpu else tuned.group // team
    span = ceil_div(length, ceil_div(length, tuned.max_length))
    parts = ceil_div(length, span)
    values = allocate((*x.shape[:-1], parts), device, x.dtype)
    positions = allocate(values.shape, device, int64)
    run = kernel(
        "generic/extremes.cl",
        search,
        device=device,
        group=tuned.group,
        element=C_NAMES[x.dtype],
        lanes=CPU_LANES if device.is_cpu and x.dtype is float32 else 1,
        team=team,
    )
    rows = values.numel()
    run(
        ceil_div(rows, per_group),
        values=values,
        positions=positions,
        x=x,
        earlier=earlier,
        rows=rows,
        rows_per_group=per_group,
        length=length,
        parts=parts,
    )
    return (values, positions) if parts == 1 else search_rows(search, values, positions)
