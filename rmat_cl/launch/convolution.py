"""The 1-D convolution as an implicit GEMM: its tiles and its launches.

kernels/include/convolution.cl gives the formula. Here a weight is [groups, outputs, inputs, taps],
with the channels of one group.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import Shape, Tensor, allocate
from .copies import dense
from .fallback import with_fallback
from .formulas import FORMULAS
from .gemm_tiles import tiling
from .grid import CPU_LANES, ceil_div
from .plans import planned
from .tuning import tuning
from .tuning.gemm import GemmTile, SplitK
from .tuning.sequences import ConvolutionTuning
from .watchdog import launch_in_parts

CPU_PANEL_VECTORS = 4  # as in cpu/convolution.cl
CPU_NARROW_ROWS = 32  # likewise: outputs that fill only half of a weight gradient's register tile
MIN_COUNTED_OUTPUTS = 32


class Window(NamedTuple):
    """How the filters move along x. `padding` is the zeros before its first element."""

    stride: int
    dilation: int
    padding: int


def along_time(x: Tensor) -> Tensor:
    """`x`, or a copy of it, as the kernels want it: a CPU loads vectors along time."""
    return dense(x).detach() if x.device.is_cpu and x.strides[2] != 1 else x.detach()


@planned
def convolve(
    y: Tensor,
    x: Tensor,
    w: Tensor,
    window: Window,
    bias: Tensor | None = None,
    activation: str | None = None,
    slope: float = 0,
) -> None:
    """Fill y [batch, filters, length] from x [batch, channels, ·]. Both may have any strides."""
    formula = activation and FORMULAS[activation].value
    tuned = tuning(x.storage.device).convolution
    with_fallback(_convolve, tuned, y, x, w, window, bias, formula, slope)


def _convolve(
    tuned: ConvolutionTuning,
    y: Tensor,
    x: Tensor,
    w: Tensor,
    window: Window,
    bias: Tensor | None,
    formula: str | None,
    slope: float,
) -> None:
    device = x.storage.device
    groups, outputs, inputs, taps = w.shape
    samples, _, length = y.shape
    arguments = _geometry(y, x, w.shape, window)
    if device.is_cpu:
        rows = tuned.rows if outputs >= tuned.min_tiled_outputs else 1
        panels = ceil_div(tuned.item_work, min(rows, outputs) * inputs * taps + CPU_LANES)
        arguments["panels"] = panels
        run = _cpu_kernel("conv1d", device, rows, tuned.panel_depth, activation=formula)
        vectors = samples * ceil_div(length, CPU_LANES)
        grid = ceil_div(vectors, CPU_PANEL_VECTORS * panels), ceil_div(outputs, rows), groups
    else:
        columns = samples * length
        tile = None
        if outputs >= tuned.min_tiled_outputs:
            gemm = tuning(device).gpu_gemm
            tile = tiling(gemm, groups, outputs, columns, inputs * taps, may_split=False).tile
        run = _gpu_kernel(tuned, "conv1d", device, tile, taps, activation=formula)
        down, across = (tile.rows, tile.columns) if tile else (1, run.group)
        grid = ceil_div(columns, across), ceil_div(outputs, down), groups
    launch_in_parts(
        run,
        grid,
        _work(y, w.shape),
        w=w,
        bias=bias,
        slope=slope,
        w_group_stride=w.strides[0],
        w_output_stride=w.strides[1],
        w_input_stride=w.strides[2],
        w_tap_stride=w.strides[3],
        **arguments,
    )


@planned
def input_gradient(g: Tensor, w: Tensor, window: Window, shape: Shape) -> Tensor:
    """The gradient of an x of `shape`, from y's.

    Every stride-th element of x meets the same taps, so each such phase is a convolution of g with
    those taps.
    """
    stride, dilation, padding = window
    groups, outputs, inputs, taps = w.shape
    group_stride, output_stride, input_stride, tap_stride = w.strides
    dx = allocate(shape, g.storage.device)
    period = stride // math.gcd(stride, dilation)  # between the taps of one phase
    for phase in range(min(stride, shape[2])):
        meeting = (tap for tap in range(period) if (phase + padding - tap * dilation) % stride == 0)
        first = next(meeting, taps)
        own_taps = w.restride(
            (groups, inputs, outputs, len(range(first, taps, period))),
            (group_stride, input_stride, output_stride, tap_stride * period),
            skip=first * tap_stride if first < taps else 0,
        )
        own_elements = dx.restride(
            (*shape[:2], ceil_div(shape[2] - phase, stride)), (*dx.strides[:2], stride), skip=phase
        )
        backwards = Window(
            stride=1,
            dilation=-period * dilation // stride,
            padding=(first * dilation - phase - padding) // stride,
        )
        convolve(own_elements, g, own_taps, backwards)
    return dx


@planned
def parameter_gradients(
    g: Tensor, x: Tensor, shape: Shape, window: Window
) -> tuple[Tensor, Tensor]:
    """The gradients of a weight of `shape` and of the bias, as partial sums along a first axis."""
    tuned = tuning(x.storage.device).convolution
    return with_fallback(_parameter_gradients, tuned, g, x, shape, window)


def _parameter_gradients(
    tuned: ConvolutionTuning, g: Tensor, x: Tensor, shape: Shape, window: Window
) -> tuple[Tensor, Tensor]:
    device = x.storage.device
    groups, outputs, inputs, taps = shape
    columns = g.shape[0] * g.shape[2]
    is_tiled = outputs >= tuned.min_tiled_outputs
    terms = inputs * taps + 1
    name = "conv1d_weight_gradient"
    if device.is_cpu:
        many = tuned.gradient_rows if outputs > CPU_NARROW_ROWS else CPU_NARROW_ROWS
        rows = many if is_tiled else 1
        blocks = ceil_div(outputs, rows)
        splits = _splits(tuned.split_k, blocks * groups, columns)
        run = _cpu_kernel(name, device, rows, tuned.gradient_panel_depth)
    elif is_tiled:
        gemm = replace(tuning(device).gpu_gemm, launch_cost=0)  # even one part is summed
        tile, split_depth = tiling(gemm, groups, outputs, terms, columns, may_split=True)
        blocks = tile.covering(outputs, terms)
        splits = ceil_div(columns or 1, split_depth)
        run = _gpu_kernel(tuned, name, device, tile, taps)
    else:
        blocks = outputs * terms
        splits = _splits(tuned.split_k, blocks * groups, columns)
        run = _gpu_kernel(tuned, name, device, None, taps)
    dw = allocate((splits, groups * outputs, inputs, taps), device)
    db = allocate((splits, groups * outputs), device)
    grid = blocks, splits, groups
    geometry = _geometry(g, x, shape, window)
    launch_in_parts(run, grid, _work(g, shape), w=dw, bias=db, splits=splits, **geometry)
    return dw, db


def _splits(split_k: SplitK, blocks: int, depth: int) -> int:
    return max(1, min(ceil_div(split_k.groups, blocks), depth // split_k.min_depth))


def _work(y: Tensor, shape: Shape) -> int:
    """The multiply-adds for a weight of `shape`. Fewer outputs than a small tile's are as slow."""
    groups, outputs, inputs, taps = shape
    return y.shape[0] * y.shape[2] * groups * max(outputs, MIN_COUNTED_OUTPUTS) * inputs * taps


def _geometry(y: Tensor, x: Tensor, shape: Shape, window: Window) -> dict[str, Any]:
    """What both kernels take, for a weight of `shape`."""
    return {
        "y": y,
        "x": x,
        "samples": x.shape[0],
        "outputs": shape[1],
        "inputs": shape[2],
        "taps": shape[3],
        "length": y.shape[2],
        "x_length": x.shape[2],
        "stride": window.stride,
        "dilation": window.dilation,
        "padding": window.padding,
        "x_sample_stride": x.strides[0],
        "x_channel_stride": x.strides[1],
        "x_time_stride": x.strides[2],
        "y_sample_stride": y.strides[0],
        "y_channel_stride": y.strides[1],
        "y_time_stride": y.strides[2],
    }


def _cpu_kernel(name: str, device: Device, rows: int, panel_depth: int, **values: Any) -> Kernel:
    values |= {"rows": rows, "panel_depth": panel_depth}
    return kernel("cpu/convolution.cl", name, device=device, group=1, **values)


def _gpu_kernel(
    tuned: ConvolutionTuning,
    name: str,
    device: Device,
    tile: GemmTile | None,
    taps: int,
    **values: Any,
) -> Kernel:
    group = tile.group if tile else tuned.untiled_group
    values |= {"tile": tile, "known_taps": max(taps, 1)}
    return kernel("gpu/convolution.cl", name, device=device, group=group, **values)
