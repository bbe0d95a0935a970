"""Launching one C expression over broadcast, strided operands."""

import functools
import math
import re
from typing import Any, NamedTuple

import numpy as np

from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import C_NAMES, DType, Shape, Tensor, allocate, boolean, float32, int64

Operand = Tensor | float
GPU_GROUP = 256
CPU_RUN = 8192  # elements per work-item


class _Plan(NamedTuple):
    rank: int
    dense: bool  # every operand's innermost axis can be read four elements at a time
    groups: int
    sizes: Shape  # the kernel's size and stride arguments


@functools.lru_cache(maxsize=4096)
def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"shapes {' and '.join(map(str, shapes))} do not broadcast together"
        ) from None


def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    own = tuple(0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True))
    return (0,) * (len(target) - len(shape)) + own


def merge_axes(shape: Shape, all_strides: list[Shape]) -> list[tuple[int, Shape]]:
    """Join the neighbouring axes that every operand walks as one. Gives each axis's size and the operands' strides."""
    axes: list[tuple[int, Shape]] = []
    for size, strides in zip(shape, zip(*all_strides, strict=True), strict=True):
        if size == 1:
            continue
        if axes and all(
            outer == size * inner for outer, inner in zip(axes[-1][1], strides, strict=True)
        ):
            size *= axes.pop()[0]
        axes.append((size, strides))
    return axes


def _plan(cpu: bool, aligned: bool, *layouts: tuple[Shape, Shape]) -> _Plan:
    """The first layout is the output's."""
    shape = layouts[0][0]
    axes = merge_axes(shape, [broadcast_strides(*layout, shape) for layout in layouts]) or [
        (1, (1,) * len(layouts))
    ]
    count, (inner, inner_strides) = math.prod(shape), axes[-1]
    outer_strides = [stride for _, strides in axes[:-1] for stride in strides]
    dense = (
        not cpu
        and aligned
        and set(inner_strides) == {1}
        and all(n % 4 == 0 for n in (inner, *outer_strides))
    )
    rank = (
        max(len(axes), 3) if cpu else len(axes)
    )  # one compiled kernel serves most layouts on a CPU
    axes = [(1, (0,) * len(layouts))] * (rank - len(axes)) + axes
    per_group = CPU_RUN if cpu else GPU_GROUP * (4 if dense else 1)
    return _Plan(
        rank,
        dense,
        -(-count // per_group),
        (count, *(n for size, strides in axes for n in (size, *strides))),
    )


@functools.cache
def names_in(expression: str) -> frozenset[str]:
    return frozenset(re.findall(r"\b[a-z]\b", expression))


@functools.cache
def _kernel(
    device: Device,
    name: str,
    expression: str,
    types: tuple[DType, DType],
    operands: tuple[tuple[str, DType | None], ...],
    rank: int,
    dense: bool,
) -> Kernel:
    compute, result = types
    only_floats = all(
        dtype is float32
        for dtype in (*types, *(dtype for _, dtype in operands if dtype is not None))
    )
    return kernel(
        "generic/elementwise.cl",
        name,
        device=device,
        group=1 if device.is_cpu else GPU_GROUP,
        expression=expression,
        compute="int" if compute is boolean else C_NAMES[compute],
        result=C_NAMES[result],
        tensors=tuple((letter, C_NAMES[dtype]) for letter, dtype in operands if dtype is not None),
        numbers=tuple(letter for letter, dtype in operands if dtype is None),
        rank=rank,
        lanes=1 if not only_floats else 16 if device.is_cpu else 4 if dense else 1,
        run=CPU_RUN,
    )


@functools.lru_cache(maxsize=4096)
def _prepared(
    device: Device,
    name: str,
    expression: str,
    compute: DType,
    letters: tuple[str, ...],
    *layouts: Any,
) -> tuple[Kernel | None, _Plan, list[int], list[int]]:
    """The kernel and its plan, then which of (out, *operands) are the tensors and the numbers that it takes."""
    used = [at for at, letter in enumerate(letters, 1) if letter in names_in(expression)]
    tensors, numbers = (
        [0, *(at for at in used if layouts[at])],
        [at for at in used if not layouts[at]],
    )
    aligned = compute is float32 and all(
        layouts[at][2] is float32 and not layouts[at][3] for at in tensors
    )
    plan = _plan(device.is_cpu, aligned, *(layouts[at][:2] for at in tensors))
    kinds = tuple((letters[at - 1], layouts[at] and layouts[at][2]) for at in used)
    types = compute, layouts[0][2]
    launch = (
        _kernel(device, name, expression, types, kinds, plan.rank, plan.dense)
        if plan.groups
        else None
    )
    return launch, plan, tensors, numbers


def map_into(
    out: Tensor, name: str, expression: str, compute: DType, **operands: Operand
) -> Tensor:
    """out = expression, in the arithmetic of `compute`. Operands are single letters, and broadcast to `out`."""
    given = out, *operands.values()
    layouts = [
        (x.shape, x.strides, x.dtype, x.offset % 4) if isinstance(x, Tensor) else None
        for x in given
    ]
    launch, plan, tensors, numbers = _prepared(
        out.storage.device, name, expression, compute, tuple(operands), *layouts
    )
    if launch:
        scalars = [_as_number(given[at], compute) for at in numbers] if numbers else ()
        launch(plan.groups, *map(given.__getitem__, tensors), *scalars, *plan.sizes)
    return out


def map_new(
    name: str,
    expression: str,
    compute: DType = float32,
    result: DType | None = None,
    **operands: Any,
) -> Tensor:
    """A new tensor of the operands' broadcast shape, from `expression`. Outside autograd."""
    tensors = [x for x in operands.values() if isinstance(x, Tensor)]
    shape = broadcast_shapes(*[x.shape for x in tensors])
    out = allocate(shape, tensors[0].storage.device, compute if result is None else result)
    return map_into(out, name, expression, compute, **operands)


def _as_number(number: Any, compute: DType) -> float:
    if compute is float32:
        return float(number) if abs(number) < 3.4028235e38 else float(number) * math.inf
    limit = 2**63 if compute is int64 else 2**31
    if not -limit <= number < limit:
        raise OverflowError(f"{number} does not fit a tensor of {compute}")
    return int(number)
