"""Launching batch normalisation: one or two kernels each way, over channels and batch parts."""

from __future__ import annotations

import math
from typing import Any

from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate
from .copies import dense
from .grid import CPU_LANES, ceil_div
from .plans import planned
from .tuning import tuning


@planned
def normalize_batch(
    x: Tensor, *vectors: Tensor | None, **settings: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """`_BatchNorm.forward`'s output, and for the backward pass `x`, dense, and its statistics."""
    launches = _BatchNorm(dense(x).detach(), allocate((2, x.shape[1]), x.device))
    return launches.forward(*vectors, **settings), launches.x, launches.statistics


@planned
def normalize_batch_backward(
    g: Tensor, x: Tensor, statistics: Tensor, weight: Tensor | None, training: bool, to_input: bool
) -> tuple[Any, Tensor, Tensor]:
    """The input's gradient, and [parts, channels] terms of the weight's and of the bias's."""
    dx, sums = _BatchNorm(x, statistics).backward(g, weight, training=training, to_input=to_input)
    parts, _, channels = sums.shape
    weight_terms = sums.restride((parts, channels), (2 * channels, 1))
    return dx, weight_terms, sums.restride(weight_terms.shape, weight_terms.strides, channels)


class _BatchNorm:
    """The launches for a dense [samples, channels, ...], with the mean and rstd in `statistics`."""

    def __init__(self, x: Tensor, statistics: Tensor) -> None:
        self.x = x
        self.device = x.device
        self.samples, self.channels = x.shape[:2]
        self.length = math.prod(x.shape[2:])
        self.statistics = statistics
        tuned = tuning(self.device).batch_norm
        flat = self.length == 1
        team = tuned.flat_team if flat else tuned.group
        self.options: dict[str, Any] = {"group": tuned.group, "team": team, "flat": flat}
        elements = tuned.flat_elements if flat else tuned.elements
        shortest = ceil_div(self.samples, tuned.max_parts)
        self.span = max(ceil_div(elements, max(self.length, 1)), shortest)  # samples in a part
        self.parts = max(1, ceil_div(self.samples, self.span))
        self._is_one_launch = self.parts == 1 and self.samples > 0
        channels_per_group = CPU_LANES if flat and self.device.is_cpu else tuned.group // team
        self.grid = ceil_div(self.channels, channels_per_group), self.parts

    def forward(
        self,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        *,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        """The output. In training it also moves the running statistics."""
        is_whole = training and self._is_one_launch
        sums = self._sums("batch_moments") if training and not is_whole else None
        y = allocate(self.x.shape, self.device)
        self._launch(
            "batch_norm",
            is_whole,
            y=y,
            statistics=self.statistics,
            running_mean=running_mean,
            running_var=running_var,
            sums=sums,
            weight=weight,
            bias=bias,
            momentum=momentum,
            eps=eps,
        )
        return y

    def backward(
        self, g: Tensor, weight: Tensor | None, *, training: bool, to_input: bool
    ) -> tuple[Tensor | None, Tensor]:
        """The input's gradient, and [parts, 2, channels] terms of the weight's and the bias's."""
        g = dense(g)
        is_whole = training and to_input and self._is_one_launch
        if is_whole:
            sums = allocate((1, 2, self.channels), self.device)
        else:
            sums = self._sums("batch_norm_sums", g=g, statistics=self.statistics)
        if not to_input:
            return None, sums
        dx = allocate(self.x.shape, self.device)
        self._launch(
            "batch_norm_backward",
            is_whole,
            dx=dx,
            sums=sums if training else None,
            g=g,
            statistics=self.statistics,
            weight=weight,
        )
        return dx, sums

    def _sums(self, name: str, **arguments: Any) -> Tensor:
        sums = allocate((self.parts, 2, self.channels), self.device)
        self._launch(name, False, sums=sums, **arguments)
        return sums

    def _launch(self, name: str, is_whole: bool, /, **arguments: Any) -> None:
        options = self.options | {"is_whole": is_whole}
        run = kernel("generic/batch_norm.cl", name, device=self.device, **options)
        run(
            self.grid,
            x=self.x,
            samples=self.samples,
            channels=self.channels,
            length=self.length,
            span=self.span,
            **arguments,
        )
