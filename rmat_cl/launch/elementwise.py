"""Launching one C expression over broadcast, strided operands."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import C_NAMES, DType, Shape, Tensor, allocate, boolean, float32, int64
from .formulas import Check
from .grid import CPU_LANES, GPU_LANES, ceil_div
from .plans import planned
from .strides import Axes, merge_axes
from .transpose import along_rows
from .tuning import tuning
from .tuning.elementwise import ElementwiseTuning

Operand = Tensor | float
Layout = tuple[Shape, Shape, DType, int]  # shape, strides, dtype and the offset within a vector
MIN_CPU_RANK = 3  # fewer axes are padded to this, so that one compiled kernel serves most layouts


class Source(NamedTuple):
    """Where a step's operand comes from."""

    kind: Literal["input", "number", "step"]
    number: int


class Step(NamedTuple):
    """One expression of a program. Its types are those of C."""

    expression: str
    compute: str
    result: str
    check: Check | None
    operands: tuple[tuple[str, Source], ...]  # by letter


class Program(NamedTuple):
    """What generic/elementwise.cl does for each element: one op, or several in a replay."""

    inputs: tuple[str, ...]  # the type of each tensor
    numbers: tuple[str, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]  # the steps that are stored

    @property
    def is_float(self) -> bool:
        """Whether it could work on vectors."""
        types = (kind for step in self.steps for kind in (step.compute, step.result))
        return {*self.inputs, *types} == {"float"}


class Schedule(NamedTuple):
    """How to launch a program."""

    values: dict[str, Any]  # of the template
    groups: int
    sizes: Shape  # the kernel's last arguments but `faults`


class _Plan(NamedTuple):
    """A launch, but for its operands. Positions count in (out, *operands)."""

    kernel: Kernel
    groups: int
    tensor_positions: list[int]
    number_positions: list[int]
    sizes: Shape  # the kernel's size and stride arguments


@functools.lru_cache(maxsize=4096)
def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"shapes {listed} do not broadcast together") from None


def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    """The strides that read a tensor as if it had the shape `target`."""
    own = tuple(0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True))
    return (0,) * (len(target) - len(shape)) + own


@functools.cache
def names_in(expression: str) -> frozenset[str]:
    """The operands that an expression reads."""
    return frozenset(re.findall(r"\b[a-z]\b", expression))


def _lanes(device: Device, program: Program, offsets: list[int], axes: Axes) -> int:
    """Elements per vector. A GPU's wide loads need dense, aligned rows."""
    if not program.is_float:
        return 1
    if device.is_cpu:
        return CPU_LANES
    width, inner_strides = axes[-1]
    starts = offsets + [stride for _, strides in axes[:-1] for stride in strides]
    aligned = all(count % GPU_LANES == 0 for count in (width, *starts))
    return GPU_LANES if aligned and set(inner_strides) == {1} else 1


def _with_long_rows(device: Device, axes: Axes, lanes: int) -> Axes:
    """A CPU's order of the axes, in which strided vectors replace nearly empty ones."""
    tuned = tuning(device).elementwise
    short = tuning(device).rows.max_short_row
    width, strides = axes[-1]
    if width > short and (2 * width >= lanes or set(strides) <= {0, 1}):
        return axes
    costs = {}
    for at, (size, strides) in enumerate(axes):
        passes = math.prod(later for later, _ in axes[at + 1 :])
        spares_memory = size <= tuned.max_cached_row or passes <= tuned.max_passes
        if size > max(width, short) and spares_memory:
            costs[at] = -min(size, CPU_LANES // 2), max(map(abs, strides))
    last = min(costs, key=costs.__getitem__, default=len(axes) - 1)
    return [*axes[:last], *axes[last + 1 :], axes[last]]


def schedule(
    device: Device, program: Program, offsets: list[int], axes: Axes, group: int
) -> Schedule:
    """Plan a launch of generic/elementwise.cl.

    Args:
        device: Where it runs.
        program: What it computes.
        offsets: Those of the outputs, then of the inputs.
        axes: With the strides in the same order.
        group: Work-items in a work-group.
    """
    tuned = tuning(device).elementwise
    run = tuned.run
    axes = axes or [(1, (1,) * len(offsets))]
    count = math.prod(size for size, _ in axes)
    lanes = _lanes(device, program, offsets, axes)
    if device.is_cpu:
        axes = _with_long_rows(device, axes, lanes)
        axes = [(1, (0,) * len(offsets))] * (MIN_CPU_RANK - len(axes)) + axes
    values = {"program": program, "rank": len(axes), "lanes": lanes, "run": run}
    inner_strides = axes[-1][1]
    if device.is_cpu and count >= tuned.many and set(inner_strides) <= {-1, 0, 1}:
        values["inner_strides"] = inner_strides
    groups = ceil_div(count, run if device.is_cpu else group * lanes)
    if not device.is_cpu and lanes == len(axes) == 1 and count >= tuned.many:
        values["repeats"] = GPU_LANES
        groups = ceil_div(count, group * GPU_LANES)
    sizes = [number for size, strides in axes for number in (size, *strides)]
    return Schedule(values, groups, (count, *sizes))


@functools.lru_cache(maxsize=4096)
def _plan(
    device: Device,
    tuned: ElementwiseTuning,
    name: str,
    expression: str,
    compute: DType,
    check: Check | None,
    letters: tuple[str, ...],
    *layouts: Any,
) -> _Plan | None:
    """`layouts` has the output's first, and None for a number. Empty outputs need no launch."""
    shape, _, result, _ = layouts[0]
    if 0 in shape:
        return None
    read = {at: letter for at, letter in enumerate(letters, 1) if letter in names_in(expression)}
    tensors = [at for at in read if layouts[at]]
    numbers = [at for at in read if not layouts[at]]
    walked: list[Layout] = [layouts[at] for at in (0, *tensors)]
    axes = merge_axes(shape, [broadcast_strides(*layout[:2], shape) for layout in walked])
    c_compute = "int" if compute is boolean else C_NAMES[compute]
    operands = [(read[at], Source("input", n)) for n, at in enumerate(tensors)]
    operands += [(read[at], Source("number", n)) for n, at in enumerate(numbers)]
    program = Program(
        inputs=tuple(C_NAMES[layouts[at][2]] for at in tensors),
        numbers=(c_compute,) * len(numbers),
        steps=(Step(expression, c_compute, C_NAMES[result], check, tuple(operands)),),
        outputs=(0,),
    )
    offsets = [offset for *_, offset in walked]
    values, groups, sizes = schedule(device, program, offsets, axes, tuned.group)
    run = kernel("generic/elementwise.cl", name, device=device, group=tuned.group, **values)
    return _Plan(run, groups, [0, *tensors], numbers, sizes)


def quick_to_read(x: Tensor) -> Tensor:
    """`x`, or a dense copy: a CPU reads a large transposed operand far faster in two passes."""
    device = x.storage.device
    return along_rows(x) if device.is_cpu and x.numel() >= tuning(device).elementwise.many else x


@planned
def map_into(
    out: Tensor,
    name: str,
    expression: str,
    compute: DType,
    check: Check | None = None,
    /,
    **operands: Operand,
) -> Tensor:
    """out = expression.

    Args:
        out: The tensor to write, of any layout.
        name: The kernel's name, as a profile shows it.
        expression: OpenCL C, in the operands' names.
        compute: The type in which it is evaluated.
        check: Which operands to report as a fault.
        operands: Tensors that broadcast to `out`, and numbers, named by single letters.
    """
    device = out.storage.device
    tuned = tuning(device).elementwise
    given = [out, *operands.values()]
    if device.is_cpu and out.strides[-1:] == (1,):
        read = names_in(expression)
        for at, (letter, x) in enumerate(operands.items(), 1):
            if letter in read and isinstance(x, Tensor):
                given[at] = quick_to_read(x)
    layouts = [
        (x.shape, x.strides, x.dtype, x.offset % GPU_LANES) if isinstance(x, Tensor) else None
        for x in given
    ]
    plan = _plan(device, tuned, name, expression, compute, check, tuple(operands), *layouts)
    if plan:
        run, groups, tensors, numbers, sizes = plan
        scalars = [_as_number(given[at], compute) for at in numbers] if numbers else ()
        run(groups, *map(given.__getitem__, tensors), *scalars, *sizes)
    return out


@planned
def map_new(
    name: str,
    expression: str,
    compute: DType = float32,
    result: DType | None = None,
    check: Check | None = None,
    **operands: Any,
) -> Tensor:
    """Like `map_into`, into a new tensor of the operands' broadcast shape and the type `result`."""
    tensors = [x for x in operands.values() if isinstance(x, Tensor)]
    shape = broadcast_shapes(*[x.shape for x in tensors])
    out = allocate(shape, tensors[0].storage.device, compute if result is None else result)
    return map_into(out, name, expression, compute, check, **operands)


def add_all(terms: Sequence[Tensor]) -> Tensor:
    """The sum of float tensors, four to a launch."""
    if len(terms) == 1:
        return terms[0]
    return add_all([_add(*terms[:4]), *terms[4:]])


@planned
def _add(*terms: Tensor) -> Tensor:
    named: dict[str, Any] = dict(zip("abcd", terms, strict=False))
    return map_new("add", " + ".join(named), **named)


def _as_number(number: Any, compute: DType) -> float:
    if compute is float32:
        return float(number) if abs(number) < 3.4028235e38 else float(number) * math.inf
    limit = 2**63 if compute is int64 else 2**31
    if not -limit <= number < limit:
        raise OverflowError(f"{number} does not fit a tensor of {compute}")
    return int(number)
