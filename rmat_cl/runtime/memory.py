"""A caching allocator. Reuse needs no waiting, since each device has one in-order queue."""

import functools
import gc
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from .errors import DeviceError

if TYPE_CHECKING:
    from .device import Device

# Small blocks share slabs, so that one launch can reach hundreds of tensors through a few buffer arguments.
SLAB_BYTES = 32 << 20
LARGEST_IN_SLAB = 4 << 20
ALIGNMENT = 256
IDLE_BYTES_ALLOWED = 256 << 20

Block = tuple[cl.Buffer, int, int]  # buffer, first byte, size


@functools.lru_cache(maxsize=4096)
def size_class(nbytes: int) -> int:
    """Round up to one of eight sizes per octave, so that similar requests share blocks."""
    step = max(ALIGNMENT, 1 << max(nbytes.bit_length() - 4, 0))
    return max(step, -(-nbytes // step) * step)


@dataclass(frozen=True)
class MemoryStats:
    """Bytes held by tensors and recordings, their peak, and the bytes taken from the driver."""

    used: int
    peak: int
    reserved: int


class Pool:
    """All of one device's blocks."""

    def __init__(self, context: cl.Context, device: cl.Device, capacity: int) -> None:
        self._context, self._name, self._capacity = context, device.name.strip(), capacity
        self._largest = device.max_mem_alloc_size
        self._idle: defaultdict[int, list[Block]] = defaultdict(list)
        self._lock = (
            threading.RLock()
        )  # re-entrant: the garbage collector may free a block at any point
        self._carved: Counter[cl.Buffer] = (
            Counter()
        )  # how much of each buffer has been cut into blocks
        self._slab: cl.Buffer | None = None  # the newest
        self.used = self.peak = self.reserved = 0

    def take(self, size: int) -> Block:
        with self._lock:
            idle = self._idle[size]
            block = idle.pop() if idle else self._new_block(size)
            self.used += size
            self.peak = max(self.peak, self.used)
            return block

    def give_back(self, block: Block) -> None:
        with self._lock:
            self._idle[block[2]].append(block)
            self.used -= block[2]

    def release_idle(self) -> None:
        """Return to the driver every buffer that has no block in use."""
        with self._lock:
            by_size, self._idle = self._idle, defaultdict(list)
            blocks = [block for idle in by_size.values() for block in idle]
            idle_bytes: Counter[cl.Buffer] = Counter()
            for buffer, _, size in blocks:
                idle_bytes[buffer] += size
            unused = {buffer for buffer, size in idle_bytes.items() if size == self._carved[buffer]}
            for block in blocks:
                if block[0] not in unused:
                    self._idle[block[2]].append(block)
            for buffer in unused:
                self.reserved -= buffer.size
                del self._carved[buffer]
            if self._slab in unused:
                self._slab = None

    def _new_block(self, size: int) -> Block:
        if size > LARGEST_IN_SLAB:
            buffer = self._new_buffer(size)
        elif self._slab is None or self._carved[self._slab] + size > SLAB_BYTES:
            buffer = self._slab = self._new_buffer(SLAB_BYTES)
        else:
            buffer = self._slab
        start = self._carved[buffer]
        self._carved[buffer] += size
        return buffer, start, size

    def _new_buffer(self, size: int) -> cl.Buffer:
        if self.reserved + size > self._capacity:
            gc.collect()  # dead models and recordings may be waiting in reference cycles
        if self.reserved + size > min(
            self._capacity, self.peak + max(self.peak // 4, IDLE_BYTES_ALLOWED) + size
        ):
            self.release_idle()
        if size > self._largest or self.reserved + size > self._capacity:
            raise self._out_of_memory(size)
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
        except (cl.MemoryError, cl.RuntimeError) as error:
            raise self._out_of_memory(size) from error
        self.reserved += size
        return buffer

    def _out_of_memory(self, size: int) -> DeviceError:
        return DeviceError(
            f"out of memory on {self._name}: {size >> 20:,} MB asked for, with {self.reserved >> 20:,} of "
            f"{self._capacity >> 20:,} MB taken and at most {self._largest >> 20:,} MB in one piece; "
            "use a smaller batch"
        )


class PrivatePool:
    """A recording's blocks. It reuses them itself, and lends none to others while it or its tensors live."""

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

    def __del__(self) -> None:
        for block in self._taken:
            self._parent.give_back(block)


class Storage:
    """The block behind a tensor and its views. `version` counts writes; `derived` caches values made from it."""

    __slots__ = ("__weakref__", "block", "buffer", "derived", "device", "pool", "version")

    def __init__(self, device: "Device", pool: Pool | PrivatePool, nbytes: int) -> None:
        self.block = pool.take(size_class(nbytes))
        self.buffer = self.block[0]
        self.device = device
        self.pool = pool
        self.version = 0
        self.derived: dict[Any, Any] | None = None

    def __del__(self) -> None:
        if hasattr(self, "pool"):  # not after a failed allocation
            self.pool.give_back(self.block)
