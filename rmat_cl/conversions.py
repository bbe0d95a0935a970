"""Shapes and dtypes, and how what a caller gives becomes one of them or an array."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

Shape = tuple[int, ...]
DType = np.dtype[Any]
float32 = np.dtype(np.float32)
int32 = np.dtype(np.int32)
int64 = np.dtype(np.int64)
boolean = np.dtype(np.bool_)
_DTYPES: dict[DType, DType] = {dtype: dtype for dtype in (float32, int32, int64, boolean)}
_SEQUENCES = tuple, list, range, np.ndarray  # far quicker to test for than Sequence


class _AnyTuple(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, tuple)


class Size(tuple[int, ...], metaclass=_AnyTuple):
    """What `size()` gives. `shape` is a plain tuple, which is quicker and passes for one."""

    def numel(self) -> int:
        return math.prod(self)


def as_array(values: npt.ArrayLike, dtype: DType) -> npt.NDArray[Any]:
    """A dense array of `dtype`. NumPy alone would wrap large integers, and take None for NaN."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected numbers, got values of type {array.dtype}")
    if dtype.kind == "i" and array.size and not np.can_cast(array.dtype, dtype):
        limit = -np.iinfo(dtype).min
        for extreme in (array.min().item(), array.max().item()):
            if not -limit <= extreme < limit:
                raise OverflowError(f"{extreme} does not fit a tensor of {dtype}")
    return np.asarray(array, dtype, order="C")


def as_shape(sizes: Sequence[int | Sequence[int]]) -> Shape:
    """Sizes given one by one, or as one sequence."""
    listed: Any = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], _SEQUENCES) else sizes
    try:
        return tuple(map(operator.index, listed))
    except TypeError:  # such as n / 2
        if any(size != int(size) for size in listed):
            raise TypeError(f"expected whole numbers, got {tuple(listed)}") from None
        return tuple(map(int, listed))


def shape_among(arguments: Sequence[Any]) -> Shape | None:
    """The shape that PyTorch's `Tensor(*arguments)` means, or None for one array of values."""
    if len(arguments) == 1 and type(arguments[0]) is Size:
        return tuple(arguments[0])
    if all(isinstance(one, int | np.integer) for one in arguments):
        if any(size < 0 for size in arguments):
            raise ValueError(f"sizes cannot be negative, got {tuple(arguments)}")
        return as_shape(arguments) or (0,)
    if len(arguments) > 1:
        raise TypeError(f"expected whole sizes or one array of values, got {len(arguments)} values")
    if isinstance(arguments[0], tuple) and all(type(one) is int for one in arguments[0]):
        raise TypeError(
            f"{arguments[0]} might be a shape or values; use rc.zeros(shape) or rc.tensor(values)"
        )
    return None


def as_dtype(dtype: npt.DTypeLike) -> DType:
    """Our own instance of a dtype: they are compared by identity."""
    known = _DTYPES.get(np.dtype(dtype))
    if known is None:
        raise TypeError(f"expected one of float32, int32, int64 and bool, got {np.dtype(dtype)}")
    return known


def dtype_for(array: npt.NDArray[Any]) -> DType:
    """The array's own dtype if tensors have it, or else float32 or int64."""
    return _DTYPES.get(array.dtype, float32 if array.dtype.kind == "f" else int64)


def host_array(values: Any) -> npt.NDArray[Any]:
    """`np.asarray`, also of a PyTorch tensor that is on a GPU or takes gradients."""
    return np.asarray(values.detach().cpu() if is_torch_tensor(values) else values)


def is_torch_tensor(value: object) -> bool:
    return any(
        kind.__module__ == "torch" and kind.__name__ == "Tensor" for kind in type(value).__mro__
    )
