"""Linear maps over the rows of x·xᵀ: their launches. kernels/generic/gram.cl gives the formula.

x is [batch, tokens, width], and each map has a weight [outputs, tokens]. All tensors are dense.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate
from .tuning import tuning


def has_gram_kernel(x: Tensor, outputs: int) -> bool:
    """Whether x and the outputs are narrow enough for the kernel."""
    _, tokens, width = x.shape
    widest = tuning(x.storage.device).gram.max_width
    return min(width, outputs, tokens) > 0 and max(width, outputs) <= widest


def gram_forward(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]) -> Tensor:
    """[maps, batch, tokens, outputs]."""
    batch, tokens, _ = x.shape
    maps = len(weights)
    y = allocate((maps, batch, tokens, weights[0].shape[0]), x.storage.device)
    run = _kernel(x, weights, backward=False)
    per_map = _numbered("weight", weights) | _numbered("bias", biases)
    run((batch, maps), y=y, x=x, tokens=tokens, **per_map)
    return y


def gram_backward(
    gradients: Sequence[Tensor], x: Tensor, weights: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """For each map: x's gradient, and each sample's share of the weight's and then the bias's."""
    batch, tokens, _ = x.shape
    maps = len(weights)
    dx = allocate((maps, *x.shape), x.storage.device)
    partials = allocate((maps, batch, (tokens + 1) * weights[0].shape[0]), x.storage.device)
    run = _kernel(x, weights, backward=True)
    per_map = _numbered("weight", weights) | _numbered("g", gradients)
    run((batch, maps), dx=dx, partials=partials, x=x, tokens=tokens, **per_map)
    return dx, partials


def _numbered(name: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {f"{name}{number}": x for number, x in enumerate(tensors)}


def _kernel(x: Tensor, weights: Sequence[Tensor], backward: bool) -> Kernel:
    tuned = tuning(x.storage.device).gram
    width = x.shape[2]
    outputs = weights[0].shape[0]
    return kernel(
        "generic/gram.cl",
        "gram_linear_backward" if backward else "gram_linear",
        device=x.storage.device,
        group=tuned.group,
        tile=tuned.narrow_tile if max(width, outputs) <= tuned.narrow_width else tuned.tile,
        width=width,
        outputs=outputs,
        maps=len(weights),
        backward=backward,
    )
