"""Arithmetic on tensors and numbers, which broadcast."""

from __future__ import annotations

from ..launch.elementwise import Operand
from ..tensor import Tensor
from .elementwise import apply
from .registry import export

_POWERS = {2: "square", 3: "cube", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}


@export("rc", "Tensor", "Tensor.add_", "Tensor.__add__", "Tensor.__radd__", "Tensor.__iadd__")
def add(a: Operand, b: Operand, *, alpha: float = 1) -> Tensor:
    """a + alpha·b."""
    return apply("add", a, b if alpha == 1 else b * alpha)


@export("rc", "Tensor", "Tensor.sub_", "Tensor.__sub__", "Tensor.__rsub__", "Tensor.__isub__")
def sub(a: Operand, b: Operand, *, alpha: float = 1) -> Tensor:
    """a - alpha·b."""
    return apply("sub", a, b if alpha == 1 else b * alpha)


@export("rc", "Tensor", "Tensor.mul_", "Tensor.__mul__", "Tensor.__rmul__", "Tensor.__imul__")
def mul(a: Operand, b: Operand) -> Tensor:
    """a·b."""
    return apply("mul", a, b)


@export(
    "rc",
    "Tensor",
    "Tensor.div_",
    "Tensor.__truediv__",
    "Tensor.__rtruediv__",
    "Tensor.__itruediv__",
)
def div(a: Operand, b: Operand) -> Tensor:
    """a / b, as floats."""
    return apply("div", a, b)


@export("rc", "Tensor.__floordiv__")
def floor_divide(a: Operand, b: Operand) -> Tensor:
    """a / b, rounded down."""
    return apply("floor_divide", a, b)


@export("rc", "Tensor", "Tensor.__mod__")
def remainder(a: Operand, b: Operand) -> Tensor:
    """What is left of a // b. It has the sign of b."""
    return apply("remainder", a, b)


@export("rc", "Tensor", "Tensor.__pow__", "Tensor.__rpow__")
def pow(base: Operand, exponent: Operand) -> Tensor:
    """`base` to the power of `exponent`."""
    if isinstance(exponent, int | float):
        if exponent in _POWERS:
            return apply(_POWERS[exponent], base)
        if -4 <= exponent <= 4 and exponent % 1:
            return apply("small_power", base, exponent)
    return apply("pow", base, exponent)


@export("rc", "Tensor")
def maximum(a: Operand, b: Operand) -> Tensor:
    """The larger of a and b, or NaN if either is."""
    return apply("maximum", a, b)


@export("rc", "Tensor")
def minimum(a: Operand, b: Operand) -> Tensor:
    """The smaller of a and b, or NaN if either is."""
    return apply("minimum", a, b)


@export("rc", "Tensor", "Tensor.lerp_")
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """start + weight·(end - start)."""
    return apply("lerp", start, end, weight)
