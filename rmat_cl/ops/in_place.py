"""The in-place forms of ops: the op itself, and then a write."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..autograd import is_tracked
from ..tensor import Tensor
from .aliases import base_of, check_writable

_KINDS = "bif"  # a result fits a tensor of its own kind of dtype, or of a later one


def _as_it_is_now(x: Tensor) -> Tensor:
    """`x` with its present history, which a write to `x` does not replace."""
    twin = x.detach()
    twin.requires_grad = x.requires_grad
    twin.node = x.node
    twin.output = x.output
    return twin


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of an op that writes to its first argument, for `x.add_(y)` and `x += y`."""

    @functools.wraps(function)
    def write(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        check_writable(x)
        tracked = is_tracked(x)
        result = function(_as_it_is_now(x) if tracked else x, *args, **kwargs)
        if result.shape != x.shape or _KINDS.find(result.dtype.kind) > _KINDS.find(x.dtype.kind):
            raise ValueError(
                f"a {result.dtype} result of shape {result.shape} "
                f"does not fit {x.dtype} {x.shape} in place"
            )
        if tracked and base_of(x) is x and result.requires_grad:
            x.detach_()  # its history goes on through the result, so the write needs none
        return x.copy_(result)

    return write
