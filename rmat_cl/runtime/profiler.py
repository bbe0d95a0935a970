"""Device time per kernel."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator

import pyopencl as cl

from .device import Device, find_device
from .recording import state


class Profile:
    """What ran in a block. Print it for a table.

    `kernels` maps each name to its launches and its milliseconds, slowest first. `unfused` counts
    the times that a fused path did not apply, by "path: reason".
    """

    def __init__(self) -> None:
        self.events: list[tuple[str, cl.Event]] = []
        self.unfused: Counter[str] = Counter()

    @property
    def kernels(self) -> dict[str, tuple[int, float]]:
        times = defaultdict(list)
        for name, event in self.events:
            times[name].append((event.profile.end - event.profile.start) / 1e6)
        return {
            name: (len(times[name]), sum(times[name]))
            for name in sorted(times, key=lambda n: -sum(times[n]))
        }

    def __str__(self) -> str:
        rows = self.kernels
        rows["total"] = len(self.events), sum(total for _, total in rows.values())
        lines = [f"{'kernel':<40}{'launches':>9}{'ms':>11}{'us each':>10}"]
        for name, (launches, total) in rows.items():
            lines.append(
                f"{name:<40}{launches:>9}{total:>11.3f}{1e3 * total / max(launches, 1):>10.1f}"
            )
        lines += [f"not fused, {count} x {note}" for note, count in self.unfused.items()]
        return "\n".join(lines)


def note_unfused(device: Device, path: str, reason: str) -> None:
    """Tell the profile that a fused path does not apply: now, and at each replay of a recording."""

    def note() -> None:
        if device.profiler:
            device.profiler.unfused[f"{path}: {reason}"] += 1

    note()
    if state.recording:
        state.recording.check_first((path, reason), note)


@contextlib.contextmanager
def profile(device: Device | str | int | None = None) -> Iterator[Profile]:
    """Time every launch in the block, replayed ones too."""
    device = find_device(device)
    queue = device.queue
    outer = device.profiler
    result = Profile()
    timed = cl.command_queue_properties.PROFILING_ENABLE
    _switch(device, cl.CommandQueue(queue.context, properties=timed), result)
    try:
        yield result
    finally:
        _switch(device, queue, outer)
        if outer:
            outer.events += result.events
            outer.unfused += result.unfused


def _switch(device: Device, queue: cl.CommandQueue, profiler: Profile | None) -> None:
    with device.lock:
        device.synchronize()
        device.queue = queue
        device.profiler = profiler
