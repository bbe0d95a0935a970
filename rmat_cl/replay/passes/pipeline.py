"""Runs the passes on a recording."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor

from ...launch.tuning import tuning
from ...launch.tuning.replay import ReplayTuning
from ...runtime.device import Device
from ...runtime.errors import DeviceError
from ...runtime.kernel import Draft, Kernel
from ...runtime.launches import Launch
from ...runtime.memory import PrivatePool
from ...runtime.profiler import note_unfused
from ...runtime.recording import Recording, recording_into
from . import memory, pruning
from .joining import join
from .side_by_side import side_by_side


def optimize(recording: Recording) -> None:
    """Give a recording that has not run again yet fewer launches with the same effect.

    What the device refuses, or has no memory for, stays as it was recorded.
    """
    device = recording.device
    pool = recording.pool
    if not (device and isinstance(pool, PrivatePool)) or not recording.is_transparent():
        return
    recording.settle()
    tuned: ReplayTuning | None = tuning(device).replay
    while tuned:
        try:
            _optimize(recording, device, pool, tuned)
        except DeviceError as refusal:
            with recording_into(recording):
                note_unfused(device, "merged launches", str(refusal))
            tuned = tuned.smaller()
        else:
            return


def _optimize(recording: Recording, device: Device, pool: PrivatePool, tuned: ReplayTuning) -> None:
    segments = pruning.without_dead([segment.launches for segment in recording.segments])
    segments = pruning.without_repeats(segments, tuned.window)
    once = pruning.constant_launches(segments, tuned.max_constant_bytes)
    segments = [[launch for launch in segment if launch not in once] for segment in segments]
    group = tuning(device).elementwise.group
    segments = [side_by_side(tasks, tuned, group) for tasks in join(segments, tuned)]
    launches = [launch for segment in segments for launch in segment]
    _compile(launches, device)
    constants = {pointer.allocation for launch in once for pointer in launch.accesses()}
    first = recording.segments[0]
    first_host_step = 0 if len(first.host_steps) > first.early_steps else len(segments[0])
    blocks = memory.place(launches, constants, first_host_step, pool)
    for allocation, block in blocks.items():
        allocation.block = block
    for launch in once + launches:
        for index, pointer in (launch.pointers or {}).items():
            launch.point(index, *pointer.resolved())
    for launch in once:
        launch.kernel.enqueue(launch.size, launch.local, launch.values)
    for segment, own in zip(recording.segments, segments, strict=True):
        segment.launches = own
    used = {pointer.allocation for launch in launches for pointer in launch.accesses()}
    pool.keep({allocation.block for allocation in used if not allocation.is_port})


def _compile(launches: list[Launch], device: Device) -> None:
    """Replace the drafts by kernels, and have the driver say whether it will launch those."""
    new = [launch for launch in launches if isinstance(launch.kernel, Draft)]
    drafts = list(dict.fromkeys(launch.kernel for launch in new))
    threads = min(tuning(device).replay.compiling_threads, os.cpu_count() or 1)
    kernels: dict[Draft, Kernel]
    if threads > 1 and len(drafts) > 1:
        # Builds hide their compiler's warnings, by a means that threads would undo for each other.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(threads) as executor:
            kernels = dict(zip(drafts, executor.map(Draft.compile, drafts), strict=True))
    else:
        kernels = {draft: draft.compile() for draft in drafts}
    for launch in new:
        launch.kernel = kernels[launch.kernel]
        types = launch.kernel.source.scalar_types
        pairs = zip(launch.values, types, strict=True)
        launch.kernel.rehearse([value if kind is None else 0 for value, kind in pairs])
