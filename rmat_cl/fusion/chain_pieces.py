"""Cuts a chain that is too wide for one kernel at its large linear maps, which become GEMMs."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

from .chain_program import Chain, Step


class Piece(NamedTuple):
    """A shorter chain, or one linear map, with the whole chain's numbers for what it touches."""

    work: Chain | Step
    inputs: tuple[int, ...]
    parameters: tuple[int | None, ...]
    outputs: tuple[int, ...]


def _renumbered(step: Step, values: tuple[int, ...], parameters: tuple[int, ...]) -> Step:
    return step._replace(
        operands=tuple(values.index(x) if isinstance(x, int) else x for x in step.operands),
        parameters=tuple(None if n is None else parameters.index(n) for n in step.parameters),
    )


def _shorter_chain(chain: Chain, steps: dict[int, Step]) -> Piece:
    """`steps` are neighbours, by the number of their result."""
    read = {value for step in steps.values() for value in step.values}
    inputs = tuple(sorted(read - set(steps)))
    later = chain.steps[max(steps) + 1 - len(chain.input_widths) :]
    needed = {*chain.outputs, *(value for step in later for value in step.values)}
    outputs = tuple(number for number in steps if number in needed)
    parameters = tuple(n for step in steps.values() for n in step.parameters if n is not None)
    values = (*inputs, *steps)
    shorter = Chain(
        input_widths=tuple(chain.widths[number] for number in inputs),
        parameter_sizes=tuple(chain.parameter_sizes[number] for number in parameters),
        steps=tuple(_renumbered(step, values, parameters) for step in steps.values()),
        outputs=tuple(map(values.index, outputs)),
    )
    return Piece(shorter, inputs, parameters, outputs)


@functools.cache
def pieces_of(chain: Chain, max_weights: int) -> list[Piece]:
    """The chain, cut at each linear map that has more than `max_weights`."""

    def is_large(numbered: tuple[int, Step]) -> bool:
        _, step = numbered
        return step.op == "linear" and chain.parameter_sizes[step.weight] > max_weights

    pieces = []
    for large, run in itertools.groupby(enumerate(chain.steps, len(chain.input_widths)), is_large):
        if large:
            pieces += [Piece(step, step.values, step.parameters, (n,)) for n, step in run]
        else:
            pieces.append(_shorter_chain(chain, dict(run)))
    return pieces
