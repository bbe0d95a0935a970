"""A CPU's driver crashes when the process may take no more memory, as under `ulimit -v`.

PoCL allocates a buffer at its first use, in a thread that has no way to report a failure, and every
driver's compiler aborts when it is refused memory. So a CPU's buffers are allocated at once, and
only while some room stays beside them. Their pages are still not touched until they are used.
"""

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
