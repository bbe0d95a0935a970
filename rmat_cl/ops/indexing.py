"""Slices, which are views, and look-ups by integer tensors, which are copies."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ..autograd import Summands, record
from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import C_NAMES, Tensor, allocate, boolean, constant, float32, int32, int64, tensor
from . import copying, views
from .registry import export

GPU_GROUP = 256
SUMMAND_ELEMENTS = (
    1 << 22
)  # the most memory that a look-up's backward pass spends on partial tables


def _is_lookup(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray | list)


def _axes_named(item: Any) -> int:
    return item.ndim if getattr(item, "dtype", float32) == boolean else 1


def _spelled_out(key: Any, rank: int) -> list[Any]:
    """The key with one item per axis, besides its Nones."""
    items = list(key) if isinstance(key, tuple) else [key]
    named = sum(_axes_named(item) for item in items if item is not None and item is not Ellipsis)
    gaps = [at for at, item in enumerate(items) if item is Ellipsis]
    if named > rank or len(gaps) > 1:
        raise IndexError(
            f"expected at most {rank} indices and one ellipsis, got {named} and {len(gaps)}"
        )
    at = gaps[0] if gaps else len(items)
    return [*items[:at], *[slice(None)] * (rank - named), *items[at + 1 :]]


def _slice(x: Tensor, items: list[Any]) -> Tensor:
    shape, strides, skip = [], [], 0
    axes = zip(x.shape, x.strides, strict=True)
    for item in items:
        size, stride = (1, 0) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            if item and item.step is not None and item.step <= 0:
                raise ValueError(f"a slice's step must be positive, got {item.step}")
            taken = range(size)[item or slice(None)]
            shape.append(len(taken))
            strides.append(stride * taken.step)
            skip += stride * taken.start if taken else 0
        elif -size <= operator.index(item) < size:
            skip += stride * (operator.index(item) % size)
        else:
            raise IndexError(f"index {item} is out of range for an axis of size {size}")
    return x.restride(tuple(shape), tuple(strides), skip)


def _as_ids(item: Any, device: Device) -> Tensor:
    if isinstance(item, list):  # a list is part of the program; an array may be data
        return constant(np.array(item, None if item else int64), device)
    return item if isinstance(item, Tensor) else tensor(item, device=device)


def _masked(x: Tensor, dim: int, mask: Tensor) -> Tensor:
    """The result's shape depends on the mask, which is therefore read back."""
    if mask.shape != x.shape[dim : dim + mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not fit shape {x.shape} at axis {dim}")
    flat = x.reshape(*x.shape[:dim], mask.numel(), *x.shape[dim + mask.ndim :])
    return index_select(flat, dim, tensor(np.flatnonzero(mask.numpy()), device=x.device))


def _looked_up(x: Tensor, items: list[Any], places: list[int]) -> Tensor:
    first, count = places[0], len(places)
    ids = [_as_ids(items[at], x.device) for at in places]
    if places[-1] - first >= count or (count > 1 and any(one.dtype is boolean for one in ids)):
        raise IndexError(
            "several tensor indices must be integers that stand side by side; permute first"
        )
    axes = ids[0].ndim if ids[0].dtype is boolean else count
    items[first : first + count] = [slice(None)] * axes
    x = x if all(item == slice(None) for item in items) else index(x, tuple(items))
    dim = sum(item is None or isinstance(item, slice) for item in items[:first])
    if count == 1:
        return (
            _masked(x, dim, ids[0])
            if ids[0].dtype is boolean
            else index_select(x, dim, ids[0], from_end=True)
        )
    flat: Any = 0
    for size, own in zip(
        x.shape[dim:], ids, strict=False
    ):  # looking each index up checks it against its own axis
        flat = flat * size + index_select(
            copying.arange(size, device=x.device), 0, own, from_end=True
        )
    return index_select(x.flatten(dim, dim + count - 1), dim, flat)


@export("Tensor.__getitem__")
def index(x: Tensor, key: Any) -> Tensor:
    """x[key], with integers, slices, None, an ellipsis, and tensors, arrays or lists of integers, or one mask."""
    items = _spelled_out(key, x.ndim)
    if places := [at for at, item in enumerate(items) if _is_lookup(item)]:
        return _looked_up(x, items, places)
    shape, device = x.shape, x.device

    def backward(g: Tensor) -> list[Tensor]:
        if g.numel() == math.prod(shape):
            return [g.reshape(shape)]
        gradient = copying.zeros(shape, device=device)
        _slice(gradient, items).copy_(g)
        return [gradient]

    return record(_slice(x, items), [x], backward, ())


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
    index(x, key).copy_(value)


def _kernel(name: str, device: Device, table: Tensor, ids: Tensor, lanes: int) -> Kernel:
    return kernel(
        "generic/lookup.cl",
        name,
        device=device,
        group=1 if device.is_cpu else GPU_GROUP,
        lanes=lanes,
        element=C_NAMES[table.dtype],
        index=C_NAMES[ids.dtype],
    )


@export("rc", "Tensor")
def index_select(x: Tensor, dim: int, ids: Tensor, from_end: bool = False) -> Tensor:
    """Entries of `x` along `dim`, which gives way to the shape of `ids`. A bad index raises at the next read."""
    if ids.dtype not in (int32, int64):
        raise TypeError(f"indices must be int32 or int64, got {ids.dtype}")
    dim, shape, device = views.axis(dim, x.ndim), x.shape, x.device
    outer, size, inner, count = (
        math.prod(shape[:dim]),
        shape[dim],
        math.prod(shape[dim + 1 :]),
        ids.numel(),
    )
    table, ids = x.detach().reshape(outer, size, inner), ids.contiguous()
    if inner > 1 and table.strides[2] != 1:
        table = table.contiguous()
    out = allocate((*shape[:dim], *ids.shape, *shape[dim + 1 :]), device, x.dtype)
    lanes = 16 if device.is_cpu and inner > 1 else 1
    copied = 4 if not device.is_cpu and inner % 4 == 0 else lanes
    per_group = max(1, 4096 // max(inner, 1)) * inner if device.is_cpu else GPU_GROUP * copied
    groups = -(-out.numel() // max(per_group, 1))
    lowest = -size if from_end else 0
    look_up = _kernel("look_up", device, table, ids, copied)
    look_up(
        groups,
        out,
        table,
        ids,
        out.numel(),
        per_group,
        count,
        size,
        lowest,
        inner,
        *table.strides[:2],
    )

    def backward(g: Tensor) -> list[Tensor | Summands]:
        # No atomics: each work-item owns some entries of one partial table, and scans a share of the indices.
        columns = outer if device.is_cpu else -(-outer * inner // GPU_GROUP)
        shares = (device.units if device.is_cpu else 2048) // max(
            columns, 1
        )  # work-groups wanted for each column
        parts = max(1, min(shares, count // 64, 256, SUMMAND_ELEMENTS // max(math.prod(shape), 1)))
        owners = min(size, max(1, shares // parts))
        sums = copying.zeros(parts, *shape, device=device, dtype=float32)
        add = _kernel("look_up_backward", device, sums, ids, lanes)
        add((columns, owners, parts), sums, g.contiguous(), ids, outer, count, size, inner)
        return [Summands(sums) if parts > 1 else sums.reshape(shape)]

    return record(out, [x], backward, [ids])


@export("F")
def embedding(ids: Tensor, weight: Tensor) -> Tensor:
    """The rows of `weight` that `ids` name: [...] gives [..., width]."""
    return index_select(weight, 0, ids)
