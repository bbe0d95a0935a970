"""Keeping gradients right when tensors share memory and one of them is written to.

A view remembers its base, the tensor that owns the memory. A write on the tape, to the base or to
any view, gives the base a new node. Each view notices that at its next use, and takes its history
from the base again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Backward, Gradient, Node, is_tracked, keep_overwritten
from ..launch import copies
from ..launch.indexing import look_up_backward
from ..launch.reduce import sum_axis, sum_to_shape
from ..runtime.recording import prevent_replay, state
from ..tensor import Shape, Tensor, allocate, constant


class _AnyTensor(type):
    """PyTorch's views are plain tensors, so code may check `isinstance(x, type(view))`."""

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor)

    def __eq__(cls, other: object) -> bool:
        return other is Tensor or isinstance(other, _AnyTensor)

    __hash__ = type.__hash__


class View(Tensor, metaclass=_AnyTensor):
    """A tensor over the memory of `base`. Given a history of its own, it becomes its own base."""

    __slots__ = ("_base", "_base_node", "_node", "_requires_grad", "_version")

    def __init__(self, x: Tensor, shape: Shape, strides: Shape, skip: int = 0) -> None:
        self.storage = x.storage
        self.offset = x.offset + skip
        self.shape = shape
        self.strides = strides
        self.dtype = x.dtype
        self.output = 0
        self._grad = None
        base = x._base if type(x) is View and x._base is not None else x
        self._base: Tensor | None = base
        self._base_node = base.node
        self._version = x.storage.version  # when it took its history
        self._node: Node | None = None
        self._requires_grad = False

    @property
    def node(self) -> Node | None:
        if self._base is not None and self._base.node is not self._base_node:
            self._follow(self._base)
        return self._node

    @node.setter
    def node(self, node: Node | None) -> None:
        self._base = None
        self._node = node

    @property
    def requires_grad(self) -> bool:
        if self._base is not None and self._base.node is not self._base_node:
            self._follow(self._base)
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        if requires_grad != self.requires_grad:
            self._base = None
            self._requires_grad = requires_grad

    def _follow(self, base: Tensor) -> None:
        if base.storage is not self.storage:  # its `data` was replaced
            self._base = None
            return
        if base.node is None and self.storage.version == self._version:
            return  # the base's `detach_` leaves a view its history, until the next write
        self._base_node = base.node
        self._version = self.storage.version
        self._requires_grad = base.requires_grad
        self.output = 0
        self._node = None
        if base.requires_grad:
            self._node = Node(_Region.of(self, base).read_backward, [base], 1, ())


class Selected(Tensor, metaclass=_AnyTensor):
    """A copy where PyTorch gives a view, such as x[i] for a tensor i of one integer."""

    __slots__ = ()


def base_of(x: Tensor) -> Tensor:
    """The tensor that carries the history of the memory behind `x`."""
    base = x._base if type(x) is View else None
    return x if base is None or base.storage is not x.storage else base


def record_view(view: View, x: Tensor, backward: Callable[[Tensor], Sequence[Gradient]]) -> View:
    """Like `record`, for a view of `x`."""
    if is_tracked(x):
        view._requires_grad = True
        view._node = Node(backward, [x], 1, ())
    return view


def record_views(views: Sequence[View], x: Tensor, backward: Backward) -> tuple[Tensor, ...]:
    """Like `record_many`, for views of `x`."""
    if is_tracked(x):
        node = Node(backward, [x], len(views), ())
        for number, view in enumerate(views):
            view._requires_grad = True
            view._node = node
            view.output = number
    return tuple(views)


@functools.lru_cache(maxsize=4096)
def overlaps_itself(shape: Shape, strides: Shape) -> bool:
    """Whether two elements may share their memory, as after `expand` or `unfold`."""
    reach = 0
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride <= reach:
            return 0 not in shape
        reach += (size - 1) * stride
    return False


def positions(shape: Shape, strides: Shape, offset: int) -> Any:
    """Where in memory each element of a layout lies, as a NumPy array."""
    axes = np.indices(shape, sparse=True)
    return np.asarray(offset + sum(at * stride for at, stride in zip(axes, strides, strict=True)))


def extent(shape: Shape, strides: Shape) -> int:
    """How many elements of memory a layout spans."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


class _Region(NamedTuple):
    """Where a view lies in its base. A gradient laid out like the base has it in the same place."""

    shape: Shape
    strides: Shape
    skip: int
    base_shape: Shape
    base_strides: Shape

    @classmethod
    def of(cls, view: Tensor, base: Tensor) -> _Region:
        return cls(view.shape, view.strides, view.offset - base.offset, base.shape, base.strides)

    def read_backward(self, g: Tensor) -> list[Tensor]:
        """The base's gradient from the view's."""
        size = extent(self.base_shape, self.base_strides)
        if overlaps_itself(self.shape, self.strides):
            ids = constant(positions(self.shape, self.strides, self.skip), g.device)
            memory = sum_axis(look_up_backward(g, ids, (size,), 0))
        else:
            memory = copies.zeros((size,), g.device)
            copies.copy_into(memory.restride(self.shape, self.strides, self.skip), g)
        return [memory.restride(self.base_shape, self.base_strides)]

    def split(self, g: Tensor) -> tuple[Tensor, Tensor]:
        """The base's gradient with zeros in the view, and what stood there."""
        memory = allocate((extent(self.base_shape, self.base_strides),), g.device)
        outside = copies.copy_into(memory.restride(self.base_shape, self.base_strides), g)
        part = memory.restride(self.shape, self.strides, self.skip)
        inside = copies.dense_copy(part)
        copies.fill(part, 0)
        return outside, inside


def check_writable(target: Tensor) -> None:
    """Refuse a write in place whose result, or whose gradient, is not defined."""
    if overlaps_itself(target.shape, target.strides):
        raise ValueError(
            "cannot write into an expanded or unfolded tensor, whose elements share memory; "
            "clone it first"
        )
    base = base_of(target)
    if type(base) is Selected:
        raise IndexError(
            "x[i] for a tensor i, and view_as_real(z), are copies here, so a write would be lost; "
            "use int(i), or z.real and z.imag"
        )
    if not is_tracked(base):
        return
    if base.node is None:
        raise RuntimeError(
            "a leaf tensor that requires a gradient, or a view of one, can be changed in place "
            "only under rc.no_grad()"
        )
    if not target.requires_grad:
        raise RuntimeError("a view made under rc.no_grad() can be changed in place only there")


def write_on_tape(target: Tensor, source: Tensor | None, write: Callable[[], object]) -> None:
    """Run `write`, which overwrites `target`, and record it.

    Args:
        target: A float tensor that passed `check_writable`.
        source: The tensor that is written, which broadcasts; None for other values.
        write: Launches the copy.
    """
    base = base_of(target)
    if overlaps_itself(base.shape, base.strides):
        raise ValueError("cannot write into part of an expanded tensor on the tape; clone it first")
    if state.recording and base.storage.pool is not state.recording.pool:
        prevent_replay("it gives a tensor from outside a gradient by writing to it")
    overwritten = keep_overwritten(target, write)
    region = None if target is base else _Region.of(target, base)
    source_shape = source.shape if source is not None and source.requires_grad else None
    to_base = base.requires_grad

    def backward(g: Tensor, _: object = overwritten) -> list[Gradient]:  # keeps that alive
        if region and not to_base and g.strides == region.base_strides:
            outside = g  # which nothing takes
            inside = copies.dense_copy(g.restride(region.shape, region.strides, region.skip))
        elif region:
            outside, inside = region.split(g)
        else:
            outside = copies.broadcast_zeros(g.shape, g.device) if to_base else g
            inside = g
        return [outside, None if source_shape is None else sum_to_shape(inside, source_shape)]

    node = Node(backward, [base, source], 1, ())
    base.requires_grad = True
    base.node = node
    base.output = 0
