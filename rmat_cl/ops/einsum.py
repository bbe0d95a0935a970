"""Einstein summation, as a series of batched matrix products."""

from __future__ import annotations

import math
import re

from ..tensor import Tensor
from .linear import matmul
from .registry import export


def _arranged(x: Tensor, letters: str, *groups: str) -> Tensor:
    """`x` with one axis for each group of letters, summed over the letters that are in none."""
    wanted, sizes = "".join(groups), dict(zip(letters, x.shape, strict=True))
    dropped = [at for at, letter in enumerate(letters) if letter not in wanted]
    x = x.permute([*map(letters.index, wanted), *dropped])
    x = x.sum(range(len(wanted), len(letters))) if dropped else x
    return x.reshape([math.prod(sizes[letter] for letter in group) for group in groups])


@export("rc")
def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Multiply, and sum over the letters that the result lacks, as in "bij,bjk->bik". Operands join left to right."""
    parsed = re.fullmatch(r"([a-zA-Z,]*)->([a-zA-Z]*)", equation.replace(" ", ""))
    if not parsed or any(len(set(term)) < len(term) for term in re.split(",|->", parsed[0])):
        raise ValueError(
            f"expected an equation like 'ij,jk->ik', with no '...' or diagonal, got {equation!r}"
        )
    terms, result, shapes = parsed[1].split(","), parsed[2], [x.shape for x in operands]
    named = {
        pair
        for term, shape in zip(terms, shapes, strict=False)
        for pair in zip(term, shape, strict=False)
    }
    sizes = dict(named)
    if (
        [*map(len, terms)] != [*map(len, shapes)]
        or len(sizes) < len(named)
        or not set(result) <= set(sizes)
    ):
        raise ValueError(f"{equation!r} does not fit the shapes {shapes}")

    x, letters = operands[0], terms[0]
    for number, (y, others) in enumerate(zip(operands[1:], terms[1:], strict=True), 2):
        needed = result + "".join(terms[number:])
        batch = "".join(letter for letter in letters if letter in others and letter in needed)
        inner = "".join(letter for letter in letters if letter in others and letter not in needed)
        rows = "".join(letter for letter in letters if letter not in others and letter in needed)
        columns = "".join(letter for letter in others if letter not in letters and letter in needed)
        a, b = (
            _arranged(x, letters, batch, rows, inner),
            _arranged(y, others, batch, inner, columns),
        )
        letters = batch + rows + columns
        x = matmul(a, b if batch else b.squeeze(0)).reshape([sizes[letter] for letter in letters])
    return _arranged(x, letters, *result)


@export("rc")
def dot(a: Tensor, b: Tensor) -> Tensor:
    return einsum("i,i->", a, b)


@export("rc")
def outer(a: Tensor, b: Tensor) -> Tensor:
    return einsum("i,j->ij", a, b)
