"""Declaring ops: what a tracer sees of them, and under which public names they appear.

    @op("rc", "Tensor", "F")                # rc.softmax, Tensor.softmax and F.softmax
    def softmax(x: Tensor, dim: int = -1) -> Tensor: ...

    @export("rc", "rc.mm", "Tensor.__matmul__")     # a dot gives another name
    def matmul(a: Tensor, b: Tensor) -> Tensor: ...

`op` declares a primitive: a function that launches a kernel or records a gradient of its own.
`export` only gives names, to a function made of other ops; a tracer sees those. mypy and editors
read the names from stub files, which `python .ci/write_stubs.py` writes from these declarations.
"""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from ..tensor import Tensor
from .calling import public
from .in_place import in_place

Function = TypeVar("Function", bound=Callable[..., Any])

OPS: dict[str, Op] = {}
EXPORTS: dict[str, dict[str, Callable[..., Any]]] = {"rc": {}, "Tensor": {}, "F": {}}


class Op(NamedTuple):
    """A primitive. Its function is the undecorated one."""

    name: str
    function: Callable[..., Any]


class Call(NamedTuple):
    """One use of an op, as a tracer gets it."""

    op: Op
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def arguments(self) -> dict[str, Any]:
        """Every parameter's value by name, defaults included."""
        bound = inspect.signature(self.op.function).bind(*self.args, **self.kwargs)
        bound.apply_defaults()
        return bound.arguments

    @property
    def inputs(self) -> dict[str, Any]:
        """The arguments that are tensors, or sequences with a tensor in them."""
        return {name: value for name, value in self.arguments.items() if _holds_tensor(value)}

    @property
    def attributes(self) -> dict[str, Any]:
        """All other arguments."""
        return {name: value for name, value in self.arguments.items() if not _holds_tensor(value)}

    def run(self) -> Any:
        """The op's result. The tracer does not see the ops that it uses inside."""
        return trace(None, self.op.function, *self.args, **self.kwargs)


Tracer = Callable[[Call], Any]


class _Tracing(threading.local):
    tracer: Tracer | None = None


tracing = _Tracing()


def trace(tracer: Tracer | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """function(*args, **kwargs), in which every op of this thread returns tracer(call).

    A tracer that only watches returns `call.run()`; one that defers the work returns a stand-in.
    """
    outer = tracing.tracer
    tracing.tracer = tracer
    try:
        return function(*args, **kwargs)
    finally:
        tracing.tracer = outer


def op(*places: str, name: str | None = None) -> Callable[[Function], Function]:
    """Declare a primitive.

    Args:
        places: Its public names, as for `export`.
        name: What tracers call it; by default the function's name.
    """

    def declare(function: Function) -> Function:
        declared = Op(name or function.__name__, function)
        OPS[declared.name] = declared

        @functools.wraps(function)
        def dispatch(*args: Any, **kwargs: Any) -> Any:
            if tracing.tracer is None:
                return function(*args, **kwargs)
            return tracing.tracer(Call(declared, args, kwargs))

        return export(*places)(cast(Function, dispatch))

    return declare


def export(*places: str) -> Callable[[Function], Function]:
    """Give a function its public names.

    Args:
        places: "rc", "Tensor" or "F" for the function's own name there, or such as "Tensor.clip"
            for another. "Tensor.add_", "Tensor.__iadd__" and "Tensor.__radd__" ask for its
            in-place, augmented and reflected forms.
    """

    def declare(function: Function) -> Function:
        for place in places:
            owner, _, name = place.partition(".")
            name = name or function.__name__
            EXPORTS[owner][name] = function
            if owner == "Tensor":
                form = _method_form(name, function)
                method = form(function) if form else function
                setattr(Tensor, name, method if name.startswith("__") else public(method))
        return function

    return declare


def published(owner: str, module: str) -> dict[str, Callable[..., Any]]:
    """The functions of "rc" or "F", for the `module` in which users, and pickle, find them."""
    functions = {name: public(function) for name, function in EXPORTS[owner].items()}
    for name, function in functions.items():
        function.__module__ = module
        function.__qualname__ = name
    return functions


def operator(name: str) -> list[str]:
    """The places of a binary operator such as "add": a + b, number + b, and a += b."""
    return [f"Tensor.__{form}{name}__" for form in ("", "r", "i")]


def _method_form(name: str, function: Callable[..., Any]) -> Callable[..., Any] | None:
    """What turns `function` into the method `name`, if that is not the function itself."""
    if name == f"{function.__name__}_":
        return in_place
    plain_operator = EXPORTS["Tensor"].get(f"__{name[3:]}") is function
    if plain_operator and name.startswith("__i"):
        return in_place
    if plain_operator and name.startswith("__r"):
        return reflected_operator
    return None


def reflected_operator(
    function: Callable[[Any, Any], Tensor],
) -> Callable[[Tensor, float], Tensor]:
    """The form of an op that Python calls for `number + x`."""
    return lambda x, other: function(other, x)


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_holds_tensor, value))
    return isinstance(value, Tensor)
