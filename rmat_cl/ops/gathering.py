"""Reading and writing along one axis, with an index for every element."""

from __future__ import annotations

from ..autograd import record, wants_grad
from ..launch import copies, indexing
from ..launch.elementwise import broadcast_shapes
from ..launch.indexing import Scatter
from ..tensor import Tensor, int64
from .axes import as_axis
from .copying import full, zeros
from .indexing import check_index_dtype, index_select
from .registry import export, op


def _check(x: Tensor, dim: int, index: Tensor) -> None:
    check_index_dtype(index)
    others = [at for at in range(x.ndim) if at != dim]
    if index.ndim != x.ndim or any(index.shape[at] > x.shape[at] for at in others):
        raise ValueError(
            f"expected indices that fit within shape {x.shape} off axis {dim}, got {index.shape}"
        )


def _corner(index: Tensor, dim: int | None = None) -> tuple[slice, ...]:
    """The part of a larger tensor that `index` covers, with all of axis `dim`."""
    return tuple(slice(None if at == dim else size) for at, size in enumerate(index.shape))


@op("rc", "Tensor")
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """For dim=1, out[i, j, k] = x[i, index[i, j, k], k]. A bad index raises at the next read."""
    dim = as_axis(dim, x.ndim)
    _check(x, dim, index)
    if x.ndim == 1:  # its backward pass shares a long list of indices among work-items
        return index_select(x, 0, index)
    x = x[_corner(index, dim)]
    shape = x.shape

    def backward(g: Tensor) -> list[Tensor]:
        return [indexing.scatter("scatter_add", copies.zeros(shape, g.device), dim, index, g)]

    return record(indexing.gather(x, dim, index), [x], backward, [index])


@export("rc", "Tensor")
def take_along_dim(x: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """Like `gather`, but the other axes broadcast. By default both tensors are flattened."""
    if dim is None:
        return gather(x.flatten(), 0, indices.flatten())
    dim = as_axis(dim, x.ndim)
    shape = broadcast_shapes(
        *((*one.shape[:dim], 1, *one.shape[dim + 1 :]) for one in (x, indices))
    )
    wanted = (*shape[:dim], -1, *shape[dim + 1 :])
    return gather(x.expand(wanted), dim, indices.expand(wanted))


def _scatter(how: Scatter, x: Tensor, dim: int, index: Tensor, source: Tensor | float) -> Tensor:
    dim = as_axis(dim, x.ndim)
    _check(x, dim, index)
    if not isinstance(source, Tensor):
        source = full(index.shape, source, x.dtype, device=x.device)
    if source.ndim == index.ndim:
        source = source[_corner(index)]
    if source.shape != index.shape:
        raise ValueError(
            f"expected a source of at least the indices' shape {index.shape}, got {source.shape}"
        )
    out = copies.dense_copy(x)
    corner = out[_corner(index, dim)]
    corner.copy_(indexing.scatter(how, copies.dense(corner), dim, index, source))
    to_source = wants_grad(source)

    def backward(g: Tensor) -> list[Tensor | None]:
        return [
            g if how == "scatter_add" else scatter(g, dim, index, 0),
            gather(g, dim, index) if to_source else None,
        ]

    return record(out, [x, source], backward, [index])


@op("rc", "Tensor", "Tensor.scatter_")
def scatter(x: Tensor, dim: int, index: Tensor, source: Tensor | float) -> Tensor:
    """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] = source[i, j, k].

    Of equal indices, the last wins. A bad index raises at the next read.
    """
    return _scatter("scatter", x, dim, index, source)


@op("rc", "Tensor", "Tensor.scatter_add_")
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] += source[i, j, k]."""
    return _scatter("scatter_add", x, dim, index, source)


@export("F")
def one_hot(ids: Tensor, num_classes: int = -1) -> Tensor:
    """Integers [...] give int64 [..., num_classes], by default as many as the largest needs."""
    if num_classes == -1:
        num_classes = int(ids.max()) + 1
    blank = zeros(*ids.shape, num_classes, dtype=int64, device=ids.device)
    return scatter(blank, -1, ids.unsqueeze(-1), 1)
