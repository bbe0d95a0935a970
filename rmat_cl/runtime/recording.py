"""A list of launches that can run again without the Python that made it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from .device import Device
from .drivers.binding import BoundLaunch
from .memory import PrivatePool, SharedPool, Storage
from .pool import Block

HostStep = Callable[[], object]


class _State(threading.local):
    recording: "Recording | None" = None


state = _State()
# Replacing the token outdates all recordings. Whoever gives a tensor other memory must do so.
placement = SimpleNamespace(token=object())


@dataclass
class Launch:
    kernel: Any  # a Kernel, whose module builds on this one
    size: tuple[int, ...]
    local: tuple[int, ...]
    values: list[Any]  # a buffer and an offset for each pointer, a number for each scalar
    used: set[Block] = field(default_factory=set)
    written: set[Block] = field(default_factory=set)


@dataclass
class Segment:
    """Launches with no host step between them."""

    host_steps: list[HostStep] = field(default_factory=list)  # these run first
    checks: dict[object, Callable[[], None]] = field(default_factory=dict)  # then these
    launches: list[Launch] = field(default_factory=list)
    written: set[Storage] = field(default_factory=set)
    bound: list[BoundLaunch] = field(default_factory=list)
    reports_faults: bool = False

    def run(self) -> None:
        for step in self.host_steps:
            step()
        for check in self.checks.values():
            check()
        if not self.launches:
            return
        device = self.launches[0].kernel.device
        for storage in self.written:
            storage.version += 1
        if device.binds_launches and not device.profiler:
            self.bound = self.bound or [launch.kernel.bind(launch) for launch in self.launches]
            queue = device.queue.int_ptr
            for enqueue in self.bound:
                enqueue(queue)
            device.pace(len(self.bound))
        else:
            for launch in self.launches:
                launch.kernel.enqueue(launch.size, launch.local, launch.values)
        device.may_have_fault |= self.reports_faults


class Recording:
    """What one call did: its launches and host steps, and the gradients that it read and set.

    Args:
        is_trial: It will never run again, so it needs no memory of its own.
    """

    def __init__(self, is_trial: bool = False) -> None:
        self.is_trial = is_trial
        self.obstacle: str | None = None  # why running it again would be wrong
        self.supervise: Callable[[HostStep], HostStep] | None = None  # wraps each host step
        self.device: Device | None = None  # the first that it uses
        self.pool: PrivatePool | SharedPool | None = None
        self.segments = [Segment()]
        self.used: set[Storage] = set()  # other owners' memory, kept alive
        self.written: set[Storage] = set()
        self.assumed: dict[tuple[int, str], tuple[object, str, object]] = {}
        self.assigned: dict[tuple[int, str], tuple[object, str, object]] = {}

    def pool_on(self, device: Device) -> PrivatePool | SharedPool:
        if self.pool is None:
            self.device = device
            self.pool = SharedPool(device.pool) if self.is_trial else PrivatePool(device.pool)
        if device is not self.device:
            self.obstacle = "it uses several devices"
            return SharedPool(device.pool)
        return self.pool

    def add(self, launch: Launch, used: list[Storage], written: list[Storage]) -> None:
        self.pool_on(launch.kernel.device)
        self.segments[-1].launches.append(launch)
        self.segments[-1].reports_faults |= launch.kernel.reports_faults
        self.touch(used, written)

    def touch(self, used: list[Storage], written: list[Storage]) -> None:
        self.used.update(storage for storage in used if storage.pool is not self.pool)
        outside = [storage for storage in written if storage.pool is not self.pool]
        self.segments[-1].written.update(outside)
        self.written.update(outside)

    def add_host_step(self, step: HostStep) -> None:
        if self.segments[-1].launches:
            self.segments.append(Segment())
        self.segments[-1].host_steps.append(step)

    def check_first(self, subject: object, check: Callable[[], None]) -> None:
        """Run `check` before this segment's launches at each replay, once per subject."""
        self.segments[-1].checks.setdefault(subject, check)

    def run(self) -> None:
        for segment in self.segments:
            segment.run()
        for owner, name, value in self.assigned.values():
            object.__setattr__(owner, name, value)


@contextlib.contextmanager
def recording_into(recording: Recording | None) -> Iterator[None]:
    """Record this thread's launches as they run; with None, pause the recording."""
    outer = state.recording
    state.recording = recording
    try:
        yield
    finally:
        state.recording = outer


def host_step(step: HostStep) -> None:
    """Run Python code now, and at this point of every replay.

    Args:
        step: It takes no arguments, and may print, upload and read back.
    """
    if recording := state.recording:
        step = recording.supervise(step) if recording.supervise else step
        recording.add_host_step(step)
    with recording_into(None):
        step()


def assume(owner: object, name: str) -> Any:
    """Read an attribute. A recording under way applies only while the attribute has this value."""
    value = getattr(owner, name)
    recording = state.recording
    if recording and (key := (id(owner), name)) not in recording.assigned:
        recording.assumed.setdefault(key, (owner, name, value))
    return value


def assign(owner: object, name: str, value: object) -> None:
    """Set an attribute, now and after every replay of a recording under way."""
    object.__setattr__(owner, name, value)
    if state.recording:
        state.recording.assigned[id(owner), name] = owner, name, value


def prevent_replay(reason: str) -> None:
    """Say that the function under way does something that its launches alone would not repeat."""
    if state.recording:
        state.recording.obstacle = state.recording.obstacle or reason
