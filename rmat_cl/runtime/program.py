"""From a Mako template to a compiled program."""

import logging
import re
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl as cl

from .device import Device
from .drivers import binaries
from .errors import CompileError, LimitError
from .limits import refuses_build

C_TYPES: dict[str, np.dtype[Any]] = {
    "float": np.dtype(np.float32),
    "int": np.dtype(np.int32),
    "uint": np.dtype(np.uint32),
    "long": np.dtype(np.int64),
    "ulong": np.dtype(np.uint64),
    "uchar": np.dtype(np.bool_),
}
_QUALIFIERS = {"global", "__global", "const", "restrict", "volatile"}
_MAX_CACHED_SECONDS = 0.2  # a build that takes longer was not in the cache
_SECONDS_BEFORE_NOTICE = 1.5
_seconds_compiling = 0.0
# The constants serve other kernels in the same text, which are compiled but never launched.
_OUT_OF_LINE = """#define local private
{before}
#define get_group_id(axis) place_[axis]
#define get_global_id(axis) place_[axis]
#define get_num_groups(axis) grid_[axis]
#define get_local_id(axis) (size_t)0
constant ulong3 place_ = 0, grid_ = 0;
static __attribute__((noinline)) void body_({declarations}ulong3 place_, ulong3 grid_) {{{after}
#undef get_group_id
#undef get_num_groups
"""


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel, as its source declares it."""

    name: str
    declaration: str
    c_type: str
    is_pointer: bool
    is_written: bool

    @property
    def inlinable(self) -> str:
        """Without `restrict`, whose inlining leaves a hint that older drivers do not know."""
        return re.sub(r"\brestrict ", "", self.declaration)


@dataclass(frozen=True)
class Source:
    """A kernel's text, cut around its parameter list."""

    name: str
    before: str
    parameters: tuple[Parameter, ...]
    line_breaks: int  # inside the signature; kept, so that the compiler's line numbers hold
    after: str  # from just inside the opening brace

    @property
    def symbol(self) -> str:
        """The name for the driver, where `exp` or `dot` would clash with a built-in."""
        return f"{self.name}_kernel"

    @property
    def scalar_types(self) -> list[Any]:
        """For pyopencl, the type of each compiled parameter, or None for a buffer."""
        types: list[Any] = []
        for parameter in self.parameters:
            types += [None, np.uint32] if parameter.is_pointer else [C_TYPES[parameter.c_type]]
        return types

    def with_offsets(self, group: int) -> str:
        """The text to compile. A tensor is a buffer and an offset, so each pointer gains one."""
        declarations = []
        moves = []
        for parameter in self.parameters:
            declarations.append(parameter.declaration)
            if parameter.is_pointer:
                declarations.append(f"uint {parameter.name}_offset_")
                moves.append(f"{parameter.name} += {parameter.name}_offset_;")
        return self.rewritten(group, declarations, moves)

    def rewritten(
        self, group: int, declarations: list[str], statements: list[str], types: str = ""
    ) -> str:
        """The text with other parameters, and with `statements` at the start of the body."""
        head = (
            f"{types}kernel __attribute__((reqd_work_group_size({group}, 1, 1))) void {self.symbol}"
        )
        padding = "\n" * self.line_breaks
        signature = f"{head}({', '.join(declarations)}){padding}"
        return f"{self.before}{signature} {{ {' '.join(statements)}{self.after}"

    def out_of_line(self) -> "Source":
        """This kernel, for work-groups of one, as a call of a function that is never inlined.

        Such a function has no local memory and cannot ask for its place. So local memory becomes
        private, which is the same for a lone work-item, and the place is an argument.
        """
        declarations = "".join(f"{parameter.declaration}, " for parameter in self.parameters)
        names = "".join(f"{parameter.name}, " for parameter in self.parameters)
        body = _OUT_OF_LINE.format(
            before=self.before,
            declarations=declarations,
            after=self.after,
        )
        place, grid = (
            f"(ulong3)({ask}(0), {ask}(1), {ask}(2))" for ask in ("get_group_id", "get_num_groups")
        )
        return replace(self, before=body, after=f"body_({names}{place}, {grid}); }}")


def parse(text: str, name: str) -> Source:
    """Find the kernel `name` in OpenCL C."""
    found = re.search(
        rf"\b(?:__)?kernel\s+void\s+{re.escape(name)}\s*\(((?://[^\n]*\n|[^{{])*?)\)\s*\{{", text
    )
    if not found:
        raise CompileError(f"the source has no `kernel void {name}(...)`")
    listed = re.sub(r"//[^\n]*|/\*.*?\*/", "", found[1], flags=re.DOTALL)
    parameters = tuple(
        _parameter(" ".join(part.split()), name) for part in listed.split(",") if part.strip()
    )
    return Source(
        name, text[: found.start()], parameters, found[0].count("\n"), text[found.end() :]
    )


def _parameter(declaration: str, kernel_name: str) -> Parameter:
    *words, name = re.findall(r"\w+", declaration)
    c_type = " ".join(word for word in words if word not in _QUALIFIERS)
    if c_type not in C_TYPES:
        raise CompileError(
            f"{kernel_name}: `{declaration}` must be one of {', '.join(C_TYPES)}, "
            "or a global pointer to one"
        )
    is_pointer = "*" in declaration
    return Parameter(name, declaration, c_type, is_pointer, is_pointer and "const" not in words)


def render(template: str, values: dict[str, Any]) -> str:
    from . import templates  # imported late: Mako takes 50 ms

    return str(templates.load(f"/{template}").render(**values))


def build(device: Device, text: str, name: str, is_template: bool) -> cl.Program:
    """Compile for one device. The binary is cached on disk."""
    global _seconds_compiling
    start = time.perf_counter()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = binaries.built_program(device.queue.context, text, is_template)
    except cl.RuntimeError as error:
        raise _explain(str(error), text, name, device) from None
    seconds = time.perf_counter() - start
    if seconds > _MAX_CACHED_SECONDS and _seconds_compiling < _SECONDS_BEFORE_NOTICE:
        _seconds_compiling += seconds
        if _seconds_compiling >= _SECONDS_BEFORE_NOTICE:
            logging.getLogger("rmat_cl").warning(
                "Compiling kernels for %s; later runs reuse them.", device.name
            )
    return program


def _explain(log: str, text: str, name: str, device: Device) -> CompileError:
    """A mistake in the source, with its lines, or else the compiler's refusal of sound code."""
    lines = text.splitlines()
    complaints = []
    for message in log.splitlines():
        place = re.search(r":(\d+):\d+(?: <[^>]*>)?:\s*(.*)", message)
        if (
            place
            and "error" in message
            and 0 < int(place[1]) <= len(lines)
            and not refuses_build(message)
        ):
            complaints.append(
                f"line {place[1]}: {place[2]}\n    {lines[int(place[1]) - 1].strip()}"
            )
    if complaints:
        return CompileError(f"kernel {name} does not compile:\n" + "\n".join(complaints[:5]))
    return LimitError(f"kernel {name} does not compile for {device.name}:\n{log}")
