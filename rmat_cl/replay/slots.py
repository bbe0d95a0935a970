"""Slots: the tensors that a recorded call gets in place of its arguments."""

from typing import Any

from ..launch.copies import copy_into
from ..ops.aliases import extent
from ..tensor import Tensor, allocate


def new_slot(like: Tensor) -> Tensor:
    """Memory for a recording's argument. It allows the views that `like` allows, and no others."""
    strides = list(like.strides)
    size = 1  # of the axes so far, in the slot
    end = 1  # and in `like`, if they leave no gap
    for axis in sorted(range(like.ndim), key=lambda axis: like.strides[axis]):
        if like.shape[axis] > 1 and like.strides[axis]:
            strides[axis] = size if like.strides[axis] == end else size + 4
            size = strides[axis] * like.shape[axis]
            end = like.strides[axis] * like.shape[axis]
    return allocate((size,), like.device, like.dtype).restride(like.shape, tuple(strides))


def copy_values(target: Tensor, source: Any) -> None:
    """Between a slot and its argument. An expanded axis is copied once."""
    if not isinstance(source, Tensor):
        target.upload(source)
        return
    if 0 in target.strides:
        axes = zip(target.shape, target.strides, strict=True)
        shape = tuple(size if stride else min(size, 1) for size, stride in axes)
        target = target.restride(shape, target.strides)
        source = source.restride(shape, source.strides)
    copy_into(target, source)


def span(x: Tensor) -> range:
    """The elements of its buffer from the first that `x` covers to the last."""
    return range(x.offset, x.offset + extent(x.shape, x.strides))


def meet(first: range, second: range) -> bool:
    """Whether two stretches of memory have a place in common."""
    return first.start < second.stop and second.start < first.stop


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether the stretches of memory that two tensors span meet."""
    return a.storage is b.storage and meet(span(a), span(b))
