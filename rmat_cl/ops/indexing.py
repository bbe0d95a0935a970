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

GPU_GROUP = 256
SUMMAND_ELEMENTS = 1 << 22  # the most memory that a look-up's backward pass spends on partial tables


def _is_lookup(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray | list)


def _spelled_out(key: Any, rank: int) -> list[Any]:
    """The key with one item per axis, besides its Nones."""
    items = list(key) if isinstance(key, tuple) else [key]
    named = sum(item is not None and item is not Ellipsis for item in items)
    gaps = [at for at, item in enumerate(items) if item is Ellipsis]
    if named > rank or len(gaps) > 1:
        raise IndexError(f"expected at most {rank} indices and one ellipsis, got {named} and {len(gaps)}")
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


def index(x: Tensor, key: Any) -> Tensor:
    """x[key], with integers, slices, None, an ellipsis, and at most one tensor, array or list of integers."""
    items = _spelled_out(key, x.ndim)
    lookups = [at for at, item in enumerate(items) if _is_lookup(item)]
    if len(lookups) > 1:
        raise IndexError("at most one index may be a tensor; use rc.gather, or index step by step")
    if lookups:
        at = lookups[0]
        ids, items[at] = items[at], slice(None)
        if not isinstance(ids, Tensor):  # a list is part of the program; an array may be data
            ids = tensor(ids, device=x.device) if isinstance(ids, np.ndarray) else constant(np.array(ids), x.device)
        dim = sum(item is None or isinstance(item, slice) for item in items[:at])
        whole = all(item == slice(None) for item in items)
        return index_select(x if whole else index(x, tuple(items)), dim, ids, from_end=True)
    shape, device = x.shape, x.device

    def backward(g: Tensor) -> list[Tensor]:
        if g.numel() == math.prod(shape):
            return [g.reshape(shape)]
        gradient = copying.zeros(shape, device=device)
        _slice(gradient, items).copy_(g)
        return [gradient]

    return record(_slice(x, items), [x], backward, ())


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


def _kernel(name: str, device: Device, table: Tensor, ids: Tensor, inner: int) -> Kernel:
    return kernel(
        "common/lookup.cl",
        name,
        device=device,
        group=1 if device.is_cpu else GPU_GROUP,
        lanes=16 if device.is_cpu and inner > 1 else 1,
        element=C_NAMES[table.dtype],
        index=C_NAMES[ids.dtype],
    )


def index_select(x: Tensor, dim: int, ids: Tensor, from_end: bool = False) -> Tensor:
    """Entries of `x` along `dim`, which gives way to the shape of `ids`. A bad index raises at the next read."""
    if ids.dtype not in (int32, int64):
        raise TypeError(f"indices must be int32 or int64, got {ids.dtype}; for a mask, use rc.where")
    dim, shape, device = views.axis(dim, x.ndim), x.shape, x.device
    outer, size, inner, count = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :]), ids.numel()
    table, ids = x.detach().reshape(outer, size, inner), ids.contiguous()
    if inner > 1 and table.strides[2] != 1:
        table = table.contiguous()
    out = allocate((*shape[:dim], *ids.shape, *shape[dim + 1 :]), device, x.dtype)
    per_group = max(1, 4096 // max(inner, 1)) * inner if device.is_cpu else GPU_GROUP
    groups = -(-out.numel() // max(per_group, 1))
    lowest = -size if from_end else 0
    look_up = _kernel("look_up", device, table, ids, inner)
    look_up(groups, out, table, ids, out.numel(), per_group, count, size, lowest, inner, *table.strides[:2])

    def backward(g: Tensor) -> list[Tensor | Summands]:
        # No atomics: each work-item owns some entries of one partial table, and scans a share of the indices.
        columns = outer if device.is_cpu else -(-outer * inner // GPU_GROUP)
        shares = (device.units if device.is_cpu else 2048) // max(columns, 1)  # work-groups wanted for each column
        parts = max(1, min(shares, count // 64, 256, SUMMAND_ELEMENTS // max(math.prod(shape), 1)))
        owners = min(size, max(1, shares // parts))
        sums = copying.zeros(parts, *shape, device=device, dtype=float32)
        add = _kernel("look_up_backward", device, sums, ids, inner)
        add((columns, owners, parts), sums, g.contiguous(), ids, outer, count, size, inner)
        return [Summands(sums) if parts > 1 else sums.reshape(shape)]

    return record(out, [x], backward, [ids])


def embedding(ids: Tensor, weight: Tensor) -> Tensor:
    """The rows of `weight` that `ids` name: [...] gives [..., width]."""
    return index_select(weight, 0, ids)
