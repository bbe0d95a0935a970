"""The names that a piece of Python code uses, read from its bytecode."""

import dis
import functools
from collections import defaultdict
from types import CodeType
from typing import Literal, NamedTuple

Kind = Literal["attribute", "method", "cell", "global", "import", "reflection"]


class Use(NamedTuple):
    """One mention of a name.

    A `method` is an attribute that is only called. A `reflection` names a local variable, of
    whose attributes any may be read.
    """

    kind: Kind
    name: str
    is_store: bool = False


@functools.lru_cache(maxsize=4096)
def uses_by_line(code: CodeType, filename: str) -> dict[int | None, frozenset[Use]]:
    """Each line's uses. Code objects compare equal across files, so the file is part of the key."""
    lines: defaultdict[int | None, set[Use]] = defaultdict(set)
    instructions = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        line = _line(instruction)
        if use := _getattr_use(instructions, index):
            lines[line].add(use)
        elif kind := _kind(instruction):
            is_store = instruction.opname.startswith(("STORE", "DELETE"))
            lines[line].add(Use(kind, instruction.argval, is_store))
        elif instruction.opname == "MATCH_CLASS":  # a pattern reads attributes as getattr does
            lines[line].add(Use("global", "getattr"))
        elif instruction.opname == "CONTAINS_OP" or instruction.argval in ("==", "!="):
            lines[line].add(Use("method", "__eq__"))
    return {line: frozenset(uses) for line, uses in lines.items()}


def all_uses(code: CodeType) -> frozenset[Use]:
    """The uses on every line, without those of nested functions."""
    return frozenset().union(*uses_by_line(code, code.co_filename).values())


def _line(instruction: dis.Instruction) -> int | None:
    return instruction.positions.lineno if instruction.positions else None


def _getattr_use(instructions: list[dis.Instruction], index: int) -> Use | None:
    """What `getattr(..., "name")` or `getattr(variable, ...)` reads, if one starts here."""
    load = instructions[index]
    is_called = load.opname == "LOAD_GLOBAL" and _loads_callee(load)
    if not (is_called and load.argval in ("getattr", "hasattr")):
        return None
    arguments = _argument_sources(instructions[index + 1 :])
    if len(arguments) < 2:
        return None
    owner, name = arguments[:2]
    if name.opname == "LOAD_CONST" and isinstance(name.argval, str):
        return Use("attribute", name.argval)
    if not owner.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
        return None
    # From Python 3.13 on, one instruction may name two variables.
    variable = owner.argval if isinstance(owner.argval, str) else owner.argval[0]
    stores = (x for x in instructions if x.opname.startswith("STORE") and _line(x) == _line(load))
    if any(variable in str(store.argval) for store in stores):  # it is read as the line starts
        return None
    return Use("reflection", variable)


def _argument_sources(following: list[dis.Instruction]) -> list[dis.Instruction]:
    """The instruction that gives each argument of the function that was just loaded.

    Empty if the arguments branch, assign or are unpacked.
    """
    stack: list[dis.Instruction] = []
    for instruction in following:
        if instruction.opcode in dis.hasjrel or instruction.opname.startswith("STORE"):
            break
        depth = len(stack) + dis.stack_effect(instruction.opcode, instruction.arg)
        if depth <= 0:
            return stack if instruction.opname in ("PRECALL", "CALL") else []
        stack = stack[: depth - 1]
        stack += [instruction] * (depth - len(stack))
    return []


def _loads_callee(instruction: dis.Instruction) -> bool:
    """Whether a name is loaded only to be called. A flag says so, and shows in its description."""
    return instruction.opname == "LOAD_METHOD" or instruction.argrepr != instruction.argval


def _kind(instruction: dis.Instruction) -> Kind | None:
    opname = instruction.opname
    if opname.endswith("DEREF"):
        return "cell"
    if instruction.opcode not in dis.hasname:
        return None
    if opname == "IMPORT_NAME":
        return "import"
    if opname.endswith(("GLOBAL", "GLOBALS", "_NAME")):
        return "global"
    return "method" if _loads_callee(instruction) else "attribute"
