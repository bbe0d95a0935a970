"""Mathematical functions of one tensor."""

from __future__ import annotations

from ..tensor import Tensor, boolean, float32
from .elementwise import apply
from .registry import export


@export("rc", "Tensor", "Tensor.__neg__")
def neg(x: Tensor) -> Tensor:
    """-x."""
    return apply("neg", x)


@export("rc", "Tensor", "Tensor.__abs__")
def abs(x: Tensor) -> Tensor:
    """|x|."""
    return apply("abs", x)


@export("rc", "Tensor")
def sign(x: Tensor) -> Tensor:
    """-1, 0 or 1, as x is negative, zero or positive."""
    return apply("sign", x)


@export("rc", "Tensor")
def square(x: Tensor) -> Tensor:
    """x²."""
    return apply("square", x.long() if x.dtype is boolean else x)


@export("rc", "Tensor")
def sqrt(x: Tensor) -> Tensor:
    """√x."""
    return apply("sqrt", x)


@export("rc", "Tensor")
def rsqrt(x: Tensor) -> Tensor:
    """1 / √x."""
    return apply("rsqrt", x)


@export("rc", "Tensor")
def reciprocal(x: Tensor) -> Tensor:
    """1 / x."""
    return apply("reciprocal", x)


@export("rc", "Tensor")
def exp(x: Tensor) -> Tensor:
    """eˣ."""
    return apply("exp", x)


@export("rc", "Tensor")
def expm1(x: Tensor) -> Tensor:
    """eˣ - 1, accurate for small x."""
    return apply("expm1", x)


@export("rc", "Tensor")
def log(x: Tensor) -> Tensor:
    """The natural logarithm of x."""
    return apply("log", x)


@export("rc", "Tensor")
def log1p(x: Tensor) -> Tensor:
    """log(1 + x), accurate for small x."""
    return apply("log1p", x)


@export("rc", "Tensor")
def log2(x: Tensor) -> Tensor:
    """The logarithm of x to base 2."""
    return apply("log2", x)


@export("rc", "Tensor")
def log10(x: Tensor) -> Tensor:
    """The logarithm of x to base 10."""
    return apply("log10", x)


@export("rc", "Tensor")
def erf(x: Tensor) -> Tensor:
    """The error function of x."""
    return apply("erf", x)


@export("rc", "Tensor")
def sin(x: Tensor) -> Tensor:
    """The sine of x, in radians."""
    return apply("sin", x)


@export("rc", "Tensor")
def cos(x: Tensor) -> Tensor:
    """The cosine of x, in radians."""
    return apply("cos", x)


@export("rc", "Tensor")
def tan(x: Tensor) -> Tensor:
    """The tangent of x, in radians."""
    return apply("tan", x)


@export("rc", "Tensor")
def atan(x: Tensor) -> Tensor:
    """The angle whose tangent is x, in radians."""
    return apply("atan", x)


def _rounded(formula: str, x: Tensor) -> Tensor:
    return apply(formula, x) if x.dtype is float32 else x.clone()


@export("rc", "Tensor")
def floor(x: Tensor) -> Tensor:
    """x rounded down."""
    return _rounded("floor", x)


@export("rc", "Tensor")
def ceil(x: Tensor) -> Tensor:
    """x rounded up."""
    return _rounded("ceil", x)


@export("rc", "Tensor")
def round(x: Tensor) -> Tensor:
    """x rounded to the nearest whole number, a tie to the even one."""
    return _rounded("round", x)


@export("rc", "Tensor")
def trunc(x: Tensor) -> Tensor:
    """x rounded toward zero."""
    return _rounded("trunc", x)
