"""Limiting a whole model's gradients. Users find these in `nn.utils`."""

from __future__ import annotations

from collections.abc import Iterable

from ..complex_numbers.tensor import ComplexTensor, real_tensors
from ..launch import foreach
from ..ops.copying import stack, zeros
from ..tensor import Tensor, gradient_of


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    found = (x.grad if isinstance(x, ComplexTensor) else gradient_of(x) for x in listed)
    return [gradient for gradient in found if gradient is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale gradients down, in place, and return their joint norm from before.

    Args:
        parameters: The tensors whose gradients these are.
        max_norm: The largest norm that they keep.
        norm_type: The norm's order, which may be infinity.
        error_if_nonfinite: Read the norm back, and raise unless it is finite.
    """
    whole = _gradients(parameters)
    gradients = list(real_tensors(whole))
    if not gradients:
        return zeros()
    if (order := float(norm_type)) == 2:
        norm = foreach.sums_of_squares([x.contiguous() for x in gradients]).sum().sqrt()
    else:
        norm = stack([x.norm(order) for x in whole]).norm(order)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"the gradients' norm is {norm.item()}, so they cannot be clipped")
    foreach.update("clip", "a * s", gradients, gradients, (max_norm / (norm + 1e-6)).clamp(max=1.0))
    return norm


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Keep each element of the gradients of `parameters` within ±`clip_value`, in place."""
    if gradients := list(real_tensors(_gradients(parameters))):
        foreach.update(
            "clamp",
            "SMALLER(LARGER(a, -(real)s), (real)s)",
            gradients,
            gradients,
            float(clip_value),
        )
