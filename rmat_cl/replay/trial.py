"""A first call of a function, run plainly and watched: whether a recording could stand for it."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import autograd
from ..runtime.device import current_device
from ..runtime.recording import Recording, recording_into
from ..tensor import Tensor
from . import host_steps, purity
from .arguments import Call, is_storable, leaves
from .guards import Place
from .observer import observing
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
        steps = self.recording.host_steps()
        path = host_steps.shared_state(steps, self.reach) if steps else None
        return path and f"it shares `{path}` with a host step or a schedule"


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
