"""Fewer launches for a recording on a GPU, where each costs more than a small kernel's work."""

import functools
import math
import re
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from ..runtime.kernel import Kernel, kernel
from ..runtime.memory import Block
from ..runtime.program import C_TYPES, Parameter
from ..runtime.recording import Launch, Recording

MOST_SIDE_BY_SIDE = 3
SLOTS = 64  # buffers that a persistent kernel takes
MOST_ENTRIES = 3072  # of its table, which it keeps in local memory
SPARE_LOCAL_BYTES = (
    10 << 10
)  # a merged kernel keeps the arrays that the compiler drops from a lone one
MOST_TASKS_PER_GROUP = 4  # larger grids want more work-groups per compute unit than stay resident
SMALLEST_FETCH, LARGEST_FETCH = 256 << 10, 16 << 20
_LOCAL_ARRAYS = re.compile(r"^\s*local (\w+ \w+\[[^;]*;)", re.MULTILINE)


class _Kind(NamedTuple):
    """A kernel taken apart, with every name that could clash with another's."""

    before: str
    parameters: tuple[Parameter, ...]
    body: str
    local_declarations: tuple[str, ...]
    local_names: tuple[str, ...]
    functions: tuple[str, ...]
    macros: tuple[str, ...]


@functools.cache
def _kind(compiled: Kernel) -> _Kind:
    source = compiled.source
    declarations = tuple(_LOCAL_ARRAYS.findall(source.after))
    return _Kind(
        source.before,
        source.parameters,
        _LOCAL_ARRAYS.sub("", source.after),
        declarations,
        tuple(name for declaration in declarations for name in re.findall(r"(\w+)\[", declaration)),
        tuple(re.findall(r"^INLINE [^(]*?(\w+)\(", source.before, re.MULTILINE)),
        tuple(re.findall(r"^\s*#define (\w+)", source.before + source.after, re.MULTILINE)),
    )


def _grid(launch: Launch) -> tuple[int, ...]:
    return (launch.size[0] // launch.local[0], *launch.size[1:], 1, 1)[:3]


class _Table:
    """Pairs of a buffer's number (0 for none) and a value to add to its address."""

    def __init__(self) -> None:
        self.entries: list[tuple[int, int]] = []
        self.buffers: dict[cl.Buffer, int] = {}

    def add_numbers(self, *numbers: int) -> None:
        self.entries += [(0, number) for number in numbers]

    def add_address(self, buffer: cl.Buffer | None, byte: int) -> None:
        number = 0 if buffer is None else self.buffers.setdefault(buffer, len(self.buffers) + 1)
        self.entries.append((number, byte))

    def add_fetches(self, blocks: set[Block]) -> None:
        """The two largest blocks that are worth fetching ahead."""
        worthwhile = [block for block in blocks if SMALLEST_FETCH <= block[2] <= LARGEST_FETCH]
        nothing = None, 0, 0
        for buffer, start, size in [
            *sorted(worthwhile, key=lambda block: -block[2]),
            nothing,
            nothing,
        ][:2]:
            self.add_address(buffer, start)
            self.add_numbers(size)

    def add_arguments(self, launch: Launch) -> None:
        values = iter(launch.values)
        for parameter in launch.kernel.source.parameters:
            value = next(values)
            if parameter.is_pointer:
                self.add_address(value, next(values) * C_TYPES[parameter.c_type].itemsize)
            else:
                self.add_numbers(
                    int(np.float32(value).view(np.int32) if parameter.c_type == "float" else value)
                )


def _is_small_product(launch: Launch) -> bool:
    small = math.prod(_grid(launch)) <= MOST_TASKS_PER_GROUP * launch.kernel.device.units
    return small and launch.kernel.name == "matmul"


def _as_one(launches: list[Launch]) -> Launch:
    if len(launches) == 1:
        return launches[0]
    first, kinds = launches[0].kernel, tuple(_kind(launch.kernel) for launch in launches)
    joined = kernel(
        "fusion/side_by_side.cl", "matmuls", device=first.device, group=first.group, kinds=kinds
    )
    groups = sum(math.prod(_grid(launch)) for launch in launches)
    values = [value for launch in launches for value in (*_grid(launch), *launch.values)]
    return Launch(joined, (groups * first.group,), (first.group,), values)


def pair_products(recording: Recording) -> None:
    """Run neighbouring small products that are independent, such as a layer's two gradients, in one launch.

    Only products, and only a few at a time, since each new combination must be compiled.
    """
    for segment in recording.segments:
        waves: list[list[Launch]] = []
        for launch in segment.launches:
            wave = waves[-1] if waves else []
            fits = 0 < len(wave) < MOST_SIDE_BY_SIDE and all(
                map(_is_small_product, (*wave, launch))
            )
            if fits and not any(
                launch.used & other.written or launch.written & other.used for other in wave
            ):
                wave.append(launch)
            else:
                waves.append([launch])
        segment.launches = list(map(_as_one, waves))


def make_persistent(recording: Recording) -> None:
    """Replace all launches by one whose work-groups stay resident, if they are small and alike enough."""
    segment, device = recording.segments[0], recording.device
    launches = segment.launches
    if (
        device is None
        or device.is_cpu
        or len(recording.segments) > 1
        or len({x.local[0] for x in launches}) != 1
    ):
        return
    if (
        device.has_ptx
        and max(math.prod(_grid(launch)) for launch in launches)
        > MOST_TASKS_PER_GROUP * device.units
    ):
        return
    kinds = list(dict.fromkeys(launch.kernel for launch in launches))
    table, outside = _Table(), {storage.block for storage in recording.used}
    for launch, later in zip(launches, launches[2:] + launches[:2], strict=True):
        table.add_numbers(
            kinds.index(launch.kernel) | len(launch.kernel.source.parameters) << 16, *_grid(launch)
        )
        table.add_fetches((later.used - later.written) & outside)
        table.add_arguments(launch)
    local_bytes = max(kind.local_bytes for kind in kinds) + 8 * MOST_ENTRIES + SPARE_LOCAL_BYTES
    if len(table.buffers) > SLOTS or len(table.entries) > MOST_ENTRIES:
        return
    if device.has_ptx and local_bytes > device.local_bytes:
        return
    layout: dict[str, Any] = {
        "kinds": tuple(map(_kind, kinds)),
        "slots": SLOTS,
        "most_entries": MOST_ENTRIES,
    }
    merged = kernel(
        "fusion/persistent.cl", "persistent", device=device, group=kinds[0].group, **layout
    )
    entries, counters = (
        device.buffer_of(np.array(table.entries, np.int64)),
        device.buffer_of(np.zeros(2, np.uint32)),
    )
    values: list[Any] = [entries, 0, counters, 0, len(table.entries), len(launches)]
    for buffer in [*table.buffers, *[None] * (SLOTS - len(table.buffers)), device.faults]:
        values += buffer, 0
    groups = device.units if device.has_ptx else 1
    segment.launches = [Launch(merged, (groups * merged.group,), (merged.group,), values)]
    segment.reports_faults = True
