"""Running sums, products and extremes, and differences."""

from __future__ import annotations

from typing import Literal

from ..autograd import record
from ..launch import scan
from ..launch.copies import zeros
from ..launch.indexing import scatter
from ..tensor import Tensor, boolean, float32, int64
from .axes import as_axis
from .copying import cat
from .extremes import Extremes
from .registry import export, op


def _running_sums(x: Tensor, dim: int, reverse: bool) -> Tensor:
    return scan.cumsum_rows(x.detach().transpose(dim, -1), reverse).transpose(dim, -1).contiguous()


@op("rc", "Tensor")
def cumsum(x: Tensor, dim: int) -> Tensor:
    """Each element plus all those before it along `dim`. Integers and bools give int64."""
    if x.ndim == 0:
        return cumsum(x.reshape(1), dim).reshape(())
    y = _running_sums(x if x.dtype is float32 else x.to(int64), dim, reverse=False)
    return record(y, [x], lambda g: [_running_sums(g, dim, reverse=True)], ())


@op(name="cumprod")
def _running_products(x: Tensor) -> Tensor:
    """Along the last axis."""
    factors = x.detach().contiguous()
    y = scan.cumprod_rows(factors)
    return record(
        y.detach(), [x], lambda g: [scan.cumprod_rows_backward(g, factors, y)], [factors, y]
    )


@export("rc", "Tensor")
def cumprod(x: Tensor, dim: int) -> Tensor:
    """Each element times all those before it along `dim`. Integers and bools give int64."""
    if x.ndim == 0:
        return cumprod(x.reshape(1), dim).reshape(())
    factors = x if x.dtype is float32 else x.to(int64)
    return _running_products(factors.transpose(dim, -1)).transpose(dim, -1).contiguous()


@export("rc", "Tensor")
def prod(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The product along `dim`, by default of all elements. Integers and bools give int64."""
    if dim is None or x.ndim == 0:
        return prod(x.flatten(), 0)
    if x.shape[as_axis(dim, x.ndim)] == 0:
        return x.sum(dim, keepdim) + 1
    y = cumprod(x.movedim(dim, -1), -1)[..., -1].clone()
    return y.unsqueeze(dim) if keepdim else y


@op(name="running_extremes")
def _running_extremes(name: Literal["cummax", "cummin"], x: Tensor, dim: int) -> Extremes:
    if x.ndim == 0:
        return Extremes(*(part.reshape(()) for part in _running_extremes(name, x.reshape(1), dim)))
    found = scan.running_extremes(name, x.detach().transpose(dim, -1))
    values, indices = (part.transpose(dim, -1).contiguous() for part in found)

    def backward(g: Tensor) -> list[Tensor]:
        return [scatter("scatter_add", zeros(g.shape, g.device), dim % g.ndim, indices, g)]

    return Extremes(record(values, [x], backward, [indices]), indices)


@export("rc", "Tensor")
def cummax(x: Tensor, dim: int) -> Extremes:
    """The largest element so far along `dim`, and where it last stood: (values, indices)."""
    return _running_extremes("cummax", x, dim)


@export("rc", "Tensor")
def cummin(x: Tensor, dim: int) -> Extremes:
    """The smallest element so far along `dim`, and where it last stood: (values, indices)."""
    return _running_extremes("cummin", x, dim)


@export("rc", "Tensor")
def diff(
    x: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Each element minus the one before it.

    Args:
        x: Any tensor.
        n: How often that is done. Each time the axis becomes one shorter.
        dim: The axis.
        prepend: Joined to the front of `x` first.
        append: Joined to its end first.
    """
    if n < 0:
        raise ValueError(f"expected an order of at least 0, got {n}")
    if n and (prepend is not None or append is not None):
        x = cat([part for part in (prepend, x, append) if part is not None], dim)
    for _ in range(min(n, x.shape[as_axis(dim, x.ndim)])):
        later = x.narrow(dim, 1, x.shape[dim] - 1)
        earlier = x.narrow(dim, 0, x.shape[dim] - 1)
        x = later ^ earlier if x.dtype is boolean else later - earlier
    return x
