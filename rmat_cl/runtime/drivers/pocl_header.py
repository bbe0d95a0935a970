"""The PoCL that pip installs parses 14,000 declarations of built-in functions for every kernel.

That takes longer than compiling most kernels, and it reads them even to find a kernel in its cache.
So the header's own include guard switches it off, and a text starts with a copy of it that declares
only the functions which that text names. The machine code is the same.
"""

import collections
import functools
import itertools
import re
from importlib import resources

_HEADER = ".libs/share/pocl/include/opencl-c.h"
_GUARD = "_OPENCL_H_"
_NOT_CODE = re.compile(r"/\*.*?\*/|//[^\n]*|#include[^\n]*", re.DOTALL)
_DIRECTIVES = "#"  # in the place of a function's name


def with_short_header(text: str) -> tuple[str, list[str]]:
    """The text and the build options. It must spell out each built-in's name, and not paste it."""
    statements = _statements()
    names = statements.keys() & {_DIRECTIVES, *re.findall(r"\w+", text)}
    kept = sorted(itertools.chain.from_iterable(statements[name] for name in names))
    lines = [f"#undef {_GUARD}", *(statement for _, statement in kept), "#line 1", text]
    return "\n".join(lines), [f"-D{_GUARD}"]


@functools.cache
def _statements() -> dict[str, list[tuple[int, str]]]:
    """The header's declarations by the function's name, each with its place in the header."""
    header = (resources.files("pocl_binary_distribution") / _HEADER).read_text("utf-8")
    code = _NOT_CODE.sub("", header.replace("\\\n", ""))
    statements = collections.defaultdict(list)
    for place, statement in enumerate(re.findall(r"#.*|\w[^;]*;", code)):
        name = _DIRECTIVES if statement[0] == "#" else statement.partition("(")[0].split()[-1]
        statements[name].append((place, statement))
    return statements
