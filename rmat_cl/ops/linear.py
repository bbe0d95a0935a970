"""Matrix products with their gradients."""

from __future__ import annotations

import math
from typing import Any

from ..autograd import Gradient, Summands, is_tracked, record, wants_grad
from ..launch.copies import dense, dense_copy
from ..launch.elementwise import broadcast_shapes, map_new
from ..launch.epilogue import PLAIN, Epilogue
from ..launch.formulas import FORMULAS
from ..launch.gemm import gemm, gemm_partials
from ..launch.plans import planned
from ..tensor import Shape, Tensor, dense_strides
from .registry import export, op

# An epilogue can apply these, since their derivatives need only the output.
FUSED_ACTIVATIONS = ("relu", "leaky_relu", "tanh", "sigmoid")


def as_matrix(x: Tensor) -> Tensor:
    """[..., width] as [rows, width], outside autograd."""
    if len(x.shape) == 2:
        return x
    shape = math.prod(x.shape[:-1]), x.shape[-1]
    return x.restride(shape, (shape[1], 1)) if x.is_contiguous() else x.detach().reshape(shape)


def dense_rows(x: Tensor) -> Tensor:
    """`x`, or a copy of it, with a unit stride along its last axis. Outside autograd."""
    return x if x.strides[-1] == 1 else dense_copy(x)


def summed(partials: Tensor) -> Tensor | Summands:
    """The gradient that is the sum of `partials` over its first axis."""
    if partials.shape[0] == 1:
        return partials.restride(partials.shape[1:], partials.strides[1:])
    return Summands(partials)


def check_activation(activation: str | None, slope: float) -> None:
    if activation is not None and activation not in FUSED_ACTIVATIONS:
        raise ValueError(f"expected an activation among {FUSED_ACTIVATIONS}, got {activation!r}")
    if activation == "leaky_relu" and slope < 0:  # its derivative goes by the output's sign
        raise ValueError(f"expected a slope of at least 0, got {slope}; apply F.leaky_relu after")


def activation_backward(activation: str, g: Tensor, y: Tensor | None, slope: float) -> Tensor:
    """The gradient before a fused activation, from its output `y` and that output's gradient."""
    derivative = str(FORMULAS[activation].gradients[0])
    return map_new(f"{activation}_backward", derivative, g=g, y=y, b=slope)


def check_linear(shape: tuple[int, ...], weight: Tensor, bias: Tensor | None) -> None:
    """Raise unless `linear` takes an input of `shape` with these."""
    if len(weight.shape) != 2 or shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"a weight of shape {weight.shape} expects an input of shape "
            f"[..., {weight.shape[-1]}], got {shape}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(
            f"a weight of shape {weight.shape} expects a bias of shape {weight.shape[:1]}, "
            f"got {bias.shape}"
        )


@op("F")
def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str | None = None,
    slope: float = 0.01,
) -> Tensor:
    """activation(x·weightᵀ + bias), as [..., outputs].

    Args:
        x: [..., inputs].
        weight: [outputs, inputs].
        bias: [outputs], or None.
        activation: "relu", "leaky_relu", "tanh" or "sigmoid", applied in the same kernel.
        slope: The leaky ReLU's slope below zero, at least 0.
    """
    tracked = is_tracked(x, weight, bias)
    to_weight = tracked and weight.requires_grad
    y, rows = _linear(x, weight, bias, activation, slope, not to_weight)
    if not tracked:
        return y
    input_shape = x.shape if x.requires_grad else None
    to_bias = wants_grad(bias)
    saved_output = y.detach() if activation else None

    def backward(g: Tensor) -> list[Gradient]:
        dx, dw, g = _linear_backward(
            g, rows if to_weight else None, weight, saved_output, activation, slope, input_shape
        )
        return [dx, summed(dw) if to_weight else None, Summands(g) if to_bias else None]

    return record(y, [x, weight, bias], backward, [rows, weight, saved_output])


@planned
def _linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    activation: str | None,
    slope: float,
    is_fixed: bool,
) -> tuple[Tensor, Tensor]:
    """The output, and `x` as a matrix."""
    check_linear(x.shape, weight, bias)
    check_activation(activation, slope)
    rows = as_matrix(x)
    epilogue = PLAIN
    if bias is not None or activation is not None:
        epilogue = Epilogue(None if bias is None else dense(bias), activation, slope)
    y = gemm(rows, weight, epilogue, fixed_b=is_fixed)
    shape = *x.shape[:-1], weight.shape[0]
    return y.restride(shape, dense_strides(shape)), rows


@planned
def _linear_backward(
    g: Tensor,
    rows: Tensor | None,
    weight: Tensor,
    y: Tensor | None,
    activation: str | None,
    slope: float,
    input_shape: Shape | None,
) -> tuple[Any, Any, Tensor]:
    """The input's gradient if its shape is given, and the weight's if `rows` is, and the bias's.

    The last two are terms along a first axis.
    """
    g = as_matrix(g)
    if activation and y is not None:
        g = activation_backward(activation, g, as_matrix(y), slope)
    elif g.strides[1] != 1:
        g = dense(g)
    dx = None if input_shape is None else gemm(g, weight.T).reshape(input_shape)
    return dx, None if rows is None else gemm_partials(g.T, rows.T), g


@planned
def _product(a: Tensor, b: Tensor) -> Tensor:
    return gemm(a, b.detach().mT)


@planned
def _product_backward(g: Tensor, a: Tensor, b: Tensor, to_a: bool, to_b: bool) -> tuple[Any, Any]:
    return gemm(g, b) if to_a else None, gemm(a.mT, g.mT) if to_b else None


@op(name="bmm")
def _batched(a: Tensor, b: Tensor) -> Tensor:
    """[batch, rows, depth] @ [batch, depth, columns]."""
    to_a = wants_grad(a)
    to_b = wants_grad(b)
    return record(_product(a, b), [a, b], lambda g: _product_backward(g, a, b, to_a, to_b))


@export("rc", "rc.mm", "rc.bmm", "rc.mv", "Tensor", "Tensor.__matmul__")
@export("Tensor.mm", "Tensor.bmm", "Tensor.mv")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, with NumPy's rules for vectors and for broadcasting batches.

    Args:
        a: [..., n, k], or a vector [k].
        b: [..., k, m], or a vector [k].
    """
    if not isinstance(b, Tensor):
        raise TypeError(f"expected a tensor, got {type(b).__name__}; convert it with rc.tensor")
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(
            "a matrix product expects shapes [..., n, k] and [..., k, m], "
            f"got {a.shape} and {b.shape}"
        )
    if b.ndim == 1:
        return linear(a, b.unsqueeze(0)).squeeze(-1)
    if b.ndim == 2:
        return linear(a, b.T)
    if a.ndim == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-2)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])

    def as_batch(x: Tensor) -> Tensor:
        if x.shape[:-2] != batch:
            x = x.expand(*batch, *x.shape[-2:])
        return x.reshape(math.prod(batch), *x.shape[-2:])

    return _batched(as_batch(a), as_batch(b)).reshape(*batch, a.shape[-2], b.shape[-1])
