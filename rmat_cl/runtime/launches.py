"""A recorded launch, and the memory that it reaches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from .drivers.binding import BoundLaunch
from .memory import Storage
from .pool import Block


@dataclass(eq=False)
class Allocation:
    """One storage, as a recording knows it. Most are gone before the recording runs again.

    Attributes:
        block: Where it lies. That of a storage that is gone may be changed.
        storage: A weak reference, if the recording made it.
        is_fixed: Its address stands in a table, so it cannot move.
        is_shared: Something besides the recording's launches can reach it.
        is_port: It is an argument or a result, for which each replay brings other memory.
        is_argument: It is filled before the first launch.
    """

    block: Block
    storage: Callable[[], Storage | None] | None = None
    is_fixed: bool = False
    is_shared: bool = True
    is_port: bool = False
    is_argument: bool = False

    @property
    def is_temporary(self) -> bool:
        """Whether only the recording's launches see its values."""
        return not (self.is_shared or self.is_port)

    @property
    def is_pinned(self) -> bool:
        """Whether it keeps its block, which others may have had before or after it."""
        return self.is_shared or self.is_fixed


class Pointer(NamedTuple):
    """A launch's access to an allocation. One that writes may read too."""

    allocation: Allocation
    is_written: bool
    skip: int = 0  # elements from the start of the allocation
    itemsize: int = 4
    elements: int = 0  # of the tensor, if it is dense

    def resolved(self) -> tuple[Any, int]:
        """The buffer and the offset that a kernel takes."""
        buffer, start, _ = self.allocation.block
        return buffer, start // self.itemsize + self.skip


@dataclass(eq=False)
class Launch:
    """A kernel with its grid and its arguments.

    Attributes:
        values: A buffer and an offset for each pointer, a number for each scalar.
        pointers: What the pointers reach, by their place in `values`. None if that is not known.
        indirect: What it reaches through tables.
        repeats_at: The place in `values` of a uint that makes it do its work so many times.
    """

    kernel: Any  # a Kernel or a Draft, whose module builds on this one
    size: tuple[int, ...]
    local: tuple[int, ...]
    values: list[Any]
    pointers: dict[int, Pointer] | None = None
    indirect: list[Pointer] = field(default_factory=list)
    repeats_at: int | None = None
    bound: BoundLaunch | None = None

    @classmethod
    def of(cls, kernel: Any, grid: tuple[int, ...], arguments: Sequence[Any]) -> Self:
        """A launch of `grid` work-groups, from what `arguments` gives."""
        values: list[Any] = []
        pointers = {}
        for parameter, argument in zip(kernel.source.parameters, arguments, strict=True):
            if not parameter.is_pointer:
                values.append(argument)
            elif argument is None:
                values += None, 0
            else:
                pointers[len(values)] = argument
                values += argument.resolved()
        size = grid[0] * kernel.group, *grid[1:]
        return cls(kernel, size, (kernel.group, 1, 1)[: len(size)], values, pointers)

    @property
    def grid(self) -> tuple[int, ...]:
        """Its work-groups along three axes."""
        return (self.size[0] // self.local[0], *self.size[1:], 1, 1)[:3]

    @property
    def groups(self) -> int:
        return math.prod(self.grid)

    @property
    def used(self) -> set[Block]:
        return {pointer.allocation.block for pointer in self.accesses()}

    @property
    def written(self) -> set[Block]:
        return {pointer.allocation.block for pointer in self.accesses() if pointer.is_written}

    def accesses(self) -> Iterator[Pointer]:
        yield from (self.pointers or {}).values()
        yield from self.indirect

    def arguments(self) -> dict[str, Any]:
        """A Pointer or None for each of the kernel's pointers, and a number for each scalar."""
        named: dict[str, Any] = {}
        pointers = self.pointers or {}
        index = 0
        for parameter in self.kernel.source.parameters:
            is_pointer = parameter.is_pointer
            named[parameter.name] = pointers.get(index) if is_pointer else self.values[index]
            index += 1 + is_pointer
        return named

    def point(self, index: int, buffer: Any, offset: int) -> None:
        """Give the pointer at `index` of `values` another address."""
        values = self.values
        if values[index] is not buffer:
            if self.bound:
                self.bound.set_buffer(index, buffer)
            values[index] = buffer
        if values[index + 1] != offset:
            self.set_uint(index + 1, offset)

    def set_uint(self, index: int, value: int) -> None:
        if self.bound:
            self.bound.set_uint(index, value)
        self.values[index] = value
