"""Activations, and layers that only rearrange."""

from __future__ import annotations

from ..ops import elementwise, rows
from ..ops.linear import FUSED_ACTIVATIONS
from ..tensor import Tensor
from .module import Module


class Activation(Module):
    """An elementwise function without parameters, named by its entry in ops.formulas."""

    formula: str
    negative_slope = 0.0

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

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Tensor) -> Tensor:
        return elementwise.leaky_relu(x, self.negative_slope)


class Softmax(Module):
    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return rows.softmax(x, self.dim)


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
