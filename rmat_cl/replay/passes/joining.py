"""Joins elementwise launches to each other, and to the kernels before and after them."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable

from ...launch.tuning.replay import ReplayTuning
from ...runtime.launches import Allocation, Launch
from ..slots import meet
from . import hosts
from .graph import Footprint, Opaque, Task, make_neighbours, memory_of
from .maps import Access, Map, as_walk, dense_walk

Joiner = Callable[[Task, Map], Map | None]


def join(segments: list[list[Launch]], tuned: ReplayTuning) -> list[list[Task]]:
    """Each segment's launches as fewer tasks."""
    shares = _shares([launch for segment in segments for launch in segment], tuned)

    def as_task(launch: Launch) -> Task:
        is_map = launch.kernel.declarations.program and shares[launch] >= tuned.min_share
        return Map.of(launch) if is_map else Opaque(launch)

    tasks = [list(map(as_task, segment)) for segment in segments]
    tasks = [_join_all(segment, tuned, _maps_joiner(tuned)) for segment in tasks]
    tasks = _without_dead_stores(tasks)
    tasks = [_join_all(segment, tuned, _recomputer(tasks, tuned)) for segment in tasks]
    tasks = _without_dead_stores(tasks)
    if tuned.hosts:
        # A reduction takes the ops before it or those after it, and gains more from the first.
        large = {launch for launch, share in shares.items() if share >= tuned.min_host_share}
        others = {launch for launch in large if not launch.kernel.declarations.started}
        tasks = [_join_all(segment, tuned, _host_joiner(others, tuned)) for segment in tasks]
        tasks = _without_dead_stores(tasks)
        users = _users(tasks)
        tasks = [hosts.with_prologues(segment, large, users, tuned) for segment in tasks]
        tasks = [_join_all(segment, tuned, _host_joiner(large, tuned)) for segment in tasks]
    return _without_dead_stores(tasks)


def _shares(launches: list[Launch], tuned: ReplayTuning) -> dict[Launch, float]:
    """Roughly what share of the recording each launch is, together with those just like it."""

    def kind(launch: Launch) -> Hashable:
        return launch.kernel, launch.size

    costs: Counter[Hashable] = Counter()
    for launch in launches:
        costs[kind(launch)] += tuned.launch_elements + sum(x.elements for x in launch.accesses())
    total = costs.total()
    return {launch: costs[kind(launch)] / total for launch in launches}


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
        joined = _in_sequence(first, _aligned(first, last, tuned))
        return joined if joined and _suits_one_kernel(joined, [first, last], tuned) else None

    return joiner


def _aligned(first: Map, last: Map, tuned: ReplayTuning) -> Map:
    """`last`, turned to read in the order in which `first` writes, as after a transpose."""
    if last.count <= tuned.max_scattered and first.stores.keys().isdisjoint(last.loads):
        written = {access.allocation for access in first.stores}
        for load in last.loads:
            if load.allocation in written:
                return last.in_order_of(load)
    return last


def _overlap(a: Access, b: Access) -> bool:
    is_same_memory = memory_of(a.allocation) == memory_of(b.allocation)
    return is_same_memory and meet(a.bytes_spanned(), b.bytes_spanned())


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
        return not any(value.calls_driver for value in joined.values)
    # A CPU must keep its vectors, and keep them full.
    if len({value.lanes for value in joined.values}) > 1:
        return False
    width = joined.axes[-1][0] if joined.axes else 1
    own = [part.axes[-1][0] for part in parts if part.axes and part.count == joined.count]
    return joined.count <= tuned.few_elements or width >= min(tuned.min_width, max(own, default=0))


def _recomputer(tasks: list[list[Task]], tuned: ReplayTuning) -> Joiner:
    """For a map whose only reader walks its output in another way, as a broadcast does."""
    users = _users(tasks)

    def joiner(first: Task, last: Map) -> Map | None:
        if not isinstance(first, Map) or len(first.stores) != 1 or first.checked:
            return None
        ((stored, _),) = first.stores.items()
        loads = [access for access in last.loads if access.allocation is stored.allocation]
        is_private = stored.allocation.is_temporary and users[stored.allocation] == 2
        if (
            not is_private
            or len(loads) != 1
            or stored.skip
            or stored.walk != dense_walk(first.count)
        ):
            return None
        (load,) = loads
        reach = load.bytes_spanned()
        if load.element != stored.element or reach.stop > stored.bytes_spanned().stop:
            return None
        is_repeated = last.count > max(first.count, tuned.few_elements)
        if is_repeated and any(value.calls_driver for value in first.values):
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


def _host_joiner(candidates: set[Launch], tuned: ReplayTuning) -> Joiner:
    def joiner(first: Task, last: Map) -> Map | None:
        if last.host or last.checked or last.count > tuned.max_epilogue_elements:
            return None
        if isinstance(first, Opaque) and first.recorded in candidates:
            first = hosts.as_map(first.recorded) or first
        if not isinstance(first, Map) or not first.host or first.count != last.count:
            return None
        last = _aligned(first, last, tuned)
        if first.stores.keys().isdisjoint(last.loads):
            return None
        joined = _in_sequence(first, last)
        return joined if joined and hosts.takes_epilogue(joined, first.host, tuned) else None

    return joiner


def _allocations(task: Task) -> set[Allocation]:
    pointers = task.pointers() if isinstance(task, Map) else task.launch(0).accesses()
    return {pointer.allocation for pointer in pointers}


def _users(segments: list[list[Task]]) -> Counter[Allocation]:
    """How many tasks use each allocation."""
    return Counter(x for segment in segments for task in segment for x in _allocations(task))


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
