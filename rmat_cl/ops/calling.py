"""The public face of a function: PyTorch's names for its arguments, and a clear refusal."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..conversions import is_torch_tensor

# A keyword of PyTorch's stands for the first of these parameters that the function has.
SPELLINGS = {
    "input": ("x", "a", "z", "ids", "base", "start", "pairs"),
    "other": ("b",),
    "mat2": ("b",),
    "axis": ("dim",),
    "keepdims": ("keepdim",),
    "fill_value": ("value",),
    "index": ("ids",),
    "src": ("source",),
    "value": ("source",),
    "tensor": ("x",),
    "size": ("shape",),
    "repeats": ("counts",),
    "split_size": ("size",),
    "split_size_or_sections": ("size",),
}
HINTS = {"non_blocking", "pin_memory", "memory_format"}  # on speed; no result depends on them


def refuse_foreign(who: str, arguments: Iterable[Any], error: Exception) -> None:
    """If an array of NumPy's or of PyTorch's may have caused `error`, say what to do."""
    for value in arguments:
        if isinstance(value, list | tuple):
            refuse_foreign(who, value, error)
        elif isinstance(value, np.ndarray) or is_torch_tensor(value):
            found = "a NumPy array" if isinstance(value, np.ndarray) else "a PyTorch tensor"
            raise TypeError(
                f"{who} expects a tensor of rmat_cl, got {found}; convert it with rc.tensor(x)"
            ) from error


def public(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as users call it."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not _keywords(function).plain.issuperset(kwargs):
            args, kwargs = _keywords(function).respelled(args, kwargs)
        try:
            return function(*args, **kwargs)
        except Exception as error:
            refuse_foreign(function.__name__, _keywords(function).tensors(args, kwargs), error)
            raise

    return call


class _Keywords:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.signature = inspect.signature(function)
        self.parameters = self.signature.parameters
        kinds = {one.kind: name for name, one in self.parameters.items()}
        self.starred = kinds.get(inspect.Parameter.VAR_POSITIONAL)
        self.plain = frozenset(self.parameters) - {self.starred}

    def respelled(self, args: tuple[Any, ...], given: dict[str, Any]) -> tuple[Any, Any]:
        kwargs = {}
        for name, value in given.items():
            choices = (name, *SPELLINGS.get(name, ()))
            own = next((choice for choice in choices if choice in self.parameters), name)
            if own in kwargs:
                raise TypeError(f"got two values for the argument {own}")
            if own == self.starred:
                args = (*args, value)
            elif own not in HINTS:
                kwargs[own] = value
        return args, kwargs

    def tensors(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The arguments that can be tensors, and not arrays."""
        given = dict(zip(self.parameters, args, strict=False)) | kwargs
        types = {name: str(one.annotation) for name, one in self.parameters.items()}
        return [
            value
            for name, value in given.items()
            if types.get(name, "").startswith(("Tensor", "Operand", "Sequence[Tensor]"))
            and "Array" not in types[name]
        ]


_keywords = functools.cache(_Keywords)
