"""A list of launches that can run again without the Python that made it."""

import contextlib
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from .device import Device
from .drivers.binding import BoundSequence
from .launches import Allocation, Launch, Pointer
from .memory import PrivatePool, SharedPool, Storage

HostStep = Callable[[], object]


class _State(threading.local):
    recording: "Recording | None" = None


state = _State()
# Replacing the token outdates all recordings. Whoever gives a tensor other memory must do so.
# Replacing `tiles` outdates all plans (launch/plans.py).
placement = SimpleNamespace(token=object(), tiles=object())


_version = operator.attrgetter("version")


@dataclass
class Segment:
    """Launches with no host step between them. They may be replaced until it first runs."""

    host_steps: list[HostStep] = field(default_factory=list)  # these run first
    early_steps: int = 0  # how many of them depend on no launch
    checks: dict[object, Callable[[], None]] = field(default_factory=dict)  # then these
    watched: set[Storage] = field(default_factory=set)  # what the checks depend on
    launches: list[Launch] = field(default_factory=list)
    written: set[Storage] = field(default_factory=set)
    reports_faults: bool = False
    _versions: list[int] | None = None  # of `watched`, after the last checks
    _bound: BoundSequence | None = None

    def run(self, times: int = 1) -> None:
        """The host steps and the checks once, and then the launches `times` times."""
        for step in self.host_steps:
            step()
        if not self.launches:
            self._check()
            return
        first = self.launches[0]
        device = first.kernel.device
        if self.checks and (device.profiler or [*map(_version, self.watched)] != self._versions):
            self._check()
        if first.repeats_at is not None:
            first.set_uint(first.repeats_at, times)
            times = 1
        try:
            for _ in range(times):
                self._enqueue(device)
        finally:  # last, so that the device is at work meanwhile
            device.may_have_fault |= self.reports_faults
            for storage in self.written:
                storage.version += 1

    def _check(self) -> None:
        for check in self.checks.values():
            check()
        self._versions = [*map(_version, self.watched)]

    def _enqueue(self, device: Device) -> None:
        if self._bound and not device.profiler:
            self._bound.enqueue(device.queue)
            device.pace(len(self.launches))
            return
        for launch in self.launches:  # with events: for a profile, and to check new kernels
            launch.kernel.enqueue(launch.size, launch.local, launch.values)
        if not self._bound:
            bound = [(x.kernel.bind(x), x.size, x.local) for x in self.launches]
            self._bound = BoundSequence(bound)


class Recording:
    """What one call did: its launches and host steps, and the gradients that it read and set.

    Args:
        is_trial: It will never run again, so it needs no memory of its own, and keeps no launches.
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
        self.allocations: list[Allocation] = []
        self._known: weakref.WeakKeyDictionary[Storage, Allocation] = weakref.WeakKeyDictionary()
        self._faults: Allocation | None = None
        self._indirect: list[Pointer] = []  # of the next launch

    def pool_on(self, device: Device) -> PrivatePool | SharedPool:
        if self.pool is None:
            self.device = device
            self.pool = SharedPool(device.pool) if self.is_trial else PrivatePool(device.pool)
        if device is not self.device:
            self.obstacle = "it uses several devices"
            return SharedPool(device.pool)
        return self.pool

    def allocation(self, storage: Storage) -> Allocation:
        known = self._known.get(storage)
        if known is None:
            reference = weakref.ref(storage) if storage.pool is self.pool else None
            known = self._known[storage] = Allocation(storage.block, reference)
            self.allocations.append(known)
        return known

    def add(self, launch: Launch, tensors: list[tuple[int, Any, bool]]) -> None:
        """Keep a launch that has just been queued.

        Args:
            launch: Without its pointers, which are filled in.
            tensors: For each pointer that is not null: its place among the launch's values, its
                tensor, and whether it is written.
        """
        for _, x, is_written in tensors:
            self._note(x.storage, is_written)
        if self.is_trial:
            return
        launch.pointers = {}
        for index, x, is_written in tensors:
            itemsize = x.dtype.itemsize
            skip = x.offset - x.storage.block[1] // itemsize
            count = x.numel() if x.is_contiguous() else 0
            allocation = self.allocation(x.storage)
            launch.pointers[index] = Pointer(allocation, is_written, skip, itemsize, count)
        if launch.kernel.reports_faults:
            self._faults = self._faults or Allocation((launch.kernel.device.faults, 0, 0))
            launch.pointers[len(launch.values) - 2] = Pointer(self._faults, is_written=True)
            self.segments[-1].reports_faults = True
        launch.indirect = self._indirect
        self._indirect = []
        self.segments[-1].launches.append(launch)

    def touch(self, used: list[Storage], written: list[Storage]) -> None:
        """Say what the next launch reaches through a table, and not through its arguments."""
        for storages, is_written in ((used, False), (written, True)):
            for storage in storages:
                self._note(storage, is_written)
                if not self.is_trial:
                    self.allocation(storage).is_fixed = True
                    self._indirect.append(Pointer(self.allocation(storage), is_written))

    def _note(self, storage: Storage, is_written: bool) -> None:
        if storage.pool is not self.pool:
            self.used.add(storage)
            if is_written:
                self.segments[-1].written.add(storage)
                self.written.add(storage)

    def add_host_step(self, step: HostStep, may_run_early: bool = False) -> None:
        if self.segments[-1].launches and not may_run_early:
            self.segments.append(Segment())
        self.segments[-1].host_steps.append(step)
        self.segments[-1].early_steps += may_run_early

    def check_first(
        self, subject: object, check: Callable[[], None], storages: Iterable[Storage] = ()
    ) -> None:
        """Run `check` before this segment's launches, in a profile or if `storages` were written.

        A subject gets one check.
        """
        self.segments[-1].checks.setdefault(subject, check)
        self.segments[-1].watched.update(storages)

    def settle(self) -> None:
        """Find out which of the storages that it made are gone, so that only launches use them."""
        for allocation in self.allocations:
            allocation.is_shared = allocation.storage is None or allocation.storage() is not None

    def launches(self) -> Iterator[Launch]:
        for segment in self.segments:
            yield from segment.launches

    def host_steps(self) -> list[HostStep]:
        return [step for segment in self.segments for step in segment.host_steps]

    def is_transparent(self) -> bool:
        """Whether it is known what each launch reads and writes."""
        return all(launch.pointers is not None for launch in self.launches())

    def is_repeatable(self) -> bool:
        """Whether nothing needs to happen between one run's launches and the next's."""
        first = self.segments[0]
        is_plain = len(self.segments) == 1 and not (first.host_steps or self.assigned)
        return is_plain and first.watched.isdisjoint(first.written)

    def run(self) -> None:
        for segment in self.segments:
            segment.run()
        for owner, name, value in self.assigned.values():
            setattr(owner, name, value)


@contextlib.contextmanager
def recording_into(recording: Recording | None) -> Iterator[None]:
    """Record this thread's launches as they run; with None, pause the recording."""
    outer = state.recording
    state.recording = recording
    try:
        yield
    finally:
        state.recording = outer


def early_host_step(step: HostStep) -> None:
    """A host step that only later launches depend on, and that depends on no launch.

    A replay runs it ahead of the launches before it too, so it does not keep those apart from the
    later ones.
    """
    if recording := state.recording:
        recording.add_host_step(step, may_run_early=True)
    with recording_into(None):
        step()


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
    setattr(owner, name, value)
    if state.recording:
        state.recording.assigned[id(owner), name] = owner, name, value


def prevent_replay(reason: str) -> None:
    """Say that the function under way does something that its launches alone would not repeat."""
    if state.recording:
        state.recording.obstacle = state.recording.obstacle or reason
