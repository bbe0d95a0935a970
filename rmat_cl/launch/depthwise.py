"""Launching the depthwise convolution, on dense [samples, channels, rows, columns]."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..runtime.kernel import kernel
from ..tensor import Shape, Tensor, allocate
from .copies import copy_into, dense, zeros
from .grid import CPU_LANES, ceil_div
from .plans import planned
from .tuning import tuning
from .watchdog import launch_in_parts

LOAD_COST = 32  # each multiply-add has its own loads, and takes as long as this many of a product


class Stencil(NamedTuple):
    """Where the first output's first tap lies, and the steps to other taps and other outputs."""

    top: int
    left: int
    row_step: int
    column_step: int
    strides: Shape = 1, 1


def _lanes(x: Tensor) -> int:
    return CPU_LANES if x.device.is_cpu else 1


def _pieces(y: Tensor) -> int:
    """The vectors in the rows of one channel."""
    samples, _, rows, columns = y.shape
    return samples * rows * ceil_div(columns, _lanes(y))


def _launch(
    name: str,
    grid: Shape,
    window: Shape,
    shape: Shape,
    stencil: Stencil,
    x: Tensor,
    chunk: int | None = None,
    **arguments: Any,
) -> None:
    """`shape` is the output's, and `chunk` the taps of a weight gradient's work-group."""
    samples, channels, rows, columns = shape
    down, across = window
    group = tuning(x.device).convolution.depthwise_group
    offsets = stencil._asdict()
    values = {"down": down, "across": across, "chunk": chunk, "lanes": _lanes(x)}
    values["strides"] = offsets.pop("strides")
    launch_in_parts(
        kernel("generic/depthwise.cl", name, device=x.device, group=group, **values),
        grid,
        samples * channels * rows * columns * down * across * LOAD_COST,
        x=dense(x),
        samples=samples,
        channels=channels,
        rows=rows,
        columns=columns,
        x_rows=x.shape[2],
        x_columns=x.shape[3],
        **offsets,
        **arguments,
    )


@planned
def convolve(x: Tensor, w: Tensor, bias: Tensor | None, size: Shape, stencil: Stencil) -> Tensor:
    """Planes of `size`, from a w of [channels, 1, down, across]."""
    y = allocate((*x.shape[:2], *size), x.device)
    per_group = tuning(x.device).convolution.depthwise_pieces
    grid = (ceil_div(x.shape[1] * _pieces(y), per_group),)
    bias = None if bias is None else dense(bias)
    arguments: dict[str, Any] = {"y": y, "w": dense(w), "bias": bias, "per_group": per_group}
    _launch("depthwise", grid, w.shape[2:], y.shape, stencil, x, **arguments)
    return y


@planned
def input_gradient(g: Tensor, w: Tensor, size: Shape, stencil: Stencil) -> Tensor:
    """The gradient of planes of `size`: the mirrored convolution of g, with zeros for strides."""
    top, left, row_step, column_step, strides = stencil
    if strides != (1, 1):
        spread = zeros((*g.shape[:2], g.shape[2] * strides[0], g.shape[3] * strides[1]), g.device)
        copy_into(spread[..., :: strides[0], :: strides[1]], g)
        g = spread
    return convolve(g, w, None, size, Stencil(-top, -left, -row_step, -column_step))


@planned
def parameter_gradients(
    g: Tensor, x: Tensor, window: Shape, stencil: Stencil
) -> tuple[Tensor, Tensor]:
    """The gradients of the weight and the bias, as partial sums along a first axis."""
    tuned = tuning(x.device).convolution
    channels = x.shape[1]
    taps = window[0] * window[1]
    chunks = ceil_div(taps, tuned.depthwise_taps)
    per_group = tuned.depthwise_gradient_pieces
    splits = max(1, ceil_div(_pieces(g), per_group))
    dw = allocate((splits, channels, 1, *window), x.device)
    db = allocate((splits, channels), x.device)
    arguments = {"dw": dw, "db": db, "g": dense(g), "per_group": per_group}
    grid = splits, chunks, channels
    chunk = ceil_div(taps, chunks)
    _launch("depthwise_weight_gradient", grid, window, g.shape, stencil, x, chunk, **arguments)
    return dw, db
