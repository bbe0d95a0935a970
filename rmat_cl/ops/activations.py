"""Activation functions. With `inplace`, the result is written to `x`."""

from __future__ import annotations

from typing import Literal

from ..autograd import record
from ..launch.elementwise import map_into
from ..launch.formulas import FORMULAS
from ..launch.plans import planned
from ..tensor import Tensor, allocate, float32
from .elementwise import apply, clamp, where
from .in_place import in_place
from .registry import export, op


@export("rc", "Tensor", "Tensor.relu_", "F")
def relu(x: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0). With `inplace` the result is written to `x`."""
    return in_place(relu)(x) if inplace else apply("relu", x)


@export("rc", "Tensor", "Tensor.sigmoid_", "F")
def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    return apply("sigmoid", x)


@export("rc", "Tensor", "Tensor.tanh_", "F")
def tanh(x: Tensor) -> Tensor:
    """The hyperbolic tangent of x."""
    return apply("tanh", x)


@export("F")
def silu(x: Tensor, inplace: bool = False) -> Tensor:
    """x·sigmoid(x)."""
    return in_place(silu)(x) if inplace else apply("silu", x)


@export("F")
def logsigmoid(x: Tensor) -> Tensor:
    """log(sigmoid(x)), accurate for x of any size."""
    return apply("logsigmoid", x)


@export("F")
def leaky_relu(x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and negative_slope·x elsewhere."""
    if inplace:
        return in_place(leaky_relu)(x, negative_slope)
    if negative_slope < 0:  # the formula tells the two sides apart by the result's sign
        return where(x > 0, x, x * negative_slope)
    return apply("leaky_relu", x, negative_slope)


@export("F")
def gelu(x: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """x·Φ(x), for the standard normal distribution Φ, or with approximate="tanh" a fit to it."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"expected approximate to be 'none' or 'tanh', got {approximate!r}")
    return apply("gelu" if approximate == "none" else "gelu_tanh", x)


@export("F")
def elu(x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha·(exp(x) - 1) elsewhere."""
    return in_place(elu)(x, alpha) if inplace else apply("elu", x, alpha)


@export("F")
def softplus(x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta·x)) / beta, or x itself where beta·x is above `threshold`."""
    y = apply("softplus", x, beta)
    return y if threshold >= 20 else where(x * beta > threshold, x, y)  # float32 rounds to x there


@export("rc", "F")
def selu(x: Tensor, inplace: bool = False) -> Tensor:
    """The `elu` whose scale keeps a mean of 0 and a variance of 1 (Klambauer et al., 2017)."""
    return in_place(selu)(x) if inplace else apply("scaled_elu", x, 1.05070099, 1.75809934, 1)


@export("F")
def celu(x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha·(exp(x / alpha) - 1) elsewhere."""
    if inplace:
        return in_place(celu)(x, alpha)
    if alpha <= 0:
        raise ValueError(f"expected a positive alpha, got {alpha}")
    return apply("scaled_elu", x, 1, alpha, 1 / alpha)


@export("F")
def mish(x: Tensor, inplace: bool = False) -> Tensor:
    """x·tanh(softplus(x))."""
    return in_place(mish)(x) if inplace else apply("mish", x)


@export("F")
def hardtanh(
    x: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """x, kept from `min_val` to `max_val`."""
    if min_val > max_val:
        raise ValueError(f"expected min_val up to max_val, got {min_val} and {max_val}")
    if inplace:
        return in_place(hardtanh)(x, min_val, max_val)
    if x.dtype is not float32:
        return clamp(x, int(min_val), int(max_val))
    return apply("hardtanh", x, min_val, max_val)


@export("F")
def relu6(x: Tensor, inplace: bool = False) -> Tensor:
    """x, kept from 0 to 6."""
    return hardtanh(x, 0, 6, inplace)


@export("F")
def hardsigmoid(x: Tensor, inplace: bool = False) -> Tensor:
    """x / 6 + 1 / 2, kept from 0 to 1."""
    return in_place(hardsigmoid)(x) if inplace else apply("hardsigmoid", x)


@export("F")
def hardswish(x: Tensor, inplace: bool = False) -> Tensor:
    """x·hardsigmoid(x)."""
    return in_place(hardswish)(x) if inplace else apply("hardswish", x)


@export("F")
def softshrink(x: Tensor, lambd: float = 0.5) -> Tensor:
    """x, moved toward zero by up to `lambd`."""
    if lambd < 0:
        raise ValueError(f"expected a lambd of at least 0, got {lambd}")
    return apply("softshrink", x, lambd)


@export("F")
def hardshrink(x: Tensor, lambd: float = 0.5) -> Tensor:
    """Zero where |x| is up to `lambd`, and x elsewhere."""
    return apply("hardshrink", x, lambd)


@export("F")
def tanhshrink(x: Tensor) -> Tensor:
    """x - tanh(x)."""
    return x - tanh(x)


@export("F")
def softsign(x: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    return x / (1 + x.abs())


@export("F")
def threshold(x: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` where x is up to `threshold`, and x elsewhere."""
    if inplace:
        return x.masked_fill_(x <= threshold, value)
    if x.dtype is not float32:
        return x.masked_fill(x <= threshold, value)
    return apply("threshold", x, threshold, value)


@export("F")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    """x where it is positive, and weight·x elsewhere; one weight, or one for each of axis 1."""
    if weight.numel() == 1:
        return apply("prelu", x, weight.reshape(()))
    if weight.shape != x.shape[1:2]:
        raise ValueError(f"expected an input of shape [batch, {len(weight)}, ...], got {x.shape}")
    return apply("prelu", x, weight.reshape(-1, *[1] * (x.ndim - 2)))


@export("F")
def glu(x: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second (Dauphin et al., 2017)."""
    if x.shape[dim] % 2:
        raise ValueError(f"glu expects an even size on axis {dim}, got shape {x.shape}")
    return _glu(x, dim % x.ndim)


@op(name="glu")
def _glu(x: Tensor, dim: int) -> Tensor:
    """An op of its own, so that the halves' gradients are written side by side, and not joined."""
    y = apply("glu", *x.detach().chunk(2, dim))
    return record(y, [x], lambda g: [_glu_backward(g, x, dim)])


@planned
def _glu_backward(g: Tensor, x: Tensor, dim: int) -> Tensor:
    a, b = x.detach().chunk(2, dim)
    dx = allocate(x.shape, x.device)
    for half, derivative in zip(dx.chunk(2, dim), FORMULAS["glu"].gradients, strict=True):
        map_into(half, "glu_backward", str(derivative), float32, g=g, a=a, b=b)
    return dx
