"""Elementwise functions, translated from the OpenCL C expressions that their kernels run."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..launch.formulas import FORMULAS, INTEGER_FORMULAS, OPERANDS
from ..tensor import DType, boolean, float32, int64
from .graph import ExportError, Value, required, where

# Where ONNX has the whole function as one operator, of floats.
NATIVE = {"relu": "Relu", "sign": "Sign"}


def _unary(name: str, dtype: Any = float32) -> Callable[[Value], Value]:
    return lambda a: a.astype(dtype).op(name).astype(a.dtype)


def _in_double(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """For a function that ONNX lacks, and whose plain formula cancels in float32."""
    return lambda a: function(a.astype(np.float64)).astype(a.dtype)


def _square(a: Value) -> Value:
    return a.astype(np.float64) * a.astype(np.float64)


def _atan2(y: Value, x: Value) -> Value:
    angle = where(y.eq(0) & x.eq(0), 0, (abs(y) / abs(x)).op("Atan"))
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, -angle, angle)


def _erf(a: Value) -> Value:
    return where(a.eq(a), a.op("Erf"), a)  # ONNX Runtime 1.14's drops a NaN


def _fmod(a: Value, b: Value) -> Value:
    """With the sign of `a`, as in C."""
    if a.dtype.kind == "f":
        return a.op("Mod", b, fmod=1)
    return a - a / where(b.eq(0), 1, b) * b


def _expm1(a: Value) -> Value:
    return where(abs(a) < 1e-8, a, a.op("Exp") - 1)


def _softplus(a: Value) -> Value:
    return a.maximum(0) + FUNCTIONS["log1p"]((-abs(a)).op("Exp"))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _unary(name.title()) for name in ("exp", "log")},
    **{name: _unary(name.title()) for name in ("atan", "asin", "acos", "sinh", "cosh")},
    **{name: _unary(name.title()) for name in ("asinh", "acosh", "atanh", "tanh")},
    "sqrt": _unary("Sqrt", np.float64),  # in float32, ONNX Runtime 1.14 makes NaN of infinity
    "fabs": abs,
    "floor": Value.floor,
    "ceil": Value.ceil,
    "hypot": lambda a, b: FUNCTIONS["sqrt"](_square(a) + _square(b)).astype(float32),
    "atan2": _atan2,
    "erf": _erf,
    "erfc": lambda a: 1 - _erf(a),
    "rint": _unary("Round"),
    "sine": _unary("Sin"),
    "cosine": _unary("Cos"),
    "tangent": _unary("Tan"),
    "fast_exp": _unary("Exp"),
    "fast_tanh": _unary("Tanh"),
    "sigmoid": lambda a: 1 / (1 + (-a).op("Exp")),  # ONNX Runtime's own is inexact in the tail
    "softplus": _softplus,
    "normal_below": lambda a: 0.5 + 0.5 * _erf(a * math.sqrt(0.5)),
    "rsqrt": lambda a: 1 / FUNCTIONS["sqrt"](a),
    "trunc": lambda a: where(a < 0, a.ceil(), a.floor()),
    "exp2": lambda a: a.like(2).op("Pow", a),
    "log2": lambda a: a.op("Log") / math.log(2),
    "log10": lambda a: a.op("Log") / math.log(10),
    **dict.fromkeys(("expm1", "fast_expm1"), _in_double(_expm1)),
    "log1p": _in_double(lambda a: where(abs(a) < 1e-8, a, (1 + a).op("Log"))),
    "fast_fmod": _fmod,
    "pow": lambda a, b: a.op("Pow", b),
    "integer_power": lambda a, b: a.op("Pow", b),
    "LARGER": lambda a, b: where((a > b) | ~a.eq(a), a, b),
    "SMALLER": lambda a, b: where((a < b) | ~a.eq(a), a, b),
    "FLOOR_DIVIDE": operator.floordiv,
    "REMAINDER": operator.mod,
}
ARITHMETIC: dict[str, Callable[[Value, Value], Value]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "%": _fmod,
    "==": Value.eq,
    "!=": lambda a, b: ~a.eq(b),
}
LOGIC = {"&": "And", "|": "Or", "&&": "And", "||": "Or", "^": "Xor"}
NUMBERS = {"INFINITY": math.inf, "NAN": math.nan, "MAXFLOAT": float(np.finfo(np.float32).max)}


@functools.cache
def _parsed(expression: str) -> Any:
    source = f"typedef float real; typedef float value; float y = {expression};"
    return required("pycparser").CParser().parse(source).ext[-1].init


class _Translator:
    """Has a method for each kind of node in a C expression."""

    def __init__(self, operands: dict[str, Value]) -> None:
        self.operands = operands
        self.first = operands["a"]
        # Bools count as 0 and 1 in arithmetic, as in C.
        self.dtype = int64 if self.first.dtype == boolean else self.first.dtype

    def __call__(self, node: Any) -> Value:
        value: Value = getattr(self, type(node).__name__)(node)
        return value

    def numbers(self, *nodes: Any) -> list[Value]:
        values = [self(node) for node in nodes]
        is_float = any(value.dtype == float32 for value in values)
        return [value.astype(float32 if is_float else self.dtype) for value in values]

    def flag(self, node: Any) -> Value:
        value = self(node)
        if value.dtype != boolean:
            raise ExportError("ONNX has no operators for the bits of integers")
        return value

    def ID(self, node: Any) -> Value:
        if node.name in NUMBERS:
            return self.first.graph.constant(NUMBERS[node.name], float32)
        return self.operands[node.name]

    def Constant(self, node: Any) -> Value:
        dtype = self.dtype if node.type == "int" else float32
        return self.first.graph.constant(float(node.value.rstrip("f")), dtype)

    def Cast(self, node: Any) -> Value:
        is_own = node.to_type.type.type.names == ["value"]
        return self(node.expr).astype(self.dtype if is_own else float32)

    def UnaryOp(self, node: Any) -> Value:
        return -self.numbers(node.expr)[0] if node.op == "-" else ~self.flag(node.expr)

    def BinaryOp(self, node: Any) -> Value:
        if node.op in ARITHMETIC:
            return ARITHMETIC[node.op](*self.numbers(node.left, node.right))
        return self.flag(node.left).op(LOGIC[node.op], self.flag(node.right))

    def TernaryOp(self, node: Any) -> Value:
        return where(self.flag(node.cond), *self.numbers(node.iftrue, node.iffalse))

    def FuncCall(self, node: Any) -> Value:
        if node.name.name not in FUNCTIONS:
            raise ExportError(f"ONNX has no operator for {node.name.name}")
        return FUNCTIONS[node.name.name](*self.numbers(*node.args.exprs))


def elementwise(formula: str, operands: list[Any], result: DType) -> Value:
    """`formula` of values and numbers, computed in the dtype that its kernel would use."""
    values = [x for x in operands if isinstance(x, Value)]
    compute = result
    if result is boolean:  # that of the operands
        is_float = any(np.result_type(getattr(x, "dtype", x)).kind == "f" for x in operands)
        are_flags = all(np.result_type(getattr(x, "dtype", x)) == boolean for x in operands)
        compute = float32 if is_float else boolean if are_flags else int64
    graph = values[0].graph
    typed = [
        x.astype(compute) if isinstance(x, Value) else graph.constant(x, compute) for x in operands
    ]
    if compute is float32 and formula in NATIVE:
        return typed[0].op(NATIVE[formula])
    definition = FORMULAS[formula]
    if compute is not float32:
        definition = INTEGER_FORMULAS.get(formula, definition)
    translator = _Translator(dict(zip(OPERANDS, typed, strict=False)))
    return translator(_parsed(definition.value)).astype(result)
