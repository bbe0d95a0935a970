"""A persistent kernel: all of a recording's launches as one, on a GPU.

It is assembled from ordinary kernels that allow it (runtime/declarations.py).
"""

import itertools
from typing import Any

import numpy as np

from ..launch.grid import round_up
from ..launch.tuning import tuning
from ..launch.tuning.merging import MergingTuning
from ..runtime.device import Device
from ..runtime.errors import LimitError
from ..runtime.kernel import Kernel, kernel
from ..runtime.launches import Launch, Pointer
from ..runtime.pool import Block
from ..runtime.profiler import note_unfused
from ..runtime.program import C_TYPES
from ..runtime.recording import Recording

# As in kernels/fusion/persistent.cl: blocks in a phase's header, and its order after the last one.
PREFETCHES = 2
FOLLOWS, WAITS, OVERLAPS = range(3)


def _is_small(launch: Launch) -> bool:
    device: Device = launch.kernel.device
    return launch.groups <= tuning(device).merging.max_tasks_per_unit * device.units


def _reads_early(launch: Launch, blocks: set[Block]) -> bool:
    """Whether `launch` may read one of `blocks` before it waits for the phase before it."""
    awaited = launch.kernel.declarations.awaited
    if awaited is None or launch.indirect:
        return True
    return any(
        isinstance(argument, Pointer) and argument.allocation.block in blocks
        for name, argument in launch.arguments().items()
        if name not in awaited
    )


def _orders(launches: list[Launch]) -> list[int]:
    """How each phase is ordered after the one before it. The first comes after the last."""
    orders = []
    written: set[Block] = set()  # since the work-groups last waited for each other
    for before, launch in itertools.pairwise(2 * launches):
        written |= before.written
        if before.groups == launch.groups == 1:
            orders.append(FOLLOWS)
        else:
            orders.append(WAITS if _reads_early(launch, written) else OVERLAPS)
            written = set()
    return orders[-len(launches) :]


class _Table:
    """A persistent kernel's phases. An entry is a buffer's number (0 for none) and an addend."""

    def __init__(self, recording: Recording, limits: MergingTuning) -> None:
        launches = recording.segments[0].launches
        self.limits = limits
        self.kernels: list[Kernel] = list(dict.fromkeys(launch.kernel for launch in launches))
        self.entries: list[tuple[int, int]] = []
        self.buffers: dict[Any, int] = {}
        outside = {storage.block for storage in recording.used}
        ahead = launches[limits.prefetch_distance :] + launches[: limits.prefetch_distance]
        for launch, order, later in zip(launches, _orders(launches), ahead, strict=True):
            arguments = len(launch.kernel.source.parameters)
            self._add_numbers(self.kernels.index(launch.kernel) | order << 8 | arguments << 16)
            self._add_numbers(*launch.grid)
            self._add_prefetches((later.used - later.written) & outside)
            self._add_arguments(launch)

    @property
    def capacity(self) -> int:
        """Its room in local memory, in entries."""
        return round_up(len(self.entries), self.limits.entries_multiple)

    def _add_numbers(self, *numbers: int) -> None:
        self.entries += [(0, number) for number in numbers]

    def _add_address(self, buffer: Any, byte: int) -> None:
        number = 0 if buffer is None else self.buffers.setdefault(buffer, len(self.buffers) + 1)
        self.entries.append((number, byte))

    def _add_prefetches(self, blocks: set[Block]) -> None:
        """The start of the largest blocks."""
        padded = [*sorted(blocks, key=lambda block: -block[2]), *[(None, 0, 0)] * PREFETCHES]
        for buffer, start, size in padded[:PREFETCHES]:
            self._add_address(buffer, start)
            self._add_numbers(min(size, self.limits.prefetch_bytes))

    def _add_arguments(self, launch: Launch) -> None:
        values = iter(launch.values)
        for parameter in launch.kernel.source.parameters:
            value = next(values)
            if parameter.is_pointer:
                self._add_address(value, next(values) * C_TYPES[parameter.c_type].itemsize)
            elif parameter.c_type == "float":
                self._add_numbers(int(np.float32(value).view(np.int32)))
            else:
                self._add_numbers(int(value))


def _why_not_phases(recording: Recording, device: Device) -> str | None:
    """What keeps these launches from being the phases of one kernel."""
    launches = recording.segments[0].launches
    if len(recording.segments) > 1:
        return "it has a host step"
    for launch in launches:
        name = launch.kernel.name
        if "persistent" not in launch.kernel.declarations.allowed:
            return f"the kernel {name} does not allow it"
        if launch.local[0] != launches[0].local[0]:
            return f"the kernel {name} has another work-group size"
        if device.has_ptx and not _is_small(launch):
            return f"the grid of {name} is too large"
    return None


def _why_too_large(table: _Table, device: Device) -> str | None:
    limits = table.limits
    if len(table.buffers) > limits.slots or len(table.entries) > limits.max_entries:
        return "it has too many launches or buffers"
    arrays = max(phase.local_bytes for phase in table.kernels) + limits.spare_local_bytes
    if device.has_ptx and arrays + 8 * table.capacity > device.local_bytes:
        return "it needs too much local memory"
    return None


def _persistent_launch(table: _Table, device: Device) -> Launch:
    slots = table.limits.slots
    merged = kernel(
        "fusion/persistent.cl",
        "persistent",
        device=device,
        group=table.kernels[0].group,
        kernels=tuple(table.kernels),
        slots=slots,
        max_entries=table.capacity,
    )
    entries = device.buffer_of(np.array(table.entries, np.int64))
    counters = device.buffer_of(np.zeros(2, np.uint32))
    tables = entries, 0, counters, 0
    buffers: list[Any] = []
    for buffer in [*table.buffers, *[None] * (slots - len(table.buffers)), device.faults]:
        buffers += buffer, 0
    merged.rehearse([*tables, 0, 0, *buffers])
    values = [*tables, len(table.entries), 1, *buffers]
    groups = device.units if device.has_ptx else 1
    return Launch(
        merged, (groups * merged.group,), (merged.group,), values, repeats_at=len(tables) + 1
    )


def make_persistent(recording: Recording) -> None:
    """Replace all launches by one whose work-groups stay resident, if they are small and alike."""
    device = recording.device
    segment = recording.segments[0]
    if device is None or device.is_cpu or not segment.launches:
        return
    if reason := _why_not_phases(recording, device):
        note_unfused(device, "persistent kernel", reason)
        return
    table = _Table(recording, tuning(device).merging)
    if reason := _why_too_large(table, device):
        note_unfused(device, "persistent kernel", reason)
        return
    try:
        segment.launches = [_persistent_launch(table, device)]
    except LimitError as refusal:
        note_unfused(device, "persistent kernel", str(refusal))
        return
    segment.reports_faults = True
