"""`replay`: at each call, choose between a recording and the plain function."""

import copy
import functools
import logging
import threading
import types
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, ParamSpec, TypeVar, cast

from .. import autograd
from ..inference import decoding
from ..nn.module import Module
from ..ops.registry import tracing
from ..runtime.device import current_device
from ..runtime.recording import state
from .arguments import Call
from .entry import Entry
from .guards import Place
from .trial import Trial, parameter_name

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

MAX_SIGNATURES = 8
MAX_PER_SIGNATURE = 4  # such as train and eval mode, each with and without accumulated gradients
MAX_PLACES = 256
# A trial costs a few plain calls, and each replay earns one back. With too much debt, the function
# runs plainly for ever longer stretches between trials.
TRIAL_COST = 4
FAILED_TRIAL_COST = 16  # the first may only have filled a cache
MAX_DEBT = 28
FIRST_PAUSE = 4
MAX_PAUSE = 1024


class Replayed(Generic[Arguments, Result]):
    """A function under `replay`."""

    def __init__(self, function: Callable[Arguments, Result], persistent: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._persistent = persistent
        self._entries: OrderedDict[Hashable, list[Entry]] = OrderedDict()
        self._places: tuple[Place, ...] = ()  # where it stores tensors, the latest last
        self._lock = threading.RLock()
        self._debt = 0
        self._pause = 0  # calls until the next trial
        self._next_pause = FIRST_PAUSE
        self._has_told = False

    def __get__(self, instance: object, owner: type) -> Callable[..., Result]:
        """As a method, each instance has its own recordings, and frees them with itself."""
        if instance is None:
            return self
        if not isinstance(getattr(instance, "__dict__", None), dict):  # it has slots, or is a class
            return types.MethodType(self, instance)
        function = self._function
        key = f"_replayed {function.__module__}.{function.__qualname__}"  # overrides have their own
        bound = vars(instance).get(key)
        # A copy of an instance brings its original's.
        if bound is None or bound._function.__self__ is not instance:
            bound = Replayed(function.__get__(instance, owner), self._persistent)
            vars(instance)[key] = bound
        return cast("Callable[..., Result]", bound)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies start without recordings."""
        return Replayed, (self._function, self._persistent)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        call = Call(args, kwargs, self._places)
        if _is_nested():
            return self._run_plainly(call)
        key = call.signature, autograd.mode.enabled, current_device()
        with self._lock:
            entries = self._entries.get(key, [])
            entry = _holding(entries)
            if entry is None:
                return self._try(call, key, entries)
            if entry.is_aliased(call):
                self._tell("it reaches one of its arguments in another way too")
                return self._run_plainly(call)
            self._entries.move_to_end(key)
            if self._debt:
                self._repay()
            try:
                return cast(Result, entry.run(self._function, call, self._persistent))
            finally:
                if entry.supervisor.has_kept_tensor:
                    entries.remove(entry)
                    self._charge(FAILED_TRIAL_COST, "a host step keeps one of its tensors")

    def repeat(self, times: int) -> None:
        """Call a function of no arguments `times` times, for its effects.

        Where no Python state changes between the calls, that state is checked only once.
        """
        call: Any = self
        for left in range(times, 0, -1):
            if self._repeat_at_once(left):
                return
            call()

    def _repeat_at_once(self, times: int) -> bool:
        if _is_nested() or self._places:
            return False
        with self._lock:
            entry = _holding(self._entries.get(((), autograd.mode.enabled, current_device()), []))
            return entry is not None and entry.repeat(times)

    def _run_plainly(self, call: Call) -> Result:
        with call.with_data(call.tensors()) as (args, kwargs):
            return self._function(*args, **kwargs)

    def _try(self, call: Call, key: Hashable, entries: list[Entry]) -> Result:
        """A call that no entry covers."""
        if self._pause:
            self._pause -= 1
            return self._run_plainly(call)
        change = self._what_changed(call, entries)
        trial = Trial(self._function, call)
        places = {place.key: place for place in (*self._places, *trial.stored)}
        self._places = tuple(places.values())[-MAX_PLACES:]
        if trial.obstacle:
            self._charge(FAILED_TRIAL_COST, trial.obstacle)
        else:
            self._charge(TRIAL_COST, change)
            self._entries[key] = [Entry(trial), *entries[: MAX_PER_SIGNATURE - 1]]
            self._entries.move_to_end(key)
            if len(self._entries) > MAX_SIGNATURES:
                self._entries.popitem(last=False)
        return cast(Result, trial.result)

    def _repay(self) -> None:
        self._debt -= 1
        if not self._debt:
            self._pause = 0
            self._next_pause = FIRST_PAUSE

    def _charge(self, cost: int, reason: str) -> None:
        self._debt += cost
        if self._debt > MAX_DEBT:
            self._tell(reason)
            self._debt = MAX_DEBT
            self._pause = self._next_pause
            self._next_pause = min(2 * self._next_pause, MAX_PAUSE)

    def _what_changed(self, call: Call, entries: list[Entry]) -> str:
        if entries:
            return f"`{entries[0].guards.snapshot.first_change()}` keeps changing"
        latest = dict(cast(Any, next(reversed(self._entries), [()]))[0])
        for key, description in call.signature:
            if latest.get(key) != description:
                name = parameter_name(self._function, key)
                return f"the value or shape of `{name}` keeps changing"
        return "its arguments keep changing"

    def _tell(self, reason: str) -> None:
        if not self._has_told:
            self._has_told = True
            name = getattr(self._function, "__qualname__", type(self._function).__name__)
            logging.getLogger("rmat_cl").warning("%s runs without replay: %s.", name, reason)


def _is_nested() -> bool:
    """Whether an outer recording or tracer takes the ops, or a decoding step changes them."""
    return bool(state.recording or tracing.tracer or decoding.is_active())


def _holding(entries: list[Entry]) -> Entry | None:
    for entry in entries:
        if entry.guards.hold():
            return entry
    return None


def _replayed_module(module: Module, persistent: bool) -> Module:
    """A second face of `module`, with the same attributes and so the same state dict."""
    replayed = Replayed(module, persistent)
    members = {
        "__module__": __name__,
        "__wrapped__": property(lambda self: module),
        "__call__": lambda self, *args, **kwargs: replayed(*args, **kwargs),
        "__deepcopy__": lambda self, memo: _replayed_module(
            copy.deepcopy(module, memo), persistent
        ),
        "__reduce_ex__": lambda self, protocol: (_replayed_module, (module, persistent)),
    }
    face: Module = object.__new__(type(type(module).__name__, (type(module),), members))
    object.__setattr__(face, "__dict__", vars(module))
    return face


def replay(function: Function, *, persistent: bool = False) -> Function:
    """Give what `function` would give, but where possible by only enqueuing its recorded launches.

    A first call runs plainly, and notes the Python state that it reads. The next call with the same
    state, shapes and Python arguments is recorded, and later ones are replayed. The values of
    tensors may vary freely. A function that cannot be replayed runs plainly, and logs once why.

    Args:
        function: A function, a method or a module. Arrays among its arguments become tensors.
        persistent: Ask for one kernel in place of many small ones, such as a decoding step's. Use
            it where `device.has_ptx`; other GPUs run it on a single work-group.
    """
    if isinstance(function, Module):
        return cast(Function, _replayed_module(function, persistent))
    return cast(Function, Replayed(function, persistent))
