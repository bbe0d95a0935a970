"""Finding, choosing and talking to OpenCL devices."""

import contextlib
import ctypes
import functools
import os
import re
import threading
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pyopencl as cl

from . import pocl_wheel
from .errors import DeviceError
from .memory import MemoryStats, Pool

Schedule = Literal["cpu", "gpu"]
PORTABLE_LOCAL_BYTES = 32 << 10
BAD_INDEX, NOT_FINITE, STALLED, BAD_LOGITS = (
    1,
    2,
    3,
    4,
)  # fault codes, as in kernels/include/faults.cl
LAUNCHES_AHEAD = 2048  # each waiting launch holds a few KB of the driver's host memory
_FROM_HOST = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR

_lock = threading.RLock()
_current: "Device | None" = None
_driver_process: int | None = None


class Device:
    """One OpenCL device, with the family of kernel schedules to run on it. It opens at first use."""

    def __init__(self, handle: cl.Device, schedule: Schedule | None = None) -> None:
        self.handle = handle
        self.name: str = handle.name.strip()
        self.driver: str = f"{handle.platform.name} {handle.driver_version}"
        self.kind: Schedule = (
            "gpu" if handle.type & (cl.device_type.GPU | cl.device_type.ACCELERATOR) else "cpu"
        )
        self.is_cpu = (schedule or self.kind) == "cpu"
        self.units: int = handle.max_compute_units
        self.memory: int = handle.global_mem_size
        # Asking for the GPU schedule by name gives the portable kernels, within the limits of the smallest GPUs.
        nvidia = schedule is None and "cl_nv_device_attribute_query" in handle.extensions
        generation = handle.compute_capability_major_nv if nvidia else 0
        self.has_ptx = generation >= 8
        self.binds_launches = (
            nvidia and handle.version >= "OpenCL 3"
        )  # elsewhere it gains nothing measurable
        self.local_bytes: int = PORTABLE_LOCAL_BYTES if schedule else handle.local_mem_size
        if generation == 9:  # the driver reports 48 KB, yet takes static arrays of twice that
            self.local_bytes = 96 << 10
        self.lock = threading.RLock()
        self.may_have_fault = False
        self.has_stalled = False  # then no more persistent kernels are made for it
        self.profiler: Any = None
        self.first_launches: list[
            tuple[str, cl.Event]
        ] = []  # of new kernels, checked at the next read
        self._uploads: list[cl.Event] = []
        self._launches = 0  # since the marker
        self._marker: cl.Event | None = None

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    @functools.cached_property
    def _opened(self) -> tuple[cl.CommandQueue, Pool, cl.Buffer]:
        with _lock:
            if "_opened" in self.__dict__:  # another thread came first
                return self._opened
            _check_process()
            pocl_wheel.prepare(self.handle)
            context = cl.Context([self.handle])
            faults = cl.Buffer(context, _FROM_HOST, hostbuf=np.zeros(4, np.int32))
            opened = cl.CommandQueue(context), Pool(context, self.handle, self.memory), faults
            self.__dict__["_opened"] = opened
            return opened

    @functools.cached_property
    def queue(self) -> cl.CommandQueue:
        return self._opened[0]

    @functools.cached_property
    def pool(self) -> Pool:
        return self._opened[1]

    @functools.cached_property
    def faults(self) -> cl.Buffer:
        """Where kernels report bad data: a code and two details, raised at the next read."""
        return self._opened[2]

    def synchronize(self) -> None:
        """Wait for all queued work."""
        self.queue.finish()

    def pace(self, launches: int) -> None:
        """Count queued launches, and wait whenever the host gets far ahead of the device."""
        self._launches += launches
        if self._launches > LAUNCHES_AHEAD:
            earlier, self._marker, self._launches = self._marker, cl.enqueue_marker(self.queue), 0
            if earlier:
                earlier.wait()

    def memory_stats(self, reset_peak: bool = False) -> MemoryStats:
        stats = MemoryStats(self.pool.used, self.pool.peak, self.pool.reserved)
        if reset_peak:
            self.pool.peak = self.pool.used
        return stats

    def buffer_of(self, array: npt.NDArray[Any]) -> cl.Buffer:
        """A buffer outside the pool, for the runtime's own tables."""
        return cl.Buffer(self.queue.context, _FROM_HOST, hostbuf=array)

    def write(self, buffer: cl.Buffer, start: int, array: npt.NDArray[Any]) -> None:
        """Upload a contiguous array. Small ones are copied on the host, so that the queue need not drain."""
        with self.lock:
            if array.nbytes > 1 << 18 or len(self._uploads) > 256:
                self._transfer(buffer, array, dst_offset=start)
                self._uploads.clear()
            else:  # the event keeps the copy alive, and waits when it is dropped
                self._uploads.append(
                    self._transfer(buffer, array.copy(), dst_offset=start, is_blocking=False)
                )

    def read(self, buffer: cl.Buffer, start: int, array: npt.NDArray[Any]) -> None:
        """Download into a contiguous array, and raise any fault that a kernel has reported."""
        with self.lock:
            self._transfer(array, buffer, src_offset=start)
            self._uploads.clear()
            self._launches = 0
            if self.first_launches:
                self._check_first_launches()
            if self.may_have_fault:
                self.may_have_fault = False
                self._raise_fault()

    def copy(
        self,
        target: cl.Buffer,
        target_start: int,
        source: cl.Buffer,
        source_start: int,
        nbytes: int,
    ) -> None:
        self._transfer(
            target, source, byte_count=nbytes, src_offset=source_start, dst_offset=target_start
        )

    def explain(self, error: cl.Error) -> DeviceError:
        """The driver's refusal of queued work, in the user's terms. Drivers commit memory at a buffer's first use."""
        if isinstance(error, cl.MemoryError) or error.code == cl.status_code.OUT_OF_HOST_MEMORY:
            return DeviceError(
                f"out of memory on {self.name}; use a smaller batch, or close other programs that use the device"
            )
        return DeviceError(
            f"the driver of {self.name} failed ({error}); test it with `rmat-cl devices`"
        )

    def _transfer(self, target: Any, source: Any, **options: Any) -> cl.Event:
        try:
            return cl.enqueue_copy(self.queue, target, source, **options)
        except (cl.MemoryError, cl.RuntimeError) as error:
            raise self.explain(error) from error

    def _check_first_launches(self) -> None:
        """PoCL links a kernel at its first launch. If that fails, it skips the launch and tells only its event."""
        for name, event in self.first_launches:
            if event.command_execution_status < 0:
                raise DeviceError(
                    f"the driver of {self.name} could not run the kernel {name}: PoCL needs the linker `ld` on the "
                    "PATH, and disk space for its cache"
                )
        self.first_launches.clear()

    def _raise_fault(self) -> None:
        report = np.empty(4, np.int32)
        cl.enqueue_copy(self.queue, report, self.faults)
        code, first, second, _ = report.tolist()
        if code == 0:
            return
        cl.enqueue_copy(self.queue, self.faults, np.zeros_like(report))
        if code == BAD_INDEX:
            raise IndexError(f"index {first} is out of range for an axis of size {second}")
        if code == NOT_FINITE:
            raise FloatingPointError(
                f"a gradient was not finite at optimiser step {first}; that step and those since were skipped"
            )
        if code == BAD_LOGITS:
            raise FloatingPointError(
                "cannot sample: the logits hold NaN or +inf, or no finite value"
            )
        self.has_stalled = True
        raise DeviceError(
            f"a persistent kernel stalled on {self.name}, which other work may be sharing; run again"
        )


def _check_process() -> None:
    global _driver_process
    _driver_process = _driver_process or os.getpid()
    if _driver_process != os.getpid():
        raise DeviceError(
            "OpenCL does not survive fork: start worker processes with multiprocessing's 'spawn' method"
        )


def _finish_before_fork() -> None:
    """A busy driver holds locks, which nobody would release in the child."""
    for device in _all_devices:
        if "queue" in vars(device):
            device.synchronize()


def _forget_after_fork() -> None:
    """Make the child's next use of a queue or pool fail in `_check_process`, where the driver would hang."""
    for device in _all_devices:
        # Releasing these would call into the driver too, so they outlive even the interpreter.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(vars(device).copy()))
        for name in ("_opened", "queue", "pool", "faults"):
            vars(device).pop(name, None)


_all_devices: list[Device] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_before_fork, after_in_child=_forget_after_fork)


@functools.cache
def _device(handle: cl.Device, schedule: Schedule | None) -> Device:
    _all_devices.append(Device(handle, schedule))
    return _all_devices[-1]


def _merit(device: Device) -> tuple[bool, bool, bool, int]:
    """GPUs before CPUs, separate cards before integrated ones, any other driver before the old wheel."""
    handle = device.handle
    separate = device.kind == "gpu" and not handle.host_unified_memory
    current = handle.platform.version != pocl_wheel.VERSION
    return device.kind == "gpu", separate, current, device.units * handle.max_clock_frequency


def _platforms() -> list[cl.Platform]:
    _check_process()
    try:
        return list(cl.get_platforms())
    except cl.Error:  # the loader's way of saying that there are none
        return []


def devices() -> list[Device]:
    """Every device of every platform, best first."""
    found = []
    with _lock:
        for platform in _platforms():
            with contextlib.suppress(cl.Error):  # one broken driver must not hide the others
                found += [
                    _device(handle, None) for handle in platform.get_devices() if handle.available
                ]
    return sorted(found, key=_merit, reverse=True)


def _why_no_device() -> str:
    if names := sorted({platform.name for platform in _platforms()}):
        return (
            f"the OpenCL drivers here ({', '.join(names)}) offer no device: a GPU's driver needs access to its card, "
            "and PoCL a cache folder that it can write (set POCL_CACHE_DIR)"
        )
    return (
        "no OpenCL driver was found: install your GPU's driver, or a CPU one (conda-forge's pocl-cpu, "
        "or Intel's CPU Runtime for OpenCL on Windows)"
    )


def find_device(spec: "Device | str | int | None" = None) -> Device:
    """Resolve `gpu`, `cpu`, `gpu:1`, `cuda:0`, an index or part of a name. None is the current device."""
    if isinstance(spec, Device):
        return spec
    if spec is None:
        return current_device()
    available = devices()
    if not available:
        raise DeviceError(_why_no_device())
    text = str(spec).strip().lower()
    if text.isdecimal():
        matches = available[int(text) :]
    elif kind := re.fullmatch(r"(cpu|gpu|cuda)(?::(\d+))?", text):
        matches = [device for device in available if device.kind == kind[1].replace("cuda", "gpu")][
            int(kind[2] or 0) :
        ]
    else:
        matches = [
            device for device in available if text in f"{device.name} {device.driver}".lower()
        ]
    if not matches:
        listing = "; ".join(
            f"{index}: {device.name} ({device.kind})" for index, device in enumerate(available)
        )
        raise DeviceError(f"no device matches {spec!r}; choose from {listing}")
    return matches[0]


def set_device(spec: Device | str | int, schedule: Schedule | None = None) -> Device:
    """Choose where new tensors go. `schedule` runs that family of portable kernels on any device, for testing."""
    global _current
    device = find_device(spec)
    _current = _device(device.handle, schedule) if schedule else device
    return _current


def current_device() -> Device:
    """The device from `set_device`, else from RMAT_CL_DEVICE, else the best."""
    return _current or set_device(os.environ.get("RMAT_CL_DEVICE") or 0)


def synchronize() -> None:
    """Wait for the current device to finish its queued work."""
    current_device().synchronize()
