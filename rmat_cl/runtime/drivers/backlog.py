"""PoCL wakes its threads for every launch, and the host then contends with them for locks.

A small launch so costs the host 17 µs, against 7 in a batch that the threads see only when it is
complete. So small launches wait on the host until they are many, or until the queue is next used.
"""

from collections import deque
from typing import Any

import pyopencl as cl

MAX_LAUNCHES = 64
MAX_ELEMENTS = 1 << 20  # in their tensors: larger work must not wait while the host does its own


def pays_on(device: cl.Device) -> bool:
    is_cpu = bool(device.type & cl.device_type.CPU)
    return is_cpu and device.platform.name == "Portable Computing Language"


class Backlog:
    """Launches that the driver has not seen yet.

    Python runs a signal's handler, or raises KeyboardInterrupt, only around calls and at the ends
    of loops. The statements here are so ordered that no launch is then lost or made twice, and that
    a handler may itself read a tensor.
    """

    def __init__(self) -> None:
        self._launches: deque[tuple[Any, ...]] = deque()
        self._elements = 0
        self._gate: cl.UserEvent | None = None  # the driver holds a batch back until this is set
        self._is_submitting = False

    @property
    def is_empty(self) -> bool:
        """Whether the driver has every launch, and may run it."""
        return not (self._launches or self._is_submitting)

    def add(self, launch: tuple[Any, ...], elements: int) -> bool:
        """Keep a kernel with its global and local sizes and its values. True if it is now full."""
        self._elements += elements
        self._launches.append(launch)
        return self._elements > MAX_ELEMENTS or len(self._launches) >= MAX_LAUNCHES

    def submit(self, queue: cl.CommandQueue) -> int:
        """Give the driver all launches. Returns their number."""
        launches = self._launches
        count = len(launches)
        try:
            self._is_submitting = True
            if self._gate is None and count > 1:
                self._gate = cl.UserEvent(queue.context)
            waits = [self._gate] if self._gate else None
            while True:  # a handler may run between the test of a `while` and its body
                if not launches:
                    break
                kernel, size, local, values = launch = launches[0]
                kernel.set_args(*values)
                if launches and launches[0] is launch:  # unless a handler came first
                    del launches[0]
                    cl.enqueue_nd_range_kernel(queue, kernel, size, local, None, waits)
                    waits = None
        finally:
            self._is_submitting = False
            if gate := self._gate:
                self._gate = None
                gate.set_status(cl.command_execution_status.COMPLETE)
        self._elements = 0
        return count
