"""Ops on each row of the last axis: softmax and the normalisations."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

from ..autograd import Gradient, Summands, record, wants_grad
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, float32
from . import views
from .tracing import traceable

GPU_GROUP = 256
LONGEST_COLUMN = 2048  # it is summed in one chain, and read three times from the cache


def _rows_per_item(width: int) -> int:
    """On a CPU."""
    return max(1, 4096 // (width or 1))


def launch_rows(
    template: str, name: str, like: Tensor, *arguments: Any, **values: Hashable
) -> None:
    """Launch a kernel written with include/rows.cl over the rows of the dense tensor `like`."""
    device, width = like.device, like.shape[-1]
    if like.numel() == 0:
        return
    rows = like.numel() // width
    if device.is_cpu:
        group, team, lanes, per_group = 1, 1, 16, _rows_per_item(width)
    else:
        aligned = width % 4 == 0 and all(
            x.offset % 4 == 0 for x in arguments if isinstance(x, Tensor)
        )
        lanes = 4 if aligned else 1
        team = 4 if width <= 16 * lanes else 32 if width <= 256 * lanes else GPU_GROUP
        group, per_group = GPU_GROUP, GPU_GROUP // team
    launch = kernel(template, name, device=device, group=group, team=team, lanes=lanes, **values)
    launch(-(-rows // per_group), *arguments, rows, width, per_group)


def _dense(x: Tensor | None) -> Any:
    if x is not None and x.dtype is not float32:
        raise TypeError(f"expected a float32 tensor, got {x.dtype}")
    return None if x is None else x.detach().contiguous()


def _softmax(x: Tensor, dim: int, log: bool) -> Tensor:
    """Along the last axis or, on a CPU, any."""
    name, y = "log_softmax" if log else "softmax", allocate(x.shape, x.device)

    def launch(name: str, backward: bool, *tensors: Tensor) -> None:
        if dim == y.ndim - 1:
            launch_rows("generic/softmax.cl", name, y, *tensors, log=log, backward=backward)
        else:
            run = kernel(
                "cpu/softmax_columns.cl", name, device=y.device, group=1, log=log, backward=backward
            )
            inner = math.prod(y.shape[dim + 1 :])
            run((-(-inner // 16), math.prod(y.shape[:dim])), *tensors, y.shape[dim], inner)

    def backward(g: Tensor) -> list[Tensor]:
        dx = allocate(y.shape, y.device)
        launch(f"{name}_backward", True, dx, _dense(g), y)
        return [dx]

    launch(name, False, y, _dense(x))
    return record(y.detach(), [x], backward, [y])


@traceable
def softmax_rows(x: Tensor, log: bool) -> Tensor:
    return _softmax(x, x.ndim - 1, log)


def _along(x: Tensor, dim: int, log: bool) -> Tensor:
    if x.ndim == 0:
        return softmax_rows(x.reshape(1), log).reshape(())
    dim = views.axis(dim, x.ndim)
    if dim == x.ndim - 1:
        return softmax_rows(x, log)
    if x.device.is_cpu and x.shape[dim] <= LONGEST_COLUMN and math.prod(x.shape[dim + 1 :]) >= 16:
        return _softmax(x, dim, log)
    return softmax_rows(x.transpose(dim, -1), log).transpose(dim, -1)


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    return _along(x, dim, log=False)


def log_softmax(x: Tensor, dim: int = -1) -> Tensor:
    return _along(x, dim, log=True)


@traceable
def normalize_rows(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centered: bool
) -> Tensor:
    name = "layer_norm" if centered else "rms_norm"
    rows, gain = _dense(x), _dense(weight)
    y = allocate(x.shape, x.device)
    launch_rows(
        "generic/normalize.cl",
        name,
        y,
        y,
        rows,
        gain,
        _dense(bias),
        eps,
        centered=centered,
        backward=False,
    )

    def backward(g: Tensor) -> list[Gradient]:
        g, device, count, width = _dense(g), rows.device, math.prod(rows.shape[:-1]), rows.shape[-1]
        dx, parts = (
            allocate(rows.shape, device),
            -(-count // _rows_per_item(width)) if device.is_cpu else count,
        )
        weight_terms = allocate((parts, width), device) if wants_grad(weight) else None
        bias_terms = (
            allocate((parts, width), device) if wants_grad(bias) and device.is_cpu else None
        )
        arguments = dx, weight_terms, bias_terms, g, rows, gain, eps
        launch_rows(
            "generic/normalize.cl",
            f"{name}_backward",
            dx,
            *arguments,
            centered=centered,
            backward=True,
        )
        return [
            dx,
            None if weight_terms is None else Summands(weight_terms),
            None
            if bias is None
            else Summands(g.reshape(count, width) if bias_terms is None else bias_terms),
        ]

    return record(y, [x, weight, bias], backward, [x, weight])


def _normalize(
    x: Tensor,
    shape: int | Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    centered: bool,
) -> Tensor:
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    if x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"expected an input of shape [..., {', '.join(map(str, shape))}], got {x.shape}"
        )
    for parameter in (weight, bias):
        if parameter is not None and parameter.shape != shape:
            raise ValueError(
                f"expected a weight and a bias of shape {shape}, got {parameter.shape}"
            )
    if len(shape) == 1:
        return normalize_rows(x, weight, bias, eps, centered)
    weight, bias = (
        None if parameter is None else parameter.flatten() for parameter in (weight, bias)
    )
    return normalize_rows(x.flatten(-len(shape)), weight, bias, eps, centered).reshape(x.shape)


def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axes."""
    return _normalize(x, normalized_shape, weight, bias, eps, centered=True)


def rms_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """x / sqrt(mean(x²) + eps) * weight, over the last axes. The default eps is float32's, as in PyTorch."""
    return _normalize(
        x, normalized_shape, weight, None, 2**-23 if eps is None else eps, centered=False
    )
