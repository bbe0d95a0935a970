"""Check that imports point one way, models -> rmat_cl -> kernels, and that models use public names only."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import rmat_cl

ROOT = Path(__file__).parent.parent
PUBLIC_MODULES = {
    "rmat_cl",
    "rmat_cl.distributed",
    "rmat_cl.nn",
    "rmat_cl.nn.functional",
    "rmat_cl.nn.init",
    "rmat_cl.nn.utils",
    "rmat_cl.optim",
    "rmat_cl.optim.lr_scheduler",
}


def names_used(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The line and full dotted name of each absolute import, and of each attribute reached through one."""
    imported = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.level == 0):
            for alias in node.names:
                name = (
                    f"{node.module}.{alias.name}"
                    if isinstance(node, ast.ImportFrom)
                    else alias.name
                )
                imported[alias.asname or alias.name] = name
                yield node.lineno, name
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in imported and rest.replace(".", "").isidentifier():
                yield node.lineno, f"{imported[first]}.{rest}"


def is_public(name: str) -> bool:
    """Whether a name of the framework is reached through its public modules alone."""
    parts = name.split(".")
    found: object = rmat_cl
    for count, part in enumerate(parts[1:], 2):
        if part.startswith("_") or not hasattr(found, part):
            return False
        found = getattr(found, part)
        if isinstance(found, ModuleType) and ".".join(parts[:count]) not in PUBLIC_MODULES:
            return False
    return True


def broken_rule(path: Path, name: str) -> str | None:
    floor, package = path.parts[0], name.partition(".")[0]
    if package == "pyopencl" and path.parts[:2] != ("rmat_cl", "runtime"):
        return "only rmat_cl/runtime may use pyopencl"
    if package in ("rmat_models", "models"):
        return (
            "imports inside models are relative"
            if floor == "models"
            else f"{floor} may not use models"
        )
    if package == "rmat_cl" and floor == "kernels":
        return "kernels may not use the framework"
    if floor == "models" and (
        package == "rmat_kernels" or (package == "rmat_cl" and not is_public(name))
    ):
        return "models may use only the framework's public names"
    return None


def main() -> int:
    faults = [
        f"{path.relative_to(ROOT)}:{line}: {name}: {rule}"
        for floor in ("kernels", "rmat_cl", "models")
        for path in sorted((ROOT / floor).rglob("*.py"))
        for line, name in names_used(ast.parse(path.read_bytes()))
        if (rule := broken_rule(path.relative_to(ROOT), name))
    ]
    print("\n".join(faults) or "Imports point one way.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
