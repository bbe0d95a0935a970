"""The 1-D convolution. include/convolution.cl gives its formula."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..autograd import Gradient, record, wants_grad
from ..launch.formulas import FORMULAS
from ..launch.grid import ceil_div
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate
from .linear import activation_backward, check_activation, summed
from .registry import op

Size = int | Sequence[int]  # PyTorch also takes a tuple of one
CPU_ROWS = 264
FEWEST_TILED = 4  # outputs per group


class _Window(NamedTuple):
    step: int
    dilation: int
    padding: int  # before the first element


def as_size(size: Size, name: str, least: int = 1) -> int:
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


def _geometry(y: Tensor, x: Tensor, shape: Sequence[int], window: _Window) -> tuple[int, ...]:
    return x.shape[0], *shape[1:], y.shape[2], x.shape[2], *window, *x.strides, *y.strides


def _gpu_options(x: Tensor, shape: Sequence[int], tiles_of_64: int) -> dict[str, Any]:
    _, outputs, _, taps = shape
    tile = (
        0
        if outputs < FEWEST_TILED
        else 64
        if outputs > 32 and tiles_of_64 >= x.device.units
        else 32
    )
    return {
        "device": x.device,
        "group": 128,
        "tile": tile,
        "known_taps": taps if x.device.has_ptx else 0,
    }


def _convolve(
    y: Tensor,
    x: Tensor,
    w: Tensor,
    window: _Window,
    bias: Tensor | None = None,
    then: str | None = None,
    slope: float = 0,
) -> None:
    """Fill y. Here w is [groups, outputs, inputs, taps], with the channels of one group."""
    device, (groups, outputs, inputs, taps), (samples, _, length) = x.device, w.shape, y.shape
    arguments = y, x, w, bias, slope, *w.strides, *_geometry(y, x, w.shape, window)
    activation = then and FORMULAS[then].value
    if device.is_cpu:
        rows = CPU_ROWS if outputs >= FEWEST_TILED else 1
        panels = ceil_div(4096, min(rows, outputs) * inputs * taps + 16)
        launch = kernel(
            "cpu/convolution.cl",
            "convolve",
            device=device,
            group=1,
            rows=rows,
            activation=activation,
        )
        grid = ceil_div(samples * ceil_div(length, 16), 4 * panels), ceil_div(outputs, rows), groups
        launch(grid, panels, *arguments)
    else:
        options = _gpu_options(
            x, w.shape, ceil_div(samples * length, 64) * ceil_div(outputs, 64) * groups
        )
        grid = (
            ceil_div(samples * length, options["tile"] or 128),
            ceil_div(outputs, options["tile"] or 1),
            groups,
        )
        kernel("gpu/convolution.cl", "convolve", activation=activation, **options)(grid, *arguments)


def _input_gradient(g: Tensor, w: Tensor, window: _Window, shape: tuple[int, ...]) -> Tensor:
    """Every step-th element of x meets the same taps, so each such phase is a convolution of g with those taps."""
    dx, (step, dilation, padding), w = allocate(shape, g.device), window, w.transpose(1, 2)
    period = step // math.gcd(step, dilation)  # between the taps of one phase
    for phase in range(min(step, shape[2])):
        first = next(
            (tap for tap in range(period) if (phase + padding - tap * dilation) % step == 0),
            w.shape[3],
        )
        backwards = _Window(
            1, -period * dilation // step, (first * dilation - phase - padding) // step
        )
        if step == 1:
            _convolve(dx, g, w, backwards)
        else:
            _convolve(dx[..., phase::step], g, w[..., first::period], backwards)
    return dx


def _parameter_gradients(
    g: Tensor, x: Tensor, shape: Sequence[int], window: _Window
) -> list[Gradient]:
    device, (groups, outputs, inputs, taps), columns = x.device, shape, g.shape[0] * g.shape[2]
    if device.is_cpu:
        rows = CPU_ROWS // 4 if outputs >= FEWEST_TILED else 1
        blocks, wanted, shortest = ceil_div(outputs, rows), 4 * device.units, 768
        launch = kernel("cpu/convolution.cl", "correlate", device=device, group=1, rows=rows)
    else:
        terms = inputs * taps + 1
        options = _gpu_options(
            x, shape, ceil_div(outputs, 64) * ceil_div(terms, 64) * groups * (columns // 256)
        )
        tile = options["tile"] or 1
        blocks, wanted = (
            ceil_div(outputs, tile) * ceil_div(terms, tile),
            (4 if tile > 1 else 32) * device.units,
        )
        shortest = 128 if tile > 1 else 1024
        launch = kernel("gpu/convolution.cl", "correlate", **options)
    parts = max(1, min(ceil_div(wanted, blocks * groups), columns // shortest))
    dw, db = (
        allocate((parts, groups * outputs, inputs, taps), device),
        allocate((parts, groups * outputs), device),
    )
    launch((blocks, parts, groups), dw, db, x, g, parts, *_geometry(g, x, shape, window))
    return [summed(dw), summed(db)]


def _along_time(x: Tensor) -> Tensor:
    """A CPU loads vectors along time."""
    return x.detach().contiguous() if x.device.is_cpu and x.strides[2] != 1 else x.detach()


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
    """Slide filters [filters, channels / groups, window] over [batch, channels, length], `stride` elements at a time.

    `padding` is a number of zeros on each side, "valid" (none), "same" (keep the length) or "causal" (keep the length,
    and see no later element). `activation` is as in `linear`.
    """
    if x.ndim == 2:
        settings = stride, padding, dilation, groups
        return conv1d(
            x.unsqueeze(0), weight, bias, *settings, activation=activation, slope=slope
        ).squeeze(0)
    check_activation(activation)
    step, dilation, groups = (
        as_size(stride, "stride"),
        as_size(dilation, "dilation"),
        as_size(groups, "groups"),
    )
    if weight.ndim != 3 or 0 in weight.shape or weight.shape[0] % groups:
        raise ValueError(
            f"expected a weight [filters, channels, window] for {groups} groups, got {weight.shape}"
        )
    filters, inputs, taps = weight.shape
    if x.ndim != 3 or x.shape[1] != inputs * groups:
        raise ValueError(
            f"expected an input of shape [batch, {inputs * groups}, length], got {x.shape}"
        )
    if bias is not None and bias.shape != (filters,):
        raise ValueError(f"expected a bias of shape {(filters,)}, got {bias.shape}")
    if padding == "same" and step > 1:
        raise ValueError(f"padding='same' expects a stride of 1, got {step}")
    reach = dilation * (taps - 1)
    before, after = padding_sides(padding, reach)
    if before + x.shape[2] + after <= reach:
        raise ValueError(
            f"the window spans {reach + 1} elements, but the padded input has {before + x.shape[2] + after}"
        )

    source, window, to_input = _along_time(x), _Window(step, dilation, before), wants_grad(x)
    w = weight.restride(
        (groups, filters // groups, inputs, taps),
        (filters // groups * weight.strides[0], *weight.strides),
    )
    y = allocate(
        (x.shape[0], filters, (before + x.shape[2] + after - reach - 1) // step + 1), x.device
    )
    _convolve(
        y,
        source,
        w,
        window,
        None if bias is None else bias.detach().contiguous(),
        activation,
        slope,
    )
    kept = y.detach() if activation else None

    def backward(g: Tensor) -> list[Gradient]:
        if activation:
            g = activation_backward(activation, g, kept, slope)
        g, learns = _along_time(g), weight.requires_grad or wants_grad(bias)
        dx = _input_gradient(g, w, window, source.shape) if to_input else None
        return [dx, *(_parameter_gradients(g, source, w.shape, window) if learns else (None, None))]

    return record(y, [x, weight, bias], backward, [source, weight, kept])
