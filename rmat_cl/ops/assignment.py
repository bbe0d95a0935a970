"""Writing at any index: x[key] = value, and the functions that do it to a copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ..autograd import is_tracked, record, wants_grad
from ..launch import copies
from ..launch import indexing as launch
from ..launch.elementwise import broadcast_shapes
from ..launch.indexing import look_up_backward
from ..launch.reduce import sum_axis
from ..tensor import (
    Tensor,
    as_tensor,
    boolean,
    float32,
)
from .aliases import base_of, check_writable
from .axes import as_axis
from .copying import arange, full
from .indexing import (
    Lookup,
    as_lookup,
    as_table,
    check_index_dtype,
    is_lookup,
    spelled_out,
    split_key,
    take,
    take_slice,
)
from .registry import export, op, tracing


@op(name="index_put")
def _put(x: Tensor, dim: int, ids: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    """A copy of `x` in which `take(x, dim, ids, from_end=True)` is, or has grown by, `values`."""
    ids = ids.contiguous()
    to_table = wants_grad(x)
    to_values = wants_grad(values)

    def backward(g: Tensor) -> list[Tensor | None]:
        taken = take(g, dim, ids, from_end=True) if to_values else None
        if to_table and not accumulate:
            g = launch.put(copies.dense_copy(g), dim, ids, None, distinct=False)
        return [g, taken]

    if not accumulate:
        y = launch.put(copies.dense_copy(x), dim, ids, values, distinct=False)
    elif x.dtype is float32:
        take(arange(x.shape[dim], device=x.device), 0, ids, from_end=True)  # reports a bad one
        parts = look_up_backward(values, ids, x.shape, dim, onto=x)
        y = sum_axis(parts) if len(parts) > 1 else parts.restride(x.shape, parts.strides[1:])
    else:
        rows = take(arange(x.shape[dim], device=x.device), 0, ids.flatten(), from_end=True)
        table = as_table(x, dim)
        terms = values.reshape(table.shape[0], len(rows), table.shape[2])
        y = table.scatter_add(1, rows.unsqueeze(1).expand(terms.shape), terms).reshape(x.shape)
    return record(y, [x, values], backward, [ids])


def _without_leading_ones(value: Any, rank: int) -> Any:
    while isinstance(value, Tensor) and value.ndim > rank and value.shape[0] == 1:
        value = value.squeeze(0)
    return value


def _values_for(lookup: Lookup, value: Any) -> Tensor:
    """`value` in the shape and the dtype of what the look-up reads."""
    view, dim, end, ids, _ = lookup
    shape = (*view.shape[:dim], *ids.shape, *view.shape[end:])
    if isinstance(value, int | float):
        value = full((), value, view.dtype, device=view.device)
    values = _without_leading_ones(as_tensor(value, view.dtype, view.device), len(shape))
    if broadcast_shapes(values.shape, shape) != shape:
        raise ValueError(f"cannot write values of shape {values.shape} into shape {shape}")
    return cast(Tensor, values.expand(shape))


def _assign_looked_up(x: Tensor, items: list[Any], value: Any) -> None:
    check_writable(x)
    view, looked_up = split_key(x, items)
    axes, mask = looked_up[0]
    if len(looked_up) == 1 and mask.dtype is boolean and np.shape(value) == ():
        view.masked_fill_(mask.reshape(*mask.shape, *[1] * (view.ndim - axes.stop)), value)
        return
    lookup = as_lookup(view, looked_up)
    view, dim, _, ids, is_mask = lookup
    values = _values_for(lookup, value)
    is_watched = tracing.tracer or is_tracked(base_of(x), values)
    if is_watched or not view.is_contiguous() or x.storage in (values.storage, ids.storage):
        view.copy_(_put(lookup.table(), dim, ids, values, False).reshape(view.shape))
    else:
        launch.put(lookup.table(), dim, ids, values, distinct=is_mask)


@export("Tensor.__setitem__")
def assign_at(x: Tensor, key: Any, value: Any) -> None:
    """x[key] = value, for any key that can be read. Of equal indices, the last wins."""
    items = spelled_out(key, x.ndim)
    if any(map(is_lookup, items)):
        _assign_looked_up(x, items, value)
    else:
        target = take_slice(x, items)
        target.copy_(_without_leading_ones(value, target.ndim))


@export("rc", "Tensor", "Tensor.index_put_")
def index_put(
    x: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy of `x` with x[indices] = values, or with `accumulate` plus every one of `values`."""
    if not indices or not all(map(is_lookup, indices)):
        raise IndexError("index_put expects tensors of integers or bools, for the leading axes")
    lookup = as_lookup(*split_key(x, spelled_out(tuple(indices), x.ndim)))
    return _put(lookup.table(), 0, lookup.ids, _values_for(lookup, values), accumulate).reshape(
        x.shape
    )


def _put_along(x: Tensor, dim: int, index: Tensor, value: Any, accumulate: bool) -> Tensor:
    check_index_dtype(index)
    dim = as_axis(dim, x.ndim)
    lookup = Lookup(x, dim, dim + 1, index.flatten(), is_mask=False)
    return _put(x, dim, lookup.ids, _values_for(lookup, value), accumulate)


def _put_slices(x: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    """Unlike an assignment, it neither broadcasts nor converts, nor counts from the end."""
    dim = as_axis(dim, x.ndim)
    shape = (*x.shape[:dim], index.numel(), *x.shape[dim + 1 :])
    is_lone_number = shape == (1,) and source.ndim == 0
    if index.ndim > 1 or (source.shape != shape and not is_lone_number):
        raise ValueError(
            f"expected a vector of indices and a source of shape {shape}, "
            f"got the shapes {index.shape} and {source.shape}"
        )
    if source.dtype is not x.dtype:
        raise TypeError(f"expected a source of {x.dtype}, got {source.dtype}")
    checked = take(arange(x.shape[dim], device=x.device), 0, index)  # reports a negative one too
    return _put_along(x, dim, checked, source, accumulate)


@export("rc", "Tensor", "Tensor.index_add_")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """A copy of `x` with alpha·source added at the positions `index` along `dim`."""
    terms = source if alpha == 1 else source * alpha
    return _put_slices(x, dim, index, terms, accumulate=True)


@export("rc", "Tensor", "Tensor.index_copy_")
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy of `x` with `source` at the positions `index` along `dim`."""
    return _put_slices(x, dim, index, source, accumulate=False)


@export("rc", "Tensor", "Tensor.index_fill_")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """A copy of `x` with one `value` at the positions `index` along `dim`."""
    return _put_along(x, dim, index, value, accumulate=False)
