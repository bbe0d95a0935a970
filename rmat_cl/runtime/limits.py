"""What a work-group may take of a device, and how drivers say that a kernel takes more."""

import os
import re
from typing import NamedTuple

import pyopencl as cl

from .drivers import nvidia
from .errors import DeviceError

PORTABLE_GROUP = 256
PORTABLE_LOCAL_BYTES = 32 << 10

_REFUSED_LAUNCH = {
    cl.status_code.INVALID_WORK_GROUP_SIZE,
    cl.status_code.INVALID_WORK_ITEM_SIZE,
    cl.status_code.OUT_OF_RESOURCES,
}
# Such as NVIDIA's "uses too much shared data" and AMD's "local memory (70000) exceeds limit".
_REFUSED_BUILD = re.compile(r"too much|exceeds (limit|the max)|limit exceeded", re.IGNORECASE)


class Limits(NamedTuple):
    """For one work-group.

    Attributes:
        max_group: Its work-items. A driver may still refuse fewer, at a kernel's first launch.
        max_local_bytes: Its local memory, as the driver counts it.
        local_bytes: What that leaves for the arrays that a kernel declares.
    """

    max_group: int
    max_local_bytes: int
    local_bytes: int


def limits_of(handle: cl.Device, as_smallest_gpu: bool) -> Limits:
    """The device's own limits, or those of the smallest GPUs. RMAT_CL_LOCAL_BYTES lowers either."""
    # AMD reports a largest work-group of 256, yet runs kernels that are compiled for more.
    max_group = handle.max_work_item_sizes[0]
    added = nvidia.added_local_bytes(handle)
    max_local_bytes = nvidia.max_local_bytes(handle)
    if as_smallest_gpu:
        max_group = min(max_group, PORTABLE_GROUP)
        max_local_bytes = min(max_local_bytes, PORTABLE_LOCAL_BYTES + added)
    if wanted := os.environ.get("RMAT_CL_LOCAL_BYTES"):
        if not wanted.isdecimal():
            raise DeviceError(f"RMAT_CL_LOCAL_BYTES must be a number of bytes, not {wanted!r}")
        max_local_bytes = min(max_local_bytes, int(wanted))
    return Limits(max_group, max_local_bytes, max_local_bytes - added)


def refuses_launch(error: cl.Error) -> bool:
    """Whether this error, at a kernel's first launch, means that the kernel is too large."""
    return error.code in _REFUSED_LAUNCH


def refuses_build(message: str) -> bool:
    """Whether a compiler's complaint means that the kernel is too large."""
    return bool(_REFUSED_BUILD.search(message))
