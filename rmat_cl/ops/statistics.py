"""Reductions that are made of simpler ones."""

from __future__ import annotations

import math

from ..tensor import Tensor, float32
from . import reduce
from .elementwise import apply
from .reduce import Dims


def var(
    x: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The sum of squared deviations over (count - correction). The correction is 1 unless `unbiased` is False."""
    if isinstance(dim, bool):  # PyTorch's x.var(False)
        return var(x, None, dim, keepdim)
    axes = reduce.as_axes(dim, x.ndim)
    freedom = math.prod(x.shape[one] for one in axes) - (
        unbiased if correction is None else correction
    )
    squares = apply(
        "squared_error", x, x.detach().mean(dim, keepdim=True)
    )  # the mean's own gradient sums to zero
    return reduce.scaled_sum(squares, axes, keepdim, 1 / freedom if freedom > 0 else math.inf)


def std(
    x: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return apply("root", var(x, dim, unbiased, keepdim, correction=correction))


def norm(x: Tensor, p: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The vector norm over `dim`, for p = 1, 2 or infinity."""
    if p not in (1, 2, math.inf):
        raise ValueError(f"expected p to be 1, 2 or infinity, got {p}")
    if p == 2:
        return apply("root", x.square().sum(dim, keepdim))
    return x.abs().sum(dim, keepdim) if p == 1 else x.abs().amax(dim, keepdim)


def normalize(x: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """x / max(norm, eps) along `dim`."""
    return x / norm(x, p, dim, keepdim=True).clamp(min=eps)


def logsumexp(x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    peak = apply("nan_to_num", x.detach().to(float32).amax(dim, keepdim=True), 0, 0)
    total = (x - peak).exp().sum(dim, keepdim)
    return total.log() + peak.reshape(total.shape)


def equal(a: Tensor, b: Tensor) -> bool:
    """Whether the shapes and all elements are the same."""
    return a.shape == b.shape and bool(reduce.all(a == b))


def allclose(a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    a, b = a.detach(), b.detach()
    return bool(reduce.all((a == b) | (((a - b).abs() <= atol + rtol * b.abs()) & b.isfinite())))
