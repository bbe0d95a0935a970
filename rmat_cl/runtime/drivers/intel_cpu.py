"""Intel's CPU runtime, which pip installs on Windows, and with the `intel` extra on Linux.

Its wheel registers it nowhere. And it compiles for an abstract processor first, so a kernel cannot
see the real one's macros.
"""

import sys
from importlib import metadata
from pathlib import Path

import pyopencl as cl

PLATFORM = "Intel(R) OpenCL"
_LIBRARY = "intelocl64.dll" if sys.platform == "win32" else "libintelocl.so"


def installed_library() -> Path | None:
    """The driver that pip has put in this environment, if any."""
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return None
    return next((Path(file.locate()).resolve() for file in files if file.name == _LIBRARY), None)


def macros(device: cl.Device) -> str:
    """Lines that tell kernels/include/real.cl what the processor has. Other drivers need none."""
    if device.platform.name != PLATFORM or not device.type & cl.device_type.CPU:
        return ""
    wide = "#define WIDE_REGISTERS\n" if device.native_vector_width_float == 16 else ""
    return f"#define CAN_PREFETCH\n{wide}"
