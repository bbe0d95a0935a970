"""Caching what is computed from weights."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ..autograd import no_grad
from ..launch import derived as cache
from ..tensor import Tensor
from .registry import export


@dataclass(frozen=True)
class _WithoutGradient:
    """A function under `no_grad`. Two of one function are equal, and so find one cache entry."""

    function: Callable[..., Tensor]

    def __call__(self, *arguments: Any) -> Tensor:
        with no_grad():
            return self.function(*arguments)


@export("rc")
def derived(make: Callable[..., Tensor], sources: Sequence[Any], *settings: Hashable) -> Tensor:
    """make(*sources, *settings), cached until a source is written to. It has no gradient.

    Args:
        make: Computes the value. The same function object finds the same cached value.
        sources: The tensors that it reads. A replay checks them too.
        settings: Further arguments, which are part of the cache's key.
    """
    return cache.derived(_WithoutGradient(make), sources, *settings)
