"""Elementwise ops with broadcasting. What they compute stands in `formulas`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ..autograd import is_tracked, record
from ..launch.elementwise import Operand, map_new, names_in
from ..launch.formulas import FORMULAS
from ..tensor import DType, Shape, Tensor, boolean, float32, int32, int64
from . import reduce
from .tracing import traceable

Unary = Callable[[Tensor], Tensor]
Binary = Callable[[Operand, Operand], Tensor]
_POWERS = {2: "square", 3: "cube", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
_RANKS = {boolean: 0, int32: 1, int64: 2, float32: 3}


def common_dtype(operands: Sequence[Any]) -> DType:
    """PyTorch's promotion: a Python number widens the kind (bool, integer, float), never the size."""
    widest = None
    for x in operands:
        if isinstance(x, Tensor):
            if widest is None or _RANKS[x.dtype] > _RANKS[widest]:
                widest = x.dtype
        elif not isinstance(x, int | float | np.number | np.bool_):
            raise TypeError(
                f"expected a tensor or a number, got {type(x).__name__}; convert it with rc.tensor"
            )
    if widest is None:
        raise TypeError("expected a tensor among the operands; convert one with rc.tensor")
    if widest is float32 or any(isinstance(x, float | np.floating) for x in operands):
        return float32
    return (
        int64
        if widest is boolean and not all(isinstance(x, Tensor | bool | np.bool_) for x in operands)
        else widest
    )


@functools.lru_cache(maxsize=4096)
def _backward_plan(
    name: str, *shapes: Shape | None
) -> tuple[list[tuple[str, Shape] | None], list[str]]:
    """The expression and shape of each gradient that is wanted, and the letters of the values that those read."""
    pairs = zip(FORMULAS[name].gradients, shapes, strict=True)
    wanted = [
        (expression, shape) if expression and shape is not None else None
        for expression, shape in pairs
    ]
    return wanted, [
        letter for letter in "abcy" if any(one and letter in names_in(one[0]) for one in wanted)
    ]


@traceable
def apply(name: str, *operands: Operand) -> Tensor:
    """The differentiable op of FORMULAS[name]."""
    formula = FORMULAS[name]
    compute = common_dtype(operands)
    if formula.result == "float":
        compute = float32
    elif compute is float32 and name.startswith("bitwise"):
        raise TypeError(f"{name} expects integer or bool tensors, got float32")
    named: dict[str, Any] = dict(zip("abc", operands, strict=False))
    y = map_new(
        name, formula.value, compute, boolean if formula.result == "bool" else compute, **named
    )
    if not formula.gradients or not is_tracked(*operands):
        return y

    shapes = [x.shape if isinstance(x, Tensor) and x.requires_grad else None for x in operands]
    wanted, read = _backward_plan(name, *shapes)
    named["y"] = y.detach()
    saved = {letter: named[letter] for letter in read}

    def gradient(g: Tensor, expression: str, shape: tuple[int, ...]) -> Tensor:
        full = (
            g
            if expression == "g"
            else map_new(f"{name}_backward", expression, float32, float32, g=g, **saved)
        )
        return reduce.sum_to_shape(full, shape)

    return record(
        y, operands, lambda g: [w and gradient(g, *w) for w in wanted], list(saved.values())
    )


def _unary(name: str) -> Unary:
    def op(x: Tensor) -> Tensor:
        return apply(name, x)

    op.__name__ = op.__qualname__ = name
    return op


def _binary(name: str) -> Binary:
    def op(a: Operand, b: Operand) -> Tensor:
        return apply(name, a, b)

    op.__name__ = op.__qualname__ = name
    return op


def _rounding(name: str) -> Unary:
    def op(x: Tensor) -> Tensor:
        return apply(name, x) if x.dtype is float32 else x.clone()

    op.__name__ = op.__qualname__ = name
    return op


def add(a: Operand, b: Operand, *, alpha: float = 1) -> Tensor:
    """a + alpha·b."""
    return apply("add", a, b if alpha == 1 else b * alpha)


def sub(a: Operand, b: Operand, *, alpha: float = 1) -> Tensor:
    return apply("sub", a, b if alpha == 1 else b * alpha)


mul: Binary = _binary("mul")
div: Binary = _binary("div")
floor_divide: Binary = _binary("floor_divide")
remainder: Binary = _binary("remainder")
maximum: Binary = _binary("maximum")
minimum: Binary = _binary("minimum")
eq: Binary = _binary("eq")
ne: Binary = _binary("ne")
lt: Binary = _binary("lt")
le: Binary = _binary("le")
gt: Binary = _binary("gt")
ge: Binary = _binary("ge")
bitwise_and: Binary = _binary("bitwise_and")
bitwise_or: Binary = _binary("bitwise_or")
logical_and: Binary = _binary("logical_and")
logical_or: Binary = _binary("logical_or")
bitwise_xor: Binary = _binary("bitwise_xor")
bitwise_left_shift: Binary = _binary("bitwise_left_shift")
bitwise_right_shift: Binary = _binary("bitwise_right_shift")
neg: Unary = _unary("neg")
abs: Unary = _unary("abs")
sign: Unary = _unary("sign")
square: Unary = _unary("square")
sqrt: Unary = _unary("sqrt")
rsqrt: Unary = _unary("rsqrt")
exp: Unary = _unary("exp")
log: Unary = _unary("log")
sin: Unary = _unary("sin")
cos: Unary = _unary("cos")
tan: Unary = _unary("tan")
atan: Unary = _unary("atan")
erf: Unary = _unary("erf")
expm1: Unary = _unary("expm1")
log1p: Unary = _unary("log1p")
log2: Unary = _unary("log2")
log10: Unary = _unary("log10")
reciprocal: Unary = _unary("reciprocal")
isnan: Unary = _unary("isnan")
isinf: Unary = _unary("isinf")
isfinite: Unary = _unary("isfinite")
logical_not: Unary = _unary("logical_not")
logsigmoid: Unary = _unary("logsigmoid")
tanh: Unary = _unary("tanh")
sigmoid: Unary = _unary("sigmoid")
relu: Unary = _unary("relu")
silu: Unary = _unary("silu")
floor: Unary = _rounding("floor")
ceil: Unary = _rounding("ceil")
round: Unary = _rounding("round")
trunc: Unary = _rounding("trunc")


def bitwise_not(x: Tensor) -> Tensor:
    return eq(x, False) if x.dtype is boolean else apply("bitwise_not", x)


def pow(base: Operand, exponent: Operand) -> Tensor:
    if isinstance(exponent, int | float):
        if exponent in _POWERS:
            return apply(_POWERS[exponent], base)
        if -4 <= exponent <= 4 and exponent % 1:
            return apply("small_power", base, exponent)
    return apply("pow", base, exponent)


def leaky_relu(x: Tensor, negative_slope: float = 0.01) -> Tensor:
    if negative_slope < 0:  # the formula tells the two sides apart by the result's sign
        return where(x > 0, x, x * negative_slope)
    return apply("leaky_relu", x, negative_slope)


def gelu(x: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """x times the chance that a standard normal is below x."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"expected approximate to be 'none' or 'tanh', got {approximate!r}")
    return apply("gelu" if approximate == "none" else "gelu_tanh", x)


def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return apply("elu", x, alpha)


def softplus(x: Tensor, beta: float = 1.0) -> Tensor:
    """log(1 + exp(beta·x)) / beta."""
    return apply("softplus", x, beta)


def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    return apply("lerp", start, end, weight)


def nan_to_num(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities; these by default with the largest finite numbers."""
    if x.dtype is not float32:
        return x.clone()
    if neginf is not None:
        x = masked_fill(x, x == -math.inf, neginf)
    if posinf is not None:
        x = masked_fill(x, x == math.inf, posinf)
    return apply("nan_to_num", x, nan, 3.4028234e38)


def clamp(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    whole = common_dtype([bound for bound in (x, min, max) if bound is not None])
    largest = math.inf if whole is float32 else int(np.iinfo(whole).max)
    return apply("clamp", x, -largest if min is None else min, largest if max is None else max)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    if condition.dtype is not boolean:
        raise TypeError(f"where expects a bool condition, got {condition.dtype}")
    return apply("where", condition, a, b)


def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(mask, value, x).to(x.dtype)


def add_all(terms: Sequence[Tensor]) -> Tensor:
    """The sum of float tensors, four to a launch. Outside autograd."""
    if len(terms) == 1:
        return terms[0]
    named: dict[str, Any] = dict(zip("abcd", terms, strict=False))
    return add_all([map_new("add", " + ".join(named), **named), *terms[4:]])
