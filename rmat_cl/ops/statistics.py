"""Reductions that are made of simpler ones."""

from __future__ import annotations

import math

from ..tensor import Tensor, float32
from .axes import Dims, as_axes
from .elementwise import apply
from .reduce import scaled_sum
from .registry import export


@export("rc", "Tensor")
def var(
    x: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance: sum((x - mean)²) / (count - correction).

    Args:
        x: The samples.
        dim: The axes to reduce; by default all.
        unbiased: Whether the correction is 1 or 0, unless it is given.
        keepdim: Keep the reduced axes, with size one.
        correction: The degrees of freedom that are lost.
    """
    if isinstance(dim, bool):  # PyTorch's x.var(False)
        return var(x, None, dim, keepdim)
    if x.ndim == 0:
        return var(x.reshape(1), dim, unbiased, correction=correction)
    axes = as_axes(dim, x.ndim)
    mean = x.detach().mean(dim, keepdim=True)  # its own gradient would sum to zero
    squares = apply("squared_error", x, mean)
    return scaled_sum(squares, axes, keepdim, unbiased if correction is None else correction)


@export("rc", "Tensor")
def std(
    x: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`, with the same arguments."""
    return apply("root", var(x, dim, unbiased, keepdim, correction=correction))


@export("rc", "Tensor")
def norm(x: Tensor, p: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The vector norm over the axes `dim`, by default all, for p = 1, 2 or infinity."""
    if p == 1:
        return x.abs().sum(dim, keepdim)
    if p == 2:
        return apply("root", x.square().sum(dim, keepdim))
    if p == math.inf:
        return x.abs().amax(dim, keepdim)
    raise ValueError(f"expected p to be 1, 2 or infinity, got {p}")


@export("F")
def normalize(x: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """x / max(its p-norm along `dim`, eps)."""
    return x / norm(x, p, dim, keepdim=True).clamp(min=eps)


@export("rc", "Tensor")
def logsumexp(x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))) over the axes `dim`, without overflow."""
    shift = apply("nan_to_num", x.detach().to(float32).amax(dim, keepdim=True), 0, 0, 0)
    total = (x - shift).exp().sum(dim, keepdim)
    return total.log() + shift.reshape(total.shape)


@export("rc")
def equal(a: Tensor, b: Tensor) -> bool:
    """Whether the shapes and all elements are the same."""
    return a.shape == b.shape and bool((a == b).all())


@export("rc")
def allclose(a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    """Whether |a - b| <= atol + rtol·|b| everywhere. An infinity is close only to itself."""
    a = a.detach()
    b = b.detach()
    close = ((a - b).abs() <= atol + rtol * b.abs()) & b.isfinite()
    return bool(((a == b) | close).all())
