"""2-D and transposed convolutions, as 1-D ones over rearranged inputs and weights."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ..launch.depthwise import Stencil
from ..launch.grid import CPU_LANES, ceil_div, round_up
from ..launch.resampling import Taps
from ..tensor import Shape, Tensor
from .arranging import pad
from .convolution import Size, as_size, conv1d, padding_sides
from .copying import cat
from .depthwise import depthwise_conv2d, suits_depthwise
from .registry import export
from .resampling import resample, strided_taps
from .winograd import suits_winograd, winograd_conv2d

TURNING_COST = 1.5  # of transposing an input that otherwise needs fewer copies


def as_sizes(size: Size, axes: int, name: str, least: int = 1) -> Shape:
    """A number for each axis, from one for all or one for each."""
    listed: Any = size if isinstance(size, tuple | list) and len(size) == axes else [size] * axes
    return tuple(as_size(one, name, least) for one in listed)


def all_padding_sides(padding: Size | str, window: Shape, dilation: Shape) -> list[tuple[int, int]]:
    """`padding_sides` for each axis."""
    axes = len(window)
    each = [padding] * axes if isinstance(padding, str) else as_sizes(padding, axes, "padding", 0)
    reaches = [step * (taps - 1) for taps, step in zip(window, dilation, strict=True)]
    return list(map(padding_sides, each, reaches))


@export("F")
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters over [batch, channels, rows, columns]. The arguments are `conv1d`'s, or pairs.

    In general, the rows under a filter become channels, and all rows form one sequence with zeros
    between. depthwise.py and winograd.py take special cases.
    """
    if x.ndim == 3:
        return conv2d(x.unsqueeze(0), weight, bias, stride, padding, dilation, groups).squeeze(0)
    if weight.ndim != 4 or x.ndim != 4 or x.shape[1] != weight.shape[1] * groups:
        raise ValueError(
            f"a weight of shape {weight.shape} in {groups} groups does not fit an input "
            f"[batch, channels, rows, columns] of shape {x.shape}"
        )
    groups = as_size(groups, "groups")
    strides = as_sizes(stride, 2, "stride")
    steps = as_sizes(dilation, 2, "dilation")
    window = weight.shape[2:]
    sides = all_padding_sides(padding, window, steps)
    rows, columns = (
        (x.shape[2 + axis] + sum(sides[axis]) - steps[axis] * (window[axis] - 1) - 1)
        // strides[axis]
        + 1
        for axis in range(2)
    )
    if min(rows, columns) < 1 or (padding == "same" and strides != (1, 1)):
        raise ValueError(
            f"a window of {window} with padding={padding!r} and strides {strides} "
            f"does not fit {x.shape}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"expected a bias of shape {weight.shape[:1]}, got {bias.shape}")

    def turned() -> Tensor:
        zeros = padding if isinstance(padding, str) else (sides[1][0], sides[0][0])
        y = conv2d(x.mT, weight.mT, bias, strides[::-1], zeros, steps[::-1], groups)
        return y.mT.contiguous()

    if suits_depthwise(weight, groups):
        if x.device.is_cpu and 2 * columns <= CPU_LANES <= rows:  # vectors run along a row
            return turned()
        stencil = Stencil(-sides[0][0], -sides[1][0], steps[0], steps[1], strides)
        return depthwise_conv2d(x, weight, bias, (rows, columns), stencil)
    if strides == steps == (1, 1) and groups == 1 and suits_winograd(x, weight, sides):
        return winograd_conv2d(x, weight, bias).contiguous()
    batch, channels, height, width = x.shape
    # The sequence also has outputs where a filter straddles two rows. Columns may waste fewer.
    by_columns = (height + max(sides[0])) / (rows * strides[0])
    by_rows = (width + max(sides[1])) / (columns * strides[1])
    is_padded = all(map(any, sides))
    if by_rows > max(by_columns, 1) * (1 if is_padded else TURNING_COST):
        return turned()
    pitch = round_up(max(width + max(sides[1]), columns * strides[1]), strides[1])
    if pitch > width:
        x = pad(x, (0, pitch - width))
    if window[0] > 1 or strides[0] > 1 or rows != height:
        x = resample(
            x, 2, strided_taps(height, -sides[0][0], (window[0], steps[0]), (rows, strides[0]))
        )
    sequence = x.reshape(batch, channels * window[0], rows * pitch)
    along = padding if isinstance(padding, str) else sides[1][0]
    y = conv1d(sequence, weight.flatten(1, 2), bias, strides[1], along, steps[1], groups)
    if missing := rows * pitch // strides[1] - y.shape[2]:
        y = pad(y, (0, missing))
    return y.unflatten(2, (rows, pitch // strides[1]))[..., :columns].contiguous()


@functools.lru_cache(maxsize=256)
def _phases(taps: int, stride: int, dilation: int) -> Taps:
    """A dilated filter as `stride` reversed ones, each of every stride-th tap."""
    length = ceil_div(dilation * (taps - 1) + 1, stride)
    places = np.arange(stride)[:, None] + stride * np.arange(length)[::-1]
    return Taps(taps, np.where(places % dilation, -1, places // dilation).reshape(-1, 1))


def _transposed(
    axes: int, x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, **settings: Size
) -> Tensor:
    """Each phase of the output is a plain convolution; they are then interleaved."""
    if x.ndim == axes + 1:
        return _transposed(axes, x.unsqueeze(0), weight, bias, groups, **settings).squeeze(0)
    if not x.ndim == weight.ndim == axes + 2 or x.shape[1] != len(weight) or len(weight) % groups:
        raise ValueError(
            f"a weight of shape {weight.shape} in {groups} groups does not fit {x.shape}"
        )
    strides, cuts, extras, steps = (
        as_sizes(size, axes, name, least=int("padding" not in name))
        for name, size in settings.items()
    )
    filters = weight.shape[1] * groups
    if bias is not None and bias.shape != (filters,):
        raise ValueError(f"expected a bias of shape {(filters,)}, got {bias.shape}")
    w = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    kept_steps = [step if stride == 1 else 1 for stride, step in zip(strides, steps, strict=True)]
    wanted = []
    for axis, (taps, stride, step) in enumerate(zip(weight.shape[2:], strides, steps, strict=True)):
        full = (x.shape[2 + axis] - 1) * stride + step * (taps - 1) + 1
        wanted.append(full - 2 * cuts[axis] + extras[axis])
        if wanted[-1] < 1 or extras[axis] >= max(stride, step):
            raise ValueError(f"padding {cuts} and output_padding {extras} do not fit {x.shape}")
        w = resample(w, 2 + axis, _phases(taps, stride, step // kept_steps[axis]))
        w = w.unflatten(2 + axis, (stride, -1)).movedim(2 + axis, 1).flatten(0, 1)
    reaches = [step * (taps - 1) for taps, step in zip(w.shape[2:], kept_steps, strict=True)]
    biases = None if bias is None else bias.repeat_interleave(math.prod(strides))
    y = (conv1d if axes == 1 else conv2d)(x, w, biases, 1, reaches, kept_steps, groups)
    order = [dim for axis in range(axes) for dim in (2 + axes + axis, 2 + axis)]
    lengths = [length * stride for length, stride in zip(y.shape[2:], strides, strict=True)]
    y = y.unflatten(1, (filters, *strides)).permute(0, 1, *order).reshape(len(y), filters, *lengths)
    for axis in range(axes):
        dim = 2 + axis
        if (missing := cuts[axis] + wanted[axis] - y.shape[dim]) > 0:  # no input reaches these
            ends = y.new_zeros(*y.shape[:dim], missing, *y.shape[dim + 1 :])
            y = cat([y, ends if bias is None else ends + bias.reshape(-1, *[1] * axes)], dim)
    kept = (slice(cut, cut + length) for cut, length in zip(cuts, wanted, strict=True))
    return y[(..., *kept)].contiguous()


@export("F")
def conv_transpose1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """The transpose of `conv1d`: each element adds a scaled filter to the output.

    Args:
        x: [batch, channels, length].
        weight: [channels, filters / groups, window].
        bias: [filters], or None.
        stride: Output elements from one input element to the next.
        padding: Elements cut from each end of the output.
        output_padding: Elements given back to its end.
        groups: Channels and filters are cut into this many independent groups.
        dilation: Elements from one tap of a filter to the next.
    """
    settings = {"stride": stride, "padding": padding, "output_padding": output_padding}
    return _transposed(1, x, weight, bias, groups, **settings, dilation=dilation)


@export("F")
def conv_transpose2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """The transpose of `conv2d`. The arguments are `conv_transpose1d`'s, or pairs."""
    settings = {"stride": stride, "padding": padding, "output_padding": output_padding}
    return _transposed(2, x, weight, bias, groups, **settings, dilation=dilation)
