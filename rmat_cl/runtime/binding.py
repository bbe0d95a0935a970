"""A launch with its own kernel object and its arguments set, so that running it is one call into the driver."""

import ctypes
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from .errors import DeviceError

if TYPE_CHECKING:
    from .recording import Launch

# Every object of an installable driver starts with a pointer to its table of functions (cl_khr_icd).
_ENQUEUE_INDEX = 59
_POINTER, _COUNT, _SIZES = ctypes.c_void_p, ctypes.c_uint, ctypes.c_size_t * 3
_ENQUEUE = ctypes.CFUNCTYPE(
    ctypes.c_int, _POINTER, _POINTER, _COUNT, _POINTER, _SIZES, _SIZES, _COUNT, _POINTER, _POINTER
)


def bind(launch: "Launch") -> Callable[[cl.CommandQueue], Any]:
    handle = launch.kernel.new_handle()
    handle.set_args(*launch.values)
    size, local = launch.size, launch.local
    if not launch.kernel.device.has_ptx:
        return lambda queue: cl.enqueue_nd_range_kernel(queue, handle, size, local)
    # pyopencl always asks for an event, which costs an NVIDIA GPU two microseconds between kernels.
    enqueue = _driver_enqueue(ctypes.c_void_p.from_address(handle.int_ptr).value)
    rest = len(size), None, _SIZES(*size), _SIZES(*local), 0, None, None

    def without_event(queue: cl.CommandQueue) -> None:
        if status := enqueue(queue.int_ptr, handle.int_ptr, *rest):
            raise DeviceError(f"{launch.kernel.name} could not be launched: {cl.status_code.to_string(status, '%d')}")

    return without_event


@functools.cache
def _driver_enqueue(table: int) -> Callable[..., int]:
    return _ENQUEUE(ctypes.cast(table, ctypes.POINTER(_POINTER))[_ENQUEUE_INDEX])
