"""Launching a fixed sparse matrix along one axis."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, constant
from .copies import dense
from .grid import CPU_LANES, ceil_div, round_up
from .plans import planned
from .tuning import tuning


@dataclass(frozen=True, eq=False)
class Taps:
    """Output n is the sum over t of weights[n, t] · input[sources[n, t]].

    Attributes:
        size: The input's length.
        sources: [outputs, taps]. One outside the input is left out.
        weights: They broadcast to that shape.
    """

    size: int
    sources: NDArray[Any]
    weights: Any = 1.0


@functools.lru_cache(maxsize=256)
def _compressed_rows(taps: Taps, transposed: bool, device: Device) -> dict[str, Tensor]:
    is_used = (taps.sources >= 0) & (taps.sources < taps.size)
    rows = np.nonzero(is_used)[0]
    columns = taps.sources[is_used]
    if transposed:
        rows, columns = columns, rows
    order = np.argsort(rows, kind="stable")
    count = taps.size if transposed else len(taps.sources)
    table = {
        "starts": np.searchsorted(rows[order], np.arange(count + 1)).astype(np.int32),
        "sources": columns[order].astype(np.int32),
        "weights": np.broadcast_to(taps.weights, is_used.shape)[is_used][order].astype(np.float32),
    }
    return {name: constant(values, device) for name, values in table.items()}


@planned
def resample(x: Tensor, dim: int, taps: Taps, transposed: bool = False) -> Tensor:
    """The matrix of `taps`, or its transpose, along `dim` of a float tensor."""
    device = x.device
    tuned = tuning(device).indexing
    count = taps.size if transposed else len(taps.sources)
    y = allocate((*x.shape[:dim], count, *x.shape[dim + 1 :]), device)
    if not y.numel():
        return y
    outer = math.prod(x.shape[:dim])
    inner = math.prod(x.shape[dim + 1 :])
    lanes = CPU_LANES if device.is_cpu and inner > 1 else 1
    slices = 1 if lanes > 1 else tuned.resample_slices
    staged = 0
    if inner == 1 and x.shape[dim] <= tuned.max_staged_size and outer >= CPU_LANES:
        staged = tuned.max_staged_size
        lanes = slices = CPU_LANES
    per_group = round_up(ceil_div(tuned.lookup_elements, count * inner), slices)
    items = ceil_div(outer, slices) * count * inner
    run = kernel(
        "generic/resample.cl",
        "resample",
        device=device,
        group=tuned.lookup_group,
        lanes=lanes,
        slices=slices,
        staged=staged,
    )
    run(
        ceil_div(outer, per_group) if device.is_cpu else ceil_div(items, tuned.lookup_group),
        y=y,
        x=dense(x),
        outer=outer,
        per_group=per_group,
        count=count,
        size=x.shape[dim],
        inner=inner,
        **_compressed_rows(taps, transposed, device),
    )
    return y
