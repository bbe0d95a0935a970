"""Which values never change, and which code gives the same answer for the same arguments."""

import collections
import datetime
import decimal
import enum
import functools
import pathlib
import re
import types
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Answer = TypeVar("Answer")

# These packages keep no state that a result depends on, or tell the recording when they use any.
PURE_PACKAGES = frozenset(
    {"rmat_cl", "numpy", "builtins", "math", "cmath", "numbers", "operator", "itertools"}
    | {"functools", "contextlib", "collections", "collections_abc", "abc", "enum", "types"}
    | {"typing", "bisect", "heapq", "einops"}
)
IMPURE_MODULES = ("numpy.random", "numpy.lib._npyio", "numpy.lib.npyio", "numpy.ctypeslib")
IMPURE_FUNCTIONS = frozenset(
    {"print", "input", "open", "breakpoint", "eval", "exec", "globals", "__import__"}
    | {"fromfile", "memmap"}
)
# Code that names one of these may read any attribute.
REFLECTION = frozenset(
    {"getattr", "setattr", "hasattr", "delattr", "vars", "dir", "attrgetter", "methodcaller"}
    | {"__dict__", "__getattribute__", "__setattr__", "__reduce_ex__", "format", "format_map"}
)
CONTAINERS = list, dict, set, collections.deque
CONSTANTS: tuple[type, ...] = (
    *(types.NoneType, types.EllipsisType, types.NotImplementedType, types.CodeType),
    *(types.UnionType, types.GenericAlias),
    *(int, float, complex, str, bytes, range, enum.Enum, np.number, np.bool_, np.dtype),
    *(datetime.date, datetime.timedelta, decimal.Decimal, pathlib.PurePath, re.Pattern),
)
# Types written in C whose whole state can be seen from Python.
_TRANSPARENT = {
    *(object, tuple, frozenset, slice, np.ndarray, *CONTAINERS),
    *(collections.OrderedDict, collections.defaultdict, functools.partial),
    *(types.SimpleNamespace, types.ModuleType, types.FunctionType, types.MethodType),
    *(property, staticmethod, classmethod),
}
_C_METHODS = types.WrapperDescriptorType, types.MethodDescriptorType
_HEAP_TYPE = 1 << 9


def per_class(function: Callable[[type], Answer]) -> Callable[[type], Answer]:
    """Remember a function's answers about classes."""
    return functools.lru_cache(maxsize=1024)(function)


def is_constant(value: object) -> bool:
    """Whether `value` is a number, a string or the like, or a tuple of such."""
    if isinstance(value, tuple | frozenset):
        return all(map(is_constant, value))
    return isinstance(value, CONSTANTS)


def is_same(first: object, second: object) -> bool:
    """Whether no program could tell the two apart: 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    return isinstance(first, CONSTANTS) and first == second and repr(first) == repr(second)


def is_pure_module(name: object) -> bool:
    """Whether the module of this name belongs to PURE_PACKAGES; `_operator` is `operator`."""
    if not isinstance(name, str) or name.startswith(IMPURE_MODULES):
        return False
    return name.partition(".")[0].removeprefix("_") in PURE_PACKAGES


def is_pure_callable(value: Any) -> bool:
    """For a function or a class whose code is not followed line by line."""
    module = getattr(value, "__module__", None) or type(value).__module__
    return is_pure_module(module) and getattr(value, "__name__", None) not in IMPURE_FUNCTIONS


@per_class
def is_written_in_c(kind: type) -> bool:
    if not kind.__flags__ & _HEAP_TYPE:
        return True
    own = vars(kind)
    return isinstance(own.get("__new__"), types.BuiltinFunctionType) or any(
        isinstance(value, _C_METHODS) and value.__objclass__ is kind for value in own.values()
    )


def hides_state(kind: type) -> bool:
    """Whether instances have state out of Python's sight, as iterators and files do."""
    return any(
        is_written_in_c(base) and base not in _TRANSPARENT and base.__module__ != "typing"
        for base in kind.__mro__
    )
