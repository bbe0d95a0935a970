"""A launch with its own kernel object and arguments, so that running it is one call to the driver.

This goes past pyopencl for two measured reasons. It takes a third of a millisecond to make a kernel
object, and it asks for an event with every launch, which costs an NVIDIA GPU two microseconds
between kernels.
"""

import ctypes
import functools
import sys
import weakref
from ctypes import c_size_t, c_uint, c_void_p

import pyopencl as cl

from ..errors import DeviceError

_Sizes = c_size_t * 3


@functools.cache
def _loader() -> ctypes.CDLL:
    """The OpenCL library that pyopencl itself uses."""
    path = "OpenCL" if sys.platform == "win32" else sys.modules["pyopencl._cl"].__file__
    library = ctypes.CDLL(path)
    library.clCloneKernel.argtypes = [c_void_p, c_void_p]
    library.clCloneKernel.restype = c_void_p
    library.clReleaseKernel.argtypes = [c_void_p]
    grid = c_uint, c_void_p, _Sizes, _Sizes
    events = c_uint, c_void_p, c_void_p
    library.clEnqueueNDRangeKernel.argtypes = (c_void_p, c_void_p, *grid, *events)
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
    """Copy between buffers, as a replay does for each argument before its first launch."""
    handles = queue.int_ptr, source.int_ptr, target.int_ptr
    no_events = 0, None, None
    enqueue = _loader().clEnqueueCopyBuffer
    if status := enqueue(*handles, source_start, target_start, nbytes, *no_events):
        raise _failure("a copy", status)


class BoundLaunch:
    """A copy of `prepared` with the arguments that it has now. It needs OpenCL 2.1."""

    def __init__(self, prepared: cl.Kernel, size: tuple[int, ...], local: tuple[int, ...]) -> None:
        handle = _loader().clCloneKernel(prepared.int_ptr, None)
        if not handle:
            raise DeviceError(f"the driver could not copy the kernel {prepared.function_name}")
        weakref.finalize(self, _loader().clReleaseKernel, handle).atexit = False
        self._enqueue = _loader().clEnqueueNDRangeKernel
        grid = len(size), None, _Sizes(*size), _Sizes(*local)
        no_events = 0, None, None
        self._arguments = c_void_p(handle), *grid, *no_events

    def __call__(self, queue: int) -> None:
        if status := self._enqueue(queue, *self._arguments):
            raise _failure("a replayed launch", status)
