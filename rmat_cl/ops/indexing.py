"""Slices, which are views, and look-ups by integer tensors, which are copies."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ..autograd import Summands, record
from ..launch import copies
from ..launch.indexing import look_up, look_up_backward
from ..runtime.device import Device
from ..tensor import Tensor, boolean, constant, float32, int32, int64, tensor
from .aliases import Selected, View, record_view
from .axes import as_axis
from .copying import arange
from .registry import export, op

_ALL = slice(None)


def check_index_dtype(ids: Tensor) -> None:
    if ids.dtype not in (int32, int64):
        raise TypeError(f"indices must be int32 or int64, got {ids.dtype}")


def _is_lookup(item: Any) -> bool:
    return isinstance(item, (Tensor, np.ndarray, list))


def _axes_named(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if getattr(item, "dtype", float32) == boolean else 1


def _spelled_out(key: Any, rank: int) -> list[Any]:
    """The key with one item per axis, besides its Nones."""
    items = list(key) if isinstance(key, tuple) else [key]
    named = sum(map(_axes_named, items))
    gaps = [at for at, item in enumerate(items) if item is Ellipsis]
    if named > rank or len(gaps) > 1:
        raise IndexError(
            f"expected at most {rank} indices and one ellipsis, got {named} and {len(gaps)}"
        )
    at = gaps[0] if gaps else len(items)
    return [*items[:at], *[_ALL] * (rank - named), *items[at + 1 :]]


def _sliced(x: Tensor, items: list[Any]) -> View:
    shape = []
    strides = []
    skip = 0
    axes = zip(x.shape, x.strides, strict=True)
    for item in items:
        size, stride = (1, 0) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            if item and item.step is not None and item.step <= 0:
                raise ValueError(f"a slice's step must be positive, got {item.step}")
            taken = range(size)[item or _ALL]
            shape.append(len(taken))
            strides.append(stride * taken.step)
            skip += stride * taken.start if taken else 0
        elif isinstance(item, bool):
            raise IndexError("True and False are not indices; use an integer or None")
        elif -size <= operator.index(item) < size:
            skip += stride * (operator.index(item) % size)
        else:
            raise IndexError(f"index {item} is out of range for an axis of size {size}")
    return View(x, tuple(shape), tuple(strides), skip)


@op(name="slice")
def _slice(x: Tensor, items: list[Any]) -> Tensor:
    """`items` has an integer or a slice for each axis, and None for each new one."""
    shape = x.shape

    def backward(g: Tensor) -> list[Tensor]:
        if g.numel() == math.prod(shape):
            return [g.reshape(shape)]
        gradient = copies.zeros(shape, g.device)
        copies.copy_into(_sliced(gradient, items), g)
        return [gradient]

    return record_view(_sliced(x, items), x, backward)


def _as_ids(item: Any, device: Device) -> Tensor:
    if isinstance(item, list):  # a list is part of the program; an array may be data
        return constant(np.array(item, None if item else int64), device)
    return item if isinstance(item, Tensor) else tensor(item, device=device)


@op(name="masked_select")
def _masked(x: Tensor, dim: int, mask: Tensor) -> Tensor:
    """The result's shape depends on the mask, which is therefore read back."""
    if mask.shape != x.shape[dim : dim + mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not fit shape {x.shape} at axis {dim}")
    flat = x.reshape(*x.shape[:dim], mask.numel(), *x.shape[dim + mask.ndim :])
    return take(flat, dim, tensor(np.flatnonzero(mask.numpy()), device=x.device))


def _looked_up(x: Tensor, items: list[Any], places: list[int]) -> Tensor:
    """`places` are those of the items that are tensors, arrays or lists."""
    first = places[0]
    count = len(places)
    ids = [_as_ids(items[at], x.device) for at in places]
    has_mask = any(one.dtype is boolean for one in ids)
    if places[-1] - first >= count or (count > 1 and has_mask):
        raise IndexError(
            "several tensor indices must be integers that stand side by side; permute first"
        )
    items[first : first + count] = [_ALL] * (ids[0].ndim if has_mask else count)
    if any(item != _ALL for item in items):
        x = index(x, tuple(items))
    dim = sum(item is None or isinstance(item, slice) for item in items[:first])
    if has_mask:
        return _masked(x, dim, ids[0])
    if count == 1:
        return take(x, dim, ids[0], from_end=True)
    flat: Any = 0
    for size, own in zip(x.shape[dim:], ids, strict=False):
        checked = take(arange(size, device=x.device), 0, own, from_end=True)
        flat = flat * size + checked  # each index against its own axis, not only their total
    return take(x.flatten(dim, dim + count - 1), dim, flat)


@export("Tensor.__getitem__")
def index(x: Tensor, key: Any) -> Tensor:
    """x[key], for integers, slices, None, an ellipsis, and arrays of integers or one mask."""
    items = _spelled_out(key, len(x.shape))
    places = [at for at, item in enumerate(items) if _is_lookup(item)]
    if not places:
        return _slice(x, items)
    are_numbers = all(getattr(items[at], "shape", None) == () for at in places)
    y = _looked_up(x, items, places)
    if are_numbers and type(y) is Tensor:
        selected = Selected(y.storage, y.offset, y.shape, y.strides, y.dtype)
        return record(selected, [y], lambda g: [g], ())
    return y


@export("Tensor.__setitem__")
def assign_at(x: Tensor, key: Any, value: Any) -> None:
    """x[key] = value, for integers and slices, or for a mask of the leading axes and one value."""
    if isinstance(key, Tensor) and key.dtype is boolean and np.shape(value) == ():
        if key.shape != x.shape[: key.ndim]:
            raise IndexError(f"expected a mask of the leading axes of {x.shape}, got {key.shape}")
        x.masked_fill_(key.reshape(*key.shape, *[1] * (x.ndim - key.ndim)), value)
        return
    if any(map(_is_lookup, _spelled_out(key, x.ndim))):
        raise IndexError("only integers and slices can be assigned to; use rc.where")
    target = index(x, key)
    while isinstance(value, Tensor) and value.ndim > target.ndim and value.shape[0] == 1:
        value = value.squeeze(0)
    target.copy_(value)


@op(name="index_select")
def take(x: Tensor, dim: int, ids: Tensor, from_end: bool = False) -> Tensor:
    """The entries of `x` that `ids` name.

    Args:
        x: The table.
        dim: The axis to look along, which gives way to the shape of `ids`.
        ids: Integers. A bad one raises at the next read.
        from_end: Whether negative ones are valid, and count from the end.
    """
    check_index_dtype(ids)
    shape = x.shape
    dim = as_axis(dim, len(shape))
    before = shape[:dim]
    after = shape[dim + 1 :]
    table = x.detach().reshape(math.prod(before), shape[dim], math.prod(after))
    ids = ids.contiguous()

    def backward(g: Tensor) -> list[Tensor | Summands]:
        parts = look_up_backward(g, ids, shape, dim)
        return [Summands(parts) if parts.shape[0] > 1 else parts.reshape(shape)]

    out = look_up(table, ids, (*before, *ids.shape, *after), from_end)
    return record(out, [x], backward, [ids])


@export("rc", "Tensor")
def index_select(x: Tensor, dim: int, ids: Tensor) -> Tensor:
    """The entries of `x` along `dim` that the integers `ids` name. A bad one raises at a read."""
    return take(x, dim, ids if ids.shape else ids.reshape(1))


@export("F")
def embedding(ids: Tensor, weight: Tensor) -> Tensor:
    """The rows of `weight` that the integers `ids` name: [...] gives [..., width]."""
    return take(weight, 0, ids)
