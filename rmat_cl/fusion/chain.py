"""`fuse`: a function of narrow per-token ops, run as one kernel forward and one backward."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from ..autograd import Gradient, Summands, mode, record_many
from ..launch.formulas import FORMULAS
from ..launch.grid import ceil_div
from ..ops.linear import as_matrix, check_linear, dense_rows, linear
from ..ops.registry import Call, op, trace, tracing
from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import Shape, Tensor, allocate, dense_strides, float32
from .chain_pieces import pieces_of
from .chain_program import Chain, Program, Step, backward_program, forward_program

Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...])
MOST_WEIGHTS = 12_000  # beyond this, tiled matrix products win
MOST_TENSORS = 56  # kernel arguments
MOST_SCRATCH_ROWS = 2048
MOST_ROWS_IN_PIECES = 8192
GPU_GROUP = 128


class _CannotFuse(Exception):
    pass


class _Traced(Tensor):
    """A value inside a chain. It has a shape but no memory, so any op that cannot be traced stops the attempt."""

    __slots__ = ("number",)

    def __init__(self, number: int, shape: Shape) -> None:
        self.number, self.shape, self.strides, self.dtype = (
            number,
            shape,
            dense_strides(shape),
            float32,
        )
        self.requires_grad, self.node, self.offset = False, None, 0

    @property
    def storage(self) -> Any:  # type: ignore[override]
        raise _CannotFuse


class _Tracer:
    """Has a method, of the op's name, for each op that a chain can hold."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self.leading, self.taping = inputs[0].shape[:-1], mode.enabled
        self.inputs = [_Traced(number, x.shape) for number, x in enumerate(inputs)]
        self.steps: list[Step] = []
        self.parameters: list[Tensor] = []

    def __call__(self, call: Call) -> Any:
        method = getattr(self, call.name, None)
        return method(*call.args, **call.kwargs) if method else call.run()

    def _step(
        self,
        op: str,
        width: int,
        operands: Sequence[Any],
        parameters: Sequence[Any],
        *settings: Any,
    ) -> Tensor:
        if any(isinstance(x, Tensor) != isinstance(x, _Traced) for x in operands) or not width:
            raise _CannotFuse
        if mode.enabled != self.taping:  # a chain's steps have gradients all alike
            raise _CannotFuse
        numbers: list[int | None] = []
        for parameter in parameters:
            numbers.append(None if parameter is None else len(self.parameters))
            self.parameters += [] if parameter is None else [parameter]
        values = tuple(x.number if isinstance(x, _Traced) else float(x) for x in operands)
        kinds = tuple(isinstance(x, _Traced) for x in operands)
        self.steps.append(Step(op, width, values, tuple(numbers), settings, kinds))
        return _Traced(len(self.inputs) + len(self.steps) - 1, (*self.leading, width))

    def linear(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *,
        activation: str | None = None,
        slope: float = 0.01,
    ) -> Tensor:
        check_linear(x.shape, weight, bias, activation)
        return self._step("linear", weight.shape[0], [x], [weight, bias], activation, float(slope))

    def elementwise(self, name: str, *operands: Any) -> Tensor:
        shapes = {x.shape for x in operands if isinstance(x, Tensor)}
        gradients = itertools.zip_longest(operands, FORMULAS[name].gradients)
        smooth = all(
            gradient and "FLOOR" not in gradient
            for x, gradient in gradients
            if isinstance(x, Tensor)
        )
        if len(shapes) != 1 or not smooth or "REMAINDER" in FORMULAS[name].value or () in shapes:
            raise _CannotFuse
        return self._step("elementwise", shapes.pop()[-1], operands, [], name)

    def softmax(self, x: Tensor, dim: int, log: bool) -> Tensor:
        if dim != x.ndim - 1:
            raise _CannotFuse
        return self._step("softmax", x.shape[-1], [x], [], log)

    def normalize_rows(
        self, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centered: bool
    ) -> Tensor:
        return self._step("normalize", x.shape[-1], [x], [weight, bias], centered, float(eps))

    def weighted_sum(self, weights: Tensor, values: Tensor) -> Tensor:
        return self._step("weighted_sum", _part_width(weights, values), [weights, values], [])


def _part_width(weights: Tensor, values: Tensor) -> int:
    if weights.shape[:-1] != values.shape[:-1] or values.shape[-1] % weights.shape[-1]:
        raise ValueError(
            f"expected weights [..., parts] and values [..., parts * width], got {weights.shape} and {values.shape}"
        )
    return values.shape[-1] // weights.shape[-1]


@op()
def weighted_sum(weights: Tensor, values: Tensor) -> Tensor:
    """Mix the equal parts of each row: weights [..., parts] and values [..., parts * width] give [..., width]."""
    return (weights.unsqueeze(-1) * values.unflatten(-1, (-1, _part_width(weights, values)))).sum(
        -2
    )


def _trace(
    function: Callable[..., Any], inputs: Sequence[Tensor]
) -> tuple[Chain, list[Tensor], bool]:
    """The chain, its parameters, and whether the function returns a single tensor."""
    if not all(
        x.shape and x.numel() and x.shape[:-1] == inputs[0].shape[:-1] and x.dtype is float32
        for x in inputs
    ):
        raise _CannotFuse
    tracer = _Tracer(inputs)
    result = trace(tracer, function, *tracer.inputs)
    outputs = result if type(result) is tuple else (result,)
    if not all(isinstance(y, _Traced) and y.number >= len(inputs) for y in outputs):
        raise _CannotFuse
    if any(isinstance(parameter, _Traced) for parameter in tracer.parameters):
        raise _CannotFuse
    widths, sizes = (
        tuple(x.shape[-1] for x in inputs),
        tuple(parameter.numel() for parameter in tracer.parameters),
    )
    chain = Chain(widths, sizes, tuple(tracer.steps), tuple(y.number for y in outputs))
    return chain, tracer.parameters, outputs is not result


@functools.cache
def _tile_tokens(device: Device, chain: Chain) -> int:
    """How many tokens a work-group takes at a time; 0 if the chain is not worth fusing, or does not fit."""
    values = len(chain.input_widths) + len(chain.steps)
    used = {
        *chain.outputs,
        *(x for step in chain.steps for x in step.operands if isinstance(x, int)),
    }
    tensors = len(chain.parameter_sizes) + 2 * len(chain.input_widths) + 2 * len(chain.outputs)
    if len(used) < values or sum(chain.parameter_sizes) > MOST_WEIGHTS or tensors > MOST_TENSORS:
        return 0
    backward = backward_program(
        chain, (True,) * len(chain.input_widths), (True,) * len(chain.outputs)
    )
    rows = max(backward.scratch_rows, forward_program(chain).scratch_rows)
    if device.is_cpu:
        return 64 if rows <= MOST_SCRATCH_ROWS else 0
    fitting = (
        n
        for n in (32, 16, 8)
        if 4 * (rows * (n + 4) + sum(chain.parameter_sizes) + 64) <= device.local_bytes
    )
    return next(fitting, 0)


@functools.cache
def _kernel(
    device: Device, chain: Chain, program: Program, name: str, written: Shape, gradients: Shape
) -> Kernel:
    """`written` and `gradients` number the tensors that it writes, and the outputs whose gradients it reads."""
    inputs = [f"input{number}" for number in range(len(chain.input_widths))]
    return kernel(
        "fusion/chain.cl",
        name,
        device=device,
        group=1 if device.is_cpu else GPU_GROUP,
        program=program,
        tokens=_tile_tokens(device, chain),
        starts=tuple(itertools.accumulate(chain.parameter_sizes, initial=0)),
        written=tuple(f"output{number}" for number in written),
        read_tensors=(*inputs, *(f"gradient{number}" for number in gradients)),
    )


def _with_strides(tensors: Iterable[Tensor]) -> list[Any]:
    matrices = [dense_rows(as_matrix(x.detach())) for x in tensors]
    return [argument for rows in matrices for argument in (rows, rows.strides[0])]


def _run(
    chain: Chain, inputs: Sequence[Tensor], parameters: list[Tensor], name: str
) -> tuple[Tensor, ...]:
    device, leading = inputs[0].device, inputs[0].shape[:-1]
    rows = math.prod(leading)
    tiles = ceil_div(rows, _tile_tokens(device, chain))
    operands, weights = _with_strides(inputs), [parameter.contiguous() for parameter in parameters]
    outputs = [
        allocate((*leading, chain.steps[number - len(inputs)].width), device)
        for number in chain.outputs
    ]
    run = _kernel(device, chain, forward_program(chain), name, tuple(range(len(outputs))), ())
    run(min(tiles, 16 * device.units), None, *outputs, *operands, *weights, rows)
    wanted = tuple(x.requires_grad for x in inputs)

    def backward(*gradients: Tensor | None) -> list[Gradient]:
        groups = ceil_div(tiles, ceil_div(tiles, 4 * device.units))
        terms = allocate((groups, sum(chain.parameter_sizes)), device)
        given = {number: g for number, g in enumerate(gradients) if g is not None}
        program = backward_program(chain, wanted, tuple(g is not None for g in gradients))
        to_inputs = {
            n: allocate((*leading, chain.input_widths[n]), device) for n in program.reached_inputs
        }
        run = _kernel(device, chain, program, f"{name}_backward", tuple(to_inputs), tuple(given))
        run(
            groups,
            terms,
            *to_inputs.values(),
            *operands,
            *_with_strides(given.values()),
            *weights,
            rows,
        )
        starts = itertools.accumulate(chain.parameter_sizes, initial=0)
        to_parameters: list[Gradient] = []
        for number, (x, start) in enumerate(zip(weights, starts, strict=False)):
            shares = terms.restride(
                (groups, *x.shape), (terms.strides[0], *dense_strides(x.shape)), start
            )
            to_parameters.append(Summands(shares) if number in program.reached_parameters else None)
        return [*map(to_inputs.get, range(len(wanted))), *to_parameters]

    return record_many(outputs, [*inputs, *parameters], backward)


def _pays_in_pieces(chain: Chain, first_input: Tensor) -> bool:
    """Pieces save launches rather than memory traffic, so they pay only for small work on a GPU."""
    device = first_input.device
    if device.is_cpu or math.prod(first_input.shape[:-1]) > MOST_ROWS_IN_PIECES:
        return False
    return all(
        _tile_tokens(device, piece.work)
        for piece in pieces_of(chain)
        if isinstance(piece.work, Chain)
    )


def _run_in_pieces(
    chain: Chain, inputs: Sequence[Tensor], parameters: list[Tensor], name: str
) -> tuple[Tensor, ...]:
    values = dict(enumerate(inputs))
    for work, read, numbers, made in pieces_of(chain):
        operands = [values[number] for number in read]
        own: list[Any] = [None if number is None else parameters[number] for number in numbers]
        if isinstance(work, Chain):
            values.update(zip(made, _run(work, operands, own, name), strict=True))
        else:
            values[made[0]] = linear(
                operands[0], *own, activation=work.settings[0], slope=work.settings[1]
            )
    return tuple(values[number] for number in chain.outputs)


def fuse(function: Callable[..., Result], *inputs: Tensor) -> Result:
    """function(*inputs), in one kernel if it can be. Inputs are [..., width], with the same leading axes.

    It can if the function is made of narrow linear maps, normalisations, softmax, `weighted_sum` and elementwise ops
    on those inputs. Otherwise it is called again and runs op by op, so it must have no side effects.
    Python numbers are compiled into the kernel, so pass one that varies as a tensor.
    """
    if tracing.tracer:  # part of a longer chain
        return function(*inputs)
    try:
        chain, parameters, single = _trace(function, inputs)
    except _CannotFuse:
        return function(*inputs)
    whole = _tile_tokens(inputs[0].device, chain)
    if not whole and not _pays_in_pieces(chain, inputs[0]):
        return function(*inputs)
    name = getattr(function, "__name__", "").strip("_")
    name = f"fused_{name}" if name.isascii() and name.isidentifier() else "fused"
    outputs = (_run if whole else _run_in_pieces)(chain, inputs, parameters, name)
    return cast(Result, outputs[0] if single else outputs)
