"""Launches that a replay can do without."""

from collections import Counter

from ...runtime.launches import Allocation, Launch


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


def constant_launches(segments: list[list[Launch]], max_bytes: int) -> list[Launch]:
    """The elementwise launches that give the same at every replay, such as a backward pass's seed.

    Args:
        segments: The launches.
        max_bytes: The largest result that is worth memory of its own.
    """
    launches = [launch for segment in segments for launch in segment]
    writers = Counter(p.allocation for x in launches for p in x.accesses() if p.is_written)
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
