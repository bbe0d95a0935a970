"""Operations on a whole model's gradients."""

from __future__ import annotations

from collections.abc import Iterable

from ..complex_numbers.tensor import real_tensors
from ..launch import foreach
from ..ops.copying import zeros
from ..tensor import Tensor, gradient_of


def clip_grad_norm_(parameters: Tensor | Iterable[Tensor], max_norm: float) -> Tensor:
    """Scale gradients down, in place, and return their joint L2 norm from before.

    Args:
        parameters: The tensors whose gradients these are.
        max_norm: The largest norm that they keep.
    """
    listed = real_tensors([parameters] if isinstance(parameters, Tensor) else parameters)
    gradients = [
        gradient for parameter in listed if (gradient := gradient_of(parameter)) is not None
    ]
    if not gradients:
        return zeros()
    norm = foreach.sums_of_squares([x.contiguous() for x in gradients]).sum().sqrt()
    foreach.update("clip", "a * s", gradients, gradients, (max_norm / (norm + 1e-6)).clamp(max=1.0))
    return norm
