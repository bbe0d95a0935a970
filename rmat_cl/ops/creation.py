"""PyTorch's other ways to make a tensor. The options are those of `empty`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from ..conversions import as_dtype, as_shape
from ..runtime.device import Device, current_device, find_device
from ..tensor import (
    DeviceSpec,
    DType,
    Tensor,
    boolean,
    float32,
    from_sizes_or_values,
    int32,
    int64,
    tensor,
)
from .copying import Sizes, empty, from_host, full, options_like
from .registry import export


class _StandsFor(type):
    """A class that only makes other objects, and counts those as its instances."""

    dtype: DType | None = None  # of the tensors that it makes; None if it finds devices

    def __instancecheck__(cls, value: object) -> bool:
        if cls.dtype is None:
            return isinstance(value, Device)
        return isinstance(value, Tensor) and value.dtype is cls.dtype


class device(metaclass=_StandsFor):
    """The `Device` that `spec` names, as for `set_device`; of its own kind, the current one.

    Args:
        spec: Such as "cuda", which stands for a GPU of any make, "cuda:1" or "cpu".
        index: Which device of that kind.
    """

    def __new__(cls, spec: DeviceSpec, index: int | None = None) -> Any:
        if index is None and spec in (current_device().kind, current_device().type):
            return current_device()
        return find_device(spec if index is None else f"{spec}:{index}")


class FloatTensor(metaclass=_StandsFor):
    """Makes a float32 tensor, of whole numbers as its sizes or from an array of values."""

    dtype: ClassVar[DType] = float32

    def __new__(cls, *sizes_or_values: Any, device: DeviceSpec = None) -> Any:
        return from_sizes_or_values(sizes_or_values, cls.dtype, device)


class IntTensor(FloatTensor):
    """Like `FloatTensor`, for int32."""

    dtype = int32


class LongTensor(FloatTensor):
    """Like `FloatTensor`, for int64."""

    dtype = int64


class BoolTensor(FloatTensor):
    """Like `FloatTensor`, for bool."""

    dtype = boolean


_TYPES = {
    f"torch.{kind.__name__}": kind for kind in (FloatTensor, IntTensor, LongTensor, BoolTensor)
}


@export("Tensor.type")
def tensor_type(x: Tensor, dtype: Any = None) -> Any:
    """`x` in a dtype, or in that of a class such as `FloatTensor`; with none, that class's name."""
    if dtype is None:
        return next(name for name, kind in _TYPES.items() if kind.dtype is x.dtype)
    kind: Any = FloatTensor if dtype is Tensor else _TYPES.get(dtype, dtype)
    return x.to(as_dtype(kind.dtype if type(kind) is type(FloatTensor) else kind))


@export("Tensor")
def cuda(x: Tensor, index: DeviceSpec = None) -> Tensor:
    """`x` on a GPU, of any make: by default its own, or else the current or the first one."""
    return x if index is None and x.is_cuda else x.to(gpu(index))


def gpu(index: DeviceSpec) -> Device:
    """The device that `cuda(index)` means."""
    found: Any = device(index) if isinstance(index, str | Device) else device("cuda", index)
    return find_device(found)


@export("rc")
def is_tensor(value: object) -> bool:
    """Whether `value` is a tensor."""
    return isinstance(value, Tensor)


@export("rc", "Tensor")
def is_floating_point(x: Tensor) -> bool:
    """Whether the dtype is float32."""
    return x.dtype is float32


@export("rc")
def numel(x: Tensor) -> int:
    """The number of elements."""
    return x.numel()


@export("Tensor")
def new(x: Tensor, *sizes_or_values: Any) -> Tensor:
    """Like `FloatTensor`, with the dtype and the device of `x`."""
    return from_sizes_or_values(sizes_or_values, x.dtype, x.device)


@export("Tensor")
def new_empty(x: Tensor, *size: Sizes, **options: Any) -> Tensor:
    """An unset tensor of shape `size`, by default with the dtype and the device of `x`."""
    return empty(*size, **options_like(x, **options))


@export("Tensor")
def new_full(x: Tensor, size: Sizes, value: float, **options: Any) -> Tensor:
    """Like `new_empty`, filled with `value`."""
    return full(size, value, **options_like(x, **options))


@export("Tensor")
def new_zeros(x: Tensor, *size: Sizes, **options: Any) -> Tensor:
    """Like `new_empty`, filled with zeros."""
    return new_full(x, as_shape(size), 0, **options)


@export("Tensor")
def new_ones(x: Tensor, *size: Sizes, **options: Any) -> Tensor:
    """Like `new_empty`, filled with ones."""
    return new_full(x, as_shape(size), 1, **options)


@export("Tensor")
def new_tensor(x: Tensor, data: Any, **options: Any) -> Tensor:
    """A copy of `data`, by default with the dtype and the device of `x`."""
    return tensor(data, **options_like(x, **options))


@export("rc")
def logspace(start: float, end: float, steps: int, base: float = 10.0, **options: Any) -> Tensor:
    """`base` to the powers of `linspace(start, end, steps)`."""
    return from_host(np.logspace(start, end, steps, base=base), **options)


@export("rc")
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Tensor:
    """alpha - beta·cos(2π·i / period).

    Args:
        window_length: The number of points.
        periodic: The period is that number, as for a spectrum. If False it is one less, and the
            window is symmetric.
        alpha: The mean.
        beta: The amplitude.
        options: Those of `empty`.
    """
    if window_length == 1:
        return from_host(np.ones(1), **options)
    turns = np.arange(window_length) / (window_length - (not periodic) or 1)
    return from_host(alpha - beta * np.cos(2 * np.pi * turns), **options)


@export("rc")
def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """The `hamming_window` that falls to zero."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)


@export("rc")
def triu_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """[2, count]: the rows and columns of a [row, col] matrix, from the diagonal `offset` up."""
    return from_host(np.array(np.triu_indices(row, offset, col), np.int64), **options)


@export("rc")
def tril_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """[2, count]: the rows and columns of a [row, col] matrix, from the diagonal `offset` down."""
    return from_host(np.array(np.tril_indices(row, offset, col), np.int64), **options)


@export("rc")
def meshgrid(*tensors: Any, indexing: Literal["ij", "xy"] | None = None) -> tuple[Tensor, ...]:
    """Views that repeat each vector along the others' axes. "xy" swaps the first two axes."""
    vectors: Sequence[Tensor] = tensors[0] if isinstance(tensors[0], list | tuple) else tensors
    if indexing not in (None, "ij", "xy") or any(x.ndim > 1 for x in vectors):
        raise ValueError(f"meshgrid expects vectors and 'ij' or 'xy', got {indexing!r}")
    shape = [x.numel() for x in vectors]
    grids = [
        x.reshape(x.numel(), *[1] * (len(shape) - 1 - axis)).expand(shape)
        for axis, x in enumerate(vectors)
    ]
    swaps = indexing == "xy" and len(grids) > 1
    return tuple(grid.transpose(0, 1) if swaps else grid for grid in grids)


class finfo:
    """The limits of float32, which is the only `dtype`: eps, max, min and tiny."""

    def __init__(self, dtype: DType = float32) -> None:
        limits = np.finfo(as_dtype(dtype))
        self.bits = limits.bits
        self.eps = float(limits.eps)
        self.max = float(limits.max)
        self.min = float(limits.min)
        self.tiny = self.smallest_normal = float(limits.tiny)


iinfo = np.iinfo


@export("rc")
def get_default_dtype() -> DType:
    """float32."""
    return float32
