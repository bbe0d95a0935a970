"""Plans: what a function launched for arguments of some layouts, kept to be launched again.

Choosing a kernel, its tiles and its arguments takes Python longer than a small kernel runs. The
choice depends only on shapes and settings, which a training loop repeats.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ..runtime.kernel import Kernel
from ..runtime.launches import Launch
from ..runtime.memory import Storage
from ..runtime.recording import Recording, placement, recording_into, state
from ..tensor import DType, Shape, Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

ALIGNMENT = 16  # elements; no planner asks more of an offset
PLAIN_CALLS = 2  # before a plan is made, which costs about as much as one more
MAX_PLANS = 2048  # for each function
_FLOATS = float, np.floating


def planned(function: Function) -> Function:
    """Let a function skip its Python, once it has seen arguments like these a few times.

    The function takes tensors and hashable settings, allocates and launches, and returns a tensor,
    or a tuple of tensors and Nones. What it launches may depend on the settings, on the tuning, and
    on each tensor's device, dtype, shape, strides and alignment. It may not depend on anything
    else, such as whether two tensors share memory or want gradients.
    """
    plans: dict[Hashable, _Plan | None] = {}  # None where no plan can stand for the function
    calls: dict[Hashable, int] = {}

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if state.recording:
            return function(*args, **kwargs)
        tensors = []
        described = [placement.tiles, *kwargs]
        try:
            for x in (*args, *kwargs.values()) if kwargs else args:
                if isinstance(x, Tensor):
                    tensors.append(x)
                    described += x.shape, x.strides, x.dtype, x.offset % ALIGNMENT, x.storage.device
                elif isinstance(x, _FLOATS):
                    described += type(x), x, math.copysign(1, x)
                else:
                    described += type(x), x
            key: Hashable = tuple(described)
            plan = plans.get(key)
        except TypeError:  # a wrong argument, which the function names
            key = plan = None
        if plan:
            return plan.run(tensors)
        if key is None or key in plans:
            return function(*args, **kwargs)
        if calls.get(key, 0) < PLAIN_CALLS:
            result = function(*args, **kwargs)
            _remember(calls, key, calls.get(key, 0) + 1)
            return result
        sketch = _Sketch(tensors)
        result = sketch.watch(function, args, kwargs)
        _remember(plans, key, sketch.plan())
        return result

    return cast(Function, call)


def _remember(table: dict[Hashable, Any], key: Hashable, value: object) -> None:
    if len(table) >= MAX_PLANS:
        table.clear()
    table[key] = value


class _Step(NamedTuple):
    """A launch. Each pointer has its place among the values, a source, and elements to skip."""

    kernel: Kernel
    size: tuple[int, ...]
    local: tuple[int, ...]
    values: list[Any]
    pointers: list[tuple[int, int, int]]
    elements: int


class _Plan(NamedTuple):
    """Its sources are numbered: the tensors among the arguments, and then the new ones.

    Attributes:
        new: The bytes and the layout of each tensor to allocate.
        written: The arguments that the steps write to.
        results: Each is a source, with a shape, strides and a skip unless it is that source itself.
        pack: Makes the function's result from a list of those.
        constants: The tables that the steps read, kept alive.
    """

    device: Any
    new: list[tuple[int, Shape, Shape, DType]]
    steps: list[_Step]
    written: set[int]
    results: list[tuple[int, tuple[Shape, Shape, int] | None] | None]
    pack: Callable[[list[Any]], Any] | None
    constants: list[Storage]

    def run(self, sources: list[Tensor]) -> Any:
        device, new, steps, written, results, pack, _ = self
        for nbytes, shape, strides, dtype in new:
            storage = Storage(device, device.pool, nbytes)
            offset = storage.block[1] // dtype.itemsize
            sources.append(Tensor(storage, offset, shape, strides, dtype))
        for number in written:  # first, since an interrupt may come between the steps
            sources[number].storage.version += 1
        for kernel, size, local, blank, pointers, elements in steps:
            values = blank.copy()
            for slot, number, skip in pointers:
                x = sources[number]
                values[slot] = x.storage.buffer
                values[slot + 1] = x.offset + skip
            kernel.enqueue_soon(size, local, values, elements)
        found: list[Tensor | None] = []
        for result in results:
            if result is None:
                found.append(None)
            else:
                number, view = result
                found.append(sources[number].restride(*view) if view else sources[number])
        return pack(found) if pack else found[0]


class _Sketch(Recording):
    """Watches one call. Each tensor has a stand-in, since two may share memory only this time."""

    def __init__(self, tensors: list[Tensor]) -> None:
        super().__init__(is_trial=True)
        self._given = tensors
        self._stand_ins = [
            Tensor(x.storage.alias(), x.offset, x.shape, x.strides, x.dtype) for x in tensors
        ]
        self._numbers = {x.storage: number for number, x in enumerate(self._stand_ins)}
        self._sources = list(self._stand_ins)
        self._steps: list[_Step] = []
        self._constants: list[Storage] = []
        self._results: list[Any] = []
        self._pack: Callable[[list[Any]], Any] | None = None

    def watch(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """The function's result, as if it had been given the tensors themselves."""
        stand_ins = iter(self._stand_ins)
        args = [next(stand_ins) if isinstance(x, Tensor) else x for x in args]
        kwargs = {k: next(stand_ins) if isinstance(x, Tensor) else x for k, x in kwargs.items()}
        try:
            with recording_into(self):
                result = function(*args, **kwargs)
        finally:
            for x, stand_in in zip(self._given, self._stand_ins, strict=True):
                x.storage.version += stand_in.storage.version
        if not isinstance(result, tuple):
            return self._result(result)
        self._pack = getattr(type(result), "_make", tuple)
        return self._pack([self._result(x) for x in result])

    def plan(self) -> _Plan | None:
        """None if the call did more than allocate and launch."""
        segment, *later = self.segments
        assumed = {name for _, name, _ in self.assumed.values()} - {"requires_grad"}  # views ask
        has_state = later or segment.host_steps or segment.checks or assumed or self.assigned
        if self.obstacle or has_state:
            return None
        made = self._sources[len(self._given) :]
        new = [(x.storage.block[2], x.shape, x.strides, x.dtype) for x in made]
        written = {number for number, x in enumerate(self._stand_ins) if x.storage.version}
        return _Plan(
            self.device, new, self._steps, written, self._results, self._pack, self._constants
        )

    def add(self, launch: Launch, tensors: list[tuple[int, Any, bool]]) -> None:
        pointers = []
        for slot, x, is_written in tensors:
            if place := self._place(x):
                pointers.append((slot, *place))
                launch.values[slot] = None  # a plan keeps no buffer from the driver
            elif is_written:
                self.obstacle = "it writes to a tensor that it is not given"
            else:
                self._constants.append(x.storage)
        elements = sum(x.numel() for _, x, _ in tensors)
        step = _Step(launch.kernel, launch.size, launch.local, launch.values, pointers, elements)
        self._steps.append(step)

    def touch(self, used: list[Storage], written: list[Storage]) -> None:
        self.obstacle = "it reaches tensors through a table"

    def _place(self, x: Tensor) -> tuple[int, int] | None:
        """The source that `x` is a view of, and how far into that it starts."""
        storage = x.storage
        if storage.pool is self.pool and storage not in self._numbers:
            self._numbers[storage] = len(self._sources)
            start = storage.block[1] // x.dtype.itemsize
            self._sources.append(Tensor(storage, start, x.shape, x.strides, x.dtype))
        number = self._numbers.get(storage)
        if number is None:
            return None
        if x.dtype is not self._sources[number].dtype:
            self.obstacle = "it reads memory as another type"
        return number, x.offset - self._sources[number].offset

    def _result(self, x: Tensor | None) -> Tensor | None:
        place = None if x is None else self._place(x)
        if x is None or place is None:
            if x is not None:
                self.obstacle = "it returns a tensor that it keeps"
            self._results.append(None)
            return x
        number, skip = place
        source = self._sources[number]
        if number < len(self._given):
            is_source = x is source
            given = self._given[number]
            x = given if is_source else Tensor(given.storage, x.offset, x.shape, x.strides, x.dtype)
        else:  # the first result in new memory needs no view
            layout = Tensor(x.storage, source.offset, x.shape, x.strides, source.dtype)
            is_source = not skip and (number, None) not in self._results
            if is_source:
                self._sources[number] = layout
        self._results.append((number, None if is_source else (x.shape, x.strides, skip)))
        return x
