"""Tasks, which become launches, and the order that they must keep."""

from collections.abc import Hashable, Iterable
from typing import Protocol, Self

from ...runtime.launches import Allocation, Launch, Pointer

MAX_NAMES = 4  # of its parts in a kernel's name


def joint_name(names: Iterable[str]) -> str:
    """What a profile calls a kernel that does the work of several."""
    return "_".join([*dict.fromkeys(names)][:MAX_NAMES])


def memory_of(allocation: Allocation) -> Hashable:
    """Equal for allocations that are in each other's way. Those that may move get room later."""
    return allocation.block if allocation.is_pinned else allocation


class Footprint:
    """The memory that some work uses, and the part of it that is written."""

    def __init__(self, pointers: Iterable[Pointer] = ()) -> None:
        self.used: set[Hashable] = set()
        self.written: set[Hashable] = set()
        for pointer in pointers:
            memory = memory_of(pointer.allocation)
            self.used.add(memory)
            if pointer.is_written:
                self.written.add(memory)

    def conflicts_with(self, other: "Footprint") -> bool:
        """Whether the order of the two matters."""
        return not (self.written.isdisjoint(other.used) and self.used.isdisjoint(other.written))

    def add(self, other: "Footprint") -> Self:
        self.used |= other.used
        self.written |= other.written
        return self


class Task(Protocol):
    """Work that will be one launch, or a part of one."""

    footprint: Footprint

    @property
    def group(self) -> int | None:
        """Its work-group size, or None if any will do."""

    def launch(self, group: int) -> Launch:
        """Its launch, with work-groups of `group` if it has the choice."""


class Opaque:
    """A launch of which the passes know only what it reads and writes."""

    def __init__(self, launch: Launch) -> None:
        self.recorded = launch
        self.footprint = Footprint(launch.accesses())

    @property
    def group(self) -> int:
        return self.recorded.local[0]

    def launch(self, group: int) -> Launch:
        return self.recorded


def make_neighbours(
    first: Footprint, between: list[Task], last: Footprint
) -> tuple[list[Task], list[Task]] | None:
    """Part the tasks between two into those that can go before both, and those after both.

    None if one has to stay between them.
    """
    before = []
    after = []
    for task in between:
        if task.footprint.conflicts_with(first):
            if task.footprint.conflicts_with(last):
                return None
            first = Footprint().add(first).add(task.footprint)
            after.append(task)
        else:
            before.append(task)
    return before, after
