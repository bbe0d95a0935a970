"""How tensors get into a recording and out of it: where possible, without a copy.

A recording runs on memory of its own, arguments and results included. If nothing but its launches
can reach such memory afterwards, each replay points those launches at the caller's tensors instead.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.launches import Launch
from ..runtime.memory import Storage
from ..runtime.recording import Recording
from ..tensor import DType, Shape, Tensor
from .arguments import leaves, nested_parts, substitute
from .slots import copy_values, span

ALIGNMENT = 64  # bytes; no planner asks more of an address


class Port:
    """A recording's storage, in place of which each replay may bring another.

    Args:
        storage: The storage, to which `open` expects the last reference to be here.
    """

    def __init__(self, storage: Storage) -> None:
        self.kept: Storage | None = storage  # unless the port is open
        self.device = storage.device
        self.nbytes = storage.block[2]
        self._allocation: Any = None
        self._uses: list[tuple[Launch, int, int, int]] = []

    def open(self, recording: Recording, nbytes: int) -> None:
        """Let go of the storage, if nothing else needs it and launches stay within `nbytes`."""
        storage = self.kept
        if not storage or storage.pool is not recording.pool or not recording.is_transparent():
            return
        allocation = recording.allocation(storage)
        pointers = (p for x in recording.launches() for p in x.accesses())
        ends = ((p.skip + p.elements) * p.itemsize for p in pointers if p.allocation is allocation)
        if allocation.is_fixed or max(ends, default=0) > nbytes:
            return
        reference = weakref.ref(storage)
        self.kept = storage = None
        self.kept = reference()
        if self.kept is None:
            allocation.is_port = True
            self._allocation = allocation

    def connect(self, recording: Recording) -> None:
        """Find its pointers, once the launches are final."""
        self._uses = [
            (launch, index, pointer.itemsize, pointer.skip)
            for launch in recording.launches()
            for index, pointer in (launch.pointers or {}).items()
            if pointer.allocation is self._allocation
        ]

    def point_at(self, buffer: Any, start: int) -> None:
        for launch, index, itemsize, skip in self._uses:
            launch.point(index, buffer, start // itemsize + skip)


class _View:
    """A tensor without its storage."""

    def __init__(self, x: Tensor) -> None:
        self.skip = x.offset - x.storage.block[1] // x.dtype.itemsize
        self.layout: tuple[Shape, Shape, DType] = x.shape, x.strides, x.dtype

    def of(self, storage: Storage) -> Tensor:
        start = storage.block[1] // self.layout[2].itemsize
        return Tensor(storage, start + self.skip, *self.layout)


class Input:
    """One tensor or array among a recording's arguments.

    Args:
        slot: What the recorded call got in its place.
        is_written: Whether the call writes to it, and so needs it copied in and out.
    """

    def __init__(self, slot: Tensor, is_written: bool) -> None:
        self.port = Port(slot.storage)
        self._view = _View(slot)
        self._nbytes = len(span(slot)) * slot.dtype.itemsize
        self._is_written = is_written

    def open(self, recording: Recording) -> None:
        if not self._is_written:
            self.port.open(recording, self._nbytes)

    def load(self, value: Any) -> Tensor:
        """Make the launches read `value`. Gives the tensor that they do read, to hold meanwhile."""
        port = self.port
        if port.kept is None and isinstance(value, Tensor):
            start = value.offset * value.dtype.itemsize
            if value.strides == self._view.layout[1] and start % ALIGNMENT == 0:
                port.point_at(value.storage.buffer, start)
                return value
        storage = port.kept or Storage(port.device, port.device.pool, self._nbytes)
        slot = self._view.of(storage)
        copy_values(slot, value)
        port.point_at(storage.buffer, storage.block[1])
        return slot


class _Argument:
    """Stands in a result for one of the call's own arguments."""

    def __init__(self, number: int) -> None:
        self.number = number

    def of(self, arguments: list[Tensor]) -> Tensor:
        return arguments[self.number]


class _ArgumentView(_Argument):
    """Stands for `view`, of the `slot` of the argument `given`, as that view of the argument."""

    def __init__(self, number: int, view: Tensor, slot: Tensor, given: Tensor) -> None:
        super().__init__(number)
        axes = zip(slot.strides, given.strides, slot.shape, strict=True)
        steps = sorted(((own, its) for own, its, size in axes if own and size > 1), reverse=True)

        def in_given(place: int) -> int:
            found = 0
            for own, its in steps:
                index, place = divmod(place, own)
                found += index * its
            return found

        skip = view.offset - slot.offset
        self._skip = in_given(skip)
        self._shape = view.shape
        self._strides = tuple(
            in_given(skip + stride) - self._skip if size > 1 else stride
            for size, stride in zip(view.shape, view.strides, strict=True)
        )

    def of(self, arguments: list[Tensor]) -> Tensor:
        return arguments[self.number].restride(self._shape, self._strides, self._skip)


class Result:
    """What a recorded call returned, from which each replay makes a result of its own.

    Args:
        value: The result.
        slots: The recording's arguments.
        given: What those were copied from.
        outside: Objects that outlive the call, by id. They are returned as they are.
        is_private: Whether the next replay overwrites a tensor.
    """

    def __init__(
        self,
        value: Any,
        slots: list[Tensor],
        given: list[Any],
        outside: dict[int, Any],
        is_private: Callable[[Tensor], bool],
    ) -> None:
        self._kept = {id(x): x for x in nested_parts(value) if id(x) in outside}
        self._arguments: list[_Argument] = []
        self._arrays: list[Any] = []
        self._views: list[Tensor] = []
        groups: dict[Storage, list[_View]] = {}
        numbers = {id(slot): number for number, slot in enumerate(slots)}
        owners = {slot.storage: number for number, slot in enumerate(slots)}
        stand_ins: dict[int, Any] = {}
        for key, part in {id(x): x for x in leaves(value) if id(x) not in self._kept}.items():
            if key in numbers:
                stand_ins[key] = _Argument(numbers[key])
                self._arguments.append(stand_ins[key])
            elif isinstance(part, Tensor) and part.storage in owners:
                number = owners[part.storage]
                stand_ins[key] = _ArgumentView(number, part, slots[number], given[number])
                self._arguments.append(stand_ins[key])
            elif isinstance(part, np.ndarray):
                self._arrays.append(part)
            elif isinstance(part, Tensor) and is_private(part):
                stand_ins[key] = _View(part)
                groups.setdefault(part.storage, []).append(stand_ins[key])
            elif isinstance(part, Tensor):
                self._views.append(part)
        self._value = substitute(value, self._kept | stand_ins, in_place=False)
        self._groups = [(Port(storage), views) for storage, views in groups.items()]
        self.ports = [port for port, _ in self._groups]

    def new_memory(self) -> list[Storage | None]:
        """Point the open ports at new storages, before a replay. None stands for a closed one."""
        storages: list[Storage | None] = []
        for port in self.ports:
            storage = None if port.kept else Storage(port.device, port.device.pool, port.nbytes)
            if storage:
                port.point_at(storage.buffer, storage.block[1])
            storages.append(storage)
        return storages

    def make(self, arguments: list[Any], storages: list[Storage | None]) -> Any:
        """A result that shares memory just where the plain function's would."""
        if self._value is None:
            return None
        if type(self._value) is _View and storages[0]:  # the usual loss
            return self._value.of(storages[0])
        new = dict(self._kept)
        for argument in self._arguments:
            new[id(argument)] = argument.of(arguments)
        for array in self._arrays:
            new[id(array)] = array.copy()
        for x in self._views:
            new[id(x)] = x.detach()
        for (port, views), storage in zip(self._groups, storages, strict=True):
            tensors = [view.of(storage or port.kept) for view in views]  # type: ignore[arg-type]
            new.update(zip(map(id, views), tensors if storage else _clones(tensors), strict=True))
        return substitute(self._value, new, in_place=False)


def _clones(views: list[Tensor]) -> list[Tensor]:
    """Copies of some views of one storage, which share memory as those do."""
    if len(views) == 1:
        return [views[0].clone()]
    first = min(span(x).start for x in views)
    count = max(span(x).stop for x in views) - first
    whole = views[0].restride((count,), (1,), first - views[0].offset).clone()
    return [whole.restride(x.shape, x.strides, x.offset - first) for x in views]
