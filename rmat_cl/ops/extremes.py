"""The largest and smallest elements, and where they are. `keepdim` keeps `dim`, as size one."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..autograd import record
from ..launch.argmax import Search, search_rows
from ..launch.copies import dense, zeros
from ..launch.indexing import scatter
from ..launch.plans import planned
from ..tensor import Shape, Tensor
from .axes import as_axis
from .registry import export, op


class Extremes(NamedTuple):
    values: Tensor
    indices: Tensor


@planned
def _search(search: Search, x: Tensor, dim: int) -> tuple[Tensor, ...]:
    found = search_rows(search, x.detach().transpose(dim, -1))
    return tuple(dense(one.transpose(dim, -1)) for one in found)


@planned
def _scattered(g: Tensor, indices: Tensor, dim: int, shape: Shape) -> Tensor:
    return scatter("scatter_distinct", zeros(shape, g.device), dim, indices, g)


@op(name="extremes")
def _along(search: Search, x: Tensor, dim: int, keepdim: bool) -> Extremes:
    if x.ndim == 0:
        return _along(search, x.reshape(1), dim, False)
    dim = as_axis(dim, x.ndim)
    shape = x.shape
    if shape[dim] == 0:
        raise ValueError(f"an empty axis has no {search[3:]}imum; got shape {shape}")
    winners, indices = _search(search, x, dim)
    values = record(winners, [x], lambda g: [_scattered(g, indices, dim, shape)], [indices])
    if keepdim:
        return Extremes(values, indices)
    return Extremes(values.squeeze(dim), indices.squeeze(dim))


def _position(search: Search, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if dim is not None:
        return _along(search, x.detach(), dim, keepdim).indices
    position = _along(search, x.detach().flatten(), 0, False).indices
    return position.reshape((1,) * x.ndim if keepdim else ())


@export("rc", "Tensor")
def argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first maximum or NaN along `dim`, by default in the flattened tensor."""
    return _position("argmax", x, dim, keepdim)


@export("rc", "Tensor")
def argmin(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first minimum or NaN along `dim`, by default in the flattened tensor."""
    return _position("argmin", x, dim, keepdim)


@export("rc", "Tensor")
def max(x: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """max(x) is the largest element, max(x, dim) is (values, indices), and max(x, y) `maximum`."""
    if isinstance(dim, Tensor):
        return x.maximum(dim)
    return x.amax() if dim is None else _along("argmax", x, dim, keepdim)


@export("rc", "Tensor")
def min(x: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """min(x) is the smallest element, min(x, dim) is (values, indices), and min(x, y) `minimum`."""
    if isinstance(dim, Tensor):
        return x.minimum(dim)
    return x.amin() if dim is None else _along("argmin", x, dim, keepdim)


class Range(NamedTuple):
    min: Tensor
    max: Tensor


@export("rc", "Tensor")
def aminmax(x: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Range:
    """(min, max) along `dim`, by default of all elements."""
    return Range(x.amin(dim, keepdim), x.amax(dim, keepdim))
