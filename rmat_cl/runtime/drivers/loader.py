"""The OpenCL loader skips a driver that fails to load, and says nothing. Its card is just missing.

So the drivers' registrations are read here as the loader reads them, and each is tried in turn.
A driver that pip installed without a registration is named to the loader here too.
"""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from . import intel_cpu

_SYSTEM_FOLDER = "/etc/OpenCL/vendors"
_WINDOWS_KEY = r"SOFTWARE\Khronos\OpenCL\Vendors"
_CountPlatforms = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)


def load_failures() -> list[str]:
    """A line for each registered driver that gives no platform, with the cause."""
    failures = []
    named = filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep))
    for registration, library in [*((library, library) for library in named), *_registered()]:
        if cause := _why_not_loaded(library):
            failures.append(f"{registration} failed to load: {cause}")
    if _is_administrator() and (hidden := _unregistered_library()):
        failures.append(
            "Intel's CPU driver is installed, but an administrator's programs load only registered "
            "drivers: use a terminal without those rights, or register it with "
            f'`reg add HKLM\\{_WINDOWS_KEY} /v "{hidden}" /t REG_DWORD /d 0`'
        )
    return failures


def _is_administrator() -> bool:
    return sys.platform == "win32" and bool(ctypes.windll.shell32.IsUserAnAdmin())


def _unregistered_library() -> str | None:
    """Intel's CPU runtime from pip, unless the system has one: two copies would clash."""
    library = intel_cpu.installed_library()
    if library and all(Path(other).name != library.name for _, other in _registered()):
        return str(library)
    return None


def _registered() -> Iterator[tuple[str, str]]:
    """Each driver's name for the user, and its library."""
    if sys.platform == "win32":
        import winreg

        machine = winreg.HKEY_LOCAL_MACHINE
        with contextlib.suppress(OSError), winreg.OpenKey(machine, _WINDOWS_KEY) as key:
            for number in range(winreg.QueryInfoKey(key)[1]):
                library, disabled, _ = winreg.EnumValue(key, number)
                if not disabled:
                    yield library, library
        return
    for file in _icd_files():
        try:
            yield str(file), os.fsdecode(file.read_bytes()).strip()
        except OSError:
            yield str(file), ""
    bundled = Path(os.environ.get("PYOPENCL_HOME", ""), ".libs")  # drivers that pip installs
    for file in sorted(bundled.glob("*.icd")):
        yield str(file), str(bundled / file.read_text().strip())


def _icd_files() -> list[Path]:
    folder = Path(os.environ.get("OPENCL_VENDOR_PATH") or _SYSTEM_FOLDER)
    chosen = os.environ.get("OCL_ICD_VENDORS") or str(folder)
    if chosen.endswith(".icd") and not Path(chosen).is_dir():
        return [folder / chosen if (folder / chosen).exists() else Path(chosen)]
    return sorted(Path(chosen).glob("*.icd"))


def _why_not_loaded(library: str) -> str | None:
    if not library:
        return "the file is unreadable or empty"
    try:
        find_function = ctypes.CDLL(library).clGetExtensionFunctionAddress
    except (OSError, AttributeError) as error:
        return str(error)
    find_function.restype = ctypes.c_void_p
    count = ctypes.c_uint(0)
    if address := find_function(b"clIcdGetPlatformIDsKHR"):
        _CountPlatforms(address)(0, None, ctypes.byref(count))
    return None if count.value else f"{library} finds no hardware that it may use"


# At import, since the loader reads its variables only once. The user's own setting stands.
if "OCL_ICD_FILENAMES" not in os.environ and (_library := _unregistered_library()):
    os.environ["OCL_ICD_FILENAMES"] = _library
