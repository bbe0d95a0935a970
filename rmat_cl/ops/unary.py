"""Mathematical functions of one tensor."""

from __future__ import annotations

import math

from ..tensor import Tensor, boolean, float32
from .elementwise import apply
from .registry import export


@export("rc", "Tensor", "Tensor.__neg__", "Tensor.neg_")
def neg(x: Tensor) -> Tensor:
    """-x."""
    return apply("neg", x)


@export("rc", "Tensor", "Tensor.__abs__", "Tensor.abs_")
def abs(x: Tensor) -> Tensor:
    """|x|."""
    return apply("abs", x)


@export("rc", "Tensor", "Tensor.sign_")
def sign(x: Tensor) -> Tensor:
    """-1, 0 or 1, as x is negative, zero or positive."""
    return apply("sign", x)


@export("rc", "Tensor", "Tensor.square_")
def square(x: Tensor) -> Tensor:
    """x²."""
    return apply("square", x.long() if x.dtype is boolean else x)


@export("rc", "Tensor", "Tensor.sqrt_")
def sqrt(x: Tensor) -> Tensor:
    """√x."""
    return apply("sqrt", x)


@export("rc", "Tensor", "Tensor.rsqrt_")
def rsqrt(x: Tensor) -> Tensor:
    """1 / √x."""
    return apply("rsqrt", x)


@export("rc", "Tensor", "Tensor.reciprocal_")
def reciprocal(x: Tensor) -> Tensor:
    """1 / x."""
    return apply("reciprocal", x)


@export("rc", "Tensor", "Tensor.exp_")
def exp(x: Tensor) -> Tensor:
    """eˣ."""
    return apply("exp", x)


@export("rc", "Tensor")
def expm1(x: Tensor) -> Tensor:
    """eˣ - 1, accurate for small x."""
    return apply("expm1", x)


@export("rc", "Tensor", "Tensor.log_")
def log(x: Tensor) -> Tensor:
    """The natural logarithm of x."""
    return apply("log", x)


@export("rc", "Tensor", "Tensor.log1p_")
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


@export("rc", "Tensor", "Tensor.erf_")
def erf(x: Tensor) -> Tensor:
    """The error function of x."""
    return apply("erf", x)


@export("rc", "Tensor", "Tensor.sin_")
def sin(x: Tensor) -> Tensor:
    """The sine of x, in radians."""
    return apply("sin", x)


@export("rc", "Tensor", "Tensor.cos_")
def cos(x: Tensor) -> Tensor:
    """The cosine of x, in radians."""
    return apply("cos", x)


@export("rc", "Tensor")
def tan(x: Tensor) -> Tensor:
    """The tangent of x, in radians."""
    return apply("tan", x)


@export("rc", "Tensor", "rc.arctan")
def atan(x: Tensor) -> Tensor:
    """The angle whose tangent is x, in radians."""
    return apply("atan", x)


@export("rc", "Tensor", "rc.arcsin")
def asin(x: Tensor) -> Tensor:
    """The angle whose sine is x, in radians."""
    return apply("asin", x)


@export("rc", "Tensor", "rc.arccos")
def acos(x: Tensor) -> Tensor:
    """The angle whose cosine is x, in radians."""
    return apply("acos", x)


@export("rc", "Tensor")
def sinh(x: Tensor) -> Tensor:
    """The hyperbolic sine of x."""
    return apply("sinh", x)


@export("rc", "Tensor")
def cosh(x: Tensor) -> Tensor:
    """The hyperbolic cosine of x."""
    return apply("cosh", x)


@export("rc", "Tensor", "rc.arcsinh")
def asinh(x: Tensor) -> Tensor:
    """The inverse of `sinh`."""
    return apply("asinh", x)


@export("rc", "Tensor", "rc.arccosh")
def acosh(x: Tensor) -> Tensor:
    """The inverse of `cosh`."""
    return apply("acosh", x)


@export("rc", "Tensor", "rc.arctanh")
def atanh(x: Tensor) -> Tensor:
    """The inverse of `tanh`."""
    return apply("atanh", x)


@export("rc", "Tensor")
def erfc(x: Tensor) -> Tensor:
    """1 - erf(x), accurate for large x."""
    return apply("erfc", x)


@export("rc", "Tensor", "Tensor.erfinv_")
def erfinv(x: Tensor) -> Tensor:
    """The inverse of `erf`."""
    return apply("erfinv", x)


@export("rc", "Tensor")
def lgamma(x: Tensor) -> Tensor:
    """log|Γ(x)|."""
    return apply("lgamma", x)


@export("rc", "Tensor")
def exp2(x: Tensor) -> Tensor:
    """2ˣ."""
    return apply("exp2", x)


@export("rc", "Tensor")
def sinc(x: Tensor) -> Tensor:
    """sin(πx) / (πx), and 1 at zero."""
    return apply("sinc", x * math.pi)


@export("rc", "Tensor")
def logit(x: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`, after clamping x to [eps, 1 - eps] if that is given."""
    return apply("logit", x if eps is None else x.clamp(eps, 1 - eps))


def _rounded(formula: str, x: Tensor) -> Tensor:
    return apply(formula, x) if x.dtype is float32 else x.clone()


@export("rc", "Tensor", "Tensor.floor_")
def floor(x: Tensor) -> Tensor:
    """x rounded down."""
    return _rounded("floor", x)


@export("rc", "Tensor", "Tensor.ceil_")
def ceil(x: Tensor) -> Tensor:
    """x rounded up."""
    return _rounded("ceil", x)


@export("rc", "Tensor", "Tensor.round_")
def round(x: Tensor, *, decimals: int = 0) -> Tensor:
    """x rounded to this many `decimals`, a tie to the even digit."""
    if decimals:
        scale = 10.0 ** max(decimals, -decimals)
        return round(x * scale) / scale if decimals > 0 else round(x / scale) * scale
    return _rounded("round", x)


@export("rc", "Tensor", "Tensor.trunc_")
def trunc(x: Tensor) -> Tensor:
    """x rounded toward zero."""
    return _rounded("trunc", x)
