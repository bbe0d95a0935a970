"""A driver's threads and locks do not survive fork, so a child that called it would hang."""

import ctypes
import os
from typing import Any

from ..errors import DeviceError

_DRIVER_OBJECTS = ("_opened", "_queue", "pool", "faults")  # a device's cached properties
_devices: list[Any] = []
_driver_process: int | None = None


def watch(device: Any) -> None:
    """Keep a Device safe across forks."""
    _devices.append(device)


def check_process() -> None:
    """Call this before the driver. It raises in any process but the first that did."""
    global _driver_process
    _driver_process = _driver_process or os.getpid()
    if _driver_process != os.getpid():
        raise DeviceError(
            "OpenCL does not survive fork: "
            "start worker processes with multiprocessing's 'spawn' method"
        )


def _finish_before_fork() -> None:
    """A busy driver holds locks, which nobody would release in the child."""
    for device in _devices:
        if "_queue" in vars(device):
            device.synchronize()


def _forget_after_fork() -> None:
    """Make the child's next use of a queue or pool open the device anew, and so fail the check."""
    for device in _devices:
        # Releasing these would call into the driver too, so they outlive even the interpreter.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(vars(device).copy()))
        for name in _DRIVER_OBJECTS:
            vars(device).pop(name, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_before_fork, after_in_child=_forget_after_fork)
