"""Launching means and maxima over windows of the last axis."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..runtime.kernel import kernel
from ..tensor import Shape, Tensor, allocate, int32
from .copies import dense
from .grid import ceil_div
from .plans import planned
from .tuning import tuning


class Pooling(NamedTuple):
    """`windows` windows over each row of `shape`. With a size of zero they share the row evenly."""

    largest: bool  # the maximum, or else the mean
    shape: Shape
    windows: int
    size: int = 0
    step: int = 0
    padding: int = 0

    @planned
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """The output and, for maxima, their positions."""
        y = allocate((*self.shape[:-1], self.windows), x.device)
        if self._is_cpu_moving_average(x):
            return self._moving_average(y, x, self.padding), None
        winners = allocate(y.shape, x.device, int32) if self.largest else None
        self._launch(y, backward=False, y=y, winners=winners, x=dense(x))
        return y, winners

    @planned
    def backward(self, g: Tensor, winners: Tensor | None) -> Tensor:
        """The input's gradient."""
        dx = allocate(self.shape, g.device)
        if self._is_cpu_moving_average(g):
            return self._moving_average(dx, g, self.size - 1 - self.padding)
        self._launch(dx, backward=True, dx=dx, winners=winners, g=dense(g))
        return dx

    def _is_cpu_moving_average(self, x: Tensor) -> bool:
        return x.device.is_cpu and not self.largest and self.size > 0 and self.step == 1

    def _moving_average(self, y: Tensor, x: Tensor, padding: int) -> Tensor:
        rows = math.prod(self.shape[:-1])
        per_group = ceil_div(tuning(x.device).pooling.elements, self.shape[-1])
        run = kernel("cpu/moving_average.cl", "moving_average", device=x.device, group=1)
        run(
            ceil_div(rows, per_group),
            y=y,
            x=dense(x),
            rows=rows,
            per_group=per_group,
            length=x.shape[-1],
            windows=y.shape[-1],
            size=self.size,
            padding=padding,
        )
        return y

    def _launch(self, out: Tensor, backward: bool, **tensors: Tensor | None) -> None:
        device = out.device
        tuned = tuning(device).pooling
        rows = math.prod(self.shape[:-1])
        per_group = ceil_div(tuned.elements, self.shape[-1])
        in_lanes = device.is_cpu and self.largest and not backward and self.step in (1, 2)
        run = kernel(
            "cpu/max_pool.cl" if in_lanes else "generic/pooling.cl",
            ("max_pool" if self.largest else "avg_pool") + ("_backward" if backward else ""),
            device=device,
            group=tuned.group,
            largest=self.largest,
            backward=backward,
        )
        run(
            ceil_div(rows, per_group) if device.is_cpu else ceil_div(out.numel(), tuned.group),
            rows=rows,
            per_group=per_group,
            length=self.shape[-1],
            windows=self.windows,
            size=self.size,
            step=self.step,
            padding=self.padding,
            **tensors,
        )
