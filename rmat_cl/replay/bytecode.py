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
    is_explained: bool = False  # for getattr: another use says what it reads


@functools.lru_cache(maxsize=4096)
def uses_by_line(code: CodeType, filename: str) -> dict[int | None, frozenset[Use]]:
    """Each line's uses. Code objects compare equal across files, so the file is part of the key."""
    lines: defaultdict[int | None, set[Use]] = defaultdict(set)
    instructions = list(dis.get_instructions(code))
    for index, instruction in enumerate(instructions):
        line = _line(instruction)
        if use := _getattr_use(instructions, index):
            lines[line] |= {use, Use("global", instruction.argval, is_explained=True)}
        elif kind := _kind(instruction):
            is_store = instruction.opname.startswith(("STORE", "DELETE"))
            lines[line].add(Use(kind, instruction.argval, is_store))
        elif instruction.opname == "MATCH_CLASS":  # a pattern reads attributes as getattr does
            lines[line].add(Use("global", "getattr"))
    return {line: frozenset(uses) for line, uses in lines.items()}


def all_uses(code: CodeType) -> frozenset[Use]:
    """The uses on every line, without those of nested functions."""
    return frozenset().union(*uses_by_line(code, code.co_filename).values())


def _line(instruction: dis.Instruction) -> int | None:
    return instruction.positions.lineno if instruction.positions else None


def _getattr_use(instructions: list[dis.Instruction], index: int) -> Use | None:
    """What `getattr(x, "name")` or `getattr(x, name)` reads, if one starts here with a local x."""
    first, *rest = instructions[index : index + 5]
    if first.opname != "LOAD_GLOBAL" or first.argval not in ("getattr", "hasattr") or len(rest) < 3:
        return None
    variable, name, *after = rest
    is_plain = variable.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and "NULL" in first.argrepr
    if not is_plain or not isinstance(variable.argval, str):
        return None
    if name.opname == "LOAD_CONST":
        following = after[-1] if after[0].opname == "LOAD_CONST" else after[0]  # past a default
        if following.opname in ("PRECALL", "CALL") and not str(name.argval).startswith("__"):
            return Use("attribute", name.argval)
    # The variable must be the whole first argument, and keep its value through the line.
    where = variable.positions
    is_whole = (
        where is not None
        and not any(
            other.positions
            and other.positions[::2] == where[::2]  # a longer expression with the same start
            and other.positions != where
            for other in instructions[index + 2 :]
        )
    )
    is_rebound = any(
        other.opname.startswith("STORE")
        and _line(other) == _line(first)
        and variable.argval in str(other.argval)
        for other in instructions
    )
    is_branching = any(
        "JUMP" in x.opname and _line(x) == _line(first) for x in instructions[index:]
    )
    return (
        Use("reflection", variable.argval)
        if is_whole and not (is_rebound or is_branching)
        else None
    )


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
    # From Python 3.12 on, a flag marks a method's load, and shows in its description.
    return "method" if opname == "LOAD_METHOD" or "NULL" in instruction.argrepr else "attribute"
