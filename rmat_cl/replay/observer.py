"""Follows a call line by line, as a debugger does, and tells a `Reach` what each line names."""

import contextlib
import gc
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ..optim.optimizer import Optimizer
from . import purity
from .bytecode import Use, all_uses, uses_by_line
from .reach import Reach

# These tell the recording what they rest on, which is far less than what they can reach. Their
# host steps run anyway.
_SELF_GUARDED = Optimizer.step.__code__, Optimizer.zero_grad.__code__
# Reading a tuning file, compiling and launching are none of the caller's business.
_MACHINERY = "rmat_cl.runtime", "rmat_cl.launch.tuning.stored"


class _Observer:
    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self._is_muted = False
        self._seen: dict[tuple[int, int, int | None], CodeType] = {}
        self._reflections: dict[tuple[int, int, int | None], list[str]] = {}

    def on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._is_muted or self.reach.obstacle:
            return None
        code = frame.f_code
        if (id(code), 0, None) in self._seen:
            return None
        module = frame.f_globals.get("__name__")
        is_dataclass_init = code.co_filename == "<string>" and code.co_name == "__init__"
        is_followed = not (purity.is_pure_module(module) or is_dataclass_init)
        if is_followed and not _serves_framework(frame):
            if self._is_new(code, id(frame.f_globals), None):  # it may be called without its name
                self.reach.use([Use("method", code.co_name)], frame.f_globals)
            return self.on_line(frame, "line", None)  # a generator resumes within a line
        if is_followed or code in _SELF_GUARDED or str(module).startswith(_MACHINERY):
            self._is_muted = True
            frame.f_trace_lines = False
            return self.on_muted_event
        self._is_new(code, 0, None)
        if not str(module).startswith(__package__):
            self.reach.use(all_uses(code), None)
        return None

    def on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        if self.reach.obstacle:
            return None
        code = frame.f_code
        line = frame.f_lineno
        if event == "line":
            key = id(code), id(frame.f_globals), line
            if self._is_new(code, id(frame.f_globals), line):
                uses = uses_by_line(code, code.co_filename).get(line, ())
                self._reflections[key] = [use.name for use in uses if use.kind == "reflection"]
                self.reach.use((use for use in uses if use.kind != "reflection"), frame.f_globals)
            for name in self._reflections.get(key, ()):
                self.reach.reflect_on(frame.f_locals.get(name))
            if self.reach.obstacle and (called := _standard_call(frame)):
                self.reach.obstacle = f"it calls `{called}`, whose effects cannot be checked"
        return self.on_line

    def on_muted_event(self, frame: FrameType, event: str, argument: object) -> Any:
        self._is_muted = event != "return"
        return self.on_muted_event

    def _is_new(self, code: CodeType, variables: int, line: int | None) -> bool:
        key = id(code), variables, line
        is_new = key not in self._seen
        self._seen[key] = code  # keeps its id from being reused
        return is_new


def _is_standard(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in sys.stdlib_module_names and package != "__main__"


def _standard_call(frame: FrameType | None) -> str | None:
    """The function by which the user's code entered the standard library, if `frame` is in it."""
    name = None
    while frame and _is_standard(frame):
        name = f"{frame.f_globals['__name__']}.{frame.f_code.co_qualname}"
        frame = frame.f_back
    return name


def _serves_framework(frame: FrameType) -> bool:
    """Whether this is the standard library at the framework's own call, such as `re`.

    A trial's call is of the user's function, wherever that comes from.
    """
    caller = str(frame.f_back.f_globals.get("__name__") if frame.f_back else None)
    is_framework = caller.startswith("rmat_cl.") and caller != f"{__package__}.trial"
    return is_framework and _is_standard(frame)


@contextlib.contextmanager
def observing(reach: Reach) -> Iterator[None]:
    """Extend `reach` by the code that this thread runs in the block."""
    on_call = _Observer(reach).on_call
    outer = sys.gettrace()
    was_collecting = gc.isenabled()
    gc.disable()  # the finalisers of unrelated garbage would count as part of the call
    sys.settrace(on_call)
    try:
        yield
    finally:
        if sys.gettrace() is on_call:
            sys.settrace(outer)
        else:
            reach.refuse("a debugger took over while it ran")
        reach.close()
        if was_collecting:
            gc.enable()
