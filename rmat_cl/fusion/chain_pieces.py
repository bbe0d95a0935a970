"""Cuts a chain that is too wide for one kernel at its large linear maps, which then run as matrix products."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

from .chain_program import Chain, Step

MOST_WEIGHTS_INSIDE = 1024


class Piece(NamedTuple):
    """A shorter chain, or one linear map. The numbers are those of the whole chain's values and parameters."""

    work: Chain | Step
    inputs: tuple[int, ...]
    parameters: tuple[int | None, ...]
    outputs: tuple[int, ...]


def _values(step: Step) -> list[int]:
    return [operand for operand in step.operands if isinstance(operand, int)]


def _shorter_chain(chain: Chain, steps: dict[int, Step]) -> Piece:
    """`steps` are neighbours, by the number of their result."""
    widths = (*chain.input_widths, *(step.width for step in chain.steps))
    inputs = tuple(
        sorted({value for step in steps.values() for value in _values(step)} - set(steps))
    )
    later = chain.steps[max(steps) + 1 - len(chain.input_widths) :]
    needed = {*chain.outputs, *(value for step in later for value in _values(step))}
    outputs = tuple(number for number in steps if number in needed)
    parameters = tuple(
        number for step in steps.values() for number in step.parameters if number is not None
    )
    values = (*inputs, *steps)
    renumbered = [
        step._replace(
            operands=tuple(values.index(x) if isinstance(x, int) else x for x in step.operands),
            parameters=tuple(
                None if number is None else parameters.index(number) for number in step.parameters
            ),
        )
        for step in steps.values()
    ]
    sizes = tuple(chain.parameter_sizes[number] for number in parameters)
    shorter = Chain(
        tuple(widths[n] for n in inputs),
        sizes,
        tuple(renumbered),
        tuple(map(values.index, outputs)),
    )
    return Piece(shorter, inputs, parameters, outputs)


@functools.cache
def pieces_of(chain: Chain) -> list[Piece]:
    def is_large(numbered: tuple[int, Step]) -> bool:
        step = numbered[1]
        return (
            step.op == "linear"
            and chain.parameter_sizes[step.parameters[0] or 0] > MOST_WEIGHTS_INSIDE
        )

    pieces = []
    for large, run in itertools.groupby(enumerate(chain.steps, len(chain.input_widths)), is_large):
        if large:
            pieces += [
                Piece(step, tuple(_values(step)), step.parameters, (number,))
                for number, step in run
            ]
        else:
            pieces.append(_shorter_chain(chain, dict(run)))
    return pieces
