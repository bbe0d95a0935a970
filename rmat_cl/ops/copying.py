"""Making, copying, converting and joining tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ..autograd import is_tracked, record
from ..launch import copies
from ..launch.elementwise import broadcast_shapes, map_into
from ..runtime.device import Device, find_device
from ..runtime.recording import state
from ..tensor import (
    DeviceSpec,
    Shape,
    Tensor,
    allocate,
    as_dtype,
    as_shape,
    boolean,
    constant,
    float32,
    int64,
    tensor,
)
from . import elementwise, views
from .registry import export

Sizes = int | Sequence[int]


@export("rc")
def empty(
    *size: Sizes,
    dtype: npt.DTypeLike = float32,
    device: DeviceSpec = None,
    requires_grad: bool = False,
) -> Tensor:
    shape = as_shape(size)
    if any(n < 0 for n in shape):
        raise ValueError(f"sizes cannot be negative, got {shape}")
    result = allocate(shape, find_device(device), as_dtype(dtype))
    return result.requires_grad_() if requires_grad else result


@export("rc")
def full(size: Sizes, value: float, dtype: npt.DTypeLike | None = None, **options: Any) -> Tensor:
    natural = (
        boolean
        if isinstance(value, bool)
        else int64
        if isinstance(value, int | np.integer)
        else float32
    )
    result = empty(size, dtype=natural if dtype is None else dtype, **options)
    copy_(result.detach(), value)
    return result


@export("rc")
def zeros(*size: Sizes, **options: Any) -> Tensor:
    return full(as_shape(size), 0.0, **options)


@export("rc")
def ones(*size: Sizes, **options: Any) -> Tensor:
    return full(as_shape(size), 1.0, **options)


@export("rc")
def empty_like(x: Tensor, dtype: npt.DTypeLike | None = None) -> Tensor:
    return allocate(x.shape, x.device, x.dtype if dtype is None else as_dtype(dtype))


@export("rc")
def full_like(x: Tensor, value: float, dtype: npt.DTypeLike | None = None) -> Tensor:
    return copy_(empty_like(x, dtype), value)


@export("rc")
def zeros_like(x: Tensor, dtype: npt.DTypeLike | None = None) -> Tensor:
    return full_like(x, 0, dtype)


@export("rc")
def ones_like(x: Tensor, dtype: npt.DTypeLike | None = None) -> Tensor:
    return full_like(x, 1, dtype)


def _from_host(values: npt.NDArray[Any], device: DeviceSpec) -> Tensor:
    uploaded = constant(values, find_device(device))
    return (
        clone(uploaded) if state.recording else uploaded
    )  # a replay must start from the same values each time


@export("rc")
def arange(*bounds: float, dtype: npt.DTypeLike | None = None, device: DeviceSpec = None) -> Tensor:
    """arange(end) or arange(start, end, step=1)."""
    return _from_host(np.arange(*bounds, dtype=dtype), device)


@export("rc")
def linspace(start: float, end: float, steps: int, device: DeviceSpec = None) -> Tensor:
    return _from_host(np.linspace(start, end, steps), device)


@export("rc")
def eye(
    n: int, m: int | None = None, dtype: npt.DTypeLike = float32, device: DeviceSpec = None
) -> Tensor:
    return _from_host(np.eye(n, m, dtype=dtype), device)


@export("Tensor", "Tensor.fill_")
def copy_(target: Tensor, source: Tensor | npt.ArrayLike) -> Tensor:
    """Overwrite `target` with a tensor, an array or a number, broadcast and converted to fit. Outside autograd."""
    if is_tracked(target, source):
        raise RuntimeError(
            "writing in place has no gradient: use rc.where or rc.cat, or write under rc.no_grad()"
        )
    if isinstance(source, int | float | np.generic):
        return map_into(
            target,
            "fill",
            "a",
            float32 if target.dtype is boolean else target.dtype,
            a=np.asarray(source).item(),
        )
    shape = source.shape if isinstance(source, Tensor) else np.shape(source)
    if shape != target.shape and broadcast_shapes(shape, target.shape) != target.shape:
        raise ValueError(f"cannot write values of shape {shape} into shape {target.shape}")
    if not isinstance(source, Tensor) or source.device is not target.device:
        return target.upload(np.broadcast_to(np.asarray(source), target.shape))
    if 0 in target.shape:
        return target
    if 0 in target.strides and any(
        n > 1 and not step for n, step in zip(target.shape, target.strides, strict=True)
    ):
        raise ValueError(
            "cannot write into an expanded tensor, whose elements share memory; clone it first"
        )
    if source.storage is target.storage:
        if (source.offset, shape, source.strides) == (target.offset, target.shape, target.strides):
            return target
        source = clone(source.detach())  # the two may overlap
    return copies.copy_into(target, source)


@export("Tensor")
def zero_(x: Tensor) -> Tensor:
    return copy_(x, 0)


@export("Tensor")
def clone(x: Tensor) -> Tensor:
    return record(copy_(allocate(x.shape, x.device, x.dtype), x.detach()), [x], lambda g: [g], ())


@export("Tensor")
def contiguous(x: Tensor) -> Tensor:
    return x if x.is_contiguous() else clone(x)


@export("Tensor")
def to(
    x: Tensor, target: Any = None, dtype: npt.DTypeLike | None = None, device: DeviceSpec = None
) -> Tensor:
    """`x` on another device or in another dtype; `x` itself if nothing changes."""
    if isinstance(target, Device | str | int):
        device = target
    elif target is not None:
        dtype = target
    if device is not None and find_device(device) is not x.device:
        home = x.device
        x = record(tensor(x.numpy(), device=device), [x], lambda g: [to(g, home)], ())
    if dtype is not None and as_dtype(dtype) is not x.dtype:
        x = copy_(allocate(x.shape, x.device, as_dtype(dtype)), x.detach())
    return x


@export("rc")
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    if not tensors:
        raise ValueError("cat expects at least one tensor")
    dim = views.axis(dim, tensors[0].ndim)
    if len({(x.ndim, x.shape[:dim], x.shape[dim + 1 :]) for x in tensors}) > 1:
        raise ValueError(
            f"cat expects shapes that differ only on axis {dim}, got {[x.shape for x in tensors]}"
        )
    lengths = [x.shape[dim] for x in tensors]
    out = copies.join(tensors, dim, elementwise.common_dtype(tensors))
    return record(out, tensors, lambda g: views.split(g, lengths, dim), ())


@export("rc")
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    if len({x.shape for x in tensors}) > 1:
        raise ValueError(f"stack expects tensors of one shape, got {[x.shape for x in tensors]}")
    return cat([x.unsqueeze(dim) for x in tensors], dim)


def zeros_of(shape: Shape, device: Device) -> Tensor:
    """Zeros that take no memory, to stand in for a missing gradient."""
    return zeros(device=device).expand(shape)
