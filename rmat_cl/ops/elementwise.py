"""The elementwise op, which broadcasts and promotes, and the functions that choose among values.

What each function computes stands in launch/formulas.py. arithmetic.py, unary.py, comparisons.py
and activations.py name the others.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ..autograd import is_tracked, record
from ..launch.elementwise import Operand, map_new, names_in, quick_to_read
from ..launch.formulas import FORMULAS, INTEGER_FORMULAS, OPERANDS
from ..launch.plans import planned
from ..launch.reduce import sum_to_shape
from ..tensor import DType, Shape, Tensor, boolean, float32, int32, int64
from .registry import export, op

_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_PROMOTION_RANKS = {boolean: 0, int32: 1, int64: 2, float32: 3, np.dtype(np.complex64): 4}


def common_dtype(operands: Sequence[Any]) -> DType:
    """PyTorch's promotion: a number widens the kind (bool, integer, float), never the size."""
    widest = None
    for x in operands:
        if isinstance(x, Tensor):
            if widest is None or _PROMOTION_RANKS[x.dtype] > _PROMOTION_RANKS[widest]:
                widest = x.dtype
        elif not isinstance(x, (int, float, np.number, np.bool_)):
            raise TypeError(
                f"expected a tensor or a number, got {type(x).__name__}; convert it with rc.tensor"
            )
    if widest is None:
        raise TypeError("expected a tensor among the operands; convert one with rc.tensor")
    if widest is float32 or any(isinstance(x, float | np.floating) for x in operands):
        return float32
    if widest is boolean and not all(isinstance(x, Tensor | bool | np.bool_) for x in operands):
        return int64
    return widest


class _Derivatives(NamedTuple):
    wanted: list[tuple[str, Shape] | None]  # each gradient's expression and shape
    letters: list[str]  # of the values that those read
    places: list[int]  # of the same, among the operands and then the output


@functools.lru_cache(maxsize=4096)
def _derivatives(formula: str, shapes: tuple[Shape | None, ...]) -> _Derivatives:
    """`shapes` has None for the operands that want no gradient."""
    wanted: list[tuple[str, Shape] | None] = []
    for expression, shape in zip(FORMULAS[formula].gradients, shapes, strict=True):
        if expression is None and shape is not None:
            raise TypeError(f"{formula} has no gradient for its settings; pass numbers")
        wanted.append(None if expression is None or shape is None else (expression, shape))
    names = {name for expression, _ in filter(None, wanted) for name in names_in(expression)}
    letters = [*OPERANDS[: len(shapes)], "y"]
    places = [place for place, letter in enumerate(letters) if letter in names]
    return _Derivatives(wanted, [letters[place] for place in places], places)


@op(name="elementwise")
def apply(formula: str, *operands: Operand) -> Tensor:
    """FORMULAS[formula] of up to four tensors and numbers, with its gradients."""
    y = _evaluate(formula, *operands)
    if y.dtype is not float32 or not FORMULAS[formula].gradients or not is_tracked(*operands):
        return y
    shapes = tuple(
        [x.shape if isinstance(x, Tensor) and x.requires_grad else None for x in operands]
    )
    places = _derivatives(formula, shapes).places
    saved = [operands[place] if place < len(operands) else y.detach() for place in places]
    return record(y, operands, lambda g: _gradients(formula, shapes, g, *saved), saved)


@planned
def _evaluate(formula: str, *operands: Operand) -> Tensor:
    definition = FORMULAS[formula]
    compute = common_dtype(operands)
    if compute is not float32:
        definition = INTEGER_FORMULAS.get(formula, definition)
        if definition.result == "float":
            compute = float32
        elif compute is boolean and formula in ("sub", "neg"):
            raise TypeError("bool tensors have no minus; use ~ or ^, or convert them with .long()")
    elif formula.startswith("bitwise"):
        raise TypeError(f"{formula} expects integer or bool tensors, got float32")
    result = boolean if definition.result == "bool" else compute
    named: dict[str, Any] = dict(zip(OPERANDS, operands, strict=False))
    return map_new(formula, definition.value, compute, result, definition.check, **named)


@planned
def _gradients(
    formula: str, shapes: tuple[Shape | None, ...], g: Tensor, *saved: Operand
) -> tuple[Tensor | None, ...]:
    wanted, letters, _ = _derivatives(formula, shapes)
    named: dict[str, Any] = dict(zip(letters, saved, strict=True))
    if sum(expression != "g" for expression, _ in filter(None, wanted)) > 1:
        g = quick_to_read(g)  # once for all

    def gradient(expression: str, shape: Shape) -> Tensor:
        if expression == "g":
            return sum_to_shape(g, shape)
        terms = map_new(f"{formula}_backward", expression, float32, float32, g=g, **named)
        return sum_to_shape(terms, shape)

    return tuple(one and gradient(*one) for one in wanted)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """`a` where the bool tensor `condition` is true, and `b` elsewhere."""
    if condition.dtype is not boolean:
        raise TypeError(f"where expects a bool condition, got {condition.dtype}")
    return apply("where", condition, a, b)


@export("rc.where")
def where_or_positions(
    condition: Tensor, a: Operand | None = None, b: Operand | None = None
) -> Any:
    """`a` where `condition` is true, and `b` elsewhere; with neither, its positions by axis."""
    if a is None and b is None:
        return condition.nonzero(as_tuple=True)
    return where(condition, cast(Operand, a), cast(Operand, b))


@export("Tensor.where")
def keep_where(x: Tensor, condition: Tensor, other: Operand) -> Tensor:
    """`x` where the bool tensor `condition` is true, and `other` elsewhere."""
    return where(condition, x, other)


@export("rc", "Tensor", "Tensor.masked_fill_")
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`x`, with `value` where the bool tensor `mask` is true."""
    if x.dtype is not float32:  # promoting to float would round the other elements
        value = value.to(x.dtype) if isinstance(value, Tensor) else x.dtype.type(value).item()
    return where(mask, value, x)


@export("rc", "Tensor", "rc.clip", "Tensor.clip", "Tensor.clamp_")
def clamp(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`x`, raised to `min` and then lowered to `max`, each a tensor or a number if given."""
    dtype = common_dtype([bound for bound in (x, min, max) if bound is not None])
    if min is None:
        min = -math.inf if dtype is float32 else int(np.iinfo(dtype).min)
    if max is None:
        max = math.inf if dtype is float32 else int(np.iinfo(dtype).max)
    return apply("clamp", x, min, max)


@export("Tensor")
def clip_(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    return x.clamp_(min, max)


@export("rc", "Tensor", "Tensor.clamp_min_")
def clamp_min(x: Tensor, min: Operand) -> Tensor:
    """`x`, raised to `min`."""
    return clamp(x, min=min)


@export("rc", "Tensor", "Tensor.clamp_max_")
def clamp_max(x: Tensor, max: Operand) -> Tensor:
    """`x`, lowered to `max`."""
    return clamp(x, max=max)


@export("rc", "Tensor", "Tensor.nan_to_num_")
def nan_to_num(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace the values of `x` that are not finite.

    Args:
        x: Any tensor.
        nan: What NaN becomes.
        posinf: What infinity becomes; by default the largest finite number.
        neginf: What minus infinity becomes; by default the lowest finite number.
    """
    if x.dtype is not float32:
        return x.clone()
    posinf = _LARGEST_FLOAT if posinf is None else posinf
    neginf = -_LARGEST_FLOAT if neginf is None else neginf
    return apply("nan_to_num", x, nan, posinf, neginf)
