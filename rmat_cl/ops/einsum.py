"""Einstein summation, as a series of batched matrix products."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from ..tensor import Shape, Tensor
from .linear import matmul
from .registry import export


def _parse(equation: str, shapes: Sequence[Shape]) -> tuple[list[str], str, dict[str, int]]:
    """Each operand's letters, the result's, and the size of each letter."""
    parsed = re.fullmatch(r"([a-zA-Z,]*)->([a-zA-Z]*)", equation.replace(" ", ""))
    if not parsed or any(len(set(term)) < len(term) for term in re.split(",|->", parsed[0])):
        raise ValueError(
            f"expected an equation like 'ij,jk->ik', with no '...' or diagonal, got {equation!r}"
        )
    terms = parsed[1].split(",")
    result = parsed[2]
    named = set(zip("".join(terms), (size for shape in shapes for size in shape), strict=False))
    sizes = dict(named)
    ranks_match = [len(term) for term in terms] == [len(shape) for shape in shapes]
    if not ranks_match or len(sizes) < len(named) or not set(result) <= set(sizes):
        raise ValueError(f"{equation!r} does not fit the shapes {shapes}")
    return terms, result, sizes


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
def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Multiply, and sum over the letters that the result lacks.

    Args:
        equation: Such as "bij,bjk->bik", with no "..." and no letter twice in one term.
        operands: A tensor for each term. They are joined from left to right.
    """
    terms, result, sizes = _parse(equation, [x.shape for x in operands])
    x = operands[0]
    letters = terms[0]
    for number, (y, others) in enumerate(zip(operands[1:], terms[1:], strict=True), 2):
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


@export("rc")
def dot(a: Tensor, b: Tensor) -> Tensor:
    """The sum of a[i]·b[i], for two vectors of one length."""
    return einsum("i,i->", a, b)


@export("rc")
def outer(a: Tensor, b: Tensor) -> Tensor:
    """The matrix of a[i]·b[j], for two vectors."""
    return einsum("i,j->ij", a, b)
