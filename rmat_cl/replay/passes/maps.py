"""Elementwise work as a graph of values, from which one launch is made."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...launch.elementwise import Program, Source, Step, schedule
from ...launch.strides import Axes, merge_axes
from ...runtime.device import Device
from ...runtime.kernel import draft
from ...runtime.launches import Allocation, Launch, Pointer
from ...runtime.program import C_TYPES
from .graph import Footprint, joint_name

# A CPU's driver may have other code for these on a vector than on one float. Those that IEEE 754
# defines exactly, and those of include/real.cl that call no others, are the same at any width.
_CALL = re.compile(r"\b(?!(?:fabs|sqrt|sigmoid|fast_exp|normal_\w+|LARGER|SMALLER)\()\w+\(")
Walk = tuple[tuple[int, int], ...]  # sizes and strides, outermost first, with no two that merge


class Access(NamedTuple):
    """The elements of a tensor, in the order in which a map visits them."""

    allocation: Allocation
    element: str
    skip: int
    walk: Walk

    def pointer(self, is_written: bool) -> Pointer:
        return Pointer(self.allocation, is_written, self.skip, C_TYPES[self.element].itemsize)

    def bytes_spanned(self) -> range:
        reaches = [(size - 1) * stride for size, stride in self.walk]
        first = self.skip + sum(reach for reach in reaches if reach < 0)
        last = self.skip + sum(reach for reach in reaches if reach > 0)
        itemsize = C_TYPES[self.element].itemsize
        return range(first * itemsize, (last + 1) * itemsize)


class Number(NamedTuple):
    element: str
    value: float


@dataclass(frozen=True, eq=False)
class Value:
    """One op's result. `step` is without its operands."""

    name: str
    step: Step
    operands: tuple[tuple[str, Operand], ...]
    lanes: int  # in its own launch

    @property
    def calls_driver(self) -> bool:
        """Whether it calls one of the driver's costlier functions."""
        return _CALL.search(self.step.expression) is not None


class HostValue:
    """What the kernel that a map is joined to has computed."""


HOST_VALUE = HostValue()
Operand = Access | Number | Value | HostValue
Stores = dict[Access, Value | HostValue]


def as_walk(axes: Iterable[tuple[int, int]]) -> Walk:
    listed = list(axes)
    merged = merge_axes(tuple(size for size, _ in listed), [tuple(step for _, step in listed)])
    return tuple((size, stride) for size, (stride,) in merged)


def dense_walk(count: int) -> Walk:
    return as_walk([(count, 1)])


def common_axes(walks: list[Walk]) -> Axes | None:
    """Axes along which each of the walks has one stride, if there are such."""
    cuts = {1}  # the elements in the axes from some one inwards
    for walk in walks:
        cuts.update(itertools.accumulate((size for size, _ in reversed(walk)), int.__mul__))
    pairs = list(itertools.pairwise(sorted(cuts)))
    if any(outer % inner for inner, outer in pairs):
        return None
    return [
        (outer // inner, tuple(_stride_at(walk, inner) for walk in walks))
        for inner, outer in reversed(pairs)
    ]


def _stride_at(walk: Walk, elements: int) -> int:
    """How far in memory a walk has come after `elements`, which are a multiple of inner axes."""
    for size, stride in reversed(walk):
        if elements < size:
            return elements * stride
        elements //= size
    raise ValueError("a walk is shorter than its map")


class Map:
    """One or more ops on each of `count` elements: all loads first, and all stores last.

    Args:
        device: Where it runs.
        count: Its elements.
        stores: What it writes where.
        checked: The values whose steps may report a fault, stored or not, in their order.
        faults: Where they do.
        host: A launch whose output is `HOST_VALUE`, in whose kernel all this is done.
        recorded: The launch that does just this.
    """

    def __init__(
        self,
        device: Device,
        count: int,
        stores: Stores,
        checked: tuple[Value, ...] = (),
        faults: Pointer | None = None,
        host: Launch | None = None,
        recorded: Launch | None = None,
    ) -> None:
        self.device = device
        self.count = count
        self.stores = stores
        self.checked = checked
        self.faults = faults
        self.host = host
        self.recorded = recorded
        self.values = list(_in_order([*checked, *stores.values()], set()))
        operands = (operand for value in self.values for _, operand in value.operands)
        self.loads = list(dict.fromkeys(x for x in operands if isinstance(x, Access)))
        self.footprint = Footprint(self.pointers())

    @classmethod
    def of(cls, launch: Launch) -> Map:
        """The map that a launch of one elementwise op does."""
        program = launch.kernel.declarations.program
        lanes = launch.kernel.declarations.lanes
        (step,) = program.steps
        named = launch.arguments()
        rank = sum(name.startswith("size") for name in named)

        def access(tensor: str, element: str) -> Access:
            axes = ((named[f"size{n}"], named[f"{tensor}_stride{n}"]) for n in range(rank))
            return Access(named[tensor].allocation, element, named[tensor].skip, as_walk(axes))

        def operand(kind: str, number: int) -> Operand:
            if kind == "input":
                return access(f"in{number}", program.inputs[number])
            return Number(program.numbers[number], named[f"number{number}"])

        operands = tuple((letter, operand(*source)) for letter, source in step.operands)
        value = Value(launch.kernel.name, step._replace(operands=()), operands, lanes)
        checked = (value,) if step.check else ()
        stores: Stores = {access("out0", step.result): value}
        device = launch.kernel.device
        return cls(device, named["count"], stores, checked, named.get("faults"), recorded=launch)

    @property
    def group(self) -> int | None:
        return self.host.local[0] if self.host else None

    @functools.cached_property
    def axes(self) -> Axes | None:
        return common_axes([access.walk for access in (*self.stores, *self.loads)])

    def pointers(self) -> Iterator[Pointer]:
        yield from (access.pointer(is_written=False) for access in self.loads)
        yield from (access.pointer(is_written=True) for access in self.stores)
        if self.faults:
            yield self.faults
        if self.host:
            yield from self.host.accesses()

    def with_stores(self, stores: Stores) -> Map:
        return Map(self.device, self.count, stores, self.checked, self.faults, self.host)

    def rewritten(self, load: Callable[[Access], Operand]) -> Map:
        """This map with `load` of each access in place of what it loads."""
        new: dict[Any, Any] = {access: load(access) for access in self.loads}
        for value in self.values:
            operands = tuple((letter, new.get(x, x)) for letter, x in value.operands)
            new[value] = replace(value, operands=operands)
        stores = {access: new.get(value, value) for access, value in self.stores.items()}
        checked = tuple(new[value] for value in self.checked)
        return Map(self.device, self.count, stores, checked, self.faults, self.host)

    def in_order_of(self, load: Access) -> Map:
        """The same work, with its axes in the order in which those of `load` lie in memory."""
        accesses = [*self.stores, *self.loads]
        if self.axes is None:
            return self
        at = accesses.index(load)
        axes = sorted(self.axes, key=lambda axis: -axis[1][at])
        new = {
            access: access._replace(walk=as_walk((size, strides[n]) for size, strides in axes))
            for n, access in enumerate(accesses)
        }
        moved = self.rewritten(new.__getitem__)
        return moved.with_stores({new[access]: value for access, value in moved.stores.items()})

    def launch(self, group: int) -> Launch:
        if self.recorded and self.recorded.local[0] == group:
            return self.recorded
        if self.host:
            return self._hosted(self.host, self.host.arguments(), is_epilogue=True)
        program, numbers = self._program(self.loads)
        tensors = [access.pointer(is_written=True) for access in self.stores]
        tensors += [access.pointer(is_written=False) for access in self.loads]
        offsets = [pointer.skip for pointer in tensors]
        values, groups, sizes = schedule(self.device, program, offsets, self.axes or [], group)
        run = draft(self.device, "generic/elementwise.cl", self._name(), group, **values)
        arguments = [*tensors, *numbers, *sizes]
        if len(program.steps) > 1:
            arguments.append(0)  # `zero`, which keeps the steps apart (include/steps.cl)
        if self.checked:
            arguments.append(self.faults)
        return Launch.of(run, (groups,), arguments)

    def as_prologue(self, host: Launch) -> Launch:
        """`host`, computing for itself the input that this map stores."""
        named = host.arguments() | {host.kernel.declarations.started.pointer: None}
        return self._hosted(host, named, is_epilogue=False)

    def _hosted(self, host: Launch, named: dict[str, Any], is_epilogue: bool) -> Launch:
        program, numbers = self._program([HOST_VALUE] * is_epilogue + [*self.loads])
        stores = list(self.stores) * is_epilogue
        arguments = [*named.values()]
        arguments += [access.pointer(is_written=True) for access in stores]
        arguments += [access.pointer(is_written=False) for access in self.loads]
        arguments += numbers
        hooks = host.kernel.declarations
        row = (hooks.finished if is_epilogue else hooks.started).row
        layouts = []
        for access in (*stores, *self.loads):
            walk = with_unit_axis(access.walk)
            layouts.append((len(walk), walk[-1][1] == 1, has_vectors(access, host, row)))
            for (_, outer_stride), (size, _) in itertools.pairwise(walk):
                arguments += size, outer_stride
        names = [host.kernel.name, self._name()]
        run = draft(
            self.device,
            "fusion/hosted.cl",
            "_".join(names if is_epilogue else reversed(names)),
            host.local[0],
            host=host.kernel,
            program=program,
            layouts=tuple(layouts),
            is_epilogue=is_epilogue,
            is_rehearsed=self.device.kind == "gpu",
        )
        launch = Launch.of(run, host.grid, [*arguments, 1])  # the last is hosted.cl's `one_`
        launch.indirect = host.indirect
        return launch

    def _name(self) -> str:
        return joint_name(value.name for value in self.values) or "copy"

    def _program(self, inputs: list[Any]) -> tuple[Program, list[float]]:
        """The program, and its numbers."""
        numbers: list[Number] = []
        values = list(self.values)
        if HOST_VALUE in self.stores.values():
            copy = Step("a", "float", "float", None, ())
            values.append(Value("copy", copy, (("a", HOST_VALUE),), lanes=1))

        def source(operand: Operand) -> Source:
            if isinstance(operand, Value):
                return Source("step", values.index(operand))
            if isinstance(operand, Number):
                numbers.append(operand)
                return Source("number", len(numbers) - 1)
            return Source("input", inputs.index(operand))

        steps = tuple(
            value.step._replace(operands=tuple((name, source(x)) for name, x in value.operands))
            for value in values
        )
        stored = self.stores.values()
        program = Program(
            inputs=tuple(x.element if isinstance(x, Access) else "float" for x in inputs),
            numbers=tuple(number.element for number in numbers),
            steps=steps,
            outputs=tuple(values.index(x) if x in values else len(values) - 1 for x in stored),
        )
        return program, [number.value for number in numbers]


def with_unit_axis(walk: Walk) -> Walk:
    """The walk with a last axis whose stride is 1 or 0, if only of one element."""
    return walk if walk and walk[-1][1] in (0, 1) else (*walk, (1, 0))


def has_vectors(access: Access, host: Launch, row: str) -> bool:
    """Whether each of the host's vectors, within its `row`, is one here too, or a single number."""
    lanes = host.kernel.declarations.lanes
    if lanes == 1:
        return True
    *outer, (size, stride) = with_unit_axis(access.walk)
    if size % host.arguments()[row]:
        return False
    if host.kernel.device.is_cpu or stride == 0:
        return True
    return all(number % lanes == 0 for number in (access.skip, *(step for _, step in outer)))


def _in_order(roots: Iterable[Operand], seen: set[Value]) -> Iterator[Value]:
    """The values that `roots` are made from, each after its operands."""
    for root in roots:
        if isinstance(root, Value) and root not in seen:
            seen.add(root)
            yield from _in_order((operand for _, operand in root.operands), seen)
            yield root
