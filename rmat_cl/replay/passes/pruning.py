"""Launches that a replay can do without."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from ...runtime.launches import Allocation, Launch, Pointer
from .graph import memory_of


def without_dead(segments: list[list[Launch]]) -> list[list[Launch]]:
    """Drop the launches that write only temporaries which no later launch uses."""
    needed: set[Allocation] = set()
    dead = set()
    for launch in reversed([launch for segment in segments for launch in segment]):
        written = [pointer.allocation for pointer in launch.accesses() if pointer.is_written]
        if written and all(x.is_temporary and x not in needed for x in written):
            dead.add(launch)
        else:
            needed.update(pointer.allocation for pointer in launch.accesses())
    return [[launch for launch in segment if launch not in dead] for segment in segments]


def without_repeats(segments: list[list[Launch]], window: int) -> list[list[Launch]]:
    """Drop the launches that compute what an earlier one has, whose results are then read instead.

    Args:
        segments: The launches.
        window: How many launches back to look, and so to keep a result for longer.
    """
    writers = _writers(segments)
    same: dict[Allocation, Allocation] = {}
    result = []
    for segment in segments:
        kept: list[Launch] = []
        latest: dict[Hashable, tuple[int, list[Allocation]]] = {}
        writes: Counter[Hashable] = Counter()
        for recorded in segment:
            launch = _reading(recorded, same)
            outputs = [p.allocation for p in launch.accesses() if p.is_written]
            is_pure = all(x.is_temporary and writers[x] == 1 for x in outputs)
            if outputs and is_pure and not launch.indirect:
                work = _work_of(launch, writes)
                position, earlier = latest.get(work, (0, []))
                is_near = earlier and len(kept) - position <= window
                if is_near and all(map(_may_stand_in, earlier, outputs)):
                    same.update(zip(outputs, earlier, strict=True))
                    continue
                latest[work] = len(kept), outputs
            writes.update(map(memory_of, outputs))
            kept.append(launch)
        result.append(kept)
    return result


def _may_stand_in(earlier: Allocation, later: Allocation) -> bool:
    return not (earlier.is_fixed or later.is_fixed) and earlier.block[2] >= later.block[2]


def _work_of(launch: Launch, writes: Counter[Hashable]) -> Hashable:
    """Equal for launches that give the same, wherever they put it."""

    def described(argument: Any) -> Hashable:
        if not isinstance(argument, Pointer):
            return repr(argument)  # tells -0.0 from 0.0
        if argument.is_written:
            return argument[1:]
        return argument, writes[memory_of(argument.allocation)]

    return launch.kernel, launch.size, *map(described, launch.arguments().values())


def _reading(launch: Launch, same: dict[Allocation, Allocation]) -> Launch:
    if not any(pointer.allocation in same for pointer in launch.accesses()):
        return launch
    pointers = {
        index: pointer._replace(allocation=same.get(pointer.allocation, pointer.allocation))
        for index, pointer in (launch.pointers or {}).items()
    }
    return replace(launch, values=list(launch.values), pointers=pointers)


def _writers(segments: list[list[Launch]]) -> Counter[Allocation]:
    pointers = (p for segment in segments for launch in segment for p in launch.accesses())
    return Counter(pointer.allocation for pointer in pointers if pointer.is_written)


def constant_launches(segments: list[list[Launch]], max_bytes: int) -> list[Launch]:
    """The elementwise launches that give the same at every replay, such as a backward pass's seed.

    Args:
        segments: The launches.
        max_bytes: The largest result that is worth memory of its own.
    """
    launches = [launch for segment in segments for launch in segment]
    writers = _writers(segments)
    constants: set[Allocation] = set()
    found = []
    for launch in launches:
        if launch.kernel.declarations.program is None:
            continue
        read = {p.allocation for p in launch.accesses() if not p.is_written}
        written = {p.allocation for p in launch.accesses() if p.is_written}
        if read <= constants and all(
            x.is_temporary and not x.is_fixed and writers[x] == 1 and x.block[2] <= max_bytes
            for x in written
        ):
            constants |= written
            found.append(launch)
    return found
