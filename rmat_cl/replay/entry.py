"""One way through a function: first watched as it runs plainly, then recorded, then replayed."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import autograd
from ..fusion.merging import make_persistent
from ..runtime.device import current_device
from ..runtime.memory import Storage
from ..runtime.recording import Recording, recording_into
from ..tensor import Tensor
from . import host_steps, purity
from .arguments import Call, copy_values, is_storable, leaves, new_slot, overlap
from .guards import Guards, Place
from .observer import observing
from .passes import optimize
from .ports import Input, Result
from .reach import Reach

Function = Callable[..., Any]


class Trial:
    """A plain call on the caller's own arguments, watched to learn what a recording would rest on.

    Attributes:
        result: What the function returned.
        obstacle: Why no recording could stand for this call, or None.
        assignments: The numbers and flags that the call set, with their new values.
        stored: The places in which it put tensors. Their values count as results.
    """

    def __init__(self, function: Function, call: Call) -> None:
        self.call = call
        self.recording = Recording(is_trial=True)
        self.reach = Reach(self.recording)
        self.assignments: list[tuple[Place, Any]] = []
        self.stored: list[Place] = []
        self.reach.snapshot.skipped = {place.key: place for place, _ in call.held}
        self.reach.add(function, "the function" if inspect.isfunction(function) else "self")
        for name, value in call.roots():
            self.reach.add(value, parameter_name(function, name))
        self.tensors = call.tensors()
        versions = [x.storage.version for x in self.tensors]
        modes = autograd.mode.enabled, current_device()
        with (
            call.with_data(self.tensors) as (args, kwargs),
            recording_into(self.recording),
            observing(self.reach),
        ):
            self.result = function(*args, **kwargs)
        self.written_arguments = [
            number
            for number, x in enumerate(self.tensors)
            if x.storage.version != versions[number] and x is call.data[number]
        ]
        self._find_stored()
        self._outcome = self.result, *(place.read() for place in self.stored)
        if modes != (autograd.mode.enabled, current_device()):
            self.reach.refuse("it changes the device or the gradient mode")
        self.obstacle = (
            self.reach.obstacle
            or self.recording.obstacle
            or self._state_obstacle()
            or self._gradient_obstacle()
            or self._result_obstacle()
            or self._host_step_obstacle()
        )

    def _find_stored(self) -> None:
        self.stored = [place for place, x in self.call.held if place.read() is not x]
        for place in self.reach.snapshot.changed_places():
            if is_storable(place.read()) and self._may_set(place):
                self.stored.append(place._replace(value=None))

    def _may_set(self, place: Place) -> bool:
        is_settable = not place.is_entry or isinstance(place.owner, dict)
        return is_settable and self.reach.may_assign(place)

    def _state_obstacle(self) -> str | None:
        snapshot = self.reach.snapshot
        for place in self.stored:
            if not (is_storable(value := place.read()) or purity.is_constant(value)):
                return f"it changes `{place.path}`"
        stored = {place.key for place in self.stored}
        for place in snapshot.changed_places():
            if place.key in stored:
                continue
            value = place.read()
            if not (purity.is_constant(value) and self._may_set(place)):
                return f"it changes `{place.path}`"
            self.assignments.append((place, value))
        if path := next(snapshot.changed_collections(), None):
            return f"it changes `{path}`"
        if not self.call.is_intact():
            return "it changes a list, dict or dataclass that it is given, or a tensor's flags"
        for x in self.tensors:
            if x in self.reach.tensors:
                return f"it is given `{self.reach.tensors[x]}`, which it also reads by that name"
        return None

    def _gradient_obstacle(self) -> str | None:
        for x in self.tensors:
            if x.requires_grad or (id(x), "_grad") in self.recording.assumed:
                return "gradients flow to or from one of its arguments"
        for x, path in self.reach.tensors.items():
            if x.node is not None and autograd.mode.enabled:
                return f"gradients may flow back through `{path}`"
        if any(isinstance(x, Tensor) and _can_backward(x) for x in leaves(self.result)):
            return "gradients may flow back through its result; if none should, use rc.no_grad()"
        return None

    def _result_obstacle(self) -> str | None:
        if self.call.shares_container_with(self.result):
            return "it returns a list, dict or dataclass that it is given"
        pairs = zip(self.tensors, self.call.data, strict=True)
        uploaded = {x.storage for x, given in pairs if x is not given}
        assigned = (value for _, _, value in self.recording.assigned.values())
        gradients = {value.storage for value in assigned if isinstance(value, Tensor)}
        for value in leaves(self._outcome):
            if id(value) in self.reach.objects:
                continue
            if isinstance(value, Tensor):
                if value.storage in uploaded:
                    return "it returns or stores an array that it is given; pass a tensor"
                if vars(value):
                    return "it returns a tensor to which it gave attributes"
                if value.storage in gradients:
                    return "it returns a `.grad` itself; return its clone"
                if value.requires_grad and value.node is None:
                    return "it returns a new tensor that takes gradients"
            elif isinstance(value, np.ndarray):
                if value.dtype.hasobject or value.base is not None:
                    return "it returns a view of an array"
            elif not purity.is_constant(value):
                return f"it returns an object of type {type(value).__name__}"
        return None

    def _host_step_obstacle(self) -> str | None:
        steps = [step for segment in self.recording.segments for step in segment.host_steps]
        path = host_steps.shared_state(steps, self.reach) if steps else None
        return path and f"it shares `{path}` with a host step or a schedule"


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
        only_given = given - reached
        self._used = (recording.used | reached) - only_given
        self._written = recording.written - only_given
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
        return bool(self._written_arguments) and any(
            x.storage in self._used or any(overlap(x, other) for other in tensors if other is not x)
            for x in (call.data[number] for number in self._written_arguments)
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
        for number in self._written_arguments:
            copy_values(call.data[number].detach(), slots[number])

    def _record(self, function: Function, call: Call, persistent: bool) -> Any:
        """The guards hold, so the function takes the same way as in its trial."""
        recording = Recording()
        slots = []
        for x in call.tensors():
            with recording_into(recording if x.device is self._device else None):
                slots.append(new_slot(x))
            copy_values(slots[-1], x)
        storages = {slot.storage for slot in slots}

        def is_overwritten(x: Tensor) -> bool:
            return x.storage.pool is recording.pool or x.storage in storages

        supervisor = self.supervisor
        supervisor.guards = None
        recording.supervise = lambda step: supervisor.wrap(step, recording, is_overwritten)
        try:
            with call.with_data(slots) as (args, kwargs), recording_into(recording):
                result = function(*args, **kwargs)
                if self._stored:
                    result = result, *(place.read() for place in self._stored)
                if persistent and recording.device and not recording.device.has_stalled:
                    make_persistent(recording)
                    self.guards.snapshot.add_assumption(
                        recording.device, "has_stalled", False, "the device"
                    )
                    self.guards = Guards(self.guards.snapshot)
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


def _can_backward(x: Tensor) -> bool:
    """Whether `x` has a graph behind it, no part of which an earlier backward() has freed."""
    waiting = [x.node] if x.node else []
    seen = set(waiting)
    for node in waiting:
        if node.backward is None:
            return False
        earlier = {edge[0] for edge in node.edges if edge and isinstance(edge[0], autograd.Node)}
        waiting += earlier - seen
        seen |= earlier
    return bool(waiting)


def parameter_name(function: Function, key: object) -> str:
    """The name of the argument with this position or keyword."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    if isinstance(key, int):
        return names[key] if key < len(names) else f"argument {key + 1}"
    return str(key)
