"""Activations, and layers that only rearrange."""

from __future__ import annotations

from typing import Literal

from ..ops import activations, elementwise, random, rows
from ..ops.linear import FUSED_ACTIVATIONS
from ..tensor import Tensor
from .module import Module


class Activation(Module):
    """An elementwise function without parameters, named by its entry in ops.formulas."""

    formula: str
    negative_slope = 0.0

    def __init__(self, inplace: bool = False) -> None:
        """`inplace` is for code written for PyTorch: the input is never changed."""

    def forward(self, x: Tensor) -> Tensor:
        return elementwise.apply(self.formula, x)

    def is_epilogue(self) -> bool:
        """Whether a matrix product can apply it. A subclass with its own `forward` must be called instead."""
        ours = type(self).forward in (Activation.forward, LeakyReLU.forward)
        return ours and self.formula in FUSED_ACTIVATIONS and self.negative_slope >= 0


class ReLU(Activation):
    formula = "relu"


class Tanh(Activation):
    formula = "tanh"


class Sigmoid(Activation):
    formula = "sigmoid"


class SiLU(Activation):
    formula = "silu"


class LeakyReLU(Activation):
    formula = "leaky_relu"

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Tensor) -> Tensor:
        return activations.leaky_relu(x, self.negative_slope)


class GELU(Module):
    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return activations.gelu(x, self.approximate)


class ELU(Module):
    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def forward(self, x: Tensor) -> Tensor:
        return activations.elu(x, self.alpha)


class Softplus(Module):
    def __init__(self, beta: float = 1.0) -> None:
        self.beta = beta

    def forward(self, x: Tensor) -> Tensor:
        return activations.softplus(x, self.beta)


class Dropout(Module):
    """In train mode, zeroes each element with probability `p` and scales the rest by 1 / (1 - p)."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = random.check_probability(p)

    def forward(self, x: Tensor) -> Tensor:
        return random.dropout(x, self.p, self.training)


class Softmax(Module):
    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return rows.softmax(x, self.dim)


class LogSoftmax(Softmax):
    def forward(self, x: Tensor) -> Tensor:
        return rows.log_softmax(x, self.dim)


class Identity(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x


class Flatten(Module):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(self.start_dim, self.end_dim)


class Transpose(Module):
    """Swaps two axes, by default the last two: [batch, tokens, width] and [batch, channels, length]."""

    def __init__(self, dim0: int = -2, dim1: int = -1) -> None:
        self.dim0, self.dim1 = dim0, dim1

    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(self.dim0, self.dim1)
