"""Activations, and layers that only rearrange."""

from __future__ import annotations

from typing import Literal

from ..ops import activations, elementwise, random, rows
from ..ops.in_place import in_place
from ..tensor import Tensor
from .module import Module


class Activation(Module):
    """An elementwise function without parameters, named by its entry in launch/formulas.py.

    Args:
        inplace: Write the result to the input.
    """

    formula: str
    negative_slope = 0.0
    inplace = False

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        return in_place(self._applied)(x) if self.inplace else self._applied(x)

    def _applied(self, x: Tensor) -> Tensor:
        return elementwise.apply(self.formula, x)

    def is_epilogue(self) -> bool:
        """Whether a GEMM can apply it. A subclass, or one with a new `forward`, must be called."""
        ours = type(self) in (ReLU, LeakyReLU, Tanh, Sigmoid) and "forward" not in vars(self)
        return ours and self.negative_slope >= 0


class ReLU(Activation):
    """max(x, 0)."""

    formula = "relu"


class Tanh(Activation):
    """The hyperbolic tangent."""

    formula = "tanh"


class Sigmoid(Activation):
    """1 / (1 + exp(-x))."""

    formula = "sigmoid"


class SiLU(Activation):
    """x·sigmoid(x)."""

    formula = "silu"


class LeakyReLU(Activation):
    """x where it is positive, and negative_slope·x elsewhere."""

    formula = "leaky_relu"

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def _applied(self, x: Tensor) -> Tensor:
        return activations.leaky_relu(x, self.negative_slope)


class GELU(Module):
    """x·Φ(x), for the standard normal distribution Φ, or with approximate="tanh" a fit to it."""

    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return activations.gelu(x, self.approximate)


class ELU(Module):
    """x where it is positive, and alpha·(exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha = alpha
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        return activations.elu(x, self.alpha, self.inplace)


class Softplus(Module):
    """log(1 + exp(beta·x)) / beta."""

    def __init__(self, beta: float = 1.0) -> None:
        self.beta = beta

    def forward(self, x: Tensor) -> Tensor:
        return activations.softplus(x, self.beta)


class Dropout(Module):
    """In train mode, zeroes each element with probability `p`, and divides the rest by 1 - p."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = random.check_probability(p)
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        return random.dropout(x, self.p, self.training, self.inplace)


class Softmax(Module):
    """exp(x) / sum(exp(x)) along `dim`, which inputs of over two axes need."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return rows.functional_softmax(x, self.dim)


class LogSoftmax(Softmax):
    """x - log(sum(exp(x))) along `dim`, which inputs of over two axes need."""

    def forward(self, x: Tensor) -> Tensor:
        return rows.functional_log_softmax(x, self.dim)


class Identity(Module):
    """Returns its input."""

    def forward(self, x: Tensor) -> Tensor:
        return x


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`, by default all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(self.start_dim, self.end_dim)


class Transpose(Module):
    """Swaps the axes `dim0` and `dim1`.

    The default turns [batch, tokens, width] into [batch, channels, length], and back.
    """

    def __init__(self, dim0: int = -2, dim1: int = -1) -> None:
        self.dim0 = dim0
        self.dim1 = dim1

    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(self.dim0, self.dim1)
