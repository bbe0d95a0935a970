"""Arithmetic on complex tensors, and their polar form."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..ops.arithmetic import div
from ..ops.elementwise import apply
from ..ops.registry import export
from ..tensor import Tensor
from .tensor import ComplexTensor, Function, is_complex_value, overload, parts_of


def _multilinear(product: Function, factors: Sequence[Any]) -> Tensor:
    """A product that is linear in each factor, from its values on their parts."""
    for at, factor in enumerate(factors):
        if is_complex_value(factor):
            real, imag = (
                _multilinear(product, [*factors[:at], part, *factors[at + 1 :]])
                for part in parts_of(factor)
            )
            if not isinstance(real, ComplexTensor):
                return ComplexTensor(real, imag)
            (a, b), (c, d) = real.parts, parts_of(imag)
            return ComplexTensor(a - d, b + c)
    result: Tensor = product(*factors)
    return result


@overload("mul", "__mul__", "__rmul__", "matmul", "mm", "bmm", "__matmul__", "dot", "outer")
def _product(real_op: Function, a: Any, b: Any) -> Tensor:
    return _multilinear(real_op, [a, b])


@overload("einsum")
def _einsum(real_op: Function, equation: str, *operands: Any) -> Tensor:
    listed = operands[0] if isinstance(operands[0], list | tuple) else operands
    return _multilinear(functools.partial(real_op, equation), listed)


@overload("add", "__add__", "__radd__", "sub", "__sub__", "__rsub__")
def _sum(real_op: Function, a: Any, b: Any, **options: float) -> Tensor:
    pairs = zip(parts_of(a), parts_of(b), strict=True)
    return ComplexTensor(*(real_op(*pair, **options) for pair in pairs))


@overload("reciprocal")
def _reciprocal(_: Function, z: Tensor) -> Tensor:
    size = z.abs()  # dividing by it twice does not overflow
    return conj(z) / size / size


@overload("div", "__truediv__")
def _quotient(_: Function, a: Any, b: Any) -> Any:
    if not is_complex_value(b):
        return ComplexTensor(*(div(part, b) for part in parts_of(a)))
    return b.reciprocal() * a if isinstance(b, Tensor) else a * (1 / b)


@overload("__rtruediv__")
def _reflected_quotient(real_op: Function, b: Tensor, a: Any) -> Any:
    return _quotient(real_op, a, b)


def _in_place(operator: str) -> Function:
    def write(_: Function, z: Tensor, other: Any, **options: float) -> Tensor:
        return z.copy_(getattr(z.clone(), operator)(other, **options))

    return write


overload("add_", "__iadd__")(_in_place("add"))
overload("sub_", "__isub__")(_in_place("sub"))
overload("mul_", "__imul__")(_in_place("mul"))
overload("div_", "__itruediv__")(_in_place("div"))


@overload("abs", "__abs__")
def _modulus(_: Function, z: ComplexTensor) -> Tensor:
    return apply("modulus", *z.parts)


@export("rc", "Tensor")
def angle(z: Tensor) -> Tensor:
    """The angle from the positive real axis, from -π to π."""
    return apply("angle", *z.parts) if isinstance(z, ComplexTensor) else apply("angle", z + 0.0, 0)


@export("rc")
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """The complex numbers of this modulus and angle."""
    return ComplexTensor(abs * angle.cos(), abs * angle.sin())


@export("rc", "Tensor")
def conj(z: Tensor) -> Tensor:
    """The complex conjugates, as a copy. A real tensor is its own."""
    return ComplexTensor(z.real.clone(), -z.imag) if isinstance(z, ComplexTensor) else z


@overload("exp")
def _exp(_: Function, z: ComplexTensor) -> Tensor:
    return polar(z.real.exp(), z.imag)


@overload("log")
def _log(_: Function, z: ComplexTensor) -> Tensor:
    return ComplexTensor(z.abs().log(), angle(z))


@overload("pow", "__pow__")
def _power(_: Function, z: Any, exponent: Any) -> Any:
    if not isinstance(z, ComplexTensor) or is_complex_value(exponent):
        raise TypeError("an exponent must be real; write (w * z.log()).exp()")
    if not isinstance(exponent, Tensor) and exponent in (2, 3, 4):
        return math.prod([z] * (int(exponent) - 1), start=z)
    return polar(z.abs() ** exponent, angle(z) * exponent)


@overload("square")
def _square(_: Function, z: Tensor) -> Tensor:
    return z * z


@overload("sqrt")
def _root(_: Function, z: Tensor) -> Tensor:
    return z**0.5


@overload("eq", "isfinite")
def _of_both(real_op: Function, *operands: Any) -> Any:
    real, imag = map(real_op, *map(parts_of, operands))
    return real & imag


@overload("ne", "isnan", "isinf")
def _of_either(real_op: Function, *operands: Any) -> Any:
    real, imag = map(real_op, *map(parts_of, operands))
    return real | imag


@overload("norm")
def _norm(real_op: Function, z: Tensor, *args: Any, **kwargs: Any) -> Any:
    return real_op(z.abs(), *args, **kwargs)


@overload("tanh")
def _tanh(_: Function, z: ComplexTensor) -> Tensor:
    """sinh over cosh, each divided by the cosh of the real part, which might overflow."""
    slope = z.real.tanh()
    cos = z.imag.cos()
    sin = z.imag.sin()
    return ComplexTensor(slope * cos, sin) / ComplexTensor(cos, slope * sin)
