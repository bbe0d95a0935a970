"""Each primitive op as ONNX operators.

A rule has its op's name. It takes `out`, which describes the op's result, and then the op's own
arguments, with a `Value` for each tensor. Sizes are plain numbers: exporting.py finds those that
follow the batch. A rule must put them in constants of a fixed shape, and not in attributes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..ops.axes import as_axes, as_axis
from ..tensor import DType, Shape, as_shape, boolean, float32, int32, int64
from . import formulas
from .graph import END, ExportError, Graph, Value, cat, where

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}
COMPOSITE = {"weighted_sum"}  # their bodies call other ops, and nothing else
_RANDOM = "a graph draws no random numbers"
_GENERATION = "it belongs to generating with a KV cache"
UNSUPPORTED = {
    **dict.fromkeys(("rand", "randn", "randint", "randperm", "dropout", "sample"), _RANDOM),
    "masked_select": "the shape of x[mask] depends on the data; use rc.where",
    "cached_attention": _GENERATION,
}


class Result(NamedTuple):
    """What an op gave. Of several tensors, `shape` and `dtype` are the first one's."""

    graph: Graph
    shape: Shape
    dtype: DType
    shapes: list[Shape]


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Declare the rule for the ops of these names."""

    def declare(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return declare


def refuse_generation(*settings: object) -> None:
    if any(setting is not None for setting in settings):
        raise ExportError(_GENERATION)


def refuse_dropout(share: float) -> None:
    if share:
        raise ExportError(f"it has dropout, and {_RANDOM}")


@rule("elementwise")
def _elementwise(out: Result, formula: str, *operands: Any) -> Value:
    return formulas.elementwise(formula, list(operands), out.dtype)


@rule("empty", "empty_like")
def _empty(out: Result, *_: Any, **__: Any) -> Value:
    return out.graph.constant(0, out.dtype).expand(*out.shape)


@rule("full", "full_like")
def _full(out: Result, _: Any, value: float, *__: Any, **___: Any) -> Value:
    return out.graph.constant(value, out.dtype).expand(*out.shape)


@rule("arange")
def _arange(out: Result, start: float, end: float | None, step: float, **_: Any) -> Value:
    start = 0 if end is None else start
    counts = out.graph.arange(out.shape[0]).astype(np.float64 if out.dtype is float32 else int64)
    return (start + step * counts).astype(out.dtype)


@rule("linspace")
def _linspace(out: Result, start: float, end: float, steps: int, device: Any, **_: Any) -> Value:
    counts = out.graph.arange(steps).astype(np.float64)
    gaps = counts.like(steps - 1).maximum(1)
    return (start + (end - start) * counts / gaps).astype(out.dtype)


@rule("eye")
def _eye(out: Result, *_: Any) -> Value:
    rows, columns = map(out.graph.arange, out.shape)
    return rows[:, None].eq(columns).astype(out.dtype)


@rule("clone", "transfer", "cast")
def _copy(out: Result, x: Value, *_: Any) -> Value:
    return x.astype(out.dtype)


@rule("cat")
def _cat(out: Result, tensors: Sequence[Value], dim: int) -> Value:
    return cat([x.astype(out.dtype) for x in tensors], dim)


@rule("reshape")
def _reshape(out: Result, x: Value, shape: Shape) -> Value:
    return x.reshape(*out.shape)


@rule("permute")
def _permute(out: Result, x: Value, dims: Shape) -> Value:
    return x.permute(*(dim % len(dims) for dim in dims))


@rule("expand")
def _expand(out: Result, x: Value, *_: Any) -> Value:
    return x.expand(*out.shape)


@rule("slice")
def _slice(out: Result, x: Value, items: list[Any]) -> Value:
    return x[tuple(items)]


@rule("split")
def _split(out: Result, x: Value, size: Any, dim: int) -> list[Value]:
    ends = np.cumsum([shape[dim] for shape in out.shapes]).tolist()
    return [x.slice(dim, slice(*part)) for part in zip([0, *ends], ends, strict=False)]


@rule("unfold")
def _unfold(out: Result, x: Value, dimension: int, size: int, step: int) -> Value:
    rank = len(x.shape)
    dim = as_axis(dimension, rank)
    places = step * out.graph.arange(out.shape[dim])[:, None] + out.graph.arange(size)
    return x.take(places, dim).permute(*range(dim + 1), *range(dim + 2, rank + 1), dim + 1)


@rule("flip")
def _flip(out: Result, x: Value, dims: Any, *more: int) -> Value:
    for dim in (*as_shape([dims]), *more) if x.shape else ():
        x = x.op("Slice", *(x.integers([bound]) for bound in (-1, -END, dim, -1)))
    return x


@rule("pad")
def _pad(out: Result, x: Value, sides: list[tuple[int, int]], value: float) -> Value:
    return x.op("Pad", x.integers(np.transpose(sides).ravel()), value)


@rule("index_select")
def _index_select(out: Result, x: Value, dim: int, ids: Value, from_end: bool) -> Value:
    return x.take(ids, dim)


@rule("gather")
def _gather(out: Result, x: Value, dim: int, index: Value) -> Value:
    return x.op("GatherElements", index, axis=dim)


def _scattered(x: Value, dim: int, index: Value, source: Any, reduction: str) -> Value:
    if isinstance(source, Value):
        source = source[tuple(map(slice, index.shape))].astype(x.dtype)
    else:
        source = x.like(source).expand(*index.shape)
    return x.op("ScatterElements", index, source, axis=dim, reduction=reduction)


@rule("scatter")
def _scatter(out: Result, x: Value, dim: int, index: Value, source: Any) -> Value:
    return _scattered(x, dim, index, source, "none")


@rule("scatter_add")
def _scatter_add(out: Result, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _scattered(x, dim, index, source, "add")


@rule("sum")
def _sum(out: Result, x: Value, axes: list[int], keepdim: bool, correction: float | None) -> Value:
    total = x.reduce("Sum", axes, keepdim)
    if correction is None:
        return total
    return total / total.like(math.prod(x.shape[dim] for dim in axes) - correction).maximum(0)


def _extreme(how: str, x: Value, axes: list[int], keepdim: bool) -> Value:
    if x.dtype != float32:
        return x.astype(int32 if x.dtype == boolean else x.dtype).reduce(how, axes, keepdim)
    has_nan = (~x.eq(x)).astype(int32).reduce("Max", axes, keepdim) > 0  # Reduce may drop a NaN
    return where(has_nan, math.nan, x.reduce(how, axes, keepdim))


@rule("amax")
def _amax(out: Result, x: Value, dim: Any, keepdim: bool) -> Value:
    return _extreme("Max", x, as_axes(dim, len(x.shape)), keepdim).astype(out.dtype)


@rule("amin")
def _amin(out: Result, x: Value, dim: Any, keepdim: bool) -> Value:
    return _extreme("Min", x, as_axes(dim, len(x.shape)), keepdim).astype(out.dtype)


def _of_flags(how: str, x: Value, dim: Any, keepdim: bool) -> Value:
    axes = [] if dim in ((), []) else as_axes(dim, len(x.shape))
    return _extreme(how, x.astype(boolean), axes, keepdim).astype(boolean)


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
