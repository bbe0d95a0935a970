"""A caching allocator. Reuse needs no waiting, since each device has one in-order queue."""

import gc
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import pyopencl as cl

from .drivers import host_memory
from .errors import DeviceError, HostMemoryError

# Small blocks share slabs, so that one launch can reach hundreds of tensors through a few buffers.
SLAB_BYTES = 32 << 20
MAX_IN_SLAB = 4 << 20
IDLE_BYTES_ALLOWED = 256 << 20

Block = tuple[cl.Buffer, int, int]  # buffer, first byte, size


@dataclass(frozen=True)
class MemoryStats:
    """Bytes held by tensors and recordings, their peak, and the bytes taken from the driver."""

    used: int
    peak: int
    reserved: int


class Pool:
    """All of one device's blocks.

    Args:
        context: The context of that one device.
        capacity: The bytes that it may take from the driver.
        on_host: Whether they come from this process's own memory.
        synchronize: Waits for the device's queued work.
    """

    def __init__(
        self, context: cl.Context, capacity: int, on_host: bool, synchronize: Callable[[], None]
    ) -> None:
        (device,) = context.devices
        self._context = context
        self._on_host = on_host
        self._synchronize = synchronize
        self._name = device.name.strip()
        self._capacity = capacity
        self._largest = device.max_mem_alloc_size
        self._idle: defaultdict[int, list[Block]] = defaultdict(list)
        self._lock = threading.RLock()  # the garbage collector may free a block at any point
        self._carved: Counter[cl.Buffer] = Counter()  # each buffer's bytes that are cut into blocks
        self._slab: cl.Buffer | None = None  # the newest
        self.used = 0
        self.peak = 0
        self.reserved = 0

    def take(self, size: int, may_wait: bool = True) -> Block:
        try:
            with self._lock:
                idle = self._idle[size]
                block = idle.pop() if idle else self._new_block(size)
                self.used += size
                if self.used > self.peak:
                    self.peak = self.used
                return block
        except HostMemoryError:
            if not may_wait:
                raise
        # Outside the lock, since a thread that holds the device may be about to free a block.
        gc.collect()
        self.release_idle()
        self._synchronize()  # the driver frees a buffer only after the last launch that uses it
        return self.take(size, may_wait=False)

    def give_back(self, block: Block) -> None:
        with self._lock:
            self._idle[block[2]].append(block)
            self.used -= block[2]

    def release_idle(self) -> None:
        """Return to the driver every buffer that has no block in use."""
        with self._lock:
            by_size = self._idle
            self._idle = defaultdict(list)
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
        if size > MAX_IN_SLAB:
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
        allowed = self.peak + max(self.peak // 4, IDLE_BYTES_ALLOWED)
        if self.reserved > allowed or self.reserved + size > self._capacity:
            self.release_idle()
        if size > self._largest or self.reserved + size > self._capacity:
            raise self._out_of_memory(size)
        if self._on_host and not host_memory.has_room(size):
            raise HostMemoryError(
                f"out of memory on {self._name}: {size >> 20:,} MB asked for, with "
                f"{self.reserved >> 20:,} MB taken, and the system gives this process no more; "
                "use a smaller batch, or raise its limit (`ulimit -v`)"
            )
        flags = host_memory.BUFFER_FLAGS if self._on_host else cl.mem_flags.READ_WRITE
        try:
            buffer = cl.Buffer(self._context, flags, size)
        except (cl.MemoryError, cl.RuntimeError) as error:
            raise self._out_of_memory(size) from error
        if self._on_host:
            host_memory.prefer_huge_pages(buffer)
        self.reserved += size
        return buffer

    def _out_of_memory(self, size: int) -> DeviceError:
        return DeviceError(
            f"out of memory on {self._name}: {size >> 20:,} MB asked for, "
            f"with {self.reserved >> 20:,} of {self._capacity >> 20:,} MB taken "
            f"and at most {self._largest >> 20:,} MB in one piece; use a smaller batch"
        )
