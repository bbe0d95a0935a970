"""A tensor's small methods, and how Python copies and pickles it."""

from __future__ import annotations

import copy
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..launch.copies import copy_into
from ..runtime.memory import Storage
from ..tensor import Shape, Tensor, as_tensor, layout_of
from .registry import export


@export("Tensor")
def ndimension(x: Tensor) -> int:
    """The number of axes."""
    return x.ndim


@export("Tensor")
def nelement(x: Tensor) -> int:
    """The number of elements."""
    return x.numel()


@export("Tensor")
def stride(x: Tensor, dim: int | None = None) -> Any:
    """The elements between neighbours along the axis `dim`, or by default along each."""
    return x.strides if dim is None else x.strides[dim]


@export("Tensor")
def element_size(x: Tensor) -> int:
    """The bytes of one element."""
    return x.dtype.itemsize


@export("Tensor")
def expand_as(x: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of `other`."""
    return x.expand(other.shape)


@export("Tensor")
def reshape_as(x: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of `other`."""
    return x.reshape(other.shape)


@export("Tensor")
def view_as(x: Tensor, other: Tensor) -> Tensor:
    """`view` in the shape of `other`."""
    return x.view(other.shape)


@export("Tensor")
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """`x` in the dtype of `other`."""
    return x.to(other.dtype)


@export("Tensor")
def cpu(x: Tensor) -> Tensor:
    """The tensor itself, for code written for PyTorch: `numpy()` reads from any device."""
    return x


@export("Tensor")
def double(x: Tensor) -> Tensor:
    """Raises: there is no float64."""
    return x.to(np.float64)


@export("Tensor")
def __contains__(x: Tensor, value: Any) -> bool:
    return bool((x == value).any())


@export("Tensor")
def __reversed__(x: Tensor) -> Tensor:
    return x.flip(0)


@export("Tensor")
def __pos__(x: Tensor) -> Tensor:
    return x


@export("Tensor")
def __deepcopy__(x: Tensor, memo: dict[int, Any]) -> Tensor:
    """Tensors that are copied together share memory as the originals do."""
    _, first_byte, nbytes = x.storage.block
    first = first_byte // x.dtype.itemsize
    if id(x.storage) not in memo:
        whole = x.restride((nbytes // x.dtype.itemsize,), (1,), first - x.offset)
        memo[id(x.storage)] = whole.clone()
    copied: Tensor = memo[id(x.storage)]
    twin = copied.restride(x.shape, x.strides, x.offset - first)
    vars(twin).update(copy.deepcopy(vars(x), memo))
    return twin.requires_grad_(x.requires_grad)


@export("Tensor")
def __copy__(x: Tensor) -> Tensor:
    twin = _restored(type(x), x, x.requires_grad)
    vars(twin).update(vars(x))
    return twin


class _Memory:
    """Stands for a storage in a pickle, where each tensor holds only its own values."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.storage: Storage | None = None
        self.waiting: list[tuple[Tensor, int, Shape]] = []

    def place(self, x: Tensor, skip: int, strides: Shape) -> None:
        """Move a loaded tensor to where it lay, once there is another to share memory with."""
        self.waiting.append((x, skip, strides))
        if self.storage is None and len(self.waiting) == 1:
            return
        self.storage = self.storage or Storage(x.device, x.device.pool, self.nbytes)
        while self.waiting:
            x, skip, strides = self.waiting.pop()
            values = x.detach()
            x.storage = self.storage
            x.offset = self.storage.block[1] // x.dtype.itemsize + skip
            x.strides = strides
            copy_into(x, values)


_memories: WeakKeyDictionary[Storage, _Memory] = WeakKeyDictionary()


@export("Tensor")
def __reduce__(x: Tensor) -> tuple[Any, ...]:
    """Tensors load onto the current device. Those of one pickle share memory as they did."""
    _, first_byte, nbytes = x.storage.block
    memory = _memories.setdefault(x.storage, _Memory(nbytes))
    place = memory, x.offset - first_byte // x.dtype.itemsize, x.strides
    return _unpickled, (type(x), x.numpy(), x.requires_grad, *place), vars(x) or None


def _unpickled(
    kind: type[Tensor], values: Any, requires_grad: bool, memory: _Memory, skip: int, strides: Shape
) -> Tensor:
    x = _restored(kind, values, requires_grad)
    memory.place(x, skip, strides)
    return x


def _restored(kind: type[Tensor], values: Any, requires_grad: bool) -> Tensor:
    """Of the classes that differ only in their history, plain tensors."""
    x = object.__new__(Tensor if kind.__module__.startswith(__package__) else kind)
    Tensor.__init__(x, *layout_of(as_tensor(values)))
    return x.requires_grad_(requires_grad)
