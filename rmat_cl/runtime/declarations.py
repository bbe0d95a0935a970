"""What a kernel template declares about itself, so that several kernels can share one launch.

Every template sees a `Declarations` object as `merging`:

    <% merging.allow("persistent") %>
    <% merging.defines(macros="TILE DEPTH", functions="chunk_of") %>
    kernel void ...(...) {
        ${merging.local_array("float", "scratch", group)}

A kernel that allows no merging needs none of this, and always has a launch of its own.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Merge = Literal["pair", "persistent"]


class LocalArray(NamedTuple):
    """An array in local memory. A merged kernel holds it as a member of a struct."""

    name: str
    declaration: str  # without the address space


@dataclass(eq=False)
class Declarations:
    """Filled in while a template renders, by the kernel and by the files that it includes."""

    allowed: set[Merge] = field(default_factory=set)
    macros: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    local_arrays: list[LocalArray] = field(default_factory=list)

    def allow(self, *merges: Merge) -> None:
        """Let the kernel, which must be the only one in the rendered text, be merged.

        Args:
            merges: "pair" to run beside independent neighbours in one launch; "persistent" to be a
                phase of a persistent kernel.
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
