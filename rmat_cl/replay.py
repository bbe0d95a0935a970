"""Run a function's launches again without running its Python."""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numpy as np

from . import autograd
from .runtime.device import current_device
from .runtime.merging import make_persistent, pair_products
from .runtime.recording import Recording, assume, recording_into, state
from .tensor import Tensor, allocate, tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
KEPT_SIGNATURES = 8
KEPT_PER_SIGNATURE = 4  # such as train and eval mode, each with and without accumulated gradients


@dataclass
class _Entry:
    recording: Recording
    inputs: list[Tensor]  # the recording reads its arguments from these
    result: Any


def _map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Apply `change` to everything inside nested lists, tuples and dicts."""
    if isinstance(value, dict):
        return {key: _map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map_leaves(change, item) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    return change(value)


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
            raise ValueError("gradients cannot flow out of a replayed function; pass `x.detach()`, or compute x inside")
        return id(value), value.storage
    if not isinstance(value, Hashable):
        raise TypeError(f"a replayed function takes tensors, arrays and hashable values, got {type(value).__name__}")
    return type(value), value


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
        bound = Replayed(self._function.__get__(instance, owner), self._persistent)
        return cast("Callable[..., Result]", vars(instance).setdefault(self._function.__name__, bound))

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
            else:
                for slot, value in zip(entry.inputs, data, strict=True):
                    slot.copy_(value)
                entry.recording.run()
            for slot, value in zip(entry.inputs, data, strict=True):
                if slot.storage in entry.recording.written and isinstance(value, Tensor):
                    value.copy_(slot)
            # The next call overwrites the recording's own results.
            return cast(Result, _map_leaves(lambda x: x.clone() if isinstance(x, Tensor) else x, entry.result))

    def _record(self, data: list[Any], args: Any, kwargs: Any) -> _Entry:
        inputs = [
            allocate(value.shape, value.device, value.dtype).copy_(value)
            if isinstance(value, Tensor)
            else tensor(value)
            for value in data
        ]
        slots = {id(value): slot for value, slot in zip(data, inputs, strict=True)}
        args, kwargs = _map_leaves(lambda value: slots.get(id(value), value), (args, kwargs))
        recording = Recording()
        with recording_into(recording):
            result = self._function(*args, **kwargs)
            if self._persistent and recording.device and not assume(recording.device, "has_stalled"):
                make_persistent(recording)
        if recording.device and recording.device.has_ptx:
            pair_products(recording)
        return _Entry(recording, inputs, _map_leaves(lambda x: x.detach() if isinstance(x, Tensor) else x, result))


def replay(function: Callable[Arguments, Result], *, persistent: bool = False) -> Replayed[Arguments, Result]:
    """Record the launches of `function` once per input signature, and from then on only enqueue them.

    Only tensor and array arguments, parameters and other device state may vary between calls. A new shape, a changed
    Python argument, or a change of train mode records anew. Results are detached copies, so they stay valid.

    `persistent` asks for one kernel in place of many small ones, such as a decoding step's. Use it where
    `device.has_ptx`; other GPUs run it on a single work-group.
    """
    return Replayed(function, persistent)
