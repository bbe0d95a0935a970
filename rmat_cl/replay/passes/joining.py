"""Joins elementwise launches to each other, and to the kernels whose outputs they read."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable

from ...launch.tuning.replay import ReplayTuning
from ...runtime.launches import Allocation, Launch
from .graph import Footprint, Opaque, Task, make_neighbours, memory_of
from .maps import HOST_VALUE, Access, Map, Stores, Walk, as_walk, with_unit_axis

# A CPU's driver may have other code for these on a vector than on one float. Those that IEEE 754
# defines exactly, and those of include/real.cl that call no others, are the same at any width.
_CALL = re.compile(r"\b(?!(?:fabs|sqrt|sigmoid|fast_exp|normal_\w+|LARGER|SMALLER)\()\w+\(")
Joiner = Callable[[Task, Map], Map | None]


def join(segments: list[list[Launch]], tuned: ReplayTuning) -> list[list[Task]]:
    """Each segment's launches as fewer tasks."""
    tasks: list[list[Task]] = [
        [Map.of(x) if x.kernel.declarations.program else Opaque(x) for x in segment]
        for segment in segments
    ]
    tasks = [_join_all(segment, tuned, _maps_joiner(tuned)) for segment in tasks]
    tasks = _without_dead_stores(tasks)
    tasks = [_join_all(segment, tuned, _recomputer(tasks, tuned)) for segment in tasks]
    tasks = _without_dead_stores(tasks)
    if tuned.epilogues:
        tasks = [_join_all(segment, tuned, _host_joiner(tuned)) for segment in tasks]
    return _without_dead_stores(tasks)


def _join_all(tasks: list[Task], tuned: ReplayTuning, joiner: Joiner) -> list[Task]:
    """Offer each map the earlier tasks with which it shares memory, the nearest first."""
    done: list[Task] = []
    for task in tasks:
        followers: list[Task] = []
        while isinstance(task, Map) and (found := _join_one(done, task, tuned, joiner)):
            task, after = found
            followers = after + followers
        done += task, *followers
    return done


def _join_one(
    done: list[Task], last: Map, tuned: ReplayTuning, joiner: Joiner
) -> tuple[Map, list[Task]] | None:
    """Take a task out of `done`, and those that must follow it. Gives the joined map, and those."""
    for at in reversed(range(max(len(done) - tuned.window, 0), len(done))):
        first = done[at]
        if first.footprint.used.isdisjoint(last.footprint.used):
            continue
        parts = make_neighbours(first.footprint, done[at + 1 :], last.footprint)
        if parts and (joined := joiner(first, last)):
            done[at:], after = parts
            return joined, after
    return None


def _maps_joiner(tuned: ReplayTuning) -> Joiner:
    def joiner(first: Task, last: Map) -> Map | None:
        if not isinstance(first, Map) or first.count != last.count:
            return None
        joined = _in_sequence(first, last)
        return joined if joined and _suits_one_kernel(joined, [first, last], tuned) else None

    return joiner


def _overlap(a: Access, b: Access) -> bool:
    if memory_of(a.allocation) != memory_of(b.allocation):
        return False
    first = a.bytes_spanned()
    second = b.bytes_spanned()
    return first.start < second.stop and second.start < first.stop


def _in_sequence(first: Map, last: Map) -> Map | None:
    """Both, element by element, unless one element's work would meet another's."""
    pairs = itertools.chain(
        itertools.product(first.stores, (*last.loads, *last.stores)),
        itertools.product(first.loads, last.stores),
    )
    if any(a != b and _overlap(a, b) for a, b in pairs):
        return None
    if first.checked and last.checked:  # which fault is reported first would be left to chance
        return None
    last = last.rewritten(lambda access: first.stores.get(access, access))
    return Map(
        first.device,
        first.count,
        first.stores | last.stores,
        first.checked + last.checked,
        first.faults or last.faults,
        first.host or last.host,
    )


def _suits_one_kernel(joined: Map, parts: list[Map], tuned: ReplayTuning) -> bool:
    tensors = len(joined.loads) + len(joined.stores)
    if len(joined.values) > tuned.max_steps or tensors > tuned.max_tensors or joined.axes is None:
        return False
    device = joined.device
    if device.kind == "gpu" and not device.is_cpu:
        return True
    if not device.is_cpu:  # the GPU's schedule, on a driver that has vector code of its own
        return not any(_CALL.search(value.step.expression) for value in joined.values)
    # A CPU must keep its vectors, and keep them full.
    if len({value.lanes for value in joined.values}) > 1:
        return False
    width = joined.axes[-1][0] if joined.axes else 1
    own = [part.axes[-1][0] for part in parts if part.axes and part.count == joined.count]
    return joined.count <= tuned.few_elements or width >= min(tuned.min_width, max(own, default=0))


def _recomputer(tasks: list[list[Task]], tuned: ReplayTuning) -> Joiner:
    """For a map whose only reader walks its output in another way, as a broadcast does."""
    users: defaultdict[Allocation, int] = defaultdict(int)
    for task in itertools.chain(*tasks):
        for allocation in _allocations(task):
            users[allocation] += 1

    def joiner(first: Task, last: Map) -> Map | None:
        if not isinstance(first, Map) or len(first.stores) != 1 or first.checked:
            return None
        ((stored, _),) = first.stores.items()
        loads = [access for access in last.loads if access.allocation is stored.allocation]
        is_private = stored.allocation.is_temporary and users[stored.allocation] == 2
        if not is_private or len(loads) != 1 or stored.skip or stored.walk != _dense(first.count):
            return None
        (load,) = loads
        reach = load.bytes_spanned()
        if load.element != stored.element or reach.stop > stored.bytes_spanned().stop:
            return None
        is_repeated = last.count > max(first.count, tuned.few_elements)
        if is_repeated and any(_CALL.search(value.step.expression) for value in first.values):
            return None
        read = Footprint(access.pointer(is_written=False) for access in first.loads)
        touched = read.used | {memory_of(stored.allocation)}
        if any(len(x.walk) > 1 for x in first.loads) or touched & last.footprint.written:
            return None

        def through_load(access: Access) -> Access:
            step = access.walk[0][1] if access.walk else 0
            walk = as_walk((size, stride * step) for size, stride in load.walk)
            return access._replace(skip=access.skip + load.skip * step, walk=walk)

        value = first.rewritten(through_load).stores[stored]
        joined = last.rewritten(lambda access: value if access == load else access)
        return joined if _suits_one_kernel(joined, [last], tuned) else None

    return joiner


def _dense(count: int) -> Walk:
    return as_walk([(count, 1)])


def _host_joiner(tuned: ReplayTuning) -> Joiner:
    def joiner(first: Task, last: Map) -> Map | None:
        if last.host or last.checked or last.count < tuned.min_epilogue_elements:
            return None
        if isinstance(first, Opaque):
            first = _as_host(first.recorded) or first
        if not isinstance(first, Map) or not first.host or first.count != last.count:
            return None
        if first.stores.keys().isdisjoint(last.loads):
            return None
        joined = _in_sequence(first, last)
        return joined if joined and _suits_host(joined, first.host, tuned) else None

    return joiner


def _as_host(launch: Launch) -> Map | None:
    """A launch as the map that stores its output."""
    finished = launch.kernel.declarations.finished
    out = finished and launch.arguments()[finished.pointer]
    if not out or not out.elements:
        return None
    stores: Stores = {Access(out.allocation, "float", out.skip, _dense(out.elements)): HOST_VALUE}
    return Map(launch.kernel.device, out.elements, stores, host=launch)


def _suits_host(joined: Map, host: Launch, tuned: ReplayTuning) -> bool:
    """Whether fusion/finished.cl can do it."""
    accesses = [*joined.stores, *joined.loads]
    if len(joined.values) > tuned.max_epilogue_steps or len(accesses) > tuned.max_epilogue_tensors:
        return False
    types = {kind for x in joined.values for kind in (x.step.compute, x.step.result)}
    if types | {access.element for access in accesses} != {"float"}:
        return False
    pointer, row = host.kernel.declarations.finished
    lanes = host.kernel.declarations.lanes
    if joined.device.kind == "cpu" and any(
        _CALL.search(x.step.expression) and not (joined.device.is_cpu and x.lanes == lanes)
        for x in joined.values
    ):
        return False
    # The host's work-groups are still reading while others store.
    named = host.arguments()
    out = named.pop(pointer)
    others = Footprint([*(x for x in host.accesses() if x is not out)])
    loaded = Footprint(access.pointer(is_written=False) for access in joined.loads)
    stored = Footprint(access.pointer(is_written=True) for access in joined.stores)
    if stored.conflicts_with(others) or loaded.used & joined.footprint.written:
        return False
    if len(stored.written) < len(joined.stores):
        return False
    width = named[row] if row else 1
    return lanes == 1 or all(_has_vectors(joined, x, lanes, width) for x in accesses)


def _has_vectors(joined: Map, access: Access, lanes: int, width: int) -> bool:
    """Whether a vector within a row of `width` is one in this tensor too, or a single number."""
    *outer, (size, stride) = with_unit_axis(access.walk)
    if size % width:
        return False
    if joined.device.is_cpu or stride == 0:
        return True
    return all(number % lanes == 0 for number in (access.skip, *(step for _, step in outer)))


def _allocations(task: Task) -> set[Allocation]:
    pointers = task.pointers() if isinstance(task, Map) else task.launch(0).accesses()
    return {pointer.allocation for pointer in pointers}


def _without_dead_stores(segments: list[list[Task]]) -> list[list[Task]]:
    """Leave in registers the temporaries that no later task uses."""
    needed: set[Allocation] = set()
    result: list[list[Task]] = []
    for segment in reversed(segments):
        kept: list[Task] = []
        for task in reversed(segment):
            if isinstance(task, Map):
                stores = {
                    access: value
                    for access, value in task.stores.items()
                    if access.allocation in needed or not access.allocation.is_temporary
                }
                if stores and len(stores) < len(task.stores):
                    task = task.with_stores(stores)
                elif not (stores or task.checked or task.host):
                    continue
            needed |= _allocations(task)
            kept.append(task)
        result.append(kept[::-1])
    return result[::-1]
