"""Means and maxima over windows of the last axis."""

from __future__ import annotations

import math
from typing import cast

from ..autograd import record
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, int32
from .convolution import Size, as_size
from .registry import export


def _pool(
    name: str, x: Tensor, windows: int, size: int = 0, step: int = 0, padding: int = 0
) -> Tensor:
    device, shape, rows, largest = x.device, x.shape, math.prod(x.shape[:-1]), name == "max_pool"
    y = allocate((*shape[:-1], windows), device)
    winners = allocate(y.shape, device, int32) if largest else None

    def launch(name: str, out: Tensor, source: Tensor, backward: bool) -> Tensor:
        group, per_group = 1 if device.is_cpu else 256, -(-4096 // shape[-1])
        groups = -(-rows // per_group) if device.is_cpu else -(-out.numel() // group)
        run = kernel(
            "generic/pooling.cl",
            name,
            device=device,
            group=group,
            largest=largest,
            backward=backward,
        )
        run(
            groups,
            out,
            winners,
            source.contiguous(),
            rows,
            per_group,
            shape[-1],
            windows,
            size,
            step,
            padding,
        )
        return out

    launch(name, y, x.detach(), False)
    return record(
        y, [x], lambda g: [launch(f"{name}_backward", allocate(shape, device), g, True)], ()
    )


def _length(x: Tensor) -> int:
    if x.ndim not in (2, 3) or x.shape[-1] == 0:
        raise ValueError(f"expected an input of shape [batch, channels, length], got {x.shape}")
    return x.shape[-1]


def _sliding(name: str, x: Tensor, kernel_size: Size, stride: Size | None, padding: Size) -> Tensor:
    size, padding = as_size(kernel_size, "kernel_size"), as_size(padding, "padding", 0)
    step, padded = size if stride is None else as_size(stride, "stride"), _length(x) + 2 * padding
    if not 2 * padding <= size <= padded:
        raise ValueError(
            f"expected a window from twice the padding to the padded length {padded}, got {size}"
        )
    return _pool(name, x, (padded - size) // step + 1, size, step, padding)


@export("F")
def max_pool1d(
    x: Tensor, kernel_size: Size, stride: Size | None = None, padding: Size = 0
) -> Tensor:
    """The maximum of each window. By default windows do not overlap."""
    return _sliding("max_pool", x, kernel_size, stride, padding)


@export("F")
def avg_pool1d(
    x: Tensor, kernel_size: Size, stride: Size | None = None, padding: Size = 0
) -> Tensor:
    """The mean of each window. Padding counts as zeros."""
    return _sliding("avg_pool", x, kernel_size, stride, padding)


@export("F")
def adaptive_max_pool1d(x: Tensor, output_size: Size) -> Tensor:
    """The maxima of `output_size` windows that cover the input, whatever its length."""
    windows = as_size(output_size, "output_size")
    if _length(x) and windows == 1:
        return cast(Tensor, x.max(-1, keepdim=True).values)
    return _pool("max_pool", x, windows)


@export("F")
def adaptive_avg_pool1d(x: Tensor, output_size: Size) -> Tensor:
    windows = as_size(output_size, "output_size")
    return (
        x.mean(-1, keepdim=True) if _length(x) and windows == 1 else _pool("avg_pool", x, windows)
    )
