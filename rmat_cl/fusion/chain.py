"""`fuse`: a function of narrow per-token ops, run as one kernel forward and one backward."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from ..autograd import Gradient, Summands, TakesTerms, Terms, record_many
from ..launch.tuning import tuning
from ..ops.linear import linear
from ..ops.registry import op, tracing
from ..runtime.profiler import note_unfused
from ..tensor import Tensor
from .chain_launch import ChainCall, fits_one_kernel
from .chain_pieces import Piece, pieces_of
from .chain_program import Chain
from .tracer import Untraceable, part_width, trace_chain

Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...])


@op()
def weighted_sum(weights: Tensor, values: Tensor) -> Tensor:
    """Mix the equal parts of each row: the sum over p of weights[p] * (part p of values).

    Args:
        weights: [..., parts].
        values: [..., parts * width]. The result is [..., width].
    """
    parts = values.unflatten(-1, (-1, part_width(weights, values)))
    return (weights.unsqueeze(-1) * parts).sum(-2)


def _run(
    chain: Chain, inputs: Sequence[Tensor], parameters: list[Tensor], name: str
) -> tuple[Tensor, ...]:
    call = ChainCall(chain, name, inputs, [parameter.contiguous() for parameter in parameters])
    wanted = tuple(x.requires_grad for x in inputs)

    @TakesTerms
    def backward(*gradients: Terms) -> list[Gradient]:
        found = call.backward(gradients, wanted)
        summands = (None if parts is None else Summands(parts) for parts in found.parameters)
        return [*found.inputs, *summands]

    return record_many(call.forward(), [*inputs, *parameters], backward)


def _pieces(chain: Chain, first_input: Tensor) -> list[Piece]:
    """The pieces of a chain that does not fit one kernel, if they fit and are worth their while."""
    device = first_input.device
    numbers = tuning(device).chain
    if math.prod(first_input.shape[:-1]) <= numbers.max_tokens_in_pieces:
        pieces = pieces_of(chain, numbers.max_weights_in_piece)
        chains = (piece.work for piece in pieces if isinstance(piece.work, Chain))
        if all(fits_one_kernel(device, shorter) for shorter in chains):
            return pieces
    raise Untraceable("it is too wide for one kernel, or has a value that it does not use")


def _run_in_pieces(
    pieces: list[Piece], inputs: Sequence[Tensor], parameters: list[Tensor], name: str
) -> dict[int, Tensor]:
    """The values that pass between the pieces, by number."""
    values = dict(enumerate(inputs))
    for work, read, numbers, made in pieces:
        operands = [values[number] for number in read]
        own: list[Any] = [None if number is None else parameters[number] for number in numbers]
        if isinstance(work, Chain):
            values.update(zip(made, _run(work, operands, own, name), strict=True))
        else:
            activation, slope = work.settings
            values[made[0]] = linear(operands[0], *own, activation=activation, slope=slope)
    return values


def _kernel_name(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "").strip("_")
    return f"fused_{name}" if name.isascii() and name.isidentifier() else "fused"


def fuse(function: Callable[..., Result], *inputs: Tensor) -> Result:
    """function(*inputs), in one kernel if it can be. If not, `rc.profile` says why.

    Args:
        function: It can be fused if it is made of narrow linear maps, normalisations, softmax,
            `weighted_sum` and elementwise ops on its inputs. Otherwise it is called again and runs
            op by op, so it must have no side effects. Python numbers are compiled into the kernel,
            so pass one that varies as a tensor.
        inputs: Each [..., width], with the same leading axes.
    """
    if not inputs or not all(isinstance(x, Tensor) for x in inputs):
        found = [type(x).__name__ for x in inputs]
        raise TypeError(f"fuse expects a function and then its tensors, got {found}")
    if tracing.tracer:  # part of a longer trace
        return function(*inputs)
    name = _kernel_name(function)
    try:
        chain, parameters, returns_tuple = trace_chain(function, inputs)
        pieces = None if fits_one_kernel(inputs[0].device, chain) else _pieces(chain, inputs[0])
    except Untraceable as reason:
        note_unfused(inputs[0].device, name, str(reason))
    else:
        if pieces is None:
            outputs = _run(chain, inputs, parameters, name)
        else:
            values = _run_in_pieces(pieces, inputs, parameters, name)
            outputs = tuple(values[number] for number in chain.outputs)
        return cast(Result, outputs if returns_tuple else outputs[0])
    return function(*inputs)
