"""Normalising each channel over the batch."""

from __future__ import annotations

import math
from typing import Any

from ..autograd import Gradient, Summands, record, wants_grad
from ..launch.grid import ceil_div
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate
from .registry import op

MOST_PARTS = 128


@op("F")
def batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, for each channel of [batch, channels, ...].

    While training, the mean and variance are the batch's, and the running ones move toward them by `momentum`.
    """
    for vector in (running_mean, running_var, weight, bias):
        if vector is not None and (x.shape[1:2] != vector.shape or not vector.is_contiguous()):
            raise ValueError(
                f"expected an input of shape [batch, {vector.numel()}, ...], got {x.shape}"
            )
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("expected both running statistics, or neither and training=True")
    if x.ndim < 2 or (training and x.numel() < 2 * x.shape[1]):
        raise ValueError(
            f"training needs more than one value for each channel, got an input of shape {x.shape}"
        )
    device, (samples, channels), length = x.device, x.shape[:2], math.prod(x.shape[2:])
    if device.is_cpu:
        group, team, per_group, elements = (
            1,
            1,
            16 if length == 1 else 1,
            256 if length == 1 else 8192,
        )
    else:
        group, team = 256, 4 if length == 1 else 256
        per_group, elements = group // team, 16 * team
    span = max(
        ceil_div(elements, max(length, 1)), ceil_div(samples, MOST_PARTS)
    )  # samples in a part
    grid = ceil_div(channels, per_group), max(1, ceil_div(samples, span))

    def launch(name: str, out: Tensor, *arguments: Any) -> Tensor:
        run = kernel(
            "generic/batch_norm.cl", name, device=device, group=group, team=team, flat=length == 1
        )
        run(grid, out, *arguments, samples, channels, length, span)
        return out

    source, used = x.detach().contiguous(), allocate((2, channels), device)
    moments = (
        launch("batch_moments", allocate((grid[1], 2, channels), device), source)
        if training
        else None
    )
    y = allocate(x.shape, device)
    launch(
        "batch_norm",
        y,
        used,
        running_mean,
        running_var,
        moments,
        source,
        weight,
        bias,
        momentum,
        eps,
    )
    to_input = wants_grad(x)

    def backward(g: Tensor) -> list[Gradient]:
        g, dx = g.contiguous(), allocate(source.shape, device) if to_input else None
        sums = launch("batch_norm_sums", allocate((grid[1], 2, channels), device), g, source, used)
        if dx is not None:
            launch("batch_norm_backward", dx, sums if training else None, g, source, used, weight)
        return [dx, Summands(sums[:, 0]), Summands(sums[:, 1])]

    return record(y, [x, weight, bias], backward, [source, weight])
