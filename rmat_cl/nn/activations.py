"""Activations, and layers that only rearrange."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from ..ops import activations, elementwise, random, rows
from ..ops.in_place import in_place
from ..tensor import Tensor
from .building import initial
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


class Configured(Module):
    """A layer that is a function of its input and its settings, which are attributes."""

    def __init__(self, function: Callable[..., Any], **settings: Any) -> None:
        self._function = function
        self._settings = tuple(settings)
        for name, value in settings.items():
            if isinstance(value, Tensor):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def _call(self, *inputs: Tensor) -> Any:
        return self._function(*inputs, **{name: getattr(self, name) for name in self._settings})

    def forward(self, x: Tensor) -> Any:
        return self._call(x)


class GELU(Configured):
    """x·Φ(x), for the standard normal distribution Φ, or with approximate="tanh" a fit to it."""

    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        super().__init__(activations.gelu, approximate=approximate)


class ELU(Configured):
    """x where it is positive, and alpha·(exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(activations.elu, alpha=alpha, inplace=inplace)


class CELU(Configured):
    """x where it is positive, and alpha·(exp(x / alpha) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(activations.celu, alpha=alpha, inplace=inplace)


class SELU(Configured):
    """The ELU whose scale keeps a mean of 0 and a variance of 1."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(activations.selu, inplace=inplace)


class Mish(Configured):
    """x·tanh(softplus(x))."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(activations.mish, inplace=inplace)


class Softplus(Configured):
    """log(1 + exp(beta·x)) / beta, or x itself where beta·x is above `threshold`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__(activations.softplus, beta=beta, threshold=threshold)


class LogSigmoid(Configured):
    """log(sigmoid(x))."""

    def __init__(self) -> None:
        super().__init__(activations.logsigmoid)


class Softsign(Configured):
    """x / (1 + |x|)."""

    def __init__(self) -> None:
        super().__init__(activations.softsign)


class Hardtanh(Configured):
    """x, kept from `min_val` to `max_val`."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(activations.hardtanh, min_val=min_val, max_val=max_val, inplace=inplace)


class ReLU6(Configured):
    """x, kept from 0 to 6."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(activations.relu6, inplace=inplace)


class Hardsigmoid(Configured):
    """x / 6 + 1 / 2, kept from 0 to 1."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(activations.hardsigmoid, inplace=inplace)


class Hardswish(Configured):
    """x·hardsigmoid(x)."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(activations.hardswish, inplace=inplace)


class Softshrink(Configured):
    """x, moved toward zero by up to `lambd`."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(activations.softshrink, lambd=lambd)


class Hardshrink(Configured):
    """Zero where |x| is up to `lambd`, and x elsewhere."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(activations.hardshrink, lambd=lambd)


class Tanhshrink(Configured):
    """x - tanh(x)."""

    def __init__(self) -> None:
        super().__init__(activations.tanhshrink)


class Threshold(Configured):
    """`value` where x is up to `threshold`, and x elsewhere."""

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(activations.threshold, threshold=threshold, value=value, inplace=inplace)


class GLU(Configured):
    """The first half along `dim`, times the sigmoid of the second."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(activations.glu, dim=dim)


class PReLU(Module):
    """A leaky ReLU whose slopes start at `init` and learn: one, or one for each of axis 1."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        self.num_parameters = num_parameters
        self.weight = initial((num_parameters,), lambda _: init)

    def forward(self, x: Tensor) -> Tensor:
        return activations.prelu(x, self.weight)


class _Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = random.check_probability(p)
        self.inplace = inplace


class Dropout(_Dropout):
    """In train mode, zeroes each element with probability `p`, and divides the rest by 1 - p."""

    def forward(self, x: Tensor) -> Tensor:
        return random.dropout(x, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """Like `Dropout`, for whole channels of [batch, channels, length]."""

    def forward(self, x: Tensor) -> Tensor:
        return random.dropout1d(x, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """Like `Dropout`, for whole channels of [batch, channels, ...]."""

    def forward(self, x: Tensor) -> Tensor:
        return random.dropout2d(x, self.p, self.training, self.inplace)


class Softmax(Module):
    """exp(x) / sum(exp(x)) along `dim`, which inputs of over two axes need."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return rows.functional_softmax(x, self.dim)


class LogSoftmax(Module):
    """x - log(sum(exp(x))) along `dim`, which inputs of over two axes need."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return rows.functional_log_softmax(x, self.dim)


class Identity(Module):
    """Returns its input. It takes any settings, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, x: Tensor) -> Tensor:
        return x


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`, by default all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(self.start_dim, self.end_dim)


class Unflatten(Module):
    """Splits the axis `dim` into several, of the sizes `unflattened_size`."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim = dim
        self.unflattened_size = unflattened_size

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(self.dim, self.unflattened_size)


class Transpose(Module):
    """Swaps the axes `dim0` and `dim1`.

    The default turns [batch, tokens, width] into [batch, channels, length], and back.
    """

    def __init__(self, dim0: int = -2, dim1: int = -1) -> None:
        self.dim0 = dim0
        self.dim1 = dim1

    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(self.dim0, self.dim1)
