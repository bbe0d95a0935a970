"""A replayed function's arguments and results, taken apart: what must match from call to call."""

import contextlib
import copy
import dataclasses
import enum
import operator
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from ..complex_numbers.tensor import ComplexTensor
from ..ops.aliases import View
from ..tensor import Tensor, tensor
from . import purity
from .guards import Place

MAX_DEPTH = 8  # deeper containers, and so cycles, count as opaque objects
_SEQUENCES = {list, tuple}
_MAPPINGS = {dict, OrderedDict}


def _items(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and contents of a list, a tuple, a dict, a dataclass or a complex tensor."""
    kind = type(value)
    if kind is ComplexTensor:
        return [("parts", value.parts)]
    if kind in _SEQUENCES or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return list(enumerate(value))
    if kind in _MAPPINGS and all(map(purity.is_constant, value)):
        return list(value.items())
    if dataclasses.is_dataclass(kind) and not callable(value):
        names = getattr(value, "__dict__", None) or [x.name for x in dataclasses.fields(kind)]
        return [(name, getattr(value, name)) for name in names]
    return None


def leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    """Everything inside nested lists, tuples, dicts and dataclasses."""
    items = _items(value) if depth < MAX_DEPTH else None
    if items is None:
        yield value
    for _, item in items or ():
        yield from leaves(item, depth + 1)


def nested_parts(value: Any, depth: int = 0) -> Iterator[Any]:
    """Like `leaves`, with the containers too."""
    yield value
    for _, item in (_items(value) if depth < MAX_DEPTH else None) or ():
        yield from nested_parts(item, depth + 1)


def substitute(value: Any, new: dict[int, Any], *, in_place: bool, depth: int = 0) -> Any:
    """`value` with each part replaced whose id is in `new`. Tuples are always made anew."""
    if id(value) in new:
        return new[id(value)]
    items = _items(value) if depth < MAX_DEPTH else None
    if items is None:
        return value
    parts = {key: substitute(item, new, in_place=in_place, depth=depth + 1) for key, item in items}
    changed = {key: parts[key] for key, item in items if parts[key] is not item}
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(parts.values()) if changed else value
    result = value if in_place else copy.copy(value)
    for key, part in changed.items():
        if isinstance(result, list | dict):
            result[key] = part
        else:
            object.__setattr__(result, key, part)
    return result


def is_storable(value: Any) -> bool:
    """Whether it is a tensor that a replay can put in an attribute, or take from one."""
    return type(value) in (Tensor, View) and not (value.requires_grad or vars(value))


class Call:
    """One call's arguments, taken apart.

    Args:
        args: By position.
        kwargs: By name.
        places: Where the function stores tensors. Those that they hold count as arguments too.

    Attributes:
        held: Each of those places, with its tensor.
        data: The tensors and arrays, whose values may differ from call to call.
        objects: The paths and values of what is matched by identity, and searched for state.
        signature: What must be equal for a recording to apply.
    """

    def __init__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], places: Iterable[Place] = ()
    ) -> None:
        self.args = args
        self.kwargs = kwargs
        self.data: list[Any] = []
        self.objects: list[tuple[Hashable, Any]] = []
        named = (*enumerate(args), *kwargs.items())
        self.signature = tuple([(name, self._describe(value, name, 1)) for name, value in named])
        self.held: list[tuple[Place, Tensor]] = []
        for place in places:
            if is_storable(x := place.read()):
                self.held.append((place, x))
                self.signature += ((place.path, (place.key, self._describe(x, place.path, 1))),)

    def _describe(self, value: Any, name: Hashable, depth: int) -> Hashable:
        if isinstance(value, Tensor) and not isinstance(value, ComplexTensor):
            # A leaf is state, as a parameter is, and so is a tensor with attributes of its own.
            if (not value.requires_grad or value.node is not None) and not value.__dict__:
                layout = value.shape, value.strides, value.dtype, value.storage.device
                return self._position(value), value.requires_grad, layout
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return self._position(value), value.shape, value.dtype
        elif isinstance(value, purity.CONSTANTS):
            return type(value), value, repr(value)  # tells -0.0 from 0.0
        elif depth < MAX_DEPTH and (items := _items(value)) is not None:
            self.objects.append((name, type(value)))
            parts = [(repr(key), self._describe(item, name, depth + 1)) for key, item in items]
            return type(value), *parts
        self.objects.append((name, value))
        return id(value)

    def _position(self, value: Any) -> int:
        for position, seen in enumerate(self.data):
            if seen is value:
                return position
        self.data.append(value)
        return len(self.data) - 1

    def is_intact(self) -> bool:
        """Whether the lists, dicts and dataclasses among the arguments still hold the same."""
        now = Call(self.args, self.kwargs)
        given = self.signature[: len(self.signature) - len(self.held)]
        return now.signature == given and all(map(operator.is_, now.data, self.data))

    def roots(self) -> Iterator[tuple[Hashable, Any]]:
        """The arguments' parts that may hold state, each with its position or keyword."""
        yield from self.objects
        for name, value in (*enumerate(self.args), *self.kwargs.items()):
            yield from ((name, x) for x in leaves(value) if isinstance(x, enum.Enum))

    def shares_container_with(self, result: Any) -> bool:
        """Whether `result` holds a list, a dict or a dataclass that is among the arguments."""
        given = {id(x) for x in nested_parts((*self.args, *self.kwargs.values()))}
        containers = (x for x in nested_parts(result) if _items(x) is not None)
        return any(id(x) in given and not isinstance(x, tuple) for x in containers)

    def tensors(self) -> list[Tensor]:
        """`data`, with the arrays uploaded."""
        return [x if isinstance(x, Tensor) else tensor(x) for x in self.data]

    @contextlib.contextmanager
    def with_data(self, tensors: list[Tensor]) -> Iterator[tuple[Any, Any]]:
        """The args and kwargs with `tensors` for `data`. Containers stay the caller's own."""
        pairs = [(old, new) for old, new in zip(self.data, tensors, strict=True) if old is not new]
        whole = self.args, dict(self.kwargs)
        if not pairs:
            yield whole
            return
        forth = {id(old): new for old, new in pairs}
        back = {id(new): old for old, new in pairs}
        swapped = substitute(whole, forth, in_place=True, depth=-1)
        self._swap_held(forth)
        try:
            yield swapped
        finally:
            substitute(swapped, back, in_place=True, depth=-1)
            self._swap_held(back)

    def _swap_held(self, new: dict[int, Tensor]) -> None:
        for place, _ in self.held:
            if (key := id(place.read())) in new:
                place.write(new[key])
