"""Turns a chain of per-token ops into the instructions of its kernel, forward or backward."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from ..launch.elementwise import names_in
from ..launch.formulas import FORMULAS, OPERANDS


class Step(NamedTuple):
    """One op. Values are numbered: the chain's inputs, then each step's result."""

    op: str
    width: int
    operands: tuple[int | float, ...]  # an int numbers a value; a float is a constant
    parameters: tuple[int | None, ...] = ()
    settings: tuple[Any, ...] = ()
    # Which operands are values: in a cache key, value 1 would equal the constant 1.0.
    kinds: tuple[bool, ...] = ()

    @property
    def values(self) -> tuple[int, ...]:
        """The numbers of the values that it reads."""
        return tuple(operand for operand in self.operands if isinstance(operand, int))

    @property
    def weight(self) -> int:
        """The number of a linear map's weight."""
        return cast(int, self.parameters[0])


class Chain(NamedTuple):
    """A traced function. `outputs` are the numbers of the values that it returns."""

    input_widths: tuple[int, ...]
    parameter_sizes: tuple[int, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    @property
    def widths(self) -> tuple[int, ...]:
        """Of every value."""
        return *self.input_widths, *(step.width for step in self.steps)


@dataclass(eq=False)
class Value:
    """`width` rows of the kernel's scratch memory, from `row` on."""

    width: int
    row: int = -1
    name: str = ""  # in a kernel that keeps it in registers instead


@dataclass
class Instruction:
    """A call of one def of kernels/fusion/chain.cl."""

    name: str
    arguments: dict[str, Any]
    writes: list[Value]
    waits: bool = False  # for the work-group's earlier instructions

    @property
    def values(self) -> list[Value]:
        return [argument for argument in self.arguments.values() if isinstance(argument, Value)]


class Fetch(NamedTuple):
    """A tile of a tensor in memory: this one, or a later one of the same work-group."""

    tensor: str
    width: int
    tiles_ahead: int


@dataclass(eq=False)
class Program:
    """A kernel's instructions, with their values placed in scratch memory."""

    instructions: list[Instruction] = field(default_factory=list)
    scratch_rows: int = 0
    # Those that a backward program gives a gradient, by number.
    reached_inputs: list[int] = field(default_factory=list)
    reached_parameters: set[int | None] = field(default_factory=set)

    def add(self, name: str, writes: list[Value], /, **arguments: Any) -> None:
        self.instructions.append(Instruction(name, arguments, writes))

    def finish(self) -> Program:
        self._drop_unused()
        self._place_values()
        self._place_barriers()
        return self

    def fetches(self, min_width: int) -> dict[int, list[Fetch]]:
        """What a CPU prefetches during each linear map, by its place among the instructions.

        The largest map between two wide reads or writes fetches the memory of the second.
        """
        found: dict[int, list[Fetch]] = {}
        maps: list[tuple[int, int]] = []  # their sizes and places
        count = len(self.instructions)
        for place, instruction in enumerate(self.instructions * 2):  # on into the next tile
            widths = [value.width for value in instruction.values]
            if instruction.name == "linear" and place < count:
                maps.append((math.prod(widths), place))
            elif instruction.name in ("read", "write") and widths[0] >= min_width and maps:
                tensors = instruction.arguments.get("tensors") or [instruction.arguments["tensor"]]
                terms = [f"({x} ? {x} : {tensors[0]})" for x in tensors]  # the last may be null
                found[max(maps)[1]] = [Fetch(x, widths[0], place // count) for x in terms]
                maps = []
        return found

    def _drop_unused(self) -> None:
        needed: set[Value] = set()
        kept = []
        for instruction in reversed(self.instructions):
            if not instruction.writes or needed.intersection(instruction.writes):
                needed.update(instruction.values)
                kept.append(instruction)
        self.instructions = kept[::-1]

    def _place_values(self) -> None:
        """Give each value the first rows that are free for as long as it lives."""
        last_use = {
            value: at
            for at, instruction in enumerate(self.instructions)
            for value in instruction.values
        }
        for number, value in enumerate(last_use):
            value.name = f"value{number}"
        alive: list[Value] = []
        for at, instruction in enumerate(self.instructions):
            for value in (value for value in instruction.values if value.row < 0):
                value.row = 0
                for other in sorted(alive, key=lambda other: other.row):
                    if other.row < value.row + value.width:
                        value.row = max(value.row, other.row + other.width)
                alive.append(value)
                self.scratch_rows = max(self.scratch_rows, value.row + value.width)
            alive = [value for value in alive if last_use[value] > at]

    def _place_barriers(self) -> None:
        def rows(values: list[Value]) -> set[int]:
            return {row for value in values for row in range(value.row, value.row + value.width)}

        touched = set(range(self.scratch_rows))  # the previous tile may still be in use
        written: set[int] = set()
        for instruction in self.instructions:
            instruction.waits = bool(
                rows(instruction.writes) & touched or rows(instruction.values) & written
            )
            if instruction.waits:
                touched.clear()
                written.clear()
            touched |= rows(instruction.values)
            written |= rows(instruction.writes)


def _literal(number: float) -> str:
    if math.isfinite(number):
        return f"{number!r}f"
    return repr(number).upper().replace("INF", "INFINITY")


class _Builder:
    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.program = Program()
        self.values = [Value(width) for width in chain.widths]
        self.results = self.values[len(chain.input_widths) :]
        self.gradients: dict[Value, Value] = {}

    def operands(self, step: Step) -> list[Any]:
        return [
            self.values[operand] if isinstance(operand, int) else _literal(operand)
            for operand in step.operands
        ]

    def forward(self, write_outputs: bool) -> None:
        for number, value in enumerate(self.values[: len(self.chain.input_widths)]):
            self.program.add("read", [value], to=value, tensors=(f"input{number}",))
        for step, y in zip(self.chain.steps, self.results, strict=True):
            self.forward_step(step, y)
            for number in self.output_numbers(y) if write_outputs else ():
                self.program.add("write", [], source=y, tensor=f"output{number}")

    def output_numbers(self, value: Value) -> list[int]:
        return [
            number
            for number, output in enumerate(self.chain.outputs)
            if self.values[output] is value
        ]

    def forward_step(self, step: Step, y: Value) -> None:
        add = self.program.add
        operands = self.operands(step)
        x = operands[0]
        match step.op, step.settings:
            case "linear", (activation, slope):
                weight, bias = step.parameters
                epilogue = {"activation": activation and FORMULAS[activation].value, "slope": slope}
                add("linear", [y], to=y, source=x, weight=weight, bias=bias, **epilogue)
            case "elementwise", (name,):
                named = dict(zip(OPERANDS, operands, strict=False))
                add("elementwise", [y], to=y, expression=FORMULAS[name].value, **named)
            case "softmax", (log,):
                add("row_formula", [y], formula="softmax", variant=log, x=x, y=y)
            case "normalize", (centered, eps):
                weight, bias = step.parameters
                details = {"variant": centered, "weight": weight, "bias": bias, "eps": eps}
                add("row_formula", [y], formula="normalize", **details, x=x, y=y)
            case _:  # weighted_sum
                add("mix_parts", [y], to=y, weights=x, values=operands[1])

    def send(
        self,
        name: str,
        value: Value,
        target: str = "to",
        also: Value | None = None,
        /,
        **arguments: Any,
    ) -> None:
        """Add an instruction whose result goes into the gradient of `value`."""
        add = value in self.gradients
        gradient = self.gradients.setdefault(value, Value(value.width))
        self.program.add(
            name, [gradient, *filter(None, [also])], **{target: gradient}, add=add, **arguments
        )

    def backward(self, inputs_wanted: tuple[bool, ...], output_terms: tuple[int, ...]) -> None:
        """Steps that lead only to unused outputs are left out: 0 · infinity would be NaN."""
        for step, y in reversed(list(zip(self.chain.steps, self.results, strict=True))):
            for number in self.output_numbers(y):
                if terms := tuple(f"gradient{number}_{n}" for n in range(output_terms[number])):
                    self.send("read", y, tensors=terms, is_gradient=True)
            if y in self.gradients:
                self.backward_step(step, y, self.gradients[y])
                self.program.reached_parameters.update(step.parameters)
        for number, wanted in enumerate(inputs_wanted):
            if wanted and (gradient := self.gradients.get(self.values[number])):
                self.program.add("write", [], source=gradient, tensor=f"output{number}")
                self.program.reached_inputs.append(number)

    def backward_step(self, step: Step, y: Value, g: Value) -> None:
        add = self.program.add
        send = self.send
        operands = self.operands(step)
        x = operands[0]
        weight, bias = step.parameters or (None, None)
        match step.op, step.settings:
            case "linear", (activation, slope):
                if activation:
                    derivative = FORMULAS[activation].gradients[0]
                    add(
                        "elementwise", [g], to=g, expression=derivative, g=g, y=y, b=_literal(slope)
                    )
                send("linear", x, source=g, weight=weight, transposed=True)
                add("sum_tokens", [], number=weight, g=g, x=x)
            case "elementwise", (name,):
                named = dict(zip(OPERANDS, operands, strict=False)) | {"y": y, "g": g}
                for operand, expression in zip(operands, FORMULAS[name].gradients, strict=True):
                    if isinstance(operand, Value):
                        letters = names_in(str(expression))
                        used = {letter: named[letter] for letter in named if letter in letters}
                        send("elementwise", operand, expression=expression, **used)
            case "softmax", (log,):
                send("row_formula", x, "dx", formula="softmax_backward", variant=log, g=g, y=y)
            case "normalize", (centered, eps):
                terms = None if weight is None else Value(y.width)
                details = {
                    "formula": "normalize_backward",
                    "variant": centered,
                    "weight": weight,
                    "eps": eps,
                }
                send("row_formula", x, "dx", terms, **details, g=g, x=x, weight_terms=terms)
                if terms:
                    add("sum_tokens", [], number=weight, g=terms)
            case _:  # weighted_sum
                values = operands[1]
                send("dot_parts", x, g=g, values=values)
                send("scale_parts", values, weights=x, g=g)
        if bias is not None:
            add("sum_tokens", [], number=bias, g=g)


@functools.cache
def forward_program(chain: Chain) -> Program:
    """The instructions that compute the chain's outputs."""
    builder = _Builder(chain)
    builder.forward(write_outputs=True)
    return builder.program.finish()


@functools.cache
def backward_program(
    chain: Chain, inputs_wanted: tuple[bool, ...], output_terms: tuple[int, ...]
) -> Program:
    """It recomputes the chain's values, which costs less than storing and loading them."""
    builder = _Builder(chain)
    builder.forward(write_outputs=False)
    builder.backward(inputs_wanted, output_terms)
    return builder.program.finish()
