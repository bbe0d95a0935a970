"""Lets `fuse` see which ops a function applies, without running them."""

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Tracing(threading.local):
    tracer: Any = None


tracing = _Tracing()


def traceable(op: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark an op that chains can hold. While one is traced, the tracer's method of the same name runs instead."""

    @functools.wraps(op)
    def dispatch(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return (getattr(tracing.tracer, op.__name__) if tracing.tracer else op)(*args, **kwargs)

    return dispatch
