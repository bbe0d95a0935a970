"""Activation functions. With `inplace`, the result is written to `x`."""

from __future__ import annotations

from typing import Literal

from ..tensor import Tensor
from .elementwise import apply, where
from .in_place import in_place
from .registry import export


@export("rc", "Tensor", "Tensor.relu_", "F")
def relu(x: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0). With `inplace` the result is written to `x`."""
    return in_place(relu)(x) if inplace else apply("relu", x)


@export("rc", "Tensor", "F")
def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    return apply("sigmoid", x)


@export("rc", "Tensor", "F")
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
def softplus(x: Tensor, beta: float = 1.0) -> Tensor:
    """log(1 + exp(beta·x)) / beta."""
    return apply("softplus", x, beta)
