"""Comparisons, logic and the bits of integers. None has a gradient."""

from __future__ import annotations

from ..launch.elementwise import Operand
from ..tensor import Tensor, boolean
from .elementwise import apply
from .registry import export, operator


@export("rc", "Tensor")
def eq(a: Operand, b: Operand) -> Tensor:
    """a == b."""
    return apply("eq", a, b)


@export("rc", "Tensor", "rc.not_equal")
def ne(a: Operand, b: Operand) -> Tensor:
    """a != b."""
    return apply("ne", a, b)


@export("rc", "Tensor", "Tensor.__lt__", "rc.less")
def lt(a: Operand, b: Operand) -> Tensor:
    """a < b."""
    return apply("lt", a, b)


@export("rc", "Tensor", "Tensor.__le__", "rc.less_equal")
def le(a: Operand, b: Operand) -> Tensor:
    """a <= b."""
    return apply("le", a, b)


@export("rc", "Tensor", "Tensor.__gt__", "rc.greater")
def gt(a: Operand, b: Operand) -> Tensor:
    """a > b."""
    return apply("gt", a, b)


@export("rc", "Tensor", "Tensor.__ge__", "rc.greater_equal")
def ge(a: Operand, b: Operand) -> Tensor:
    """a >= b."""
    return apply("ge", a, b)


@export("rc", "Tensor")
def isnan(x: Tensor) -> Tensor:
    """Where x is NaN."""
    return apply("isnan", x)


@export("rc", "Tensor")
def isinf(x: Tensor) -> Tensor:
    """Where x is infinite, of either sign."""
    return apply("isinf", x)


@export("rc", "Tensor")
def isfinite(x: Tensor) -> Tensor:
    """Where x is neither infinite nor NaN."""
    return apply("isfinite", x)


@export("rc", "Tensor")
def logical_and(a: Operand, b: Operand) -> Tensor:
    """Where neither a nor b is zero."""
    return apply("logical_and", a, b)


@export("rc", "Tensor")
def logical_or(a: Operand, b: Operand) -> Tensor:
    """Where a or b is not zero."""
    return apply("logical_or", a, b)


@export("rc", "Tensor")
def logical_xor(a: Tensor, b: Tensor) -> Tensor:
    """Where one of a and b is zero, and the other is not."""
    return ne(a.bool(), b.bool())


@export("rc", "Tensor")
def logical_not(x: Tensor) -> Tensor:
    """Where x is zero."""
    return apply("logical_not", x)


@export("rc", *operator("and"))
def bitwise_and(a: Operand, b: Operand) -> Tensor:
    """a & b."""
    return apply("bitwise_and", a, b)


@export("rc", *operator("or"))
def bitwise_or(a: Operand, b: Operand) -> Tensor:
    """a | b."""
    return apply("bitwise_or", a, b)


@export("rc", *operator("xor"))
def bitwise_xor(a: Operand, b: Operand) -> Tensor:
    """a ^ b."""
    return apply("bitwise_xor", a, b)


@export(*operator("lshift"))
def bitwise_left_shift(a: Operand, b: Operand) -> Tensor:
    """a << b."""
    return apply("bitwise_left_shift", a, b)


@export(*operator("rshift"))
def bitwise_right_shift(a: Operand, b: Operand) -> Tensor:
    """a >> b."""
    return apply("bitwise_right_shift", a, b)


@export("rc", "Tensor.__invert__")
def bitwise_not(x: Tensor) -> Tensor:
    """~x."""
    return eq(x, False) if x.dtype is boolean else apply("bitwise_not", x)
