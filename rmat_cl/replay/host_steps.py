"""Host steps run at every replay, between launches that cannot react to what they do."""

import functools
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..tensor import Tensor
from . import purity
from .bytecode import all_uses
from .guards import MISSING, Guards, Place
from .reach import Reach

Step = Callable[[], object]
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib"))


def is_framework_step(step: Step) -> bool:
    return str(getattr(step, "__module__", None)).startswith("rmat_cl.")


def possible_reach(steps: Sequence[Step]) -> Reach:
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
    return reach


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def shared_state(steps: Sequence[Step], function: Reach) -> str | None:
    """The path of Python state through which a step and the rest of the function could talk."""
    host = possible_reach(steps)
    for key, place in function.snapshot.places.items():
        is_assigned = host.may_assign(place) or function.may_assign(place)
        is_shared = is_assigned and key in host.snapshot.places
        if is_shared and not isinstance(place.owner, Tensor):
            return place.path
    for collections in (function.snapshot.sizes, function.snapshot.arrays):
        for value, _, path in collections:
            if id(value) in host.objects and isinstance(value, (*purity.CONTAINERS, np.ndarray)):
                return path
    own_steps = [step for step in steps if not is_framework_step(step)]
    if own_steps and any(not by_library for by_library, _ in host.named[False, "grad"]):
        return ".grad"  # a replay sets these only at its end
    for step in own_steps:
        for name, value in _locals_held(step, function):
            is_fixed = purity.is_constant(value) or isinstance(value, Tensor) or value is MISSING
            if host.may_assign(Place(None, name, value, name, is_entry=False)) or not (
                is_fixed or id(value) in function.objects
            ):
                return name
    return None


def _locals_held(step: Any, function: Reach) -> Iterator[tuple[str, Any]]:
    """The values that a step has taken from the call that made it."""
    if isinstance(step, functools.partial):
        yield from (("an argument", value) for value in (*step.args, *step.keywords.values()))
        yield from _locals_held(step.func, function)
    elif isinstance(step, types.FunctionType):
        yield from (("a default", value) for value in step.__defaults__ or ())
        for name, cell in zip(step.__code__.co_freevars, step.__closure__ or (), strict=True):
            if id(cell) not in function.cells:
                yield name, Place(cell, "cell_contents", None, name, is_entry=False).read()
    else:
        yield "its object", getattr(step, "__self__", step)


class Supervisor:
    """Watches the user's host steps of one recording, for what their code did not give away."""

    def __init__(self) -> None:
        self.guards: Guards | None = None  # once the recording is finished
        self.has_kept_tensor = False  # which the next replay would overwrite

    def wrap(self, step: Step, is_overwritten: Callable[[Tensor], bool]) -> Step:
        """`step`, with the checks around it."""
        if is_framework_step(step):
            return step
        tensors = list(filter(is_overwritten, possible_reach([step]).tensors))
        return functools.partial(self._run, step, [*tensors, *(x.storage for x in tensors)])

    def _run(self, step: Step, held: list[object]) -> None:
        references = sum(map(sys.getrefcount, held))
        step()
        self.has_kept_tensor |= sum(map(sys.getrefcount, held)) > references
        if self.guards and not self.guards.hold():
            raise RuntimeError(
                f"a host step changed `{self.guards.snapshot.first_change()}`, which the replayed "
                "function around it reads; change it between calls"
            )
