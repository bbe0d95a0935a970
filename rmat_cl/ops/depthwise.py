"""The depthwise convolution: one filter for each channel, which meets no other channel."""

from __future__ import annotations

from ..autograd import Gradient, record, wants_grad
from ..launch.copies import dense
from ..launch.depthwise import Stencil, convolve, input_gradient, parameter_gradients
from ..tensor import Shape, Tensor
from .linear import summed
from .registry import tracing

MAX_CHANNELS = 65535  # they are an axis of the grid


def suits_depthwise(weight: Tensor, groups: int) -> bool:
    """Whether each of several channels has one filter. A tracer gets the general form."""
    is_depthwise = weight.shape[:2] == (groups, 1) and 0 not in weight.shape
    return is_depthwise and 1 < groups <= MAX_CHANNELS and not tracing.tracer


def depthwise_conv2d(
    x: Tensor, weight: Tensor, bias: Tensor | None, size: Shape, stencil: Stencil
) -> Tensor:
    """[batch, channels, *size], from a weight of [channels, 1, down, across]."""
    source = dense(x.detach())
    w = weight.detach()
    y = convolve(source, w, bias, size, stencil)
    to_input = wants_grad(x)
    to_parameters = wants_grad(weight) or wants_grad(bias)

    def backward(g: Tensor) -> list[Gradient]:
        g = dense(g)
        dx = input_gradient(g, w, source.shape[2:], stencil) if to_input else None
        if not to_parameters:
            return [dx, None, None]
        dw, db = parameter_gradients(g, source, w.shape[2:], stencil)
        return [dx, summed(dw), summed(db)]

    return record(y, [x, weight, bias], backward, [source, weight])
