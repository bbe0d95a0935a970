"""Copies of a function that see changed versions of the tables that it captured."""

import copy
import functools
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

import pandas as pd

from .features import Features

MAX_DEPTH = 8  # of objects within captured objects
MAX_ITEMS = 1000  # a longer list holds data, not tables


def with_changed_tables(features: Features, change: Callable[[Any], Any]) -> Features:
    """`features` with `change` applied to every frame and series that it can reach.

    It reaches its closure, defaults, globals and object, and the functions of its own module.
    Nothing is changed in place. If `change` returns every table as it is, so is `features`.
    """
    module = getattr(getattr(features, "func", features), "__module__", None)

    def visit(value: Any, path: tuple[int, ...]) -> Any:
        if isinstance(value, pd.DataFrame | pd.Series):
            return change(value)
        if len(path) == MAX_DEPTH or id(value) in path:
            return value
        parts = _parts(value, module)
        changed = {key: visit(part, (*path, id(value))) for key, part in parts.items()}
        if all(changed[key] is part for key, part in parts.items()):
            return value
        return _rebuilt(value, changed)

    copied: Features = visit(features, ())
    return copied


def _parts(value: Any, module: str | None) -> dict[Any, Any]:
    """What `value` holds, by keys that `_rebuilt` understands. Libraries are not searched."""
    if isinstance(value, functools.partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return {"func": value.__func__, "self": value.__self__}
    if type(value) in (dict, list, tuple) and len(value) <= MAX_ITEMS:
        return dict(value) if isinstance(value, dict) else dict(enumerate(value))
    if getattr(value, "__module__", None) != module or isinstance(value, type):
        return {}
    if isinstance(value, FunctionType):
        used = _names(value.__code__) & value.__globals__.keys()
        return {
            "globals": {name: value.__globals__[name] for name in used},
            "closure": list(map(_contents, value.__closure__ or ())),
            "defaults": value.__defaults__,
            "named defaults": value.__kwdefaults__,
        }
    return dict(getattr(value, "__dict__", {}))


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _names(code: Any) -> set[str]:
    """The global names that `code` and the functions within it may use."""
    inner = [_names(constant) for constant in code.co_consts if hasattr(constant, "co_names")]
    return set(code.co_names).union(*inner)


def _rebuilt(value: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(value, functools.partial):
        return functools.partial(parts["func"], *parts["args"], **parts["keywords"])
    if isinstance(value, MethodType):
        return MethodType(parts["func"], parts["self"])
    if type(value) in (dict, list, tuple):
        return parts if isinstance(value, dict) else type(value)(parts.values())
    if isinstance(value, FunctionType):
        function = FunctionType(
            value.__code__,
            value.__globals__ | parts["globals"],
            argdefs=parts["defaults"],
            closure=tuple(map(CellType, parts["closure"])),
        )
        function.__kwdefaults__ = parts["named defaults"]
        return function
    rebuilt = copy.copy(value)
    vars(rebuilt).update(parts)
    return rebuilt
