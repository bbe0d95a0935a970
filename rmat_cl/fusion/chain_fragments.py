"""Arranges a chain's instructions for kernels/fusion/chain_fragments.cl, NVIDIA's schedule."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..launch.grid import ceil_div, round_up
from ..launch.tuning.chain import FragmentTuning
from .chain_program import Chain, Instruction, Program, Value

SQUARE = 16  # features, and a warp's tokens
_ROW_PADDING = 8  # floats, as in the kernel's PITCH
_SPARE_FLOATS = 320  # of local memory: alignment, and arrays that are declared but not used


class Staged(NamedTuple):
    """A value in local memory."""

    column: int
    width: int


@dataclass(eq=False)
class FragmentPlan:
    """A kernel's instructions, and what it keeps in local memory.

    Attributes:
        instructions: Calls of the template's defs.
        values: Those in registers.
        vectors: By a bias's or a norm's weight's number, where its copy starts.
        vector_floats: The size of those copies.
        staged_width: Floats for each token that wait there to be summed over tokens.
        copied_squares: Of the linear maps' weights. The others are read where they lie.
    """

    instructions: list[Instruction] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    vectors: dict[int, int] = field(default_factory=dict)
    vector_floats: int = 0
    staged_width: int = 0
    copied_squares: int = 0

    def add(self, name: str, /, **arguments: Any) -> None:
        self.instructions.append(Instruction(name, arguments, []))

    def local_bytes(self, tokens: int) -> int:
        staged = tokens * (self.staged_width + _ROW_PADDING) if self.staged_width else 0
        return 4 * (staged + self.vector_floats + self.copied_squares * SQUARE**2 + _SPARE_FLOATS)


def suits_fragments(chain: Chain, numbers: FragmentTuning, rows: int) -> bool:
    """Whether a chain that has `rows` features alive at once is of a size for this schedule.

    It must have work for tensor cores, and may mix only parts that are whole squares.
    """
    maps = (step for step in chain.steps if step.op == "linear")
    sides = ((step.width, chain.widths[step.values[0]]) for step in maps)
    squares = sum(ceil_div(outputs, SQUARE) * ceil_div(inputs, SQUARE) for outputs, inputs in sides)
    parts = (step.width for step in chain.steps if step.op == "weighted_sum")
    is_small = 0 < squares <= numbers.max_squares and rows <= numbers.max_rows
    return is_small and all(width % SQUARE == 0 for width in parts)


def _squares(*values: Value | Staged | None) -> int:
    """In the matrix that has these values' features along its sides."""
    count = 1
    for value in filter(None, values):
        count *= ceil_div(value.width, SQUARE)
    return count


class _Sums:
    """Gathers sums over tokens until their operands fill local memory, to save barriers."""

    def __init__(self, plan: FragmentPlan, capacity: int) -> None:
        self.plan = plan
        self.capacity = capacity
        self.staged: dict[Value, Staged] = {}
        self.used = 0
        self.waiting: list[dict[str, Any]] = []

    def add(self, number: int, **operands: Value) -> None:
        missing = {value for value in operands.values() if value not in self.staged}
        if self.used + SQUARE * sum(map(_squares, missing)) > self.capacity:
            self.flush()
        if not self.used:
            self.plan.add("wait")  # for the sums before these
        for value in operands.values():
            if value not in self.staged:
                self.staged[value] = Staged(self.used, value.width)
                self.plan.add("stage", source=value, column=self.used)
                self.used += SQUARE * _squares(value)
        self.plan.staged_width = max(self.plan.staged_width, self.used)
        self.waiting.append({"number": number} | {k: self.staged[v] for k, v in operands.items()})

    def flush(self) -> None:
        if self.waiting:
            self.plan.add("wait")
        dealt = 0
        for arguments in sorted(self.waiting, key=lambda arguments: "x" not in arguments):
            self.plan.add("sum_staged", dealt=dealt, **arguments)
            dealt += _squares(arguments["g"], arguments.get("x"))
        self.staged = {}
        self.used = 0
        self.waiting = []


def _reading_ahead(instructions: list[Instruction]) -> list[Instruction]:
    """Each read moves up to the read before it, so that its wait for memory is filled with work."""
    moved: list[Instruction] = []
    place = 0
    for instruction in instructions:
        if instruction.name == "read" and not instruction.arguments.get("add"):
            moved.insert(place, instruction)
            place = len(moved)
        else:
            moved.append(instruction)
    return moved


@functools.cache
def fragment_plan(
    chain: Chain, program: Program, numbers: FragmentTuning, tokens: int, local_bytes: int
) -> FragmentPlan | None:
    """None if a work-group of `tokens` needs more than `local_bytes`."""
    plan = FragmentPlan()
    plan.values = list(dict.fromkeys(v for step in program.instructions for v in step.values))
    sums = _Sums(plan, numbers.staged_width)
    instructions = _reading_ahead(program.instructions)
    first_work = next((step for step in instructions if step.name != "read"), None)
    for step in instructions:
        if step is first_work:
            plan.add("await_copies")
        if step.name == "sum_tokens":
            sums.add(**step.arguments)
            continue
        for value in step.writes:
            sums.staged.pop(value, None)
        for key in ("bias",) if step.name == "linear" else ("weight", "bias"):
            number = step.arguments.get(key)
            if number is not None and number not in plan.vectors:
                plan.vectors[number] = plan.vector_floats
                plan.vector_floats += round_up(chain.parameter_sizes[number], SQUARE)
        plan.add(step.name, **step.arguments)
    sums.flush()
    if plan.staged_width:  # the same room, whichever gradients a program has
        plan.staged_width = max(plan.staged_width, numbers.staged_width)
    if plan.local_bytes(tokens) > local_bytes:
        return None
    for arguments in (step.arguments for step in plan.instructions if step.name == "linear"):
        squares = _squares(arguments["to"], arguments["source"])
        fits = plan.local_bytes(tokens) + 4 * squares * SQUARE**2 <= local_bytes
        arguments["copy"] = plan.copied_squares if fits else None
        plan.copied_squares += squares * fits
    return plan
