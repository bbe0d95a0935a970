"""Refilling a tensor `x` in place, as torch.nn.init does.

`rc.manual_seed` fixes the values, on every device.
"""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
import numpy.typing as npt

from ..ops.random import host_generator
from ..tensor import Tensor

Fan = Literal["fan_in", "fan_out"]


def _fill(x: Tensor, values: npt.ArrayLike) -> Tensor:
    x.detach().copy_(values)
    return x


def constant_(x: Tensor, val: float) -> Tensor:
    """Fill `x` with `val`."""
    return _fill(x, val)


def zeros_(x: Tensor) -> Tensor:
    """Fill `x` with zeros."""
    return _fill(x, 0)


def ones_(x: Tensor) -> Tensor:
    """Fill `x` with ones."""
    return _fill(x, 1)


def uniform_(x: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Fill `x` uniformly from [a, b)."""
    return _fill(x, host_generator().uniform(a, b, x.shape))


def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fill `x` from the normal distribution with this `mean` and `std`."""
    return _fill(x, host_generator().normal(mean, std, x.shape))


def trunc_normal_(
    x: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    """Fill `x` from the part from `a` to `b` of the normal distribution of `mean` and `std`."""
    import statistics  # slow to import, and seldom needed

    normal = statistics.NormalDist(mean, std)
    shares = host_generator().uniform(normal.cdf(a), normal.cdf(b), x.shape)
    values = np.vectorize(normal.inv_cdf, [float])(shares.clip(1e-300, 1 - 2**-53))
    return _fill(x, values.clip(a, b))


def eye_(x: Tensor) -> Tensor:
    """Fill the matrix `x` with ones on its diagonal and zeros elsewhere."""
    if x.ndim != 2:
        raise ValueError(f"expected a matrix, got shape {x.shape}")
    return _fill(x, np.eye(x.shape[0], x.shape[1]))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's deviation that suits an activation. `param` is a leaky slope."""
    leaky = math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    gains = {
        "linear": 1,
        "conv1d": 1,
        "conv2d": 1,
        "conv_transpose1d": 1,
        "conv_transpose2d": 1,
        "selu": 3 / 4,
        "sigmoid": 1,
        "tanh": 5 / 3,
        "relu": math.sqrt(2),
        "leaky_relu": leaky,
    }
    if nonlinearity not in gains:
        raise ValueError(f"expected one of {list(gains)}, got {nonlinearity!r}")
    return gains[nonlinearity]


def _fans(x: Tensor) -> dict[Fan, int]:
    if x.ndim < 2 or not x.numel():
        raise ValueError(f"expected a weight of shape [outputs, inputs, ...], got {x.shape}")
    return {"fan_in": x.numel() // x.shape[0], "fan_out": x.numel() // x.shape[1]}


def _calculate_fan_in_and_fan_out(x: Tensor) -> tuple[int, ...]:
    """PyTorch's name for `_fans`, which many layers of one's own call."""
    return tuple(_fans(x).values())


def _uniform_with(x: Tensor, std: float) -> Tensor:
    return uniform_(x, -math.sqrt(3) * std, math.sqrt(3) * std)


def xavier_uniform_(x: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform, with std = gain·sqrt(2 / (fan_in + fan_out)) (Glorot and Bengio, 2010)."""
    return _uniform_with(x, gain * math.sqrt(2 / sum(_fans(x).values())))


def xavier_normal_(x: Tensor, gain: float = 1.0) -> Tensor:
    """Normal, with the deviation of `xavier_uniform_`."""
    return normal_(x, std=gain * math.sqrt(2 / sum(_fans(x).values())))


def kaiming_uniform_(
    x: Tensor, a: float = 0, mode: Fan = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Uniform, with std = gain / sqrt(fan) (He et al., 2015).

    Args:
        x: A weight of shape [outputs, inputs, ...].
        a: The slope of a leaky ReLU.
        mode: "fan_in" keeps the variance of outputs, and "fan_out" that of gradients.
        nonlinearity: The activation that follows, for `calculate_gain`.
    """
    return _uniform_with(x, calculate_gain(nonlinearity, a) / math.sqrt(_fans(x)[mode]))


def kaiming_normal_(
    x: Tensor, a: float = 0, mode: Fan = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Normal, with the deviation and the arguments of `kaiming_uniform_`."""
    return normal_(x, std=calculate_gain(nonlinearity, a) / math.sqrt(_fans(x)[mode]))


def orthogonal_(x: Tensor, gain: float = 1.0) -> Tensor:
    """Orthonormal rows, or columns if those are fewer, times `gain`."""
    matrix = host_generator().normal(size=(x.shape[0], _fans(x)["fan_in"]))
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return _fill(x, gain * (left @ right).reshape(x.shape))
