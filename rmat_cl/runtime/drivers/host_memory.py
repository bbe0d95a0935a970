"""A CPU's driver crashes when the process may take no more memory, as under `ulimit -v`.

PoCL allocates a buffer at its first use, in a thread that has no way to report a failure, and every
driver's compiler aborts when it is refused memory. So a CPU's buffers are allocated at once, and
only while some room stays beside them. Their pages are still not touched until they are used.
"""

import ctypes
import mmap
from typing import Any

import numpy as np
import pyopencl as cl

BUFFER_FLAGS = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
SPARE_BYTES = 256 << 20  # for the compiler, and for the stacks and heaps of the driver's threads


def has_room(nbytes: int) -> bool:
    """Whether the system grants this process that much more, and the spare."""
    try:
        np.empty(nbytes + SPARE_BYTES, np.uint8)
    except MemoryError:
        return False
    return True


def prefer_huge_pages(buffer: cl.Buffer) -> None:
    """Ask Linux for pages of 2 MB, as NumPy does: strided loads miss the TLB with small ones."""
    if not hasattr(mmap, "MADV_HUGEPAGE"):
        return
    queue = cl.CommandQueue(buffer.context)  # the device's own may have much work waiting
    mapped: Any = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, (1,), np.uint8)
    array, _ = mapped
    start = array.ctypes.data - array.ctypes.data % mmap.PAGESIZE
    madvise = ctypes.CDLL(None).madvise
    madvise(ctypes.c_void_p(start), ctypes.c_size_t(buffer.size), mmap.MADV_HUGEPAGE)
    array.base.release(queue).wait()
