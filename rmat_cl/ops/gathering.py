"""Reading and writing along one axis, with an index for every element."""

from __future__ import annotations

import math

from ..autograd import record, wants_grad
from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Tensor, allocate, int32, int64
from . import copying, indexing, views
from .registry import export


def _check(x: Tensor, dim: int, index: Tensor) -> None:
    if index.dtype not in (int32, int64):
        raise TypeError(f"indices must be int32 or int64, got {index.dtype}")
    if index.ndim != x.ndim or any(
        index.shape[at] > x.shape[at] for at in range(x.ndim) if at != dim
    ):
        raise ValueError(
            f"expected indices that fit within shape {x.shape} off axis {dim}, got {index.shape}"
        )


def _corner(index: Tensor, dim: int | None = None) -> tuple[slice, ...]:
    """The part of a larger tensor that `index` covers, with all of axis `dim`."""
    return tuple(slice(None if at == dim else size) for at, size in enumerate(index.shape))


def _launch(name: str, out: Tensor, source: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    device, count, inner = out.device, index.shape[dim], math.prod(index.shape[dim + 1 :])
    each = 1 if name == "gather" else max(count, 1)  # indices per piece of work
    work = index.numel() // each
    group, per_group = (1, max(1, 8192 // each)) if device.is_cpu else (128, 128)
    types = {"element": C_NAMES[out.dtype], "index": C_NAMES[index.dtype]}
    launch = kernel("generic/gather.cl", name, device=device, group=group, **types)
    source = source.detach().contiguous()
    launch(
        -(-work // per_group), out, source, index.contiguous(), work, per_group, count, size, inner
    )
    return out


@export("rc", "Tensor")
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """For dim=1, out[i, j, k] = x[i, index[i, j, k], k]. A bad index raises at the next read."""
    dim = views.axis(dim, x.ndim)
    _check(x, dim, index)
    if x.ndim == 1:  # its backward pass shares a long list of indices among work-items
        return indexing.index_select(x, 0, index)
    x = x[_corner(index, dim)]
    shape, device = x.shape, x.device
    out = _launch("gather", allocate(index.shape, device, x.dtype), x, index, dim, shape[dim])

    def backward(g: Tensor) -> list[Tensor]:
        return [
            _launch("scatter_add", copying.zeros(shape, device=device), g, index, dim, shape[dim])
        ]

    return record(out, [x], backward, [index])


def _scatter(name: str, x: Tensor, dim: int, index: Tensor, source: Tensor | float) -> Tensor:
    dim = views.axis(dim, x.ndim)
    _check(x, dim, index)
    if not isinstance(source, Tensor):
        source = copying.full(index.shape, source, x.dtype, device=x.device)
    if source.ndim != index.ndim or (source := source[_corner(index)]).shape != index.shape:
        raise ValueError(
            f"expected a source of at least the indices' shape {index.shape}, got {source.shape}"
        )
    out = x.detach().clone()
    corner = out[_corner(index, dim)]
    corner.copy_(_launch(name, corner.contiguous(), source, index, dim, x.shape[dim]))
    to_source = wants_grad(source)

    def backward(g: Tensor) -> list[Tensor | None]:
        return [
            g if name == "scatter_add" else scatter(g, dim, index, 0),
            gather(g, dim, index) if to_source else None,
        ]

    return record(out, [x, source], backward, [index])


@export("rc", "Tensor", "Tensor.scatter_")
def scatter(x: Tensor, dim: int, index: Tensor, source: Tensor | float) -> Tensor:
    """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] = source[i, j, k]. Of equal indices, the last wins."""
    return _scatter("scatter", x, dim, index, source)


@export("rc", "Tensor", "Tensor.scatter_add_")
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Like `scatter`, but adding to `x`."""
    return _scatter("scatter_add", x, dim, index, source)


@export("F")
def one_hot(ids: Tensor, num_classes: int) -> Tensor:
    """[...] gives int64 [..., num_classes], with a one at each index."""
    blank = copying.zeros(*ids.shape, num_classes, dtype=int64, device=ids.device)
    return scatter(blank, -1, ids.unsqueeze(-1), 1)
