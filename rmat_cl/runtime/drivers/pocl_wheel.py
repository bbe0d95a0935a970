"""Repairs for pocl-binary-distribution 3.0, the CPU driver that pip installs."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pyopencl as cl

from ..errors import DeviceError

VERSION = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
# Where that one build keeps the compiler's target in its device structure. It has no setting.
_TARGET_NAME_OFFSET = 0x280
_UNKNOWN_TARGET = "generic"
# The driver picks its maths library by these same features, and the two must agree.
_TARGETS = {"avx512vl": b"skx", "avx2": b"haswell"}


def prepare(device: cl.Device) -> None:
    """Make the wheel's device usable, or say why it is not. Other drivers are left alone."""
    if device.platform.version != VERSION:
        return
    if not _can_link():  # the driver would abort the process at its first launch
        raise DeviceError(
            "the default CPU driver needs the linker `ld` and the C libraries that come with gcc: "
            "run `apt install gcc libc6-dev` or `dnf install gcc`"
        )
    _name_processor(device)


def _can_link() -> bool:
    """The driver links every kernel with `ld ... -lgcc -lc`."""
    if not (shutil.which("ld") and shutil.which("gcc")):
        return False
    command = ["gcc", "-print-file-name=libc.so"]
    library = subprocess.run(command, capture_output=True, check=False).stdout
    return library.startswith(b"/")  # gcc repeats a name that it cannot find


def _name_processor(device: cl.Device) -> None:
    """Compile for the processor that the driver's maths library was built for.

    LLVM 14 calls processors newer than itself "generic", then refuses that name. And for one that
    lacks any feature of the library's, as AMD's do, it inlines no built-in: `min` is then a call.
    """
    features = Path("/proc/cpuinfo").read_text().split()
    target = next((name for feature, name in _TARGETS.items() if feature in features), None)
    if target:
        copy_string = ctypes.CDLL(None).strdup  # the driver owns the name
        copy_string.restype = ctypes.c_void_p
        name = ctypes.c_void_p.from_address(device.int_ptr + _TARGET_NAME_OFFSET)
        name.value = copy_string(target)
    elif device.version.endswith(_UNKNOWN_TARGET):
        raise DeviceError(
            f"the default CPU driver does not know this processor ({device.name}): "
            "install a newer PoCL (conda-forge's pocl-cpu) or your vendor's OpenCL driver"
        )


def compiles_thrice(device: cl.Device) -> bool:
    """Whether the driver copies a kernel's body into three entry points, and optimises each."""
    return device.platform.version == VERSION
