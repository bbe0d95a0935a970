"""Run a function's launches again without running its Python."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import dis
import functools
import inspect
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from types import CodeType
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numpy as np

from . import autograd
from .fusion.merging import make_persistent, pair_products
from .runtime.device import current_device
from .runtime.recording import Recording, assume, recording_into, state
from .tensor import Tensor, tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
KEPT_SIGNATURES = 8
KEPT_PER_SIGNATURE = 4  # such as train and eval mode, each with and without accumulated gradients
_PLAIN_RESULTS = type(None), int, float, str, np.generic, np.ndarray, Enum


@dataclasses.dataclass
class _Entry:
    recording: Recording
    inputs: list[Tensor]  # the recording reads its arguments from these
    result: Any


def _is_module(value: Any) -> bool:
    return hasattr(type(value), "assume_unchanged")


def _fields(value: Any) -> dict[str, Any]:
    """The fields of a dataclass's instance; nothing for any other value."""
    if not dataclasses.is_dataclass(value) or isinstance(value, type) or _is_module(value):
        return {}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Apply `change` to everything inside nested lists, tuples, dicts and dataclasses."""
    if isinstance(value, Tensor) or value is None:
        return change(value)
    if isinstance(value, dict):
        return {key: _map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map_leaves(change, item) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    if fields := _fields(value):
        twin = copy.copy(value)
        for name, item in fields.items():
            object.__setattr__(twin, name, _map_leaves(change, item))
        return twin
    return change(value)


def _kept_result(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach()
    if not isinstance(value, _PLAIN_RESULTS):  # the next call would overwrite any tensor inside it
        raise TypeError(
            "a replayed function returns tensors and plain values, alone or in tuples, lists, dicts and dataclasses; "
            f"got {type(value).__name__}"
        )
    return value


def _is_data(value: Any) -> bool:
    """Data may vary between calls. A tensor that takes gradients is state, like a parameter, and must stay itself."""
    return isinstance(value, np.ndarray) or (isinstance(value, Tensor) and not value.requires_grad)


def _signature(value: Any, data: list[Any]) -> Hashable:
    """What must be the same for a recording to apply. Collects the tensors and arrays that may differ."""
    if _is_data(value):
        position = next((index for index, seen in enumerate(data) if seen is value), len(data))
        if position == len(data):
            data.append(value)
        return position, value.shape, value.dtype, value.device
    if isinstance(value, dict):
        return dict, *((key, _signature(item, data)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), *(_signature(item, data) for item in value)
    if isinstance(value, Tensor):
        if value.node is not None:
            raise ValueError(
                "gradients cannot flow out of a replayed function; pass `x.detach()`, or compute x inside"
            )
        return id(value), value.storage, value.offset, value.shape, value.strides
    if fields := _fields(value):
        return _signature((type(value), fields), data)
    if not isinstance(value, Hashable):
        raise TypeError(
            f"a replayed function takes tensors, arrays and hashable values, got {type(value).__name__}"
        )
    return type(value), value


class _Globals:
    """A function's globals as attributes, for `assume`."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            yield from _global_names(nested)


def _assume_surroundings(function: Callable[..., Any], arguments: list[Any]) -> None:
    """Tie the recording to the outer variables that `function` names, and to the modules that it is given."""
    reached: list[Any] = [*arguments, getattr(function, "__self__", None)]
    function = inspect.unwrap(getattr(function, "__func__", function))
    if inspect.isfunction(function):
        variables = _Globals(function.__globals__)
        reached += [
            assume(variables, name)
            for name in _global_names(function.__code__)
            if name in vars(variables)
        ]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not yet bound
                reached.append(assume(cell, "cell_contents"))
    for module in filter(_is_module, reached):  # their attributes may be read without calling them
        assume(module, "training")
        module.assume_unchanged()


def _overlap(a: Tensor, b: Tensor) -> bool:
    """Whether the stretches of memory that two tensors span meet."""

    def span(x: Tensor) -> tuple[int, int]:
        reaches = [(size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True)]
        return x.offset + sum(min(n, 0) for n in reaches), x.offset + sum(
            max(n, 0) for n in reaches
        )

    return a.storage is b.storage and span(a)[0] <= span(b)[1] and span(b)[0] <= span(a)[1]


def _changed_arguments(entry: _Entry, data: list[Any]) -> list[tuple[Tensor, Tensor]]:
    """Each tensor argument that the recording writes to, with its copy. A copy cannot stand in for an alias."""
    recording, changed = entry.recording, []
    for slot, value in zip(entry.inputs, data, strict=True):
        if not isinstance(value, Tensor):
            continue
        aliased = value.storage in recording.written
        if slot.storage in recording.written:
            changed.append((value, slot))
            others = (x for x in data if isinstance(x, Tensor) and x is not value)
            aliased = value.storage in recording.used or any(_overlap(value, x) for x in others)
        if aliased:
            raise ValueError(
                "a replayed function changes memory in place that it also reaches through another argument or "
                "variable; pass a clone, or reach that tensor in one way only"
            )
    return changed


class Replayed(Generic[Arguments, Result]):
    """A function under `replay`."""

    def __init__(self, function: Callable[Arguments, Result], persistent: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._persistent = function, persistent
        self._entries: OrderedDict[Hashable, list[_Entry]] = OrderedDict()
        self._lock = threading.RLock()

    def __get__(self, instance: object, owner: type) -> Callable[..., Result]:
        """As a method, each instance has its own recordings, and frees them with itself."""
        if instance is None:
            return self
        key = f"_replayed {self._function.__module__}.{self._function.__qualname__}"  # overrides have their own
        bound = vars(instance).get(key)
        if (
            bound is None or bound._function.__self__ is not instance
        ):  # a shallow copy brings its original's
            bound = vars(instance)[key] = Replayed(
                self._function.__get__(instance, owner), self._persistent
            )
        return cast("Callable[..., Result]", bound)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if state.recording:  # the outer recording takes these launches
            return self._function(*args, **kwargs)
        data: list[Any] = []
        key = _signature((args, kwargs), data), autograd.mode.enabled, current_device()
        with self._lock:
            entries = self._entries.setdefault(key, [])
            self._entries.move_to_end(key)
            if len(self._entries) > KEPT_SIGNATURES:
                self._entries.popitem(last=False)
            entry = next((entry for entry in entries if entry.recording.applies()), None)
            if entry is None:
                entry = self._record(data, args, kwargs)
                entries[:] = [entry, *entries[: KEPT_PER_SIGNATURE - 1]]
                changed = _changed_arguments(entry, data)
            else:
                changed = _changed_arguments(entry, data)
                for slot, value in zip(entry.inputs, data, strict=True):
                    slot.copy_(value)
                entry.recording.run()
            for value, slot in changed:
                value.copy_(slot)
            # The next call overwrites the recording's own results.
            return cast(
                Result,
                _map_leaves(lambda x: x.clone() if isinstance(x, Tensor) else x, entry.result),
            )

    def _record(self, data: list[Any], args: Any, kwargs: Any) -> _Entry:
        inputs = [x.clone() if isinstance(x, Tensor) else tensor(x) for x in data]
        slots = {id(value): slot for value, slot in zip(data, inputs, strict=True)}
        args, kwargs = _map_leaves(lambda value: slots.get(id(value), value), (args, kwargs))
        recording = Recording()
        with recording_into(recording):
            _assume_surroundings(self._function, [*args, *kwargs.values()])
            result = self._function(*args, **kwargs)
            if (
                self._persistent
                and recording.device
                and not assume(recording.device, "has_stalled")
            ):
                make_persistent(recording)
        if recording.device and recording.device.has_ptx:
            pair_products(recording)
        return _Entry(recording, inputs, _map_leaves(_kept_result, result))


def replay(
    function: Callable[Arguments, Result], *, persistent: bool = False
) -> Replayed[Arguments, Result]:
    """Record the launches of `function` once per input signature, and from then on only enqueue them.

    Tensor and array arguments, parameters and other device state may vary between calls. A new shape, a changed Python
    argument or module, or a rebound variable that `function` names records anew. Results are detached copies.

    `persistent` asks for one kernel in place of many small ones, such as a decoding step's. Use it where
    `device.has_ptx`; other GPUs run it on a single work-group.
    """
    return Replayed(function, persistent)
