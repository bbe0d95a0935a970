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


@export("rc", "Tensor", "Tensor.sub_", "rc.subtract", *operator("sub"))
def sub(a: Operand, b: Operand, *, alpha: float = 1) -> Tensor:
    """a - alpha·b."""
    return apply("sub", a, b if alpha == 1 else b * alpha)


@export("rc", "Tensor", "Tensor.mul_", "rc.multiply", "Tensor.multiply", *operator("mul"))
def mul(a: Operand, b: Operand) -> Tensor:
    """a·b."""
    return apply("mul", a, b)


@export("rc", "Tensor", "Tensor.div_", "rc.divide", "rc.true_divide", *operator("truediv"))
def div(a: Operand, b: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """a / b, as floats; or rounded down by the mode "floor", and toward zero by "trunc"."""
    if rounding_mode is None:
        return apply("div", a, b)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"expected the rounding_mode 'floor' or 'trunc', got {rounding_mode!r}")
    if rounding_mode == "floor":
        return floor_divide(a, b)
    if common_dtype([a, b]) is float32:
        return apply("div", a, b).trunc()
    return floor_divide(a - fmod(a, b), b)


def _divided(formula: str, a: Operand, b: Operand) -> Tensor:
    if not isinstance(b, Tensor) and b == 0 and common_dtype([a, b]) is not float32:
        raise ZeroDivisionError("an integer tensor was divided by zero")
    return apply(formula, a, b)


@export("rc", "Tensor", *operator("floordiv"))
def floor_divide(a: Operand, b: Operand) -> Tensor:
    """a / b, rounded down. For integers a zero in b raises, at the latest at the next read."""
    return _divided("floor_divide", a, b)


@export("rc", "Tensor", *operator("mod"))
def remainder(a: Operand, b: Operand) -> Tensor:
    """What is left of a // b. It has the sign of b."""
    return _divided("remainder", a, b)


@export("rc", "Tensor")
def fmod(a: Operand, b: Operand) -> Tensor:
    """What is left of a / b, rounded toward zero. It has the sign of a."""
    return _divided("fmod", a, b)


@export("rc", "Tensor", "Tensor.pow_", *operator("pow"))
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


@export("rc", "Tensor", "Tensor.addcmul_")
def addcmul(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """x + value·tensor1·tensor2."""
    return add(x, tensor1 * tensor2, alpha=value)


@export("rc", "Tensor", "Tensor.addcdiv_")
def addcdiv(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """x + value·tensor1 / tensor2."""
    return add(x, tensor1 / tensor2, alpha=value)


@export("rc", "Tensor", "rc.arctan2")
def atan2(a: Operand, b: Operand) -> Tensor:
    """The angle of the point (b, a), from -π to π."""
    return apply("atan2", a, b)


@export("rc", "Tensor")
def xlogy(a: Operand, b: Operand) -> Tensor:
    """a·log(b), and zero where a is zero."""
    return apply("xlogy", a, b)


@export("rc", "Tensor")
def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    """log(exp(a) + exp(b)), without overflow."""
    return apply("logaddexp", a, b)
