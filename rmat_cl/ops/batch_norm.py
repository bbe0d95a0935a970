"""Normalising each channel over the batch."""

from __future__ import annotations

from ..autograd import Gradient, Summands, record, wants_grad
from ..launch.batch_norm import normalize_batch, normalize_batch_backward
from ..tensor import Tensor
from .registry import op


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
    """(x - mean) / sqrt(variance + eps) · weight + bias, for each channel.

    Args:
        x: [batch, channels, ...].
        running_mean: [channels]; the mean, unless `training`.
        running_var: [channels]; the variance, unless `training`.
        weight: A gain for each channel.
        bias: A shift for each channel.
        training: Use the batch's own mean and variance, and move the running ones toward them.
        momentum: The share of the way that they move.
        eps: Keeps the divisor from zero.
    """
    for vector in (running_mean, running_var, weight, bias):
        if vector is not None and x.shape[1:2] != vector.shape:
            raise ValueError(
                f"expected an input of shape [batch, {vector.numel()}, ...], got {x.shape}"
            )
    if any(stat is not None and not stat.is_contiguous() for stat in (running_mean, running_var)):
        raise ValueError("expected dense running statistics")
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("expected both running statistics, or neither and training=True")
    if x.ndim < 2 or (training and x.numel() < 2 * x.shape[1]):
        raise ValueError(
            f"training needs more than one value for each channel, got an input of shape {x.shape}"
        )
    weight = None if weight is None else weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    y, source, statistics = normalize_batch(
        x, running_mean, running_var, weight, bias, training=training, momentum=momentum, eps=eps
    )
    to_input = wants_grad(x)

    def backward(g: Tensor) -> list[Gradient]:
        dx, *terms = normalize_batch_backward(g, source, statistics, weight, training, to_input)
        return [dx, *map(Summands, terms)]

    return record(y, [x, weight, bias], backward, [source, weight])
