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

from ..conversions import as_shape
from ..ops.axes import as_axis
from ..tensor import DType, Shape, float32, int64
from . import formulas
from .graph import END, ExportError, Graph, Value, cat

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}
COMPOSITE = {"weighted_sum"}  # their bodies call other ops, and nothing else
_RANDOM = "a graph draws no random numbers"
_GENERATION = "it belongs to generating with a KV cache"
UNSUPPORTED = {
    **dict.fromkeys(("rand", "randn", "randint", "randperm", "dropout", "sample"), _RANDOM),
    "cached_attention": _GENERATION,
    "split_attention": _GENERATION,
}
# These have no rule either, but of weights and constants their results are constants.
CONSTANT_ONLY = {
    "true_positions": "the shape of x[mask] or of nonzero depends on the data; use rc.where",
    "unique": "the number of distinct values depends on the data",
    **dict.fromkeys(
        ("svd", "pinv", "solve", "solve_triangular", "cholesky"),
        "ONNX has no decompositions of matrices",
    ),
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
    for size, item in zip(x.shape, (item for item in items if item is not None), strict=True):
        if isinstance(item, slice):
            out.graph.slice_bounds += [(abs(bound or 0), size) for bound in (item.start, item.stop)]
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


@rule("diagonal")
def _diagonal(out: Result, x: Value, offset: int) -> Value:
    *leading, _, columns = x.shape
    first = offset if offset >= 0 else -offset * columns
    places = first + (columns + 1) * out.graph.arange(out.shape[-1])
    return x.reshape(*leading, -1).take(places, -1)


@rule("index_select", "masked_select")
def _index_select(out: Result, x: Value, dim: int, ids: Value, *_: Any) -> Value:
    return x.take(ids, dim)


@rule("index_put")
def _index_put(
    out: Result, x: Value, dim: int, ids: Value, values: Value, accumulate: bool
) -> Value:
    before = math.prod(x.shape[:dim])
    after = math.prod(x.shape[dim + 1 :])
    y = x.reshape(before, -1, after).op(
        "ScatterElements",
        ids.reshape(1, -1, 1).expand(before, 1, after),
        values.astype(x.dtype).reshape(before, -1, after),
        axis=1,
        reduction="add" if accumulate else "none",
    )
    return y.reshape(*x.shape)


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
