"""The rules, as in rules.py, for ops along axes: reductions, running results and sorting."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..ops.axes import as_axes, as_axis
from ..tensor import boolean, float32, int32, int64
from .graph import Value, cat, where
from .rules import Result, rule


@rule("sum")
def _sum(out: Result, x: Value, axes: list[int], keepdim: bool, correction: float | None) -> Value:
    total = x.reduce("Sum", axes, keepdim)
    if correction is None:
        return total
    return total / total.like(math.prod(x.shape[dim] for dim in axes) - correction).maximum(0)


def extreme(how: str, x: Value, axes: list[int], keepdim: bool) -> Value:
    """The "Max" or "Min" over `axes`, or NaN if there is one."""
    if x.dtype != float32:
        return x.astype(int32 if x.dtype == boolean else x.dtype).reduce(how, axes, keepdim)
    has_nan = (~x.eq(x)).astype(int32).reduce("Max", axes, keepdim) > 0  # Reduce may drop a NaN
    return where(has_nan, math.nan, x.reduce(how, axes, keepdim))


@rule("amax")
def _amax(out: Result, x: Value, dim: Any, keepdim: bool) -> Value:
    return extreme("Max", x, as_axes(dim, len(x.shape)), keepdim).astype(out.dtype)


@rule("amin")
def _amin(out: Result, x: Value, dim: Any, keepdim: bool) -> Value:
    return extreme("Min", x, as_axes(dim, len(x.shape)), keepdim).astype(out.dtype)


def _of_flags(how: str, x: Value, dim: Any, keepdim: bool) -> Value:
    axes = [] if dim in ((), []) else as_axes(dim, len(x.shape))
    return extreme(how, x.astype(boolean), axes, keepdim).astype(boolean)


@rule("any")
def _any(out: Result, x: Value, dim: Any, keepdim: bool) -> Value:
    return _of_flags("Max", x, dim, keepdim)


@rule("all")
def _all(out: Result, x: Value, dim: Any, keepdim: bool) -> Value:
    return _of_flags("Min", x, dim, keepdim)


def _keys(x: Value) -> Value:
    """Numbers in the order of `x`, where NaN is above infinity."""
    keys = x.astype(np.float64)
    return where(keys.eq(keys), keys.minimum(1e300), math.inf)


@rule("topk")
def _topk(out: Result, x: Value, k: int, dim: int, descending: bool) -> list[Value]:
    keys = _keys(x) if x.dtype == float32 else x.astype(int64)
    _, order = out.graph.add(
        "TopK", [keys, x.integers([k])], [keys.dtype, int64], axis=dim, largest=int(descending)
    )
    return [x.op("GatherElements", order, axis=dim), order]


@rule("extremes")
def _extremes(out: Result, search: str, x: Value, dim: int, keepdim: bool) -> list[Value]:
    x = x if x.shape else x.reshape(1)
    keys = _keys(x) if search == "argmax" else _keys(-x.astype(np.float64))
    indices = keys.op("ArgMax", dtype=int64, axis=dim, keepdims=1)
    return [y.reshape(*out.shape) for y in (x.op("GatherElements", indices, axis=dim), indices)]


@rule("cumsum")
def _cumsum(out: Result, x: Value, dim: int) -> Value:
    y = x.astype(out.dtype)
    return y.op("CumSum", x.integers(dim)) if x.shape else y


def _earlier(x: Value, dim: int, distance: int, first: Value) -> Value:
    """`x` moved on by `distance` along `dim`, with the start of `first` in the gap."""
    return cat([first.slice(dim, slice(distance)), x.slice(dim, slice(-distance))], dim)


def _doublings(length: int) -> list[int]:
    """The distances of a parallel scan, for the running results that ONNX lacks."""
    return [1 << step for step in range(max(length - 1, 0).bit_length())]


@rule("cumprod")
def _cumprod(out: Result, x: Value) -> Value:
    ones = x.like(1).expand(*x.shape)
    for distance in _doublings(x.shape[-1]):
        x = x * _earlier(x, -1, distance, ones)
    return x


@rule("running_extremes")
def _running_extremes(out: Result, name: str, x: Value, dim: int) -> list[Value]:
    x = x if x.shape else x.reshape(1)
    dim = as_axis(dim, len(x.shape))
    keys = _keys(x if name == "cummax" else -x.astype(np.float64))
    trailing = [1] * (len(x.shape) - dim - 1)
    indices = out.graph.arange(x.shape[dim]).reshape(-1, *trailing).expand(*x.shape)
    for distance in _doublings(x.shape[dim]):
        rivals = _earlier(keys, dim, distance, keys)
        indices = where(rivals > keys, _earlier(indices, dim, distance, indices), indices)
        keys = keys.maximum(rivals)
    return [y.reshape(*out.shape) for y in (x.op("GatherElements", indices, axis=dim), indices)]


@rule("searchsorted")
def _searchsorted(out: Result, rows: Value, values: Value, right: bool) -> Value:
    edges = _keys(rows).op("Unsqueeze", rows.integers([-2]))
    wanted = _keys(values).op("Unsqueeze", rows.integers([-1]))
    is_before = edges <= wanted if right else edges < wanted
    return is_before.astype(int64).reduce("Sum", [-1]).reshape(*out.shape)
