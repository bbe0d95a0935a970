"""What a kernel template declares about itself, so that several kernels can share one launch.

Every template sees a `Declarations` object as `merging`:

    <% merging.allow("persistent") %>
    <% merging.defines(macros="TILE DEPTH", functions="chunk_of") %>
    kernel void ...(...) {
        ${merging.local_array("float", "scratch", group)}

A kernel that allows no merging needs none of this, and always has a launch of its own.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Merge = Literal["pair", "persistent"]


class LocalArray(NamedTuple):
    """An array in local memory. A merged kernel holds it as a member of a struct."""

    name: str
    declaration: str  # without the address space


class Hook(NamedTuple):
    """A tensor that a kernel reaches only through `Declarations.start` or `finish`."""

    pointer: str
    row: str


@dataclass(eq=False)
class Declarations:
    """Filled in while a template renders, by the kernel and by the files that it includes."""

    allowed: set[Merge] = field(default_factory=set)
    macros: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    local_arrays: list[LocalArray] = field(default_factory=list)
    started: Hook | None = None
    finished: Hook | None = None
    lanes: int = 1  # of `real`
    is_aligned: bool = False  # whether its vectors are all whole and aligned
    program: Any = None  # what generic/elementwise.cl computes
    awaited: list[str] | None = None  # the pointers of `wait_for`

    def allow(self, *merges: Merge) -> None:
        """Let the kernel, which must be the only one in the rendered text, be merged.

        Args:
            merges: "pair" to run beside independent neighbours in one launch; "persistent" for
                that, and to read what earlier phases of the same launch have written.
        """
        self.allowed.update(merges)

    def defines(self, *, macros: str = "", functions: str = "") -> None:
        """List this file's names, which would clash with another kernel's. Spare ones do no harm.

        Args:
            macros: Names that it gives to `#define`, with spaces between.
            functions: Names of its functions, likewise.
        """
        self.macros += macros.split()
        self.functions += functions.split()

    def finish(self, pointer: str, value: str, place: str, count: str, row: str = "") -> str:
        """The C that stores a finished `real`, to which a replay may first apply elementwise ops.

        The kernel's own body must store every element of that tensor this way, once.

        Args:
            pointer: The name of the output's parameter.
            value: What to store.
            place: Where, counted from `pointer`.
            count: How many floats remain there. Nothing is stored unless that is positive.
            row: For vectors, the name of the parameter that gives the length of a row. A vector
                lies in one row, and starts a multiple of LANES into it.
        """
        self.finished = Hook(pointer, row)
        return f"FINISH({value}, {pointer} + {place}, {count})"

    def start(self, pointer: str, place: str, count: str, row: str = "") -> str:
        """The C that loads a `real`, which a replay may compute there by elementwise ops instead.

        The kernel's own body must read that tensor in no other way, and must not move its pointer.
        The arguments are as for `finish`. Lanes past `count` may hold anything.
        """
        self.started = Hook(pointer, row)
        return f"START({pointer}, {place}, {count})"

    def inherit(self, other: "Declarations") -> None:
        """Take the names and the local arrays of a kernel whose text this one holds."""
        self.macros += other.macros
        self.functions += other.functions
        self.local_arrays += other.local_arrays

    def wait_for(self, pointers: str) -> str:
        """The C at which a persistent kernel's phase waits for the one before it.

        Until there it overlaps with that phase, so it must write no global memory. Every work-item
        must get there. A kernel that does not say this waits at its start.

        Args:
            pointers: The parameters that it does not read until there, with spaces between.
        """
        self.awaited = pointers.split()
        return "\n#ifdef WAIT_FOR_OTHERS\n    WAIT_FOR_OTHERS;\n#endif\n"

    def local_array(self, element: str, name: str, *sizes: int | str, align: int = 0) -> str:
        """The C that declares `local element name[size]...`, on lines of its own.

        Args:
            element: The C type of an element.
            name: The array's name.
            sizes: A number or a constant C expression for each axis.
            align: Its alignment in bytes, if the element's own is not enough.
        """
        axes = "".join(f"[{size}]" for size in sizes)
        attribute = f" __attribute__((aligned({align})))" if align else ""
        declaration = f"{element} {name}{axes}{attribute};"
        self.local_arrays.append(LocalArray(name, declaration))
        return f"\n#ifndef MERGED\n    local {declaration}\n#endif\n"
