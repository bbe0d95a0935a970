"""Running sums, and the differences that undo them."""

from __future__ import annotations

from ..autograd import record
from ..launch.scan import cumsum_rows
from ..tensor import Tensor, boolean, float32, int64
from .axes import as_axis
from .registry import export, op


def _running_sums(x: Tensor, dim: int, reverse: bool) -> Tensor:
    return cumsum_rows(x.detach().transpose(dim, -1), reverse).transpose(dim, -1).contiguous()


@op("rc", "Tensor")
def cumsum(x: Tensor, dim: int) -> Tensor:
    """Each element plus all those before it along `dim`. Integers and bools give int64."""
    if x.ndim == 0:
        return cumsum(x.reshape(1), dim).reshape(())
    y = _running_sums(x if x.dtype is float32 else x.to(int64), dim, reverse=False)
    return record(y, [x], lambda g: [_running_sums(g, dim, reverse=True)], ())


@export("rc", "Tensor")
def diff(x: Tensor, *, dim: int = -1) -> Tensor:
    """Each element minus the one before it along `dim`, which becomes one shorter."""
    length = x.shape[as_axis(dim, x.ndim)] - 1
    later = x.narrow(dim, 1, length)
    earlier = x.narrow(dim, 0, length)
    return later ^ earlier if x.dtype is boolean else later - earlier
