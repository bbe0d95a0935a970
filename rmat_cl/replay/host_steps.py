"""Host steps run at every replay, between launches that cannot react to what they do."""

import functools
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..runtime.memory import Storage
from ..runtime.recording import HostStep, Recording
from ..tensor import Tensor
from . import purity
from .bytecode import all_uses
from .guards import MISSING, Guards, Place
from .reach import Reach

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib"))
_SETTING_GRADIENTS = "grad", "zero_grad", "backward"  # reading `.grad` may put a copy in its place


def is_framework_step(step: HostStep) -> bool:
    """Whether the framework added it, unlike a public method that a user has passed."""
    is_ours = str(getattr(step, "__module__", None)).startswith("rmat_cl.")
    name = getattr(step, "__qualname__", "")
    return is_ours and ("<locals>" in name or "._" in name)


def possible_reach(steps: Sequence[HostStep]) -> Reach:
    """What the steps could reach on any branch of their code, short of installed libraries."""
    reach = Reach()
    for step in steps:
        reach.add(step, "a host step")
    for function in reach.functions:  # grows meanwhile
        module = str(function.__globals__.get("__name__"))
        is_framework = module.startswith("rmat_cl")
        if is_framework:
            is_relevant = not function.__name__.startswith("__")
        else:
            is_installed = function.__code__.co_filename.startswith(_INSTALLED)
            is_relevant = not is_installed and function.__name__ != "__init__"
        if is_relevant:
            for code in _with_nested(function.__code__):
                reach.use(all_uses(code), None if is_framework else function.__globals__)
    reach.close()
    return reach


def exposed_storages(recording: Recording) -> set[Storage]:
    """The memory from before a call that the user's host steps could reach."""
    steps = [step for step in recording.host_steps() if not is_framework_step(step)]
    tensors = possible_reach(steps).tensors if steps else ()
    return {x.storage for x in tensors if x.storage.pool is not recording.pool}


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def shared_state(steps: Sequence[HostStep], function: Reach) -> str | None:
    """The path of Python state through which a step and the rest of the function could talk."""
    host = possible_reach(steps)
    for key, place in function.snapshot.places.items():
        is_assigned = host.may_assign(place) or function.may_assign(place)
        is_shared = is_assigned and key in host.snapshot.places
        if is_shared and not isinstance(place.owner, Tensor):
            return place.path
    for key, place in function.snapshot.skipped.items():
        if key in host.snapshot.places:
            return place.path
    for collections in (function.snapshot.sizes, function.snapshot.arrays):
        for value, _, path in collections:
            if id(value) in host.objects and isinstance(value, (*purity.CONTAINERS, np.ndarray)):
                return path
    own_steps = [step for step in steps if not is_framework_step(step)]
    is_named = host.mentions.is_named_by_user
    for step in own_steps:
        method = getattr(step, "__name__", None)
        if method in _SETTING_GRADIENTS or any(map(is_named, _SETTING_GRADIENTS)):
            return ".grad"
        for name, value in _locals_held(step, function.cells):
            is_fixed = purity.is_constant(value) or isinstance(value, Tensor) or value is MISSING
            if host.may_assign(Place(None, name, value, name, is_entry=False)) or not (
                is_fixed or id(value) in function.objects
            ):
                return name
    return None


def _locals_held(step: Any, outer_cells: set[int]) -> Iterator[tuple[str, Any]]:
    """The values that a step has taken from the call that made it."""
    if isinstance(step, functools.partial):
        yield from (("an argument", value) for value in (*step.args, *step.keywords.values()))
        yield from _locals_held(step.func, outer_cells)
    elif isinstance(step, types.FunctionType):
        yield from (("a default", value) for value in step.__defaults__ or ())
        yield from ((place.path, place.read()) for place in _local_cells(step, outer_cells))
    else:
        yield "its object", getattr(step, "__self__", step)


def _local_cells(step: Any, outer_cells: set[int]) -> Iterator[Place]:
    """The variables of the call that a step closes over."""
    if isinstance(step, functools.partial):
        yield from _local_cells(step.func, outer_cells)
    elif isinstance(step, types.FunctionType):
        for name, cell in zip(step.__code__.co_freevars, step.__closure__ or (), strict=True):
            if id(cell) not in outer_cells:
                yield Place(cell, "cell_contents", None, name, is_entry=False)


class Supervisor:
    """Runs the user's host steps of one recording, and watches for what their code did not show.

    Args:
        outer_cells: The ids of the closures' cells that outlive a call.
    """

    def __init__(self, outer_cells: set[int]) -> None:
        self.guards: Guards | None = None  # once the recording is finished
        self.has_kept_tensor = False  # which the next replay would overwrite
        self.written: set[Storage] = set()  # the recording's own memory, in the call under way
        self._outer_cells = outer_cells

    def wrap(
        self,
        step: HostStep,
        recording: Recording,
        is_overwritten: Callable[[Tensor], bool],
        set_so_far: list[Place],
    ) -> HostStep:
        """`step`, with the checks around it, seeing variables and gradients as they are now.

        Args:
            step: A host step of `recording`.
            recording: The one under way.
            is_overwritten: Whether the next replay overwrites a tensor.
            set_so_far: What the call has set. A replay sets it at its end, or if `step` raises.
        """
        if is_framework_step(step):
            return step
        places = list(_local_cells(step, self._outer_cells))
        for owner, name, _ in recording.assigned.values():  # a replay sets these only at its end
            places.append(Place(owner, name, None, name, is_entry=False))
        tensors = list(filter(is_overwritten, possible_reach([step]).tensors))
        return functools.partial(
            self._run, step, _as_they_are(places), tensors, _as_they_are(set_so_far)
        )

    def _run(
        self, step: HostStep, places: list[Place], tensors: list[Tensor], set_so_far: list[Place]
    ) -> None:
        before = _as_they_are(places)
        _write(places)
        versions = {x.storage: x.storage.version for x in tensors}
        held = [*tensors, *versions]
        references = sum(map(sys.getrefcount, held))
        try:
            step()
        except BaseException:
            _write(set_so_far)
            self.has_kept_tensor |= any(isinstance(x.value, Tensor) for x in set_so_far)
            raise
        finally:
            self.has_kept_tensor |= sum(map(sys.getrefcount, held)) > references
            self.written.update(x for x, version in versions.items() if x.version != version)
        _write(before)
        if self.guards and not self.guards.hold():
            raise RuntimeError(
                f"a host step changed `{self.guards.snapshot.first_change()}`, which the replayed "
                "function around it reads; change it between calls"
            )


def _write(places: list[Place]) -> None:
    for place in places:
        place.write(place.value)


def _as_they_are(places: list[Place]) -> list[Place]:
    """The places that have a value, with it."""
    return [
        place._replace(value=value) for place in places if (value := place.read()) is not MISSING
    ]
