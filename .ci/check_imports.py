"""Check that imports point one way, form no cycle, and that models use public names only."""

import ast
import graphlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import rmat_cl

ROOT = Path(__file__).parent.parent
PUBLIC_MODULES = {
    "rmat_cl",
    "rmat_cl.distributed",
    "rmat_cl.fft",
    "rmat_cl.nn",
    "rmat_cl.nn.functional",
    "rmat_cl.nn.init",
    "rmat_cl.nn.utils",
    "rmat_cl.onnx",
    "rmat_cl.optim",
    "rmat_cl.optim.lr_scheduler",
    "rmat_cl.tuner",
}
# Parts, lowest first. A part imports only from earlier rows; those of one row know nothing of
# each other. The parts of a folder that are not listed answer to the check for cycles alone.
LAYERS = {
    "rmat_cl": [
        ["runtime"],
        ["methods", "conversions"],
        ["tensor"],
        ["launch"],
        ["grad_mode"],
        ["autograd"],
        ["ops"],
        ["fusion", "complex_numbers"],
        ["inference"],
        ["nn"],
        ["optim"],
        ["replay", "distributed", "onnx", "tuner"],
    ],
    "models": [
        ["bars"],
        ["runs"],
        ["forecasting"],
        ["kronos", "chronos", "trader"],
        ["forecasters"],
        ["cli"],
    ],
    "models.trader": [["market"], ["learning"], ["evaluation"], ["deployment"]],
}
LATE_BINDING = "rmat_cl.tensor", "rmat_cl.autograd"  # a tensor names the type of its node


def module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


def modules_imported(path: Path, tree: ast.AST, modules: set[str]) -> Iterator[tuple[int, str]]:
    """The line and target of each relative import, those inside functions and for typing too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = ".".join([*path.parts[: -node.level], *filter(None, [node.module])])
            for alias in node.names:
                name = f"{base}.{alias.name}"
                yield node.lineno, name if name in modules else base


def is_upward(source: str, target: str) -> bool:
    for folder, rows in LAYERS.items():
        places = [
            next(
                (
                    (height, part)
                    for height, row in enumerate(rows)
                    for part in row
                    if f"{name}.".startswith(f"{folder}.{part}.")
                ),
                None,
            )
            for name in (source, target)
        ]
        if places[0] and places[1] and places[0] != places[1] and places[0][0] <= places[1][0]:
            return True
    return False


def direction_faults(trees: dict[Path, ast.AST]) -> Iterator[str]:
    graph: dict[str, set[str]] = {module_name(path): set() for path in trees}
    for path, tree in trees.items():
        source = module_name(path)
        for line, target in sorted(set(modules_imported(path, tree, set(graph)))):
            if (source, target) == LATE_BINDING:
                continue
            graph[source].add(target)
            if is_upward(source, target):
                yield f"{path}:{line}: {target}: this layer may not import that one"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"import cycle: {' -> '.join(reversed(error.args[1]))}"


def names_used(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The line and dotted name of each absolute import, and of each attribute reached by one."""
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
        is_private = part.startswith("_") and not part.endswith("__")
        if is_private or not hasattr(found, part):
            return False
        found = getattr(found, part)
        if isinstance(found, ModuleType) and ".".join(parts[:count]) not in PUBLIC_MODULES:
            return False
    return True


def broken_rule(path: Path, name: str) -> str | None:
    floor, package = path.parts[0], name.partition(".")[0]
    if package == "pyopencl" and path.parts[:2] != ("rmat_cl", "runtime"):
        return "only rmat_cl/runtime may use pyopencl"
    if package == floor == "rmat_cl":
        return "imports inside the framework are relative"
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
    trees: dict[Path, ast.AST] = {
        path.relative_to(ROOT): ast.parse(path.read_bytes())
        for floor in ("kernels", "rmat_cl", "models")
        for path in sorted((ROOT / floor).rglob("*.py"))
    }
    faults = [
        f"{path}:{line}: {name}: {rule}"
        for path, tree in trees.items()
        for line, name in names_used(tree)
        if (rule := broken_rule(path, name))
    ]
    faults += direction_faults(trees)
    print("\n".join(faults) or "Imports point one way.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
