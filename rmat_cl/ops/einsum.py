"""Einstein summation, as a series of batched matrix products."""

from __future__ import annotations

import functools
import math
import re
import string
from typing import Any

from ..tensor import Shape, Tensor
from .linear import matmul
from .registry import export

_ELLIPSIS_LETTERS = "αβγδεζηθικλμ"


@functools.lru_cache(maxsize=1024)
def _parse(equation: str, *shapes: Shape) -> tuple[list[str], str, dict[str, int]]:
    """Each operand's letters, the result's, and the size of each letter."""
    term = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
    parsed = re.fullmatch(f"({term}(?:,{term})*)(?:->({term}))?", equation.replace(" ", ""))
    if not parsed:
        raise ValueError(f"expected an equation like '...ij,jk->...ik', got {equation!r}")
    terms = parsed[1].split(",")
    widest = ""
    for at, (term, shape) in enumerate(zip(terms, shapes, strict=False)):
        if "..." in term:
            unnamed = _ELLIPSIS_LETTERS[: max(len(shape) - len(term) + 3, 0)][::-1]
            terms[at] = term.replace("...", unnamed)
            widest = max(widest, unnamed, key=len)
    once = sorted(x for x in parsed[1] if x.isalpha() and parsed[1].count(x) == 1)
    result = ("..." + "".join(once) if parsed[2] is None else parsed[2]).replace("...", widest)
    named = set(zip("".join(terms), (size for shape in shapes for size in shape), strict=False))
    sizes = dict(sorted(named, key=lambda pair: pair[1] != 1))  # a size of one broadcasts
    fits = [len(term) for term in terms] == [len(shape) for shape in shapes]
    fits &= all(size in (1, sizes[letter]) for letter, size in named)
    if not fits or len(set(result) & set(sizes)) < len(result):
        raise ValueError(f"{equation!r} does not fit the shapes {list(shapes)}")
    return terms, result, sizes


def _without_repeats(x: Tensor, letters: str, sizes: dict[str, int]) -> tuple[Tensor, str]:
    """`x` at its letters' full sizes, and along the diagonal of a letter that it has twice."""
    shape = tuple(sizes[letter] for letter in letters)
    x = x if x.shape == shape else x.expand(shape)
    while twice := next((letter for letter in letters if letters.count(letter) > 1), None):
        first = letters.index(twice)
        x = x.diagonal(0, first, letters.index(twice, first + 1))
        letters = letters.replace(twice, "", 2) + twice
    return x, letters


def _arranged(x: Tensor, letters: str, *groups: str) -> Tensor:
    """`x` with one axis for each group of letters, summed over the letters that are in none."""
    wanted = "".join(groups)
    sizes = dict(zip(letters, x.shape, strict=True))
    dropped = [at for at, letter in enumerate(letters) if letter not in wanted]
    x = x.permute([*map(letters.index, wanted), *dropped])
    if dropped:
        x = x.sum(range(len(wanted), len(letters)))
    return x.reshape([math.prod(sizes[letter] for letter in group) for group in groups])


@export("rc")
def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply, and sum over the letters that the result lacks.

    Args:
        equation: Such as "bij,bjk->bik" or "...i,ij".
        operands: A tensor for each term. They are joined from left to right.
    """
    tensors = operands[0] if isinstance(operands[0], list | tuple) else operands
    terms, result, sizes = _parse(equation, *(x.shape for x in tensors))
    (x, letters), *rest = (
        _without_repeats(*pair, sizes) for pair in zip(tensors, terms, strict=True)
    )
    for number, (y, others) in enumerate(rest, 2):
        needed = result + "".join(terms[number:])
        batch = "".join(letter for letter in letters if letter in others and letter in needed)
        inner = "".join(letter for letter in letters if letter in others and letter not in needed)
        rows = "".join(letter for letter in letters if letter not in others and letter in needed)
        columns = "".join(letter for letter in others if letter not in letters and letter in needed)
        a = _arranged(x, letters, batch, rows, inner)
        b = _arranged(y, others, batch, inner, columns)
        letters = batch + rows + columns
        x = matmul(a, b if batch else b.squeeze(0)).reshape([sizes[letter] for letter in letters])
    return _arranged(x, letters, *result)


@export("rc", "Tensor")
def dot(a: Tensor, b: Tensor) -> Tensor:
    """The sum of a[i]·b[i], for two vectors of one length."""
    if a.shape != b.shape:
        raise ValueError(f"dot expects two vectors of one length, got {a.shape} and {b.shape}")
    return einsum("i,i->", a, b)


@export("rc", "Tensor")
def outer(a: Tensor, b: Tensor) -> Tensor:
    """The matrix of a[i]·b[j], for two vectors."""
    return einsum("i,j->ij", a, b)


@export("rc")
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over the last `dims` axes of `a` and the first of `b`, or two lists of axes."""
    own, others = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    left = list(string.ascii_lowercase[: a.ndim])
    right = list(string.ascii_uppercase[: b.ndim])
    for first, second in zip(own, others, strict=True):
        right[second] = left[first]
    result = [letter for letter in left + right if (letter in left) != (letter in right)]
    return einsum("{},{}->{}".format(*map("".join, (left, right, result))), a, b)


@export("rc", "Tensor", "rc.baddbmm", "Tensor.baddbmm")
def addmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta·x + alpha·(a @ b). With beta=0, `x` is not read."""
    product = a @ b if alpha == 1 else (a @ b) * alpha
    return product.add(x, alpha=beta) if beta else product


@export("F")
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1ᵀ·weight[o]·input2 + bias[o], for each output o."""
    y = einsum("...i,oij,...j->...o", input1, weight, input2)
    return y if bias is None else y + bias
