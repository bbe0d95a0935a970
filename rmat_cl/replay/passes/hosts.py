"""Which elementwise work can run inside another kernel (kernels/fusion/hosted.cl)."""

from collections import Counter

from ...launch.tuning.replay import ReplayTuning
from ...runtime.launches import Allocation, Launch, Pointer
from .graph import Footprint, Opaque, Task
from .maps import HOST_VALUE, Access, Map, Stores, dense_walk, has_vectors


def _whole(pointer: Pointer) -> Access:
    return Access(pointer.allocation, "float", pointer.skip, dense_walk(pointer.elements))


def as_map(launch: Launch) -> Map | None:
    """A launch as the map that stores its output, if it can have an epilogue."""
    finished = launch.kernel.declarations.finished
    out = finished and launch.arguments()[finished.pointer]
    if not out or not out.elements:
        return None
    stores: Stores = {_whole(out): HOST_VALUE}
    return Map(launch.kernel.device, out.elements, stores, host=launch)


def takes_epilogue(joined: Map, host: Launch, tuned: ReplayTuning) -> bool:
    """Whether `host` can do all that `joined` does with its output."""
    pointer, row = host.kernel.declarations.finished
    out = host.arguments()[pointer]
    # Some of its work-groups are still reading while others store.
    others = Footprint(x for x in host.accesses() if x is not out)
    stored = Footprint(access.pointer(is_written=True) for access in joined.stores)
    if stored.conflicts_with(others) or _loaded(joined).conflicts_with(joined.footprint):
        return False
    is_apart = len(stored.written) == len(joined.stores)
    return is_apart and _fits(joined, [*joined.stores, *joined.loads], host, row, tuned)


def with_prologues(
    tasks: list[Task], candidates: set[Launch], users: Counter[Allocation], tuned: ReplayTuning
) -> list[Task]:
    """The tasks, with reductions computing for themselves the inputs that only they read.

    Args:
        tasks: A segment's.
        candidates: The launches that are worth compiling again.
        users: How many tasks use each allocation.
        tuned: The limits.
    """
    done: list[Task] = []
    for task in tasks:
        if isinstance(task, Opaque) and task.recorded in candidates:
            task = _with_prologue(task, done[-tuned.window :], users, tuned)
        done.append(task)
    return done


def _with_prologue(
    task: Opaque, earlier: list[Task], users: Counter[Allocation], tuned: ReplayTuning
) -> Opaque:
    host = task.recorded
    started = host.kernel.declarations.started
    x = started and host.arguments()[started.pointer]
    if not (x and x.elements and x.allocation.is_temporary and users[x.allocation] == 2):
        return task
    since = Footprint().add(task.footprint)
    for maker in reversed(earlier):
        since.add(maker.footprint)
        if isinstance(maker, Map) and not maker.host and _whole(x) in maker.stores:
            prologue = Map(maker.device, maker.count, {_whole(x): maker.stores[_whole(x)]})
            is_repeated = len(maker.stores) > 1 and any(v.calls_driver for v in prologue.values)
            if maker.checked or is_repeated or _loaded(prologue).conflicts_with(since):
                break
            width = host.arguments()[started.row]
            is_narrow = width < host.kernel.declarations.lanes and maker.count > tuned.few_elements
            if not is_narrow and _fits(prologue, prologue.loads, host, started.row, tuned):
                return Opaque(prologue.as_prologue(host))
    return task


def _loaded(work: Map) -> Footprint:
    return Footprint(access.pointer(is_written=False) for access in work.loads)


def _fits(work: Map, accesses: list[Access], host: Launch, row: str, tuned: ReplayTuning) -> bool:
    """Whether the host's vectors can do the work, and give the bits of its own launches."""
    if len(work.values) > tuned.max_hosted_steps or len(accesses) > tuned.max_hosted_tensors:
        return False
    types = {kind for x in work.values for kind in (x.step.compute, x.step.result)}
    if types | {access.element for access in accesses} != {"float"}:
        return False
    lanes = host.kernel.declarations.lanes
    device = work.device
    calling = [value for value in work.values if value.calls_driver]
    if device.kind == "cpu" and not all(device.is_cpu and x.lanes == lanes for x in calling):
        return False
    return work.count <= tuned.max_scattered or all(has_vectors(x, host, row) for x in accesses)
