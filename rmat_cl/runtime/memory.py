"""The memory behind tensors and recordings, as blocks of a device's pool."""

import functools
from typing import Any

from .device import Device
from .pool import Block, Pool

ALIGNMENT = 256


@functools.lru_cache(maxsize=4096)
def size_class(nbytes: int) -> int:
    """Round up to one of eight sizes per octave, so that similar requests share blocks."""
    step = max(ALIGNMENT, 1 << max(nbytes.bit_length() - 4, 0))
    return max(step, nbytes + -nbytes % step)


class PrivatePool:
    """A recording's blocks. It reuses them, and lends none out while it or its tensors live."""

    def __init__(self, parent: Pool) -> None:
        self._parent = parent
        self._idle: list[Block] = []
        self._taken: list[Block] = []

    def take(self, size: int) -> Block:
        fitting = [block for block in self._idle if size <= block[2] <= 2 * size]
        if fitting:
            block = min(reversed(fitting), key=lambda block: block[2])
            self._idle.remove(block)
            return block
        self._taken.append(self._parent.take(size))
        return self._taken[-1]

    def give_back(self, block: Block) -> None:
        self._idle.append(block)

    def lent(self) -> set[Block]:
        """The blocks of the storages that are still alive."""
        return set(self._taken) - set(self._idle)

    def blocks(self) -> list[Block]:
        return list(self._taken)

    def grow(self, size: int) -> Block:
        """One more block, for which there is no storage."""
        self._taken.append(self._parent.take(size))
        self._idle.append(self._taken[-1])
        return self._taken[-1]

    def keep(self, needed: set[Block]) -> None:
        """Return to the device every block that has no storage, but these."""
        for block in [block for block in self._idle if block not in needed]:
            self._idle.remove(block)
            self._taken.remove(block)
            self._parent.give_back(block)

    def __del__(self) -> None:
        for block in self._taken:
            self._parent.give_back(block)


class SharedPool:
    """The device's pool under another name, by which a trial knows the tensors that it made."""

    def __init__(self, parent: Pool) -> None:
        self.take = parent.take
        self.give_back = parent.give_back


class _Loan:
    """The pool of an alias."""

    def __init__(self, owner: "Storage") -> None:
        self._owner = owner

    def take(self, size: int) -> Block:
        return self._owner.block

    def give_back(self, block: Block) -> None:
        pass


class Storage:
    """The block behind a tensor and its views.

    `version` counts writes, and `derived` caches values that were made from it.
    """

    __slots__ = (
        "__weakref__",
        "block",
        "buffer",
        "derived",
        "device",
        "is_saved",
        "pool",
        "version",
    )

    def __init__(
        self, device: Device, pool: Pool | PrivatePool | SharedPool | _Loan, nbytes: int
    ) -> None:
        self.block = pool.take(size_class(nbytes))
        self.buffer = self.block[0]
        self.device = device
        self.pool = pool
        self.version = 0
        self.is_saved = False  # whether a backward pass may want to read it
        self.derived: dict[Any, Any] | None = None

    def alias(self) -> "Storage":
        """The same memory as another storage, which counts its own writes and frees nothing."""
        return Storage(self.device, _Loan(self), 0)

    def __del__(self) -> None:
        try:
            pool = self.pool
        except AttributeError:  # after a failed allocation
            return
        pool.give_back(self.block)
