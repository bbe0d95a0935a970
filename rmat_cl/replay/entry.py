"""One way through a function, after its trial: first recorded, then replayed."""

from typing import Any

from ..fusion.merging import make_persistent
from ..runtime.memory import Storage
from ..runtime.recording import HostStep, Recording, recording_into
from ..tensor import Tensor
from . import host_steps
from .arguments import Call
from .guards import Guards
from .passes import optimize
from .ports import Input, Result
from .slots import copy_values, new_slot, overlap
from .trial import Function, Trial


class Entry:
    """A call that can be repeated while its guards hold.

    The first repeat records it. The second improves the recording, which a function that is called
    only twice should not pay for.
    """

    def __init__(self, trial: Trial) -> None:
        reach = trial.reach
        recording = trial.recording
        given = {x.storage for x in trial.tensors}
        reached = {x.storage for x in reach.tensors}
        for owner, name, value in recording.assumed.values():
            path = type(owner).__name__
            if isinstance(owner, Tensor):
                path = reach.tensors.get(owner, "parameter")
                # The signature covers the arguments, and what the call makes starts afresh.
                is_given = owner.storage in given and name == "requires_grad"
                if owner.storage.pool is recording.pool or (
                    is_given and not value and owner not in reach.tensors
                ):
                    continue
                reached |= {x.storage for x in (owner, value) if isinstance(x, Tensor)}
            reach.snapshot.add_assumption(owner, name, value, f"{path}.{name.lstrip('_')}")
        for key in recording.assigned.keys() - recording.assumed.keys():  # set before any read
            reach.snapshot.places.pop(key, None)
        self.guards = Guards(reach.snapshot)
        self.supervisor = host_steps.Supervisor(reach.cells)
        self._outside = reach.objects  # also keeps the signature's ids from being reused
        self._assignments = trial.assignments
        self._stored = trial.stored
        self._written_arguments = trial.written_arguments
        # A host step may write, on a later call, to any tensor that it can reach.
        exposed = host_steps.exposed_storages(recording)
        self._writable_arguments = [
            number
            for number, x in enumerate(trial.tensors)
            if number in self._written_arguments or x.storage in exposed
        ]
        only_given = given - reached
        self._used = (recording.used | reached | exposed) - only_given
        self._written = (recording.written | exposed) - only_given
        self._device = recording.device
        self._recording: Recording | None = None
        self._is_prepared = False
        self._inputs: list[Input] = []
        self._result: Result

    def is_aliased(self, call: Call) -> bool:
        """Whether an argument is reached by name too, or a write would have to show in one."""
        tensors = [x for x in call.data if isinstance(x, Tensor)]
        for x in tensors:
            if x.storage in self._written or id(x) in self._outside:
                return True
        return bool(self._writable_arguments) and any(
            x.storage in self._used or any(overlap(x, other) for other in tensors if other is not x)
            for x in (call.data[number] for number in self._writable_arguments)
        )

    def run(self, function: Function, call: Call, persistent: bool) -> Any:
        recording = self._recording
        if recording is None:
            return self._record(function, call, persistent)
        if not self._is_prepared:
            self._prepare(recording)
        slots = list(map(Input.load, self._inputs, call.data))
        storages = self._result.new_memory()
        try:
            recording.run()
            for place, value in self._assignments:
                place.write(value)
        finally:
            self._write_back(call, slots)
        return self._finish(call, storages)

    def repeat(self, times: int) -> bool:
        """Replay a call without arguments `times` times at once, if that gives the same."""
        recording = self._recording
        if not (recording and self._is_prepared and recording.is_repeatable()):
            return False
        if self._assignments or self._stored:
            return False
        storages = self._result.new_memory()
        recording.segments[0].run(times)
        del storages  # only now may others have that memory
        return True

    def _finish(self, call: Call, storages: list[Storage | None]) -> Any:
        outcome = self._result.make(call.data, storages)
        if not self._stored:
            return outcome
        result, *values = outcome
        for place, value in zip(self._stored, values, strict=True):
            place.write(value)
        return result

    def _write_back(self, call: Call, slots: list[Tensor]) -> None:
        by_host_steps = self.supervisor.written
        if self._written_arguments or by_host_steps:
            for number, (x, slot) in enumerate(zip(call.data, slots, strict=True)):
                is_written = number in self._written_arguments or slot.storage in by_host_steps
                if is_written and isinstance(x, Tensor):
                    copy_values(x.detach(), slot)
            by_host_steps.clear()

    def _record(self, function: Function, call: Call, persistent: bool) -> Any:
        """The guards hold, so the function takes the same way as in its trial."""
        recording = Recording()
        slots = []
        for x in call.tensors():
            with recording_into(recording if x.device is self._device else None):
                slots.append(new_slot(x))
            recording.allocation(slots[-1].storage).is_argument = True
            copy_values(slots[-1], x)
        storages = {slot.storage for slot in slots}

        def is_overwritten(x: Tensor) -> bool:
            return x.storage.pool is recording.pool or x.storage in storages

        def supervise(step: HostStep) -> HostStep:
            set_so_far = [place for place, first in to_be_set if place.read() is not first]
            return supervisor.wrap(step, recording, is_overwritten, set_so_far)

        supervisor = self.supervisor
        supervisor.guards = None
        recording.supervise = supervise
        try:
            with call.with_data(slots) as (args, kwargs), recording_into(recording):
                places = *self._stored, *(place for place, _ in self._assignments)
                to_be_set = [(place, place.read()) for place in places]
                result = function(*args, **kwargs)
                if self._stored:
                    result = result, *(place.read() for place in self._stored)
                if persistent and recording.device and not recording.device.has_stalled:
                    make_persistent(recording)
                    snapshot = self.guards.snapshot
                    snapshot.add_assumption(recording.device, "has_stalled", False, "the device")
                    self.guards = Guards(snapshot)
        finally:
            self._write_back(call, slots)
        recording.supervise = None
        recording.assumed.clear()  # the trial's are guarded, and these would keep tensors alive
        for key, (owner, name, _) in recording.assigned.items():  # a line may have set it again
            recording.assigned[key] = owner, name, getattr(owner, name)
        supervisor.guards = self.guards
        self._inputs = [Input(x, n in self._written_arguments) for n, x in enumerate(slots)]
        self._result = Result(result, slots, call.data, self._outside, is_overwritten)
        self._recording = recording
        return self._finish(call, self._result.new_memory())

    def _prepare(self, recording: Recording) -> None:
        self._recording = None  # if this is interrupted, the next call records anew
        for argument in self._inputs:
            argument.open(recording)
        for port in self._result.ports:
            port.open(recording, port.nbytes)
        optimize(recording)
        for port in (*(argument.port for argument in self._inputs), *self._result.ports):
            port.connect(recording)
        self._recording = recording
        self._is_prepared = True
