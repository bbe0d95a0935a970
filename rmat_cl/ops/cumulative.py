"""Running sums, and the differences that undo them."""

from __future__ import annotations

from ..autograd import record
from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Tensor, allocate, float32, int64
from . import views
from .registry import export


def _running_sums(x: Tensor, dim: int, reverse: bool) -> Tensor:
    device, lines = x.device, x.detach().transpose(dim, -1).contiguous()
    y, length = allocate(lines.shape, device, x.dtype), max(lines.shape[-1], 1)
    group, team = (1, 1) if device.is_cpu else (256, 32 if length <= 512 else 256)
    rows, per_group = y.numel() // length, -(-4096 // length) if device.is_cpu else group // team
    launch = kernel(
        "generic/cumsum.cl",
        "cumsum",
        device=device,
        group=group,
        team=team,
        element=C_NAMES[x.dtype],
    )
    launch(-(-rows // per_group), y, lines, rows, per_group, length, reverse)
    return y.transpose(dim, -1).contiguous()


@export("rc", "Tensor")
def cumsum(x: Tensor, dim: int) -> Tensor:
    """Each element plus all those before it along `dim`."""
    if x.ndim == 0:
        return cumsum(x.reshape(1), dim).reshape(())
    y = _running_sums(x if x.dtype is float32 else x.to(int64), dim, False)
    return record(y, [x], lambda g: [_running_sums(g, dim, True)], ())


@export("rc", "Tensor")
def diff(x: Tensor, *, dim: int = -1) -> Tensor:
    """Each element minus the one before it along `dim`, which becomes one shorter."""
    length = x.shape[views.axis(dim, x.ndim)] - 1
    return views.narrow(x, dim, 1, length) - views.narrow(x, dim, 0, length)
