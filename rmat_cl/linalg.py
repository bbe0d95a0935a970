"""Linear algebra on batches of matrices, under PyTorch's names."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .autograd import record, record_many
from .launch import decompose
from .launch.elementwise import broadcast_shapes
from .ops.axes import Dims, as_axes
from .ops.copying import cat, eye
from .ops.registry import op
from .ops.rows import FLOAT32_EPS
from .tensor import Tensor, constant, float32

__all__ = [
    "cholesky",
    "inv",
    "lstsq",
    "matrix_power",
    "norm",
    "pinv",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "vector_norm",
]


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class LeastSquares(NamedTuple):
    solution: Tensor


def _check(a: Tensor, square: bool = False) -> None:
    if a.dtype is not float32 or a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise ValueError(f"expected {kind} of float32, got {a.dtype} of shape {a.shape}")


def _identity_like(a: Tensor) -> Tensor:
    """As many rows as `a`, in its batch."""
    return eye(a.shape[-2], device=a.device).expand(*a.shape[:-1], a.shape[-2])


def _unit_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rows of length one and their lengths. Those that the kernel took for rounding are zero."""
    lengths = rows.norm(2, -1, keepdim=True)
    is_lost = lengths < 2e-12
    return (rows / lengths).masked_fill(is_lost, 0), lengths.masked_fill(is_lost, 0)


def _factors(a: Tensor) -> SVD:
    """Of wide matrices, unsorted. Where a singular value is zero, so is its row of Vh."""
    scale = a.abs().amax((-2, -1), keepdim=True).clamp(min=1e-30) if a.numel() else 1.0
    rows = a / scale
    rotation = _identity_like(a)
    if decompose.suits_rough_basis(a):
        order = (a == 0).all(-1, keepdim=True).argsort(-2)  # put last, rows of zeros stay exact
        rotation = decompose.rough_basis(*(x.take_along_dim(order, -2) for x in (rows, rotation)))
        rows = rotation @ rows
    rows, rotation = decompose.orthogonalize(rows, rotation)
    vh, lengths = _unit_rows(rows)
    return SVD(rotation.mT, (lengths * scale).squeeze(-1), vh)


def _completed(vh: Tensor, count: int) -> Tensor:
    """`count` orthonormal rows: those of `vh`, and others in place of its zeros and after it."""
    columns = vh.shape[-1]
    vh = cat([vh, vh.new_zeros(*vh.shape[:-2], count - vh.shape[-2], columns)], -2)
    guesses = constant(np.random.default_rng(0).standard_normal((count, columns)), vh.device)
    others: Tensor = guesses * (vh == 0).all(-1, keepdim=True)
    for _ in range(2):  # the second time removes what rounding left
        others = others - others @ vh.mT @ vh
        others = _unit_rows(decompose.orthogonalize(others, others[..., :0])[0])[0]
    return vh + others


@op(name="svd")
def _svd(a: Tensor, rows: int) -> tuple[Tensor, ...]:
    """Of wide matrices. Vh gets this many orthonormal `rows`; with 0 it stays as it is found."""
    count = a.shape[-2]
    u, s, vh = _factors(a.detach())
    s, order = s.sort(-1, descending=True)
    u = u.take_along_dim(order.unsqueeze(-2), -1)
    vh = vh.take_along_dim(order.unsqueeze(-1), -2)
    all_rows = _completed(vh, rows) if rows else vh
    vh = all_rows[..., :count, :]

    def backward(gu: Tensor | None, gs: Tensor | None, gvh: Tensor | None) -> list[Tensor]:
        across = s.unsqueeze(-2)
        down = s.unsqueeze(-1)
        gaps = across.square() - down.square() + _identity_like(u)
        inner = (s.new_zeros(s.shape) if gs is None else gs).diag_embed()
        if gu is not None:
            turn = u.mT @ gu
            inner = inner + (turn - turn.mT) / gaps * across
        if gvh is None:
            return [u @ inner @ vh]
        gvh = gvh[..., :count, :]
        turn = vh @ gvh.mT
        own = (inner + down * (turn - turn.mT) / gaps) @ vh
        return [u @ (own + (gvh - turn.mT @ vh) / down if count < vh.shape[-1] else own)]

    outputs = [x.detach() for x in (u, s, all_rows)]
    return record_many(outputs, [a], backward, [u, s, vh])


def svd(A: Tensor, full_matrices: bool = True) -> SVD:
    """(U, S, Vh) with A = U·diag(S)·Vh, largest S first. With `full_matrices`, both are square."""
    _check(A)
    rows = max(A.shape[-2:]) if full_matrices else min(A.shape[-2:])
    if A.shape[-2] <= A.shape[-1]:
        return SVD(*_svd(A, rows))
    v, s, uh = _svd(A.mT, rows)
    return SVD(uh.mT, s, v.mT)


def svdvals(A: Tensor) -> Tensor:
    """The singular values, largest first."""
    _check(A)
    return _svd(A if A.shape[-2] <= A.shape[-1] else A.mT, 0)[1]


@op(name="pinv")
def _pinv(a: Tensor, rtol: float) -> Tensor:
    """Of wide matrices."""
    fixed = a.detach()
    u, s, vh = _factors(fixed)
    largest = s.amax(-1, keepdim=True) if s.numel() else s
    inverses = s.reciprocal().masked_fill(s <= rtol * largest, 0)
    p = (vh.mT * inverses.unsqueeze(-2)) @ u.mT

    def backward(g: Tensor) -> list[Tensor]:
        left = g.mT @ p @ p.mT
        right = p.mT @ p @ g.mT
        return [left - fixed @ p @ left + right - right @ p @ fixed - p.mT @ g @ p.mT]

    return record(p.detach(), [a], backward, [a, p])


def pinv(A: Tensor, rcond: float | None = None, *, rtol: float | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` or `rcond` of the largest are dropped."""
    _check(A)
    share = next(x for x in (rtol, rcond, FLOAT32_EPS * max(A.shape[-2:])) if x is not None)
    return _pinv(A, share) if A.shape[-2] <= A.shape[-1] else _pinv(A.mT, share).mT


def _are_vectors(a: Tensor, b: Tensor) -> bool:
    return b.ndim == 1 or b.shape == a.shape[:-1]


def lstsq(A: Tensor, B: Tensor, rcond: float | None = None) -> LeastSquares:
    """Its `solution` is the X of least |A·X - B|, and of those the shortest. See `pinv`."""
    if _are_vectors(A, B):
        return LeastSquares((pinv(A, rcond) @ B.unsqueeze(-1)).squeeze(-1))
    return LeastSquares(pinv(A, rcond) @ B)


@op(name="solve")
def _solve(a: Tensor, b: Tensor) -> Tensor:
    factors = decompose.lu(a.detach())
    x = decompose.solve(*factors, b.detach())

    def backward(g: Tensor) -> list[Tensor]:
        gb = decompose.solve(*factors, g, transposed=True)
        return [-gb @ x.mT, gb]

    return record(x.detach(), [a, b], backward, [x])


def solve(A: Tensor, B: Tensor) -> Tensor:
    """The X with A·X = B, for vectors or matrices B. A pivot of zero raises at the next read."""
    _check(A, square=True)
    if _are_vectors(A, B):
        return _solve(*_systems(A, B.unsqueeze(-1))).squeeze(-1)
    return _solve(*_systems(A, B))


def _systems(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Matrices and their right sides, broadcast to one batch."""
    _check(b)
    if b.shape[-2] != a.shape[-1]:
        raise ValueError(f"matrices of shape {a.shape} do not fit right sides of shape {b.shape}")
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.expand(*batch, *a.shape[-2:]), b.expand(*batch, *b.shape[-2:])


@op(name="solve_triangular")
def _substitute(a: Tensor, b: Tensor, upper: bool, unit: bool) -> Tensor:
    x = decompose.substitute(a.detach(), b.detach(), upper, unit=unit)

    def backward(g: Tensor) -> list[Tensor]:
        gb = decompose.substitute(a.detach(), g, upper, transposed=True, unit=unit)
        ga = -gb @ x.mT
        return [ga.triu(int(unit)) if upper else ga.tril(-int(unit)), gb]

    return record(x.detach(), [a, b], backward, [a, x])


def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """The X with A·X = B. A zero on the diagonal raises at the next read.

    Args:
        A: Square matrices, of which one triangle is read.
        B: Matrices.
        upper: Whether that is the upper triangle.
        left: With False, solve X·A = B.
        unitriangular: Take the diagonal for ones.
    """
    _check(A, square=True)
    _check(B)
    if not left:
        return solve_triangular(A.mT, B.mT, upper=not upper, unitriangular=unitriangular).mT
    return _substitute(*_systems(A, B), upper, unitriangular)


@op(name="cholesky")
def _cholesky(a: Tensor) -> Tensor:
    lower = decompose.cholesky(a.detach().mT).mT.tril()

    def divide(b: Tensor) -> Tensor:
        return decompose.substitute(lower, b, upper=False, transposed=True)

    def backward(g: Tensor) -> list[Tensor]:
        inner = (lower.mT @ g).tril()
        halfway = divide((inner + inner.tril(-1).mT) / 2)
        return [divide(halfway.mT)]

    return record(lower.detach(), [a], backward, [lower])


def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L·Lᵀ = A, or with `upper` Lᵀ. Only that triangle of A is read.

    An A that is not positive definite raises at the next read.
    """
    _check(A, square=True)
    return _cholesky(A.mT).mT if upper else _cholesky(A)


def inv(A: Tensor) -> Tensor:
    """The inverse. A pivot of zero raises at the next read."""
    _check(A, square=True)
    return _solve(A, _identity_like(A))


def matrix_power(A: Tensor, n: int) -> Tensor:
    """A·A·…·A, with `n` factors; for a negative `n`, those of the inverse."""
    _check(A, square=True)
    if n < 0:
        return matrix_power(inv(A), -n)
    if n < 2:
        return (A if n else _identity_like(A)).clone()
    half = matrix_power(A @ A, n // 2)
    return half @ A if n % 2 else half


def vector_norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """`rc.norm` of the order `ord`."""
    return x.norm(ord, dim, keepdim)


def norm(
    A: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    """`vector_norm` along one axis, and the Frobenius norm over several."""
    if ord not in (None, "fro") and len(as_axes(dim, A.ndim)) != 1:
        raise ValueError(f"the only matrix norm is 'fro', got {ord!r}; see vector_norm and svdvals")
    return A.norm(ord, dim, keepdim)


class Factors(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


def plain_svd(x: Tensor, some: bool = True) -> Factors:
    """`rc.svd`: like `linalg.svd`, with V in place of Vh, and full matrices unless `some`."""
    u, s, vh = svd(x, full_matrices=not some)
    return Factors(u, s, vh.mT)


def pinverse(x: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`, with another default."""
    return pinv(x, rcond)
