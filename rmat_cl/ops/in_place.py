"""The in-place forms of ops. Writing has no gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..autograd import is_tracked
from ..launch.elementwise import Operand
from ..tensor import Tensor, float32

Operator = Callable[[Tensor, Operand], Tensor]


def _fitting(x: Tensor, result: Tensor) -> Tensor:
    if result.shape != x.shape or (result.dtype is float32) != (x.dtype is float32):
        raise ValueError(
            f"a {result.dtype} result of shape {result.shape} "
            f"does not fit {x.dtype} {x.shape} in place"
        )
    return result


def augmented_operator(function: Operator) -> Operator:
    """The `+=` form of an op: in place, but on the tape the name is bound to a new tensor."""

    def update(x: Tensor, other: Operand) -> Tensor:
        if is_tracked(x) and x.node is None:
            raise RuntimeError(
                "a tensor that requires a gradient can be changed in place only under rc.no_grad()"
            )
        result = _fitting(x, function(x, other))
        return result if result.requires_grad else x.copy_(result)

    return update


def in_place_method(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The `x.add_(...)` form of an op. On the tape it is an error: views could not follow."""

    def write(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return x.copy_(_fitting(x, function(x, *args, **kwargs)))

    return write
