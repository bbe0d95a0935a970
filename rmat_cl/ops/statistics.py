"""Reductions that are made of simpler ones."""

from __future__ import annotations

import math
from typing import cast

from ..tensor import Tensor, boolean, float32
from .axes import Dims, as_axes
from .elementwise import apply
from .reduce import scaled_sum
from .registry import export
from .views import broadcast_tensors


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


@export("rc")
def var_mean(
    x: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, **options: float
) -> tuple[Tensor, Tensor]:
    """`var` of these arguments, and the mean."""
    variance = var(x, dim, unbiased, keepdim, **options)
    return variance, x.mean(None if isinstance(dim, bool) else dim, keepdim)


@export("rc")
def std_mean(
    x: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, **options: float
) -> tuple[Tensor, Tensor]:
    """`std` of these arguments, and the mean."""
    variance, mean = var_mean(x, dim, unbiased, keepdim, **options)
    return apply("root", variance), mean


@export("rc", "Tensor")
def count_nonzero(x: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero, over the axes `dim`, by default all."""
    return x.bool().sum(dim)


@export("rc", "Tensor")
def nansum(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The `sum` of the elements that are not NaN."""
    return (apply("number_or_zero", x) if x.dtype is float32 else x).sum(dim, keepdim)


@export("rc", "Tensor")
def nanmean(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The `mean` of the elements that are not NaN; NaN if there are none."""
    return nansum(x, dim, keepdim) / apply("is_number", x.detach()).sum(dim, keepdim)


@export("rc", "Tensor")
def norm(x: Tensor, p: float | str | None = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """sum(|x|ᵖ)^(1/p) over the axes `dim`, by default all. "fro" is 2, and p may be 0 or ±inf."""
    if p in (2, "fro", None):
        return apply("root", x.square().sum(dim, keepdim))
    if not isinstance(p, int | float):
        raise ValueError(f"expected p to be a number or 'fro', got {p!r}")
    if p == 0:
        return x.sign().abs().sum(dim, keepdim)
    if math.isinf(p):
        return x.abs().amax(dim, keepdim) if p > 0 else x.abs().amin(dim, keepdim)
    if p == 1:
        return x.abs().sum(dim, keepdim)
    return _power_of_size(_power_of_size(x, p).sum(dim, keepdim), 1 / p)


def _power_of_size(x: Tensor, exponent: float) -> Tensor:
    """|x| to this power, with no gradient at zero."""
    return (x.abs() if exponent > 1 else x.abs().where(x != 0, 0.0)) ** exponent


@export("rc", "F")
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. Norms count as at least `eps`."""
    a, b = broadcast_tensors(x1, x2)
    return (a * b).sum(dim) / norm(a, 2, dim).clamp(min=eps) / norm(b, 2, dim).clamp(min=eps)


@export("rc", "F")
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last axis, which `keepdim` keeps."""
    return norm(x1 - x2 + eps, p, -1, keepdim)


@export("rc")
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """[..., n, m]: the p-norm distances between the rows of [..., n, width] and [..., m, width]."""
    if p != 2 or max(x1.shape[-2], x2.shape[-2]) <= 25:  # PyTorch's limit for the exact way
        return norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)
    lengths = x1.square().sum(-1, keepdim=True) + x2.square().sum(-1).unsqueeze(-2)
    return apply("root", (lengths + (-2 * x1) @ x2.mT).clamp(min=0))


@export("rc", "Tensor")
def cov(x: Tensor, *, correction: int = 1) -> Tensor:
    """The covariances of the rows of [variables, samples], over (samples - correction)."""
    if x.ndim > 2:
        raise ValueError(f"cov expects a vector or a matrix, got shape {x.shape}")
    rows = x if x.ndim == 2 else x.reshape(1, -1)
    centered = rows - rows.mean(1, keepdim=True)
    return (centered @ centered.T / max(rows.shape[1] - correction, 0)).squeeze()


@export("rc", "Tensor")
def corrcoef(x: Tensor) -> Tensor:
    """Pearson's correlations of the rows of [variables, samples]."""
    covariances = cov(x)
    if covariances.ndim == 0:
        return covariances / covariances
    deviations = covariances.diagonal().sqrt()
    return (covariances / deviations.unsqueeze(1) / deviations).clamp(-1, 1)


@export("rc", "Tensor")
def trace(x: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if x.ndim != 2:
        raise ValueError(f"trace expects a matrix, got shape {x.shape}")
    return x.diagonal().sum()


@export("F")
def normalize(x: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """x / max(its p-norm along `dim`, eps)."""
    return x / norm(x, p, dim, keepdim=True).clamp(min=eps)


@export("rc", "Tensor")
def logsumexp(x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))) over the axes `dim`, without overflow."""
    if x.numel() == 0:
        return x.to(float32).sum(dim, keepdim) - math.inf
    shift = apply("nan_to_num", x.detach().to(float32).amax(dim, keepdim=True), 0, 0, 0)
    total = (x - shift).exp().sum(dim, keepdim)
    return total.log() + shift.reshape(total.shape)


@export("rc", "Tensor")
def equal(a: Tensor, b: Tensor) -> bool:
    """Whether the shapes and all elements are the same."""
    return a.shape == b.shape and bool((a == b).all())


@export("rc", "Tensor")
def isclose(
    a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where |a - b| <= atol + rtol·|b|. An infinity, and NaN if `equal_nan`, is close to itself."""
    a, b = (x.int() if x.dtype is boolean else x.detach() for x in (a, b))
    close = (a == b) | (((a - b).abs() <= atol + rtol * b.abs()) & b.isfinite())
    return cast(Tensor, close | (a.isnan() & b.isnan()) if equal_nan else close)


@export("rc", "Tensor")
def allclose(
    a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` of these arguments holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())
