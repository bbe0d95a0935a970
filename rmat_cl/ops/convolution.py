"""The 1-D convolution. kernels/include/convolution.cl gives its formula."""

from __future__ import annotations

from collections.abc import Sequence

from ..autograd import Gradient, record, wants_grad
from ..launch.convolution import Window, along_time, convolve, input_gradient, parameter_gradients
from ..launch.copies import dense
from ..launch.depthwise import Stencil
from ..tensor import Tensor, allocate
from .depthwise import depthwise_conv2d, suits_depthwise
from .linear import activation_backward, check_activation, summed
from .registry import op

Size = int | Sequence[int]  # PyTorch also takes a tuple of one


def as_size(size: Size, name: str, least: int = 1) -> int:
    """The number in the argument called `name`, which must be at least `least`."""
    if type(size) is int and size >= least:
        return size
    number = size[0] if isinstance(size, tuple | list) and len(size) == 1 else size
    if isinstance(number, Sequence | float) or number < least:
        raise ValueError(f"expected {name} to be a whole number of at least {least}, got {size!r}")
    return int(number)


def padding_sides(padding: Size | str, reach: int) -> tuple[int, int]:
    """Zeros before and after, for a window whose last tap is `reach` elements past its first."""
    if not isinstance(padding, str):
        return (as_size(padding, "padding", 0),) * 2
    named = {"valid": (0, 0), "same": (reach // 2, reach - reach // 2), "causal": (reach, 0)}
    if padding not in named:
        raise ValueError(
            f"expected padding to be a number, 'valid', 'same' or 'causal', got {padding!r}"
        )
    return named[padding]


def _check_shapes(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int) -> None:
    if weight.ndim != 3 or 0 in weight.shape or weight.shape[0] % groups:
        raise ValueError(
            f"expected a weight [filters, channels, window] for {groups} groups, got {weight.shape}"
        )
    channels = weight.shape[1] * groups
    if x.ndim != 3 or x.shape[1] != channels:
        raise ValueError(f"expected an input of shape [batch, {channels}, length], got {x.shape}")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"expected a bias of shape {weight.shape[:1]}, got {bias.shape}")


@op("F")
def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    slope: float = 0.01,
) -> Tensor:
    """Slide filters along the last axis, giving [batch, filters, positions].

    Args:
        x: [batch, channels, length], or one sample without the batch axis.
        weight: [filters, channels / groups, window].
        bias: [filters], or None.
        stride: Elements from one position to the next.
        padding: The zeros on each side, or "valid" (none), "same" (keep the length) or "causal"
            (keep the length, and see no later element).
        dilation: Elements from one tap of a filter to the next.
        groups: Channels and filters are cut into this many independent groups.
        activation: As in `linear`.
        slope: As in `linear`.
    """
    if x.ndim == 2:
        settings = stride, padding, dilation, groups
        y = conv1d(x.unsqueeze(0), weight, bias, *settings, activation=activation, slope=slope)
        return y.squeeze(0)
    check_activation(activation, slope)
    stride = as_size(stride, "stride")
    dilation = as_size(dilation, "dilation")
    groups = as_size(groups, "groups")
    _check_shapes(x, weight, bias, groups)
    if padding == "same" and stride > 1:
        raise ValueError(f"padding='same' expects a stride of 1, got {stride}")
    filters, inputs, taps = weight.shape
    reach = dilation * (taps - 1)
    before, after = padding_sides(padding, reach)
    padded = before + x.shape[2] + after
    if padded <= reach:
        raise ValueError(
            f"the window spans {reach + 1} elements, but the padded input has {padded}"
        )
    if stride == 1 and not activation and suits_depthwise(weight, groups):
        stencil = Stencil(top=0, left=-before, row_step=1, column_step=dilation)
        planes = x.unsqueeze(2), weight.unsqueeze(2)
        return depthwise_conv2d(*planes, bias, (1, padded - reach), stencil).squeeze(2)

    source = along_time(x)
    window = Window(stride, dilation, before)
    outputs = filters // groups
    w = weight.restride(
        (groups, outputs, inputs, taps), (outputs * weight.strides[0], *weight.strides)
    )
    y = allocate((x.shape[0], filters, (padded - reach - 1) // stride + 1), x.device)
    convolve(y, source, w, window, None if bias is None else dense(bias), activation, slope)
    to_input = wants_grad(x)
    to_parameters = wants_grad(weight) or wants_grad(bias)
    saved_output = y.detach() if activation else None

    def backward(g: Tensor) -> list[Gradient]:
        if activation:
            g = activation_backward(activation, g, saved_output, slope)
        g = along_time(g)
        dx = input_gradient(g, w, window, source.shape) if to_input else None
        if not to_parameters:
            return [dx, None, None]
        dw, db = parameter_gradients(g, source, w.shape, window)
        return [dx, summed(dw), summed(db)]

    return record(y, [x, weight, bias], backward, [source, weight, saved_output])
