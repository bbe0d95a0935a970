"""PoCL links a kernel at its first launch. If that fails, it skips the launch without an error.

Only the launch's event tells, so the events of new kernels are kept until the next read.
"""

import pyopencl as cl

from ..errors import DeviceError


def check_first_launches(launches: list[tuple[str, cl.Event]], device_name: str) -> None:
    """Raise if one of these finished launches was skipped. Else forget them."""
    for name, event in launches:
        if event.command_execution_status < 0:
            raise DeviceError(
                f"the driver of {device_name} could not run the kernel {name}: "
                "PoCL needs the linker `ld` on the PATH, and disk space for its cache"
            )
    launches.clear()
