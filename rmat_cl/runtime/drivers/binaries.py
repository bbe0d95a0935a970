"""Compiled programs on disk, for drivers that are not known to keep their own.

pyopencl has two caches for this and for its launch code. Both raise if their folder is unusable,
and one waits a minute for each kernel on a lock file that a killed process left behind. They are
turned off, and disk_cache.py takes their place.
"""

import contextlib

import pyopencl as cl
import pyopencl.characterize

from .. import disk_cache
from ..errors import LimitError
from . import nvidia, pocl_header, pocl_wheel

_OPTIONS = ["-w"]

_USER_WANTS_CACHE = not cl._PYOPENCL_NO_CACHE  # the variable PYOPENCL_NO_CACHE
cl._PYOPENCL_NO_CACHE = True


def built_program(context: cl.Context, text: str, is_template: bool) -> cl.Program:
    """`text`, compiled for the context's one device."""
    (device,) = context.devices
    text, extra = nvidia.with_register_limit(text) if nvidia.generation(device) else (text, [])
    if is_template and device.platform.version == pocl_wheel.VERSION:
        text, extra = pocl_header.with_short_header(text)
    options = _OPTIONS + extra
    if nvidia.HOPPER_ONLY in text:
        (ptx,) = _built(cl.Program(context, text), options).binaries
        try:
            return _built(cl.Program(context, [device], [nvidia.for_hopper(ptx)]), options)
        except cl.Error as error:  # an older driver, say; the planner has other kernels
            raise LimitError(f"the driver refuses a kernel for sm_90a ({error})") from error
    if not _USER_WANTS_CACHE or pyopencl.characterize.has_src_build_cache(device):
        return _built(cl.Program(context, text), options)
    compiler = device.platform.version, device.name, device.version, device.driver_version
    path = disk_cache.path_of("kernels", compiler, options, text)
    with contextlib.suppress(cl.Error):
        if binary := disk_cache.read(path):
            return _built(cl.Program(context, [device], [binary]), options)
    program = _built(cl.Program(context, text), options)
    with contextlib.suppress(cl.Error):
        disk_cache.write(path, program.binaries[0])
    return program


def _built(program: cl.Program, options: list[str]) -> cl.Program:
    program.build(options)
    return program
