"""Normalising groups of channels within each sample."""

from __future__ import annotations

import math

from ..autograd import Gradient, Summands, record
from ..launch import group_norm as launch
from ..tensor import Tensor
from .batch_norm import batch_norm
from .registry import export, op


@export("rc", "F")
def group_norm(
    x: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(variance + eps) · weight + bias, within each sample and group of channels.

    Args:
        x: [batch, channels, ...].
        num_groups: The channels are cut into this many equal groups.
        weight: A gain for each channel.
        bias: A shift for each channel.
        eps: Keeps the divisor from zero.
    """
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise ValueError(f"expected [batch, channels, ...] for {num_groups} groups, got {x.shape}")
    for vector in (weight, bias):
        if vector is not None and vector.shape != x.shape[1:2]:
            raise ValueError(
                f"expected an input of shape [batch, {vector.numel()}, ...], got {x.shape}"
            )
    if not x.numel():
        return x.clone()
    dense = [None if one is None else one.contiguous() for one in (weight, bias)]
    return _group_norm(x.contiguous(), num_groups, dense[0], dense[1], eps)


@op(name="group_norm")
def _group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    y, stats = launch.forward(x, groups, weight, bias, eps)

    def backward(g: Tensor) -> list[Gradient]:
        dx, *terms = launch.backward(g, x, groups, weight, stats)
        return [dx, *map(Summands, terms)]

    return record(y, [x, weight, bias], backward, [x, weight])


@export("F")
def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`group_norm` with a group for each channel. The arguments are as in `batch_norm`."""
    if not use_input_stats:
        return batch_norm(x, running_mean, running_var, weight, bias, eps=eps)
    if math.prod(x.shape[2:]) < 2:
        raise ValueError(f"expected more than one value for each channel and sample, got {x.shape}")
    if running_mean is not None and running_var is not None:
        samples = x.detach().flatten(2)
        running_mean.lerp_(samples.mean((0, 2)), momentum)
        running_var.lerp_(samples.var(2).mean(0), momentum)
    return group_norm(x, x.shape[1], weight, bias, eps)
