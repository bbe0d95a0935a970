"""The in-place forms of elementwise ops. Writing has no gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..autograd import is_tracked
from ..launch.elementwise import Operand
from ..tensor import Tensor, float32


def _fitting(x: Tensor, result: Tensor) -> Tensor:
    if result.shape != x.shape or (result.dtype is float32) != (x.dtype is float32):
        raise ValueError(
            f"a {result.dtype} result of shape {result.shape} does not fit {x.dtype} {x.shape} in place"
        )
    return result


def updating(op: Callable[[Tensor, Operand], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    """The `+=` form of an op: in place, except on the tape, where the name is bound to a new tensor."""

    def update(x: Tensor, other: Operand) -> Tensor:
        if is_tracked(x) and x.node is None:
            raise RuntimeError(
                "a tensor that requires a gradient can be changed in place only under rc.no_grad()"
            )
        result = _fitting(x, op(x, other))
        return result if result.requires_grad else x.copy_(result)

    return update


def writing(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The `x.add_(...)` form of an op. On the tape it is an error, since views of `x` could not follow."""

    def write(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return x.copy_(_fitting(x, op(x, *args, **kwargs)))

    return write
