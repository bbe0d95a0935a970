"""Whether ops are put on the tape. Each thread has its own setting."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast, overload

Function = TypeVar("Function", bound=Callable[..., Any])


class _Mode(threading.local):
    enabled = True


mode = _mode = _Mode()  # the second name is for where PyTorch calls an argument `mode`


class GradMode:
    """A setting for a block, or for a decorated function or generator."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._outer = mode.enabled

    def __enter__(self) -> None:
        self._outer = mode.enabled
        mode.enabled = self._enabled

    def __exit__(self, *_: object) -> None:
        mode.enabled = self._outer

    def __call__(self, function: Function) -> Function:
        enabled = self._enabled

        def call(*args: Any, **kwargs: Any) -> Any:
            with GradMode(enabled):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            return (yield from _resumed_with(enabled, function(*args, **kwargs)))

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))


def _resumed_with(enabled: bool, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """`steps`, with this setting while it runs, and the caller's own between its items."""
    resume: Callable[[Any], Any] = steps.send
    given = None
    while True:
        try:
            with GradMode(enabled):
                item = resume(given)
        except StopIteration as end:
            return end.value
        try:
            resume, given = steps.send, (yield item)
        except BaseException as error:  # from `throw` or `close`
            resume, given = steps.throw, error


@overload
def no_grad() -> GradMode: ...
@overload
def no_grad(function: Function, /) -> Function: ...
def no_grad(function: Any = None, /) -> Any:
    """Record nothing in this block, or in the `function` that it decorates."""
    return GradMode(False) if function is None else GradMode(False)(function)


@overload
def enable_grad() -> GradMode: ...
@overload
def enable_grad(function: Function, /) -> Function: ...
def enable_grad(function: Any = None, /) -> Any:
    """Record ops in this block, or in the `function` that it decorates, even under `no_grad`."""
    return GradMode(True) if function is None else GradMode(True)(function)


def inference_mode(mode: Any = True) -> Any:
    """`no_grad`, or with False `enable_grad`."""
    return no_grad(mode) if callable(mode) else GradMode(not mode)


class set_grad_enabled(GradMode):
    """Turn recording on or off: from now on, or only in a block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        _mode.enabled = self._enabled

    def __enter__(self) -> None:
        mode.enabled = self._enabled

    def __call__(self, function: Function) -> Function:
        mode.enabled = self._outer
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether ops are recorded here, as they are outside `no_grad`."""
    return mode.enabled
