"""Write the stub files that show mypy and editors the names which ops declare.

With --check, only say whether they are current.
"""

import ast
import builtins
import functools
import inspect
import sys
import textwrap
from collections.abc import Callable
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from rmat_cl import functions
from rmat_cl.nn import functional
from rmat_cl.ops.registry import EXPORTS

PACKAGE = Path(__file__).parent.parent / "rmat_cl"
HEADER = "# Written by .ci/write_stubs.py from the ops' declarations. Do not edit.\n"


def module_stub(module: ModuleType) -> str:
    """An import for each of a module's public functions and classes."""
    imports = []
    aliases = []
    for name, value in sorted(vars(module).items()):
        if name.startswith("_") or not callable(value):
            continue
        value = inspect.unwrap(value)
        if name == value.__name__:
            imports.append(f"from {value.__module__} import {name} as {name}\n")
        else:
            if value.__name__ not in vars(module):
                imports.append(f"from {value.__module__} import {value.__name__}\n")
            aliases.append(f"{name} = {value.__name__}\n")
    return "".join([HEADER, *imports, *(["\n", *aliases] if aliases else [])])


@functools.cache
def import_of(name: str, module: ModuleType) -> str:
    """The statement that gives a stub the type which `module` knows as `name`."""
    for node in ast.parse(inspect.getsource(module)).body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            if (alias.asname or alias.name) != name:
                continue
            if isinstance(node, ast.Import):
                return f"import {ast.unparse(alias)}\n"
            source = resolve_name("." * node.level + (node.module or ""), module.__package__)
            return f"from {source} import {name}\n"
    return f"from {module.__name__} import {name}\n"


def as_method(name: str, function: Callable[..., Any]) -> ast.FunctionDef:
    """The function's signature and summary, with `self` for its first parameter."""
    method = ast.parse(inspect.getsource(function)).body[0]
    assert isinstance(method, ast.FunctionDef)
    method.name = name
    method.decorator_list = []
    method.args.args[0] = ast.arg("self")
    if name.startswith("__"):  # an operator takes no options
        method.args.kwonlyargs = []
    summary = (function.__doc__ or "").partition("\n")[0]
    method.body = [ast.Expr(ast.Constant(summary or ...))]
    return method


def methods_stub() -> str:
    """The class of a tensor's ops."""
    imports = set()
    methods = []
    for name, function in sorted(EXPORTS["Tensor"].items()):
        method = as_method(name, function)
        methods.append(textwrap.indent(ast.unparse(method), "    ") + "\n")
        for node in ast.walk(method):
            if isinstance(node, ast.Name) and not hasattr(builtins, node.id):
                imports.add(import_of(node.id, sys.modules[function.__module__]))
    return "".join([HEADER, *sorted(imports), "\nclass Methods:\n    __slots__ = ()\n", *methods])


def main() -> int:
    stubs = {
        PACKAGE / "functions.pyi": module_stub(functions),
        PACKAGE / "nn" / "functional.pyi": module_stub(functional),
        PACKAGE / "methods.pyi": methods_stub(),
    }
    if "--check" not in sys.argv:
        for path, text in stubs.items():
            path.write_text(text, encoding="utf-8", newline="\n")
    stale = [path.name for path, text in stubs.items() if path.read_text("utf-8") != text]
    if stale:
        print(f"{', '.join(stale)}: out of date; run python .ci/write_stubs.py")
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
