"""Arithmetic on tensors and numbers, which broadcast."""

from __future__ import annotations

from ..launch.elementwise import Operand
from ..tensor import Tensor, float32
from .elementwise import apply, common_dtype
from .registry import export, operator

_POWERS = {2: "square", 3: "cube", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}


@export("rc", "Tensor", "Tensor.add_", *operator("add"))
def add(a: Operand, b: Operand, *, alpha: float = 1) -> Tensor:
    """a + alpha·b."""
    return apply("add", a, b if alpha == 1 else b * alpha)


@export("rc", "Tensor", "Tensor.sub_", *operator("sub"))
def sub(a: Operand, b: Operand, *, alpha: float = 1) -> Tensor:
    """a - alpha·b."""
    return apply("sub", a, b if alpha == 1 else b * alpha)


@export("rc", "Tensor", "Tensor.mul_", *operator("mul"))
def mul(a: Operand, b: Operand) -> Tensor:
    """a·b."""
    return apply("mul", a, b)


@export("rc", "Tensor", "Tensor.div_", *operator("truediv"))
def div(a: Operand, b: Operand) -> Tensor:
    """a / b, as floats."""
    return apply("div", a, b)


def _divided(formula: str, a: Operand, b: Operand) -> Tensor:
    if not isinstance(b, Tensor) and b == 0 and common_dtype([a, b]) is not float32:
        raise ZeroDivisionError("an integer tensor was divided by zero")
    return apply(formula, a, b)


@export("rc", *operator("floordiv"))
def floor_divide(a: Operand, b: Operand) -> Tensor:
    """a / b, rounded down. For integers a zero in b raises, at the latest at the next read."""
    return _divided("floor_divide", a, b)


@export("rc", "Tensor", *operator("mod"))
def remainder(a: Operand, b: Operand) -> Tensor:
    """What is left of a // b. It has the sign of b."""
    return _divided("remainder", a, b)


@export("rc", "Tensor", *operator("pow"))
def pow(base: Operand, exponent: Operand) -> Tensor:
    """`base` to the power of `exponent`.

    Integers give exact integers, so a tensor of such exponents may hold no negative one. A
    negative number gives floats, as in Python.
    """
    if isinstance(exponent, Tensor):
        return apply("pow", base, exponent)
    dtype = float32 if exponent < 0 else common_dtype([base, exponent])
    if isinstance(base, Tensor) and base.dtype is not dtype:
        base = base.to(dtype)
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
