"""Slices, which are views, and look-ups by integer tensors, which are copies."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Summands, is_tracked, record
from ..launch import copies
from ..launch import indexing as launch
from ..launch.indexing import look_up, look_up_backward
from ..launch.plans import planned
from ..launch.reduce import sum_axis
from ..runtime.device import Device
from ..tensor import (
    Shape,
    Tensor,
    boolean,
    constant,
    dense_strides,
    int32,
    int64,
    layout_of,
    tensor,
)
from .aliases import Selected, View, extent, record_view
from .axes import as_axis
from .copying import arange
from .registry import export, op, tracing
from .views import as_shaped, broadcast_tensors

_ALL = slice(None)
_PLAIN_ITEMS = {int, slice}  # the usual ones, which each name one axis


def check_index_dtype(ids: Tensor) -> None:
    if ids.dtype not in (int32, int64):
        raise TypeError(f"indices must be int32 or int64, got {ids.dtype}")


def is_lookup(item: Any) -> bool:
    return isinstance(item, (Tensor, np.ndarray, list, tuple, range))


def _is_mask(item: Any) -> bool:
    return isinstance(item, (Tensor, np.ndarray)) and item.dtype == boolean


def _axes_named(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return int(item.ndim) if _is_mask(item) else 1


def _items_of(key: Any) -> list[Any]:
    """As in PyTorch, a short list that holds more than numbers stands for a tuple."""
    if isinstance(key, list) and len(key) < 32 and not all(map(np.isscalar, key)):
        return key
    return list(key) if isinstance(key, tuple) else [key]


def spelled_out(key: Any, rank: int) -> list[Any]:
    """The key with one item per axis, besides its Nones."""
    items = _items_of(key)
    named = sum(map(_axes_named, items))
    gaps = [at for at, item in enumerate(items) if item is Ellipsis]
    if named > rank or len(gaps) > 1:
        raise IndexError(
            f"expected at most {rank} indices and one ellipsis, got {named} and {len(gaps)}"
        )
    at = gaps[0] if gaps else len(items)
    return [*items[:at], *[_ALL] * (rank - named), *items[at + 1 :]]


def _sliced(sizes: Shape, steps: Shape, items: list[Any]) -> tuple[Shape, Shape, int]:
    """The shape, strides and skip of a slice of a tensor whose own are `sizes` and `steps`."""
    shape = []
    strides = []
    skip = 0
    axes = zip(sizes, steps, strict=True)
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
    return tuple(shape), tuple(strides), skip


@op(name="slice")
def take_slice(x: Tensor, items: list[Any]) -> Tensor:
    """`items` has an integer or a slice for each axis, and None for each new one."""
    shape = x.shape

    def backward(g: Tensor) -> list[Tensor]:
        if g.numel() == math.prod(shape):
            return [as_shaped(g, shape)]
        _, strides, skip = _sliced(shape, dense_strides(shape), items)
        return [_among_zeros(g, shape, strides, skip)]

    return record_view(View(x, *_sliced(shape, x.strides, items)), x, backward)


@planned
def _among_zeros(part: Tensor, shape: Shape, strides: Shape, skip: int) -> Tensor:
    whole = copies.zeros(shape, part.device)
    copies.copy_into(whole.restride(part.shape, strides, skip), part)
    return whole


def _as_ids(item: Any, device: Device) -> Tensor:
    if isinstance(item, list | tuple | range):  # part of the program, where an array may be data
        return constant(np.array(item, None if item else int64), device)
    return item.to(device) if isinstance(item, Tensor) else tensor(item, device=device)


@op(name="true_positions")
def _positions_by_axis(mask: Tensor) -> Tensor:
    """[count, axes]. The count is read back."""
    return launch.true_positions(mask)


def true_positions(mask: Tensor) -> Tensor:
    """Where the flattened mask is true."""
    return _positions_by_axis(mask.flatten()).squeeze(1)


class Lookup(NamedTuple):
    """x[key], as view.flatten(dim, end - 1) at the positions `ids` along `dim`."""

    view: Tensor
    dim: int
    end: int
    ids: Tensor  # negative ones count from the end
    is_mask: bool  # then no position comes twice

    def has_broadcast_axis(self) -> bool:
        """Whether an axis that is looked along only repeats its first entry."""
        sizes = self.view.shape[self.dim : self.end]
        strides = self.view.strides[self.dim : self.end]
        repeats = (size > 1 and not stride for size, stride in zip(sizes, strides, strict=True))
        return any(repeats) and 0 not in sizes

    def table(self) -> Tensor:
        shape = self.view.shape
        if self.end == self.dim + 1:
            return self.view
        size = math.prod(shape[self.dim : self.end])
        return self.view.reshape(*shape[: self.dim], size, *shape[self.end :])


def split_key(x: Tensor, items: list[Any]) -> tuple[Tensor, list[tuple[range, Tensor]]]:
    """`x` under the integers and slices, and each other item with the axes that it names."""
    plain: list[Any] = []
    looked_up = []
    dim = 0
    for item in items:
        if is_lookup(item):
            axes = range(dim, dim + _axes_named(item))
            looked_up.append((axes, _as_ids(item, x.device)))
            plain += [_ALL] * len(axes)
            dim += len(axes)
        else:
            plain.append(item)
            dim += item is None or isinstance(item, slice)
    view = take_slice(x, plain) if any(item != _ALL for item in plain) else x
    for axes, ids in looked_up:
        if ids.dtype is not boolean:
            check_index_dtype(ids)
        elif ids.shape != view.shape[axes.start : axes.stop]:
            raise IndexError(
                f"a mask of shape {ids.shape} does not fit shape {view.shape} at axis {axes.start}"
            )
    return view, looked_up


def as_lookup(view: Tensor, looked_up: list[tuple[range, Tensor]]) -> Lookup:
    named = [axis for axes, _ in looked_up for axis in axes]
    others = [axis for axis in range(view.ndim) if axis not in named]
    # The indices' axes stand where they did, unless a slice parts them: then they come first.
    shaped = (axes for axes, ids in looked_up if ids.ndim or ids.dtype is boolean)
    places = {sum(axis < axes.start for axis in others) for axes in shaped}
    dim = places.pop() if len(places) == 1 else 0
    flat: Any = None
    for axes, own in looked_up:
        size = math.prod(view.shape[axes.start : axes.stop])
        ids = true_positions(own) if own.dtype is boolean else own
        if len(looked_up) > 1 and own.dtype is not boolean:  # check it against its own axis
            ids = take(arange(size, device=view.device), 0, ids, from_end=True)
        flat = ids if flat is None else flat * size + ids
    order = [*others[:dim], *named, *others[dim:]]
    is_mask = len(looked_up) == 1 and looked_up[0][1].dtype is boolean
    arranged = view if order == sorted(order) else view.permute(order)
    return Lookup(arranged, dim, dim + len(named), flat, is_mask)


def as_table(x: Tensor, dim: int) -> Tensor:
    """[outer, size, inner], outside autograd."""
    shape = x.shape
    return x.detach().reshape(math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :]))


@op(name="masked_select")
def _take_distinct(x: Tensor, dim: int, ids: Tensor) -> Tensor:
    """`take` where no position comes twice, so that its gradient needs no sums."""
    shape = x.shape

    def backward(g: Tensor) -> list[Tensor]:
        return [launch.put(copies.zeros(shape, g.device), dim, ids, g, distinct=True)]

    return record(take(x.detach(), dim, ids), [x], backward, ())


def _take_from_broadcast(lookup: Lookup) -> Tensor:
    """`take` from an expanded tensor, without writing its repeats out."""
    view, dim, end, ids, _ = lookup
    shape = view.shape
    kept = [min(size, 1) if not view.strides[at] else size for at, size in enumerate(shape)]
    compact = view.restride((*shape[:dim], *kept[dim:end], *shape[end:]), view.strides)
    places = arange(math.prod(kept[dim:end]), device=view.device).reshape(kept[dim:end])
    rows = take(places.expand(shape[dim:end]).flatten(), 0, ids)
    y = take(compact.flatten(dim, end - 1), dim, rows)

    def backward(g: Tensor) -> list[Tensor]:
        table_shape = *shape[:dim], math.prod(shape[dim:end]), *shape[end:]
        return [sum_axis(look_up_backward(g, ids, table_shape, dim)).reshape(shape)]

    return record(y, [view], backward, [ids])


@export("Tensor.__getitem__")
def index(x: Tensor, key: Any) -> Tensor:
    """x[key], for integers, slices, None, an ellipsis, arrays of integers, and masks."""
    rank = len(x.shape)
    if type(key) is tuple and len(key) <= rank and _PLAIN_ITEMS.issuperset(map(type, key)):
        return take_slice(x, [*key, *[_ALL] * (rank - len(key))])
    items = spelled_out(key, rank)
    if not any(map(is_lookup, items)):
        return take_slice(x, items)
    view, looked_up = split_key(x, items)
    lookup = as_lookup(view, looked_up)
    if len(looked_up) > 1 and lookup.has_broadcast_axis() and tracing.tracer is None:
        return _take_from_broadcast(lookup)
    if lookup.is_mask:
        return _take_distinct(lookup.table(), lookup.dim, lookup.ids)
    y = take(lookup.table(), lookup.dim, lookup.ids, from_end=True)
    if not lookup.ids.shape and type(y) is Tensor:
        return record(Selected(*layout_of(y)), [y], lambda g: [g], ())
    return y


@export("rc", "Tensor")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """The elements of `x` where the bool tensor `mask` is true, after both are broadcast."""
    if mask.dtype is not boolean:
        raise TypeError(f"masked_select expects a bool mask, got {mask.dtype}")
    return index(*broadcast_tensors(x, mask))


@export("rc", "Tensor", "rc.argwhere", "Tensor.argwhere")
def nonzero(x: Tensor, *, as_tuple: bool = False) -> Any:
    """[count, axes]: where `x` is not zero; or with `as_tuple` a vector for each axis."""
    positions = _positions_by_axis(x.detach().to(boolean).reshape(x.shape or (1,)))
    return positions.unbind(1) if as_tuple else positions[:, : x.ndim]


def _has_compact_rows(x: Tensor, count: int) -> bool:
    """Whether `count` rows, which are not dense, span less memory than a copy of all would take."""
    is_dense = x.restride(x.shape[1:], x.strides[1:]).is_contiguous()
    return not is_dense and count * extent(x.shape[1:], x.strides[1:]) < x.numel()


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
    ids = ids.contiguous()

    def backward(g: Tensor) -> list[Tensor | Summands]:
        parts = look_up_backward(g, ids, shape, dim)
        return [Summands(parts) if parts.shape[0] > 1 else parts.reshape(shape)]

    result = (*before, *ids.shape, *after)
    if dim == 0 and not x.is_contiguous() and _has_compact_rows(x, ids.numel()):
        span = extent(after, x.strides[1:])
        table = x.restride((1, shape[0], span), (0, x.strides[0], 1))
        rows = look_up(table, ids, (ids.numel(), span), from_end)
        picked = copies.dense_copy(rows.restride((len(rows), *after), (span, *x.strides[1:])))
        out = picked.restride(result, dense_strides(result))
    else:
        out = look_up(as_table(x, dim), ids, result, from_end)
    return record(out, [x], backward, [ids])


@export("rc", "Tensor")
def index_select(x: Tensor, dim: int, ids: Tensor) -> Tensor:
    """The entries of `x` along `dim` that the integers `ids` name. A bad one raises at a read."""
    return take(x, dim, ids if ids.shape else ids.reshape(1))


@export("F")
def embedding(ids: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `ids` name, as [..., width]. Row `padding_idx` does not learn."""
    rows = take(weight, 0, ids)
    if padding_idx is None or not is_tracked(weight):
        return rows
    return rows.detach().where((ids == range(len(weight))[padding_idx]).unsqueeze(-1), rows)
