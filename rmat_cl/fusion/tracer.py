"""Finding out which ops a function applies, without running them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..autograd import mode
from ..launch.formulas import FORMULAS
from ..ops.linear import check_activation, check_linear
from ..ops.registry import Call, trace
from ..tensor import DType, Shape, Tensor, dense_strides, float32
from .chain_program import Chain, Step


class Untraceable(Exception):
    """Stops a trace. Its text says why, for the profile."""


class StandIn(Tensor):
    """A traced value. It has a shape but no memory, so an op that would run stops the trace."""

    __slots__ = ("number",)

    def __init__(self, shape: Shape, dtype: DType = float32, number: int = 0) -> None:
        self.number = number
        self.shape = shape
        self.strides = dense_strides(shape)
        self.dtype = dtype
        self.offset = 0
        self.requires_grad = False
        self.node = None

    @property
    def storage(self) -> Any:  # type: ignore[override]
        raise Untraceable("it reads a tensor's memory or device")


def run_untraced(call: Call) -> Any:
    """The result of an op that a tracer has no rule for, which is possible on real tensors only."""
    try:
        return call.run()
    except Untraceable:
        raise Untraceable(f"it uses {call.name}") from None


def part_width(weights: Tensor, values: Tensor) -> int:
    """The width of the parts that `weighted_sum` mixes."""
    if weights.shape[:-1] != values.shape[:-1] or values.shape[-1] % weights.shape[-1]:
        raise ValueError(
            "expected weights [..., parts] and values [..., parts * width], "
            f"got {weights.shape} and {values.shape}"
        )
    return values.shape[-1] // weights.shape[-1]


class _ChainTracer:
    """Has a method, of the op's name, for each op that a chain can hold."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self.leading = inputs[0].shape[:-1]
        self.grad_enabled = mode.enabled
        self.inputs = [StandIn(x.shape, number=number) for number, x in enumerate(inputs)]
        self.steps: list[Step] = []
        self.parameters: list[Tensor] = []

    def __call__(self, call: Call) -> Any:
        method = getattr(self, call.name, None)
        return method(*call.args, **call.kwargs) if method else run_untraced(call)

    def _number_of(self, parameter: Tensor | None) -> int | None:
        if parameter is None:
            return None
        if isinstance(parameter, StandIn):
            raise Untraceable("it computes a weight from its inputs")
        self.parameters.append(parameter)
        return len(self.parameters) - 1

    def _step(
        self,
        op: str,
        width: int,
        operands: Sequence[Any],
        parameters: Sequence[Tensor | None],
        *settings: Any,
    ) -> Tensor:
        if any(isinstance(x, Tensor) != isinstance(x, StandIn) for x in operands):
            raise Untraceable("an operand is a tensor from outside")
        if not width:
            raise Untraceable("a value is empty")
        if mode.enabled != self.grad_enabled:
            raise Untraceable("only some of its steps have gradients")
        values = tuple(x.number if isinstance(x, StandIn) else float(x) for x in operands)
        kinds = tuple(isinstance(x, StandIn) for x in operands)
        numbers = tuple(map(self._number_of, parameters))
        self.steps.append(Step(op, width, values, numbers, settings, kinds))
        return StandIn((*self.leading, width), number=len(self.inputs) + len(self.steps) - 1)

    def linear(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *,
        activation: str | None = None,
        slope: float = 0.01,
    ) -> Tensor:
        check_linear(x.shape, weight, bias)
        check_activation(activation, slope)
        return self._step("linear", weight.shape[0], [x], [weight, bias], activation, float(slope))

    def elementwise(self, name: str, *operands: Any) -> Tensor:
        formula = FORMULAS[name]
        shapes = {x.shape for x in operands if isinstance(x, Tensor)}
        if len(shapes) != 1 or () in shapes:
            raise Untraceable(f"{name} broadcasts")
        smooth = all(
            gradient and "FLOOR" not in gradient
            for x, gradient in itertools.zip_longest(operands, formula.gradients)
            if isinstance(x, Tensor)
        )
        if not smooth or formula.check or "REMAINDER" in formula.value:
            raise Untraceable(f"it uses {name}")
        return self._step("elementwise", shapes.pop()[-1], operands, [], name)

    def softmax(self, x: Tensor, dim: int, log: bool) -> Tensor:
        if dim != x.ndim - 1:
            raise Untraceable("a softmax mixes tokens")
        return self._step("softmax", x.shape[-1], [x], [], log)

    def normalize_rows(
        self, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centered: bool
    ) -> Tensor:
        return self._step("normalize", x.shape[-1], [x], [weight, bias], centered, float(eps))

    def weighted_sum(self, weights: Tensor, values: Tensor) -> Tensor:
        return self._step("weighted_sum", part_width(weights, values), [weights, values], [])


class Traced(NamedTuple):
    """A function as a chain."""

    chain: Chain
    parameters: list[Tensor]
    returns_tuple: bool


def trace_chain(function: Callable[..., Any], inputs: Sequence[Tensor]) -> Traced:
    """The chain of per-token ops that `function` applies to `inputs`. It may be `Untraceable`."""
    for x in inputs:
        if not x.shape or not x.numel() or x.dtype is not float32:
            raise Untraceable("an input is not rows of floats")
        if x.shape[:-1] != inputs[0].shape[:-1]:
            raise Untraceable("the inputs' leading axes differ")
    tracer = _ChainTracer(inputs)
    result = trace(tracer, function, *tracer.inputs)
    outputs = result if type(result) is tuple else (result,)
    if not all(isinstance(y, StandIn) and y.number >= len(inputs) for y in outputs):
        raise Untraceable("a result is not computed from the inputs")
    chain = Chain(
        input_widths=tuple(x.shape[-1] for x in inputs),
        parameter_sizes=tuple(parameter.numel() for parameter in tracer.parameters),
        steps=tuple(tracer.steps),
        outputs=tuple(y.number for y in outputs),
    )
    return Traced(chain, tracer.parameters, outputs is result)
