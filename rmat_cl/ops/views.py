"""Other layouts over the same memory."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd import TakesTerms, Terms, record
from ..conversions import as_shape
from ..launch import copies
from ..launch.elementwise import broadcast_shapes, broadcast_strides
from ..launch.grid import ceil_div
from ..launch.reduce import sum_to_shape
from ..launch.strides import merge_axes
from ..tensor import Shape, Tensor, checked_count, dense_strides, float32
from .aliases import View, record_view, record_views
from .axes import as_axis
from .registry import export, op


@functools.lru_cache(maxsize=4096)
def _reshaped(shape: Shape, strides: Shape, wanted: Shape) -> tuple[Shape, Shape | None]:
    """The shape with any -1 resolved, and the strides that give it without a copy, if some do."""
    count = math.prod(shape)
    known = math.prod(size for size in wanted if size != -1)
    target = tuple(count // known if size == -1 and known else size for size in wanted)
    if wanted.count(-1) > 1 or math.prod(target) != count or any(size < 0 for size in target):
        raise ValueError(f"cannot reshape {shape}, which has {count} elements, to {wanted}")
    if count == 0:
        return target, dense_strides(target)
    runs = merge_axes(shape, [strides])  # each new axis must lie within one run
    new_strides = []
    left = 1
    step = 1
    for size in reversed(target):
        if left == 1 and size > 1:
            left, (step,) = runs.pop()
        if left % size:
            return target, None
        new_strides.append(step)
        left //= size
        step *= size
    return target, tuple(reversed(new_strides))


@op(name="reshape")
def _reshape(x: Tensor, shape: Shape) -> Tensor:
    target, strides = _reshaped(x.shape, x.strides, shape)
    backward = _reshape_backward(x.shape)
    if strides is not None:
        return record_view(View(x, target, strides), x, backward)
    return record(_copy_as(x, target), [x], backward, ())


def _copy_as(x: Tensor, shape: Shape) -> Tensor:
    return copies.dense_copy(x).restride(shape, dense_strides(shape))


@functools.lru_cache(maxsize=4096)
def _reshape_backward(shape: Shape) -> TakesTerms:
    return TakesTerms(lambda terms: [Terms([as_shaped(g, shape) for g in terms])])


def as_shaped(g: Tensor, shape: Shape) -> Tensor:
    """`reshape` outside autograd, for gradients."""
    strides = _reshaped(g.shape, g.strides, shape)[1]
    return _copy_as(g, shape) if strides is None else g.restride(shape, strides)


@export("rc", "Tensor")
def reshape(x: Tensor, *shape: int | Sequence[int]) -> Tensor:
    """`x` in a new `shape`, where one size may be -1. A view if the strides allow, else a copy."""
    return _reshape(x, as_shape(shape))


@export("Tensor")
def view(x: Tensor, *shape: int | Sequence[int]) -> Tensor:
    """Like `reshape`, but it refuses to copy."""
    wanted = as_shape(shape)
    if _reshaped(x.shape, x.strides, wanted)[1] is None:
        raise ValueError(
            f"shape {x.shape} with strides {x.strides} has no view as {wanted}; use reshape"
        )
    return _reshape(x, wanted)


@export("rc", "Tensor")
def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the axes from `start_dim` to `end_dim`, both included."""
    shape = x.shape
    start = as_axis(start_dim, len(shape))
    end = as_axis(end_dim, len(shape)) + 1
    if start >= end:
        raise ValueError(f"flatten expects start_dim up to end_dim, got {start_dim} and {end_dim}")
    return _reshape(x, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


@export("rc", "Tensor")
def ravel(x: Tensor) -> Tensor:
    """All elements as one dense vector: a view if `x` is dense, else a copy."""
    return flatten(x.contiguous())


@export("rc", "Tensor")
def unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split the axis `dim` into several of these `sizes`, of which one may be -1."""
    dim = as_axis(dim, len(x.shape))
    sizes, _ = _reshaped((x.shape[dim],), (1,), as_shape([sizes]))
    return _reshape(x, (*x.shape[:dim], *sizes, *x.shape[dim + 1 :]))


@export("rc", "Tensor")
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    """Add an axis of size one, which becomes number `dim`."""
    dim = as_axis(dim, len(x.shape) + 1)
    return _reshape(x, (*x.shape[:dim], 1, *x.shape[dim:]))


@export("rc", "Tensor")
def squeeze(x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Drop those of the axes `dim` whose size is one; by default, all such axes."""
    return _reshape(x, _squeezed(x.shape, None if dim is None else as_shape([dim])))


@functools.lru_cache(maxsize=4096)
def _squeezed(shape: Shape, dims: Shape | None) -> Shape:
    dropped = range(len(shape)) if dims is None else [as_axis(dim, len(shape)) for dim in dims]
    return tuple(size for at, size in enumerate(shape) if size != 1 or at not in dropped)


@functools.lru_cache(maxsize=4096)
def _permuted(shape: Shape, strides: Shape, dims: Shape) -> tuple[Shape, Shape, Shape]:
    """The new shape and strides, and the order that undoes this one."""
    order = [as_axis(dim, len(shape)) for dim in dims]
    axes = range(len(shape))
    if sorted(order) != list(axes):
        raise ValueError(f"expected each of the {len(shape)} axes once, got {dims}")
    new_shape = tuple(shape[dim] for dim in order)
    new_strides = tuple(strides[dim] for dim in order)
    return new_shape, new_strides, tuple(map(order.index, axes))


@op(name="permute")
def _permute(x: Tensor, dims: Shape) -> Tensor:
    shape, strides, undo = _permuted(x.shape, x.strides, dims)

    def backward(g: Tensor) -> list[Tensor]:
        return [g.restride(*_permuted(g.shape, g.strides, undo)[:2])]

    return record_view(View(x, shape, strides), x, backward)


@export("rc", "Tensor")
def permute(x: Tensor, *dims: int | Sequence[int]) -> Tensor:
    """A view whose axes are those of `x` in the order `dims`."""
    return _permute(x, as_shape(dims))


@functools.lru_cache(maxsize=256)
def _swapped(rank: int, dim0: int, dim1: int) -> Shape:
    first = as_axis(dim0, rank)
    second = as_axis(dim1, rank)
    return tuple({first: second, second: first}.get(dim, dim) for dim in range(rank))


@export("rc", "Tensor", "rc.swapaxes", "Tensor.swapaxes", "rc.swapdims", "Tensor.swapdims")
def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with the axes `dim0` and `dim1` swapped."""
    return _permute(x, _swapped(len(x.shape), dim0, dim1))


@functools.cache
def _reversed(rank: int) -> Shape:
    return tuple(reversed(range(rank)))


@export("rc", "Tensor")
def t(x: Tensor) -> Tensor:
    """A view with the axes in reverse order: a matrix's transpose."""
    return _permute(x, _reversed(len(x.shape)))


@export("rc", "Tensor", "rc.moveaxis", "Tensor.moveaxis")
def movedim(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """A view in which each axis of `source` has the number that `destination` gives it."""
    moved, places = (
        [as_axis(dim, x.ndim) for dim in as_shape([one])] for one in (source, destination)
    )
    if len(set(places)) != len(moved):
        raise ValueError(f"expected a place of its own for each axis, got {source}, {destination}")
    order = [dim for dim in range(x.ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved, strict=True)):
        order.insert(place, dim)
    return _permute(x, tuple(order))


@functools.lru_cache(maxsize=4096)
def _expanded(shape: Shape, strides: Shape, wanted: Shape) -> tuple[Shape, Shape]:
    padded = (1,) * (len(wanted) - len(shape)) + shape
    target = tuple(own if size == -1 else size for own, size in zip(padded, wanted, strict=False))
    pairs = zip(padded, target, strict=True)
    if len(wanted) < len(shape) or any(own not in (1, size) or size < 0 for own, size in pairs):
        raise ValueError(f"cannot expand shape {shape} to {wanted}")
    checked_count(target)
    return target, broadcast_strides(shape, strides, target)


@op("Tensor", "rc.broadcast_to", "Tensor.broadcast_to")
def expand(x: Tensor, *shape: int | Sequence[int]) -> Tensor:
    """A view of this `shape`, repeating axes of size one and new leading ones. -1 keeps a size."""
    source = x.shape
    y = View(x, *_expanded(source, x.strides, as_shape(shape)))
    return record_view(y, x, lambda g: [sum_to_shape(g, source)])


@op("rc", "Tensor")
def split(x: Tensor, size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views along `dim`, of `size` elements each (the last may be shorter) or of listed sizes."""
    dim = as_axis(dim, x.ndim)
    total = x.shape[dim]
    if not isinstance(size, Sequence):
        if size < min(total, 1):
            raise ValueError(f"expected a positive size for the parts, got {size}")
        lengths = [min(size, total - at) for at in range(0, total, size)] if total else [0]
    else:
        lengths = list(as_shape([size]))
    if sum(lengths) != total or any(length < 0 for length in lengths):
        raise ValueError(f"sizes {lengths} do not add up to the {total} of axis {dim}")
    shapes = [(*x.shape[:dim], length, *x.shape[dim + 1 :]) for length in lengths]
    parts = []
    skip = 0
    for shape in shapes:
        parts.append(View(x, shape, x.strides, skip))
        skip += shape[dim] * x.strides[dim]
    device = x.device

    def backward(*gradients: Tensor | None) -> list[Tensor]:
        filled = [
            copies.broadcast_zeros(shape, device) if g is None else g
            for g, shape in zip(gradients, shapes, strict=True)
        ]
        return [copies.join(filled, dim, float32)]

    return record_views(parts, x, backward)


@export("rc", "Tensor")
def chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views along `dim`, of equal size but for the last."""
    if chunks < 1:
        raise ValueError(f"expected at least one chunk, got {chunks}")
    total = x.shape[as_axis(dim, x.ndim)]
    return split(x, ceil_div(total, chunks) if total else [0] * chunks, dim)


@export("rc", "Tensor")
def unbind(x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view for each position along `dim`, without that axis."""
    parts = split(x, [1] * x.shape[as_axis(dim, x.ndim)], dim)
    return tuple(squeeze(part, dim) for part in parts)


@export("rc", "Tensor")
def narrow(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` elements along `dim`, from `start` on."""
    dim = as_axis(dim, x.ndim)
    size = x.shape[dim]
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise IndexError(f"{length} elements from {start} do not fit an axis of size {size}")
    return x[(*[slice(None)] * dim, slice(first, first + length))]


@export("rc", "Tensor")
def select(x: Tensor, dim: int, index: int) -> Tensor:
    """A view of position `index` along `dim`, without that axis."""
    return x[(*[slice(None)] * as_axis(dim, x.ndim), index)]


@export("rc", "Tensor")
def tensor_split(x: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views along `dim`: this many of nearly equal size, or those between these positions."""
    before = [slice(None)] * as_axis(dim, x.ndim)
    cuts = np.asarray(indices_or_sections).tolist()
    if isinstance(cuts, int):
        if cuts < 1:
            raise ValueError(f"expected at least one section, got {cuts}")
        size, longer = divmod(x.shape[dim], cuts)
        return split(x, [size + (number < longer) for number in range(cuts)], dim)
    return tuple(x[(*before, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None]))


@export("rc")
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, each with the shape to which they all broadcast."""
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(expand(x, shape) for x in tensors)


def _diagonal_of(x: Tensor, offset: int) -> View:
    *_, rows, columns = x.shape
    *others, down, across = x.strides
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    skip = (offset * across if offset > 0 else -offset * down) if length else 0
    return View(x, (*x.shape[:-2], length), (*others, down + across), skip)


@op(name="diagonal")
def _diagonal(x: Tensor, offset: int) -> Tensor:
    """Of the last two axes."""
    shape = x.shape

    def backward(g: Tensor) -> list[Tensor]:
        gradient = copies.zeros(shape, g.device)
        copies.copy_into(_diagonal_of(gradient, offset), g)
        return [gradient]

    return record_view(_diagonal_of(x, offset), x, backward)


@export("rc", "Tensor")
def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal, as a new last axis.

    Args:
        x: A tensor of at least two axes.
        offset: How far it lies above the main diagonal.
        dim1: The axis of the rows.
        dim2: The axis of the columns.
    """
    return _diagonal(movedim(x, (dim1, dim2), (-2, -1)), offset)
