"""Making, copying, converting and joining tensors.

The functions that make a tensor take its `size` as separate numbers or as one sequence, its
`dtype`, and a `device`, by default the current one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ..autograd import is_tracked, record
from ..conversions import as_dtype, as_shape
from ..launch import copies
from ..launch.elementwise import broadcast_shapes
from ..runtime.device import Device, find_device
from ..runtime.recording import state
from ..tensor import (
    DeviceSpec,
    DType,
    Tensor,
    allocate,
    boolean,
    constant,
    float32,
    int64,
    is_same_view,
    tensor,
)
from .aliases import base_of, check_writable, write_on_tape
from .axes import as_axis
from .elementwise import common_dtype
from .registry import export, op
from .views import split

Sizes = int | Sequence[int]


@op("rc")
def empty(
    *size: Sizes,
    dtype: npt.DTypeLike | None = None,
    device: DeviceSpec = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor whose values are not set.

    Args:
        size: Its shape, as separate numbers or as one sequence.
        dtype: float32, which is the default, int32, int64 or bool.
        device: Where it lives; by default on the current device.
        requires_grad: Whether `backward` gives it a gradient.
    """
    shape = as_shape(size)
    if any(n < 0 for n in shape):
        raise ValueError(f"sizes cannot be negative, got {shape}")
    result = allocate(shape, find_device(device), float32 if dtype is None else as_dtype(dtype))
    return result.requires_grad_() if requires_grad else result


def _dtype_of(number: float) -> DType:
    if isinstance(number, bool | np.bool_):
        return boolean
    return int64 if isinstance(number, int | np.integer) else float32


@op("rc")
def full(size: Sizes, value: float, dtype: npt.DTypeLike | None = None, **options: Any) -> Tensor:
    """A tensor of `value`, whose type gives the default `dtype`. The options are `empty`'s."""
    value = value.item() if isinstance(value, Tensor) else value
    result = empty(size, dtype=_dtype_of(value) if dtype is None else dtype, **options)
    copy_(result.detach(), value)
    return result


@export("rc")
def zeros(*size: Sizes, **options: Any) -> Tensor:
    """A tensor of zeros. The arguments are `empty`'s."""
    return full(as_shape(size), 0.0, **options)


@export("rc")
def ones(*size: Sizes, **options: Any) -> Tensor:
    """A tensor of ones. The arguments are `empty`'s."""
    return full(as_shape(size), 1.0, **options)


def options_like(
    x: Tensor, dtype: npt.DTypeLike | None = None, device: DeviceSpec = None, **options: Any
) -> dict[str, Any]:
    """The options of `empty`, with the dtype and the device of `x` where none is given."""
    dtype = x.dtype if dtype is None else dtype
    return {"dtype": dtype, "device": x.device if device is None else device} | options


@op("rc")
def empty_like(x: Tensor, dtype: npt.DTypeLike | None = None, **options: Any) -> Tensor:
    """An unset tensor with the shape, and by default the dtype and the device, of `x`."""
    return empty(x.shape, **options_like(x, dtype, **options))


@op("rc")
def full_like(
    x: Tensor, value: float, dtype: npt.DTypeLike | None = None, **options: Any
) -> Tensor:
    """A tensor of `value` with the shape, and by default the dtype and the device, of `x`."""
    return full(x.shape, value, **options_like(x, dtype, **options))


@export("rc")
def zeros_like(x: Tensor, dtype: npt.DTypeLike | None = None, **options: Any) -> Tensor:
    """Zeros with the shape, and by default the dtype and the device, of `x`."""
    return full_like(x, 0, dtype, **options)


@export("rc")
def ones_like(x: Tensor, dtype: npt.DTypeLike | None = None, **options: Any) -> Tensor:
    """Ones with the shape, and by default the dtype and the device, of `x`."""
    return full_like(x, 1, dtype, **options)


def from_host(
    values: npt.NDArray[Any],
    dtype: npt.DTypeLike | None = None,
    device: DeviceSpec = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new tensor of values that depend on no other tensor. The options are `empty`'s."""
    typed = values if dtype is None else values.astype(as_dtype(dtype))
    x = constant(typed, find_device(device))
    if state.recording:  # a replay must start from the same values each time
        x = copies.dense_copy(x)
    return x.requires_grad_() if requires_grad else x


@op("rc")
def arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: npt.DTypeLike | None = None,
    **options: Any,
) -> Tensor:
    """arange(end) or arange(start, end, step=1): evenly spaced numbers, without `end`."""
    given = (0, start, step) if end is None else (start, end, step)
    bounds = tuple(x.item() if isinstance(x, Tensor) else x for x in given)
    if dtype is not None and as_dtype(dtype) is int64:  # PyTorch cuts their fractions off first
        bounds = tuple(map(int, bounds))
    if bounds[2] == 0:
        raise ValueError(f"arange needs a step other than zero in its dtype, got {step}")
    values = np.arange(*bounds)
    if dtype is not None and as_dtype(dtype) is not float32 and (values % 1).any():
        raise ValueError(f"arange{bounds} has fractions, which {as_dtype(dtype)} cannot hold")
    return from_host(values, dtype, **options)


@op("rc")
def linspace(
    start: float, end: float, steps: int, device: DeviceSpec = None, **options: Any
) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    dtype = options.get("dtype")
    kind = int if dtype is not None and as_dtype(dtype).kind == "i" else float  # as in PyTorch
    return from_host(np.linspace(kind(start), kind(end), steps), device=device, **options)


@op("rc")
def eye(
    n: int,
    m: int | None = None,
    dtype: npt.DTypeLike | None = None,
    device: DeviceSpec = None,
    requires_grad: bool = False,
) -> Tensor:
    """An [n, m] matrix, by default square, with ones on its diagonal and zeros elsewhere."""
    return from_host(np.eye(n, m), dtype, device, requires_grad)


def _write(target: Tensor, source: Tensor | npt.ArrayLike) -> None:
    if isinstance(source, (int, float, np.generic)):
        copies.fill(target, np.asarray(source).item())
    elif not isinstance(source, Tensor) or source.device is not target.device:
        target.upload(np.broadcast_to(np.asarray(source), target.shape))
    elif source.storage is not target.storage:
        copies.copy_into(target, source)
    elif not is_same_view(source, target):
        copies.copy_into(target, copies.dense_copy(source))  # the two may overlap


@op("Tensor", "Tensor.fill_")
def copy_(target: Tensor, source: Tensor | npt.ArrayLike) -> Tensor:
    """Overwrite `target` with a tensor, an array or a number, broadcast and converted to fit."""
    check_writable(target)
    if not isinstance(source, (int, float)):
        shape = source.shape if isinstance(source, Tensor) else np.shape(source)
        if shape != target.shape and broadcast_shapes(shape, target.shape) != target.shape:
            raise ValueError(f"cannot write values of shape {shape} into shape {target.shape}")
    base = base_of(target)
    if target.dtype is not float32 or not is_tracked(base, source):
        _write(target, source)
    elif not isinstance(source, Tensor):
        write_on_tape(target, None, lambda: _write(target, source))
    elif base_of(source) is not base or not is_same_view(source, target):  # as `x[i] += y` ends
        write_on_tape(target, source.to(target.device), lambda: _write(target, source))
    return target


@export("Tensor")
def zero_(x: Tensor) -> Tensor:
    """Overwrite `x` with zeros."""
    return copy_(x, 0)


@op("rc", "Tensor")
def clone(x: Tensor) -> Tensor:
    """A dense copy, through which gradients flow."""
    return record(copies.dense_copy(x), [x], lambda g: [g], ())


@export("Tensor")
def contiguous(x: Tensor) -> Tensor:
    """`x` itself if it is dense, else a dense copy."""
    return x if x.is_contiguous() else clone(x)


@op(name="transfer")
def _transfer(x: Tensor, device: Device) -> Tensor:
    home = x.device
    return record(tensor(x.numpy(), device=device), [x], lambda g: [_transfer(g, home)], ())


@op(name="cast")
def _cast(x: Tensor, dtype: DType) -> Tensor:
    return copies.copy_into(allocate(x.shape, x.device, dtype), x)


@export("Tensor")
def to(
    x: Tensor,
    target: Any = None,
    dtype: npt.DTypeLike | None = None,
    device: DeviceSpec = None,
    *,
    copy: bool = False,
) -> Tensor:
    """`x` on another device or in another dtype; `x` itself if nothing changes.

    Args:
        x: Any tensor.
        target: A device, a dtype, or a tensor that has both, given by position.
        dtype: float32, int32, int64 or bool.
        device: A device, or what `set_device` takes.
        copy: Give a copy even if nothing changes.
    """
    if copy:
        x = clone(x)
    if isinstance(target, Tensor):
        dtype = target.dtype
        device = target.device
    elif isinstance(target, (Device, str, int)):
        device = target
    elif target is not None:
        dtype = target
    if device is not None and find_device(device) is not x.device:
        x = _transfer(x, find_device(device))
    if dtype is not None and as_dtype(dtype) is not x.dtype:
        x = _cast(x, as_dtype(dtype))
    return x


@export("rc", "rc.concat", "rc.concatenate")
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along `dim`, the only axis on which they may differ. Shape (0,) fits any."""
    if not tensors:
        raise ValueError("cat expects at least one tensor")
    if all(x.shape != (0,) for x in tensors):
        return _cat(tensors, dim)
    kept = [x for x in tensors if x.shape != (0,)]
    return (_cat(kept, dim) if kept else _cat(tensors, 0)).to(common_dtype(tensors))


@op(name="cat")
def _cat(tensors: Sequence[Tensor], dim: int) -> Tensor:
    dim = as_axis(dim, tensors[0].ndim)
    if len({(x.ndim, x.shape[:dim], x.shape[dim + 1 :]) for x in tensors}) > 1:
        shapes = [x.shape for x in tensors]
        raise ValueError(f"cat expects shapes that differ only on axis {dim}, got {shapes}")
    lengths = [x.shape[dim] for x in tensors]
    out = copies.join(tensors, dim, common_dtype(tensors))
    return record(out, tensors, lambda g: split(g, lengths, dim), ())


@export("rc")
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis, which becomes number `dim`."""
    if len({x.shape for x in tensors}) > 1:
        raise ValueError(f"stack expects tensors of one shape, got {[x.shape for x in tensors]}")
    return cat([x.unsqueeze(dim) for x in tensors], dim)


@export("rc")
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, and other tensors along axis 1."""
    listed = [x if x.ndim else x.reshape(1) for x in tensors]
    return cat(listed, int(any(x.ndim > 1 for x in listed)))


@export("rc")
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along axis 0, with each vector as a row."""
    return cat([x if x.ndim > 1 else x.reshape(1, x.numel()) for x in tensors])


@export("rc")
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along axis 1, with each vector as a column."""
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in tensors], 1)
