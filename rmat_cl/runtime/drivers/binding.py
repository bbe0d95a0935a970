"""Launches with their own kernel objects and arguments, so that each is one call to the driver.

This goes past pyopencl for two measured reasons. It takes a third of a millisecond to make a kernel
object, and it asks for an event with every launch, which costs an NVIDIA GPU two microseconds
between kernels.
"""

import ctypes
import functools
import itertools
import sys
import weakref
from collections.abc import Iterable, Sequence
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from ..errors import DeviceError

_Sizes = c_size_t * 3
_NO_EVENTS = 0, None, None
_POINTER_BYTES = c_size_t(ctypes.sizeof(c_void_p))


@functools.cache
def _loader() -> ctypes.CDLL:
    """The OpenCL library that pyopencl itself uses.

    The functions of a replay's path declare no types, and get ready-made values: converting them
    would double the cost of a call.
    """
    path = sys.modules["pyopencl._cl"].__file__
    if sys.platform == "win32":  # its wheel brings one, and without a GPU the system has none
        bundled = Path(cl.__file__).parent.with_name("pyopencl.libs").glob("opencl*.dll")
        path = str(next(bundled, "OpenCL"))
    library = ctypes.CDLL(path)
    library.clCreateKernel.argtypes = [c_void_p, ctypes.c_char_p, c_void_p]
    library.clCreateKernel.restype = c_void_p
    library.clReleaseKernel.argtypes = [c_void_p]
    events = c_uint, c_void_p, c_void_p
    library.clEnqueueCopyBuffer.argtypes = (*[c_void_p] * 3, *[c_size_t] * 3, *events)
    return library


def _failure(what: str, status: int) -> DeviceError:
    name = cl.status_code.to_string(status, "%d")  # type: ignore[operator]
    remedy = "; out of memory, so use a smaller batch" if "MEM" in name else ""
    return DeviceError(f"{what} failed: {name}{remedy}")


def copy_without_event(
    queue: cl.CommandQueue,
    target: cl.Buffer,
    target_start: int,
    source: cl.Buffer,
    source_start: int,
    nbytes: int,
) -> None:
    """Copy between buffers."""
    handles = queue.int_ptr, source.int_ptr, target.int_ptr
    enqueue = _loader().clEnqueueCopyBuffer
    if status := enqueue(*handles, source_start, target_start, nbytes, *_NO_EVENTS):
        raise _failure("a copy", status)


class BoundLaunch:
    """A kernel object that keeps its arguments.

    Args:
        program: The compiled program.
        symbol: The kernel's name in it.
        types: Each argument's NumPy type, or None for a buffer.
        values: The arguments. The caller keeps the buffers alive.
    """

    def __init__(
        self, program: cl.Program, symbol: str, types: Sequence[Any], values: Sequence[Any]
    ) -> None:
        status = c_int()
        handle = _loader().clCreateKernel(program.int_ptr, symbol.encode(), byref(status))
        if not handle:
            raise _failure(f"preparing the kernel {symbol}", status.value)
        weakref.finalize(self, _loader().clReleaseKernel, handle).atexit = False
        self.handle = c_void_p(handle)
        self._set = _loader().clSetKernelArg
        for index, (kind, value) in enumerate(zip(types, values, strict=True)):
            if kind is None:
                BoundLaunch.set_buffer(self, index, value)
            else:
                self.set_bytes(index, np.array(value).astype(kind).tobytes())

    def set_bytes(self, index: int, data: bytes | ctypes.Array[ctypes.c_char]) -> None:
        if status := self._set(self.handle, index, c_size_t(len(data)), data):
            raise _failure("setting a kernel's argument", status)

    def set_buffer(self, index: int, buffer: cl.Buffer | None) -> None:
        value = None if buffer is None else byref(c_void_p(buffer.int_ptr))
        if status := self._set(self.handle, index, _POINTER_BYTES, value):
            raise _failure("setting a kernel's argument", status)

    def set_uint(self, index: int, value: int) -> None:
        self.set_bytes(index, bytes(c_uint(value)))


class BoundSequence:
    """Launches that are queued one after another, in a loop that runs in C.

    Args:
        launches: Each with its global and its local size. The caller keeps them alive.
    """

    def __init__(
        self, launches: Iterable[tuple[BoundLaunch, tuple[int, ...], tuple[int, ...]]]
    ) -> None:
        self._enqueue = _loader().clEnqueueNDRangeKernel
        self._queue = c_void_p()
        self._calls = [
            (self._queue, bound.handle, len(size), None, _Sizes(*size), _Sizes(*local), *_NO_EVENTS)
            for bound, size, local in launches
        ]

    def enqueue(self, queue: cl.CommandQueue) -> None:
        self._queue.value = queue.int_ptr
        for status in filter(None, itertools.starmap(self._enqueue, self._calls)):
            raise _failure("a replayed launch", status)
