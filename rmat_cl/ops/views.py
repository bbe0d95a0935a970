"""Other layouts over the same memory."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from ..autograd import record, record_many
from ..launch.elementwise import broadcast_strides, merge_axes
from ..launch.reduce import sum_to_shape
from ..tensor import Shape, Tensor, as_shape, checked_count, dense_strides
from . import copying
from .registry import export


def axis(dim: int, rank: int) -> int:
    """An axis number, counted from the front."""
    count = rank or 1
    if not -count <= dim < count:
        raise IndexError(f"expected an axis from {-rank} to {rank - 1}, got {dim}")
    return dim % count


@functools.lru_cache(maxsize=4096)
def _reshaped(shape: Shape, strides: Shape, wanted: Shape) -> tuple[Shape, Shape | None]:
    """The shape with any -1 resolved, and the strides that give it without a copy, if some do."""
    count, known = math.prod(shape), math.prod(size for size in wanted if size != -1)
    target = tuple(count // known if size == -1 and known else size for size in wanted)
    if wanted.count(-1) > 1 or math.prod(target) != count or any(size < 0 for size in target):
        raise ValueError(f"cannot reshape {shape}, which has {count} elements, to {wanted}")
    if count == 0:
        return target, dense_strides(target)
    runs = merge_axes(shape, [strides])  # each new axis must lie within one run
    new_strides, left, step = [], 1, 1
    for size in reversed(target):
        if left == 1 and size > 1:
            left, (step,) = runs.pop()
        if left % size:
            return target, None
        new_strides.append(step)
        left, step = left // size, step * size
    return target, tuple(reversed(new_strides))


@export("rc", "Tensor")
def reshape(x: Tensor, *shape: int | Sequence[int]) -> Tensor:
    """A view where the strides allow one, else a copy."""
    source = x.shape
    target, strides = _reshaped(source, x.strides, as_shape(shape))
    y = (
        x.detach().clone().restride(target, dense_strides(target))
        if strides is None
        else x.restride(target, strides)
    )
    return record(y, [x], lambda g: [reshape(g, source)], ())


@export("Tensor")
def view(x: Tensor, *shape: int | Sequence[int]) -> Tensor:
    if _reshaped(x.shape, x.strides, as_shape(shape))[1] is None:
        raise ValueError(
            f"shape {x.shape} with strides {x.strides} has no view as {as_shape(shape)}; use reshape"
        )
    return reshape(x, *shape)


@export("rc", "Tensor")
def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    start, end = axis(start_dim, x.ndim), axis(end_dim, x.ndim) + 1
    return reshape(x, *x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:])


@export("Tensor")
def unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    dim = axis(dim, x.ndim)
    sizes, _ = _reshaped((x.shape[dim],), (1,), tuple(sizes))
    return reshape(x, *x.shape[:dim], *sizes, *x.shape[dim + 1 :])


@export("rc", "Tensor")
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    dim = axis(dim, x.ndim + 1)
    return reshape(x, (*x.shape[:dim], 1, *x.shape[dim:]))


@export("rc", "Tensor")
def squeeze(x: Tensor, dim: int | None = None) -> Tensor:
    dropped = range(x.ndim) if dim is None else [axis(dim, x.ndim)]
    return reshape(x, [size for at, size in enumerate(x.shape) if size != 1 or at not in dropped])


@functools.lru_cache(maxsize=4096)
def _permuted(shape: Shape, strides: Shape, dims: Shape) -> tuple[Shape, Shape, Shape]:
    """The new shape and strides, and the order that undoes this one."""
    order, axes = [axis(dim, len(shape)) for dim in dims], range(len(shape))
    if sorted(order) != list(axes):
        raise ValueError(f"expected each of the {len(shape)} axes once, got {dims}")
    return (
        tuple(shape[dim] for dim in order),
        tuple(strides[dim] for dim in order),
        tuple(map(order.index, axes)),
    )


@export("rc", "Tensor")
def permute(x: Tensor, *dims: int | Sequence[int]) -> Tensor:
    shape, strides, undo = _permuted(x.shape, x.strides, as_shape(dims))
    return record(x.restride(shape, strides), [x], lambda g: [permute(g, undo)], ())


def reverse_axes(x: Tensor) -> Tensor:
    return record(x.restride(x.shape[::-1], x.strides[::-1]), [x], lambda g: [reverse_axes(g)], ())


@export("rc", "Tensor")
def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    shape, strides = list(x.shape), list(x.strides)
    first, second = axis(dim0, len(shape)), axis(dim1, len(shape))
    if first != second:
        shape[first], shape[second] = shape[second], shape[first]
        strides[first], strides[second] = strides[second], strides[first]
    return record(
        x.restride(tuple(shape), tuple(strides)), [x], lambda g: [transpose(g, dim0, dim1)], ()
    )


@export("Tensor")
def expand(x: Tensor, *shape: int | Sequence[int]) -> Tensor:
    """Repeat axes of size one, and add leading ones, without a copy. -1 keeps a size."""
    wanted, source = as_shape(shape), x.shape
    padded = (1,) * (len(wanted) - x.ndim) + source
    target = tuple(own if size == -1 else size for own, size in zip(padded, wanted, strict=False))
    if len(wanted) < x.ndim or any(
        own not in (1, size) or size < 0 for own, size in zip(padded, target, strict=True)
    ):
        raise ValueError(f"cannot expand shape {source} to {wanted}")
    checked_count(target)
    y = x.restride(target, broadcast_strides(source, x.strides, target))
    return record(y, [x], lambda g: [sum_to_shape(g, source)], ())


@export("rc", "Tensor")
def split(x: Tensor, size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of `size` elements each along `dim` (the last may be shorter), or of the listed sizes."""
    dim = axis(dim, x.ndim)
    total, device = x.shape[dim], x.device
    lengths = (
        [min(size, total - at) for at in range(0, max(total, 1), size)]
        if isinstance(size, int)
        else list(size)
    )
    if sum(lengths) != total or any(length < 0 for length in lengths):
        raise ValueError(f"sizes {lengths} do not add up to the {total} of axis {dim}")
    shapes = [(*x.shape[:dim], length, *x.shape[dim + 1 :]) for length in lengths]
    starts = itertools.accumulate(lengths, initial=0)
    parts = [
        x.restride(shape, x.strides, start * x.strides[dim])
        for shape, start in zip(shapes, starts, strict=False)
    ]

    def backward(*gradients: Tensor | None) -> list[Tensor]:
        filled = [
            copying.zeros_of(shape, device) if g is None else g
            for g, shape in zip(gradients, shapes, strict=True)
        ]
        return [copying.cat(filled, dim)]

    return record_many(parts, [x], backward, ())


@export("rc", "Tensor")
def chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    return split(x, max(1, -(-x.shape[axis(dim, x.ndim)] // chunks)), dim)


@export("rc", "Tensor")
def unbind(x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(squeeze(part, dim) for part in split(x, [1] * x.shape[axis(dim, x.ndim)], dim))


@export("rc", "Tensor")
def movedim(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(axis(destination, x.ndim), order.pop(axis(source, x.ndim)))
    return permute(x, order)


@export("rc", "Tensor")
def narrow(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    dim = axis(dim, x.ndim)
    first = start + x.shape[dim] if start < 0 else start
    if not 0 <= first <= first + length <= x.shape[dim]:
        raise IndexError(
            f"{length} elements from {start} do not fit an axis of size {x.shape[dim]}"
        )
    return x[(*[slice(None)] * dim, slice(first, first + length))]
