"""Finding, choosing and talking to OpenCL devices."""

import functools
import os
import re
import threading
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pyopencl as cl

from .drivers import backlog, binding, fork, loader, nvidia, pocl, pocl_wheel, rasterisers
from .errors import DeviceError
from .faults import STALLED, fault_error
from .limits import limits_of
from .pool import MemoryStats, Pool

Schedule = Literal["cpu", "gpu"]
LAUNCHES_AHEAD = 2048  # each waiting launch holds a few KB of the driver's host memory
MAX_COPIED_UPLOAD_BYTES = 256 << 10
MAX_WAITING_UPLOADS = 256

_FROM_HOST = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR

_lock = threading.RLock()
_current: "Device | None" = None


class Device:
    """One OpenCL device, with the family of kernel schedules to run on it. It opens at first use.

    Args:
        handle: pyopencl's device.
        schedule: A family of portable kernels. Those for a GPU then keep within the limits of the
            smallest GPUs. By default the device gets its own.
    """

    def __init__(self, handle: cl.Device, schedule: Schedule | None = None) -> None:
        self.handle = handle
        self.name: str = handle.name.strip()
        self.driver: str = f"{handle.platform.name} {handle.driver_version}"
        is_gpu = handle.type & (cl.device_type.GPU | cl.device_type.ACCELERATOR)
        self.is_rasteriser = rasterisers.is_rasteriser(self.name)
        self.kind: Schedule = "gpu" if is_gpu and not self.is_rasteriser else "cpu"
        self.is_cpu = schedule == "cpu" if schedule else not (is_gpu or self.is_rasteriser)
        self.units: int = handle.max_compute_units
        self.memory: int = handle.global_mem_size
        self.has_ptx = not schedule and nvidia.has_ptx(handle)
        self.packs_arguments = nvidia.generation(handle) > 0
        self.limits = limits_of(handle, as_smallest_gpu=schedule == "gpu")
        self.local_bytes = self.limits.local_bytes  # what planners may fill
        self.lock = threading.RLock()
        self.backlog = backlog.Backlog()
        self.holds_launches = backlog.pays_on(handle)
        self.may_have_fault = False
        self.has_stalled = False  # then no more persistent kernels are made for it
        self.profiler: Any = None
        self.first_launches: list[tuple[str, cl.Event]] = []  # checked at the next read
        self._uploads: list[cl.Event] = []
        self._launches = 0  # since the marker
        self._marker: cl.Event | None = None
        fork.watch(self)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Device":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled model loads onto the current device, and so must a device that it holds."""
        return current_device, ()

    @property
    def type(self) -> str:
        """PyTorch's word for its kind: "cuda" for a GPU of any make, or "cpu"."""
        return "cuda" if self.kind == "gpu" else "cpu"

    @functools.cached_property
    def _opened(self) -> tuple[cl.CommandQueue, Pool, cl.Buffer]:
        with _lock:
            if "_opened" in self.__dict__:  # another thread came first
                return self._opened
            fork.check_process()
            pocl_wheel.prepare(self.handle)
            context = cl.Context([self.handle])
            faults = cl.Buffer(context, _FROM_HOST, hostbuf=np.zeros(4, np.int32))
            pool = Pool(context, self.memory, self.kind == "cpu", self.synchronize)
            opened = cl.CommandQueue(context), pool, faults
            self.__dict__["_opened"] = opened
            return opened

    @functools.cached_property
    def _queue(self) -> cl.CommandQueue:
        return self._opened[0]

    @property
    def queue(self) -> cl.CommandQueue:
        """The one in-order queue, with every launch so far in it."""
        if not self.backlog.is_empty:
            self.submit()
        return self._queue

    @queue.setter
    def queue(self, queue: cl.CommandQueue) -> None:
        self._queue = queue

    @functools.cached_property
    def pool(self) -> Pool:
        return self._opened[1]

    @functools.cached_property
    def faults(self) -> cl.Buffer:
        """Where kernels report bad data: a code and two details, raised at the next read."""
        return self._opened[2]

    def submit(self) -> None:
        """Queue the launches of the backlog."""
        try:
            with self.lock:
                launches = self.backlog.submit(self._queue)
        except (cl.MemoryError, cl.RuntimeError) as error:
            raise self.explain(error) from error
        self.pace(launches)

    def synchronize(self) -> None:
        """Wait for all queued work."""
        self.queue.finish()

    def pace(self, launches: int) -> None:
        """Count queued launches, and wait whenever the host gets far ahead of the device."""
        self._launches += launches
        if self._launches > LAUNCHES_AHEAD:
            earlier = self._marker
            self._marker = cl.enqueue_marker(self.queue)
            self._launches = 0
            if earlier:
                earlier.wait()

    def memory_stats(self, reset_peak: bool = False) -> MemoryStats:
        """The pool's bytes. With `reset_peak`, the peak then starts again from what is in use."""
        stats = MemoryStats(self.pool.used, self.pool.peak, self.pool.reserved)
        if reset_peak:
            self.pool.peak = self.pool.used
        return stats

    def buffer_of(self, array: npt.NDArray[Any]) -> cl.Buffer:
        """A buffer outside the pool, for the runtime's own tables."""
        return cl.Buffer(self.queue.context, _FROM_HOST, hostbuf=array)

    def write(self, buffer: cl.Buffer, start: int, array: npt.NDArray[Any]) -> None:
        """Upload a contiguous array. A small one is copied first, so the queue need not drain."""
        with self.lock:
            if array.nbytes > MAX_COPIED_UPLOAD_BYTES or len(self._uploads) > MAX_WAITING_UPLOADS:
                self._transfer(buffer, array, dst_offset=start)
                self._uploads.clear()
            else:  # the event keeps the copy alive, and waits when it is dropped
                event = self._transfer(buffer, array.copy(), dst_offset=start, is_blocking=False)
                self._uploads.append(event)

    def read(self, buffer: cl.Buffer, start: int, array: npt.NDArray[Any]) -> None:
        """Download into a contiguous array, and raise any fault that a kernel has reported."""
        with self.lock:
            self._transfer(array, buffer, src_offset=start)
            self._uploads.clear()
            self._launches = 0
            if self.first_launches:
                pocl.check_first_launches(self.first_launches, self.name)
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
        binding.copy_without_event(self.queue, target, target_start, source, source_start, nbytes)

    def explain(self, error: cl.Error) -> DeviceError:
        """The driver's refusal of queued work, in the user's terms.

        Drivers commit memory at a buffer's first use, so this is where they may run out of it.
        """
        if isinstance(error, cl.MemoryError) or error.code == cl.status_code.OUT_OF_HOST_MEMORY:
            return DeviceError(
                f"out of memory on {self.name}; "
                "use a smaller batch, or close other programs that use the device"
            )
        return DeviceError(
            f"the driver of {self.name} failed ({error}); test it with `rmat-cl devices`"
        )

    def _transfer(self, target: Any, source: Any, **options: Any) -> cl.Event:
        try:
            return cl.enqueue_copy(self.queue, target, source, **options)
        except (cl.MemoryError, cl.RuntimeError) as error:
            raise self.explain(error) from error

    def _raise_fault(self) -> None:
        report = np.empty(4, np.int32)
        cl.enqueue_copy(self.queue, report, self.faults)
        code, first, second, _ = report.tolist()
        if code == 0:
            return
        cl.enqueue_copy(self.queue, self.faults, np.zeros_like(report))
        self.has_stalled |= code == STALLED
        raise fault_error(code, first, second, self.name)


_device = functools.cache(Device)


def _merit(device: Device) -> tuple[int, ...]:
    """Separate cards, integrated GPUs, CPU drivers, the old wheel, software rasterisers."""
    handle = device.handle
    is_gpu = device.kind == "gpu"
    separate = is_gpu and not handle.host_unified_memory
    current = handle.platform.version != pocl_wheel.VERSION
    speed = device.units * handle.max_clock_frequency
    return not device.is_rasteriser, is_gpu, separate, current, speed


def _platforms() -> list[cl.Platform]:
    fork.check_process()
    try:
        return list(cl.get_platforms())
    except cl.Error:  # the loader's way of saying that there are none
        return []


def _survey() -> tuple[list[Device], list[str]]:
    """Every device, and a line for each platform that has none."""
    found = []
    faults = []
    with _lock:
        for platform in _platforms():
            try:
                handles = [handle for handle in platform.get_devices() if handle.available]
                found += [_device(handle, None) for handle in handles]
            except cl.Error as error:  # one broken driver must not hide the others
                faults.append(f"{platform.name} failed to list its devices: {error}")
            else:
                if not handles:
                    faults.append(f"{platform.name} offers no device")
    return found, faults


def devices() -> list[Device]:
    """Every device of every platform, best first."""
    return sorted(_survey()[0], key=_merit, reverse=True)


def driver_faults() -> list[str]:
    """A line for each installed OpenCL driver that failed to load or has no device."""
    without_devices = _survey()[1]
    return loader.load_failures() + without_devices


_GET_A_DRIVER = (
    "install your GPU's driver, or a CPU one "
    "(rmat-cl's `intel` extra on x86-64, or conda-forge's pocl-cpu)"
)


def _why_no_device() -> str:
    if names := sorted({platform.name for platform in _platforms()}):
        advice = (
            f"the OpenCL drivers here ({', '.join(names)}) offer no device: "
            "a GPU's driver needs access to its card, "
            "and PoCL a cache folder that it can write (set POCL_CACHE_DIR)"
        )
    else:
        advice = f"no OpenCL driver was found: {_GET_A_DRIVER}"
    return "; ".join([advice, *loader.load_failures()])


def find_device(spec: "Device | str | int | None" = None) -> Device:
    """The device that `spec` names, as for `set_device`. None is the current device."""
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
        wanted = kind[1].replace("cuda", "gpu")
        of_kind = [x for x in available if x.kind == wanted and not x.is_rasteriser]
        matches = of_kind[int(kind[2] or 0) :]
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
    """Choose where new tensors go.

    Args:
        spec: "gpu", "cpu", "gpu:1", "cuda:0", an index into `devices()`, or part of a name.
        schedule: "gpu" or "cpu" runs that family of portable kernels on any device, for testing.
    """
    global _current
    device = find_device(spec)
    _current = _device(device.handle, schedule) if schedule else device
    return _current


def current_device() -> Device:
    """The device from `set_device`, else from RMAT_CL_DEVICE, else the best."""
    return _current or set_device(os.environ.get("RMAT_CL_DEVICE") or _best())


def _best() -> Device:
    best = find_device(0)
    if best.is_rasteriser:
        raise DeviceError(
            f"the only OpenCL device is {best.name}, which imitates a graphics card, slowly and "
            f"not always rightly: {_GET_A_DRIVER}, or choose it by name"
        )
    return best


def synchronize() -> None:
    """Wait for the current device to finish its queued work."""
    current_device().synchronize()
