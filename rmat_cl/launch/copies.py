"""Filling, copying and joining: by the driver, by a kernel for the layout, or elementwise."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..runtime.recording import state
from ..tensor import DType, Shape, Tensor, allocate, boolean, float32
from .elementwise import map_into
from .grid import CPU_LANES, GPU_LANES, ceil_div
from .plans import planned
from .strides import merge_axes
from .transpose import transposed_copy
from .tuning import tuning


def fill(target: Tensor, value: float) -> Tensor:
    """Set every element of `target`."""
    compute = float32 if target.dtype is boolean else target.dtype
    return map_into(target, "fill", "a", compute, a=value)


@planned
def filled(shape: Shape, device: Device, value: float, dtype: DType = float32) -> Tensor:
    """A new dense tensor of `value`."""
    return fill(allocate(shape, device, dtype), value)


def zeros(shape: Shape, device: Device, dtype: DType = float32) -> Tensor:
    """A new dense tensor of zeros."""
    return filled(shape, device, 0, dtype)


def broadcast_zeros(shape: Shape, device: Device) -> Tensor:
    """Zeros that take no memory, to stand in for a missing gradient."""
    return zeros((), device).restride(shape, (0,) * len(shape))


def dense_copy(x: Tensor) -> Tensor:
    """A new dense tensor with the values of `x`."""
    if x.is_contiguous():  # perhaps by the driver, which a plan cannot hold
        return _copy(x)
    return _planned_copy(x)


def _copy(x: Tensor) -> Tensor:
    return copy_into(allocate(x.shape, x.storage.device, x.dtype), x)


_planned_copy = planned(_copy)


def dense(x: Tensor) -> Tensor:
    """`x` itself if it is dense, else a dense copy."""
    return x if x.is_contiguous() else dense_copy(x)


def copy_into(target: Tensor, source: Tensor) -> Tensor:
    """Write `source`, broadcast and converted, to a tensor on its device that it does not touch."""
    if 0 in target.shape:
        return target
    alike = source.shape == target.shape and source.dtype is target.dtype
    if alike and (_driver_copy(target, source) or transposed_copy(target, source)):
        return target
    return map_into(target, "copy", "a", source.dtype, a=source)


def _driver_copy(target: Tensor, source: Tensor) -> bool:
    """Copy a small dense tensor with no kernel. A recording holds only kernels."""
    if state.recording or not (source.is_contiguous() and target.is_contiguous()):
        return False
    device = target.storage.device
    size = target.dtype.itemsize
    nbytes = target.numel() * size
    if nbytes >= tuning(device).copy.max_driver_bytes:
        return False
    destination = target.storage.buffer, target.offset * size
    device.copy(*destination, source.storage.buffer, source.offset * size, nbytes)
    target.storage.version += 1
    return True


@functools.lru_cache(maxsize=4096)
def _as_rows(shape: Shape, strides: Shape, dim: int) -> tuple[int, int] | None:
    """The width and stride of rows that hold the axes from `dim` on, if dense and evenly spaced."""
    outer = merge_axes(shape[:dim], [strides[:dim]])
    inner = merge_axes(shape[dim:], [strides[dim:]])
    if len(outer) > 1 or any(step != (1,) for _, step in inner):
        return None
    return math.prod(shape[dim:]), outer[0][1][0] if outer else 0


def join(tensors: Sequence[Tensor], dim: int, dtype: DType) -> Tensor:
    """A new tensor with these side by side along `dim`, the only axis on which they differ."""
    return _join(dim, dtype, *tensors)


@planned
def _join(dim: int, dtype: DType, /, *tensors: Tensor) -> Tensor:
    first = tensors[0]
    length = sum(x.shape[dim] for x in tensors)
    out = allocate((*first.shape[:dim], length, *first.shape[dim + 1 :]), first.device, dtype)
    layouts: list[Any] = [x.dtype is float32 and _as_rows(x.shape, x.strides, dim) for x in tensors]
    if all(layouts) and not _has_short_rows(out, dim):
        sources: list[Any] = [(x, *rows) for x, rows in zip(tensors, layouts, strict=True)]
        _join_rows(out, sources, dim)
        return out
    skip = 0
    for x in tensors:
        map_into(out.restride(x.shape, out.strides, skip), "copy", "a", x.dtype, a=x)
        skip += x.shape[dim] * out.strides[dim]
    return out


def _has_short_rows(out: Tensor, dim: int) -> bool:
    """Whether a CPU is faster going down the columns, as in a stack along the last axis."""
    tuned = tuning(out.device).rows
    is_short = math.prod(out.shape[dim:]) <= tuned.max_short_row
    return is_short and math.prod(out.shape[:dim]) >= tuned.min_rows_to_turn


def _join_rows(out: Tensor, sources: list[tuple[Any, int, int]], dim: int) -> None:
    """Each source is a tensor with the width and stride of its rows. Several go in one launch."""
    device = out.storage.device
    tuned = tuning(device).copy
    rows = math.prod(out.shape[:dim])
    width = math.prod(out.shape[dim:])
    if device.is_cpu:
        lanes = CPU_LANES
    else:
        aligned = all(n % GPU_LANES == 0 for x, *layout in sources for n in (x.offset, *layout))
        lanes = GPU_LANES if aligned else 1
    slots = tuned.join_sources
    run = kernel(
        "generic/join.cl", "join", device=device, group=tuned.join_group, lanes=lanes, slots=slots
    )
    skip = 0
    for first in range(0, len(sources), slots):
        batch = sources[first : first + slots]
        widths = [own_width for _, own_width, _ in batch]
        grid = ceil_div(rows * max(widths), tuned.join_elements), len(batch)
        batch += [(None, 0, 0)] * (slots - len(batch))
        arguments = [value for source in batch for value in source]
        target = out.restride((), (), skip)
        run(grid, *arguments, out=target, rows=rows, width=width, per_group=tuned.join_elements)
        skip += sum(widths)
