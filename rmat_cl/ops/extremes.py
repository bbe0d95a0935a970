"""The largest and smallest elements, and where they are."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..autograd import record
from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Tensor, allocate, float32, int64
from . import arithmetic, copying, gathering, reduce, views
from .registry import export

GPU_GROUP = 256


class Extremes(NamedTuple):
    values: Tensor
    indices: Tensor


def _search(name: str, x: Tensor, earlier: Tensor | None = None) -> Extremes:
    """Along the last axis of a dense tensor, which is kept with size one."""
    device, length = x.device, x.shape[-1]
    if device.is_cpu:
        group, team, longest, per_group = 1, 1, 65536, -(-4096 // length)
    else:
        team = 4 if length <= 64 else 32 if length <= 1024 else GPU_GROUP
        group, longest, per_group = GPU_GROUP, 8192, GPU_GROUP // team
    span = -(-length // -(-length // longest))
    parts = -(-length // span)
    values, positions = (
        allocate((*x.shape[:-1], parts), device, dtype) for dtype in (x.dtype, int64)
    )
    lanes = 16 if device.is_cpu and x.dtype is float32 else 1
    options: dict[str, Any] = {"element": C_NAMES[x.dtype], "lanes": lanes, "team": team}
    launch = kernel("generic/extremes.cl", name, device=device, group=group, **options)
    launch(
        -(-values.numel() // per_group),
        values,
        positions,
        x,
        earlier,
        values.numel(),
        per_group,
        length,
        parts,
    )
    return Extremes(values, positions) if parts == 1 else _search(name, values, positions)


def _along(name: str, x: Tensor, dim: int, keepdim: bool) -> Extremes:
    if x.ndim == 0:
        return _along(name, x.reshape(1), dim, False)
    dim, shape = views.axis(dim, x.ndim), x.shape
    if shape[dim] == 0:
        raise ValueError(f"an empty axis has no {name[3:]}imum; got shape {shape}")
    values, indices = (
        y.transpose(dim, -1) for y in _search(name, x.detach().transpose(dim, -1).contiguous())
    )
    kept = indices.contiguous()

    def backward(g: Tensor) -> list[Tensor]:
        return [gathering.scatter(copying.zeros_of(shape, g.device), dim, kept, g)]

    values = record(values.contiguous(), [x], backward, [kept])
    return Extremes(values, kept) if keepdim else Extremes(values.squeeze(dim), kept.squeeze(dim))


def _position(name: str, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if dim is None:
        return _along(name, x.detach().flatten(), 0, False).indices.reshape(
            (1,) * x.ndim if keepdim else ()
        )
    return _along(name, x.detach(), dim, keepdim).indices


@export("rc", "Tensor")
def argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first maximum, or of the first NaN. Without `dim`, in the flattened tensor."""
    return _position("argmax", x, dim, keepdim)


@export("rc", "Tensor")
def argmin(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position("argmin", x, dim, keepdim)


@export("rc", "Tensor")
def max(x: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """max(x) is the largest element, max(x, dim) gives (values, indices), and max(x, y) is `maximum`."""
    if isinstance(dim, Tensor):
        return arithmetic.maximum(x, dim)
    return reduce.amax(x) if dim is None else _along("argmax", x, dim, keepdim)


@export("rc", "Tensor")
def min(x: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Tensor):
        return arithmetic.minimum(x, dim)
    return reduce.amin(x) if dim is None else _along("argmin", x, dim, keepdim)
