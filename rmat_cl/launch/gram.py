"""Linear maps over the rows of x·xᵀ: their launches. kernels/generic/gram.cl gives the formula.

x is [batch, tokens, width], and each map has a weight [outputs, tokens]. All tensors are dense.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate
from .epilogue import Epilogue
from .fallback import with_fallback
from .gemm import gemm
from .tuning import tuning
from .tuning.sequences import GramTuning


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
    per_map = _numbered("bias", biases)
    with_fallback(_launch, tuning(x.storage.device).gram, x, weights, False, y=y, **per_map)
    return y


def gram_backward(
    gradients: Sequence[Tensor], x: Tensor, weights: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """For each map: x's gradient, and each sample's share of the weight's and then the bias's."""
    batch, tokens, _ = x.shape
    maps = len(weights)
    dx = allocate((maps, *x.shape), x.storage.device)
    partials = allocate((maps, batch, (tokens + 1) * weights[0].shape[0]), x.storage.device)
    per_map = _numbered("g", gradients)
    tuned = tuning(x.storage.device).gram
    with_fallback(_launch, tuned, x, weights, True, dx=dx, partials=partials, **per_map)
    return dx, partials


def gram_by_gemms(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """One map of any width, and the product wx = weight·x that `gram_gradients_by_gemms` needs."""
    wx = gemm(_for_each_sample(weight, x), x.mT)
    return gemm(x, wx, Epilogue(bias)), wx


def gram_gradients_by_gemms(
    g: Tensor, x: Tensor, weight: Tensor, wx: Tensor
) -> tuple[list[Tensor], Tensor]:
    """Two terms of x's gradient, and each sample's share of the weight's."""
    d_wx = gemm(g.mT, x.mT)
    dx = [gemm(g, wx.mT), gemm(_for_each_sample(weight, x).mT, d_wx.mT)]
    return dx, gemm(d_wx, x)


def _for_each_sample(weight: Tensor, x: Tensor) -> Tensor:
    return weight.restride((x.shape[0], *weight.shape), (0, *weight.strides))


def _numbered(name: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {f"{name}{number}": x for number, x in enumerate(tensors)}


def _launch(
    tuned: GramTuning, x: Tensor, weights: Sequence[Tensor], backward: bool, /, **tensors: Tensor
) -> None:
    batch, tokens, width = x.shape
    outputs = weights[0].shape[0]
    run = kernel(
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
    run((batch, len(weights)), x=x, tokens=tokens, **_numbered("weight", weights), **tensors)
