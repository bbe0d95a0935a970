"""Importing a package's source with `torch` swapped for a framework, and no other edit.

Each framework gets its own copy of the modules, under a prefix. What the packages need only to load data and to run a
training loop gives way to stand-ins, so none of their other dependencies has to be installed.
"""

import ast
import importlib
import importlib.machinery
import importlib.util
import logging
import re
import sys
import types
from pathlib import Path

PACKAGES = ("neuralforecast", "pypots", "qlib")
# The source that runs. Other modules of these packages are stand-ins.
SOURCE = re.compile(
    r"neuralforecast\.(models\.\w+|common\.\w+|losses\.pytorch)"
    r"|pypots\.(nn(\..+)?|\w+\.\w+\.core)"
    r"|qlib\.contrib\.model\.\w+"
)
# Outside them: the trainer, its files and plots, and the distributions of losses that no row uses.
ABSENT = ("pytorch_lightning", "fsspec", "matplotlib", "torch.utils.tensorboard")
ABSENT_FROM = {"neuralforecast.losses.pytorch": ("torch.distributions",)}


class _Anything(type):
    """A class that takes any call, and has any attribute."""

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _anything(name)


def _anything(name):
    return _Anything(name, (), {"__init__": lambda *args, **kwargs: None})


def _stand_in(framework, name):
    if name.startswith("__"):
        raise AttributeError(name)
    if name == "LightningModule":
        members = {"save_hyperparameters": lambda *args, **kwargs: None}
        return type(name, (importlib.import_module(framework).nn.Module,), members)
    known = {"get_module_logger": logging.getLogger, "logger": logging.getLogger("corpus")}
    known |= {"_SerializableLoss": type(name, (), {})}
    return known.get(name) or _anything(name)


class _Imports(ast.NodeTransformer):
    """Rewrites the import statements of one module."""

    def __init__(self, framework, module):
        self.framework = framework
        self.absent = tuple(f"{name}." for name in (*ABSENT, *ABSENT_FROM.get(module, ())))

    def swapped(self, name):
        first, dot, rest = name.partition(".")
        if f"{name}.".startswith(self.absent):
            return f"corpus_{self.framework}.absent.{name}"
        if first in PACKAGES:
            return f"corpus_{self.framework}.{name}"
        return f"{self.framework}{dot}{rest}" if first == "torch" else name

    def visit_ImportFrom(self, node):
        node.module = node.module if node.level else self.swapped(node.module)
        return node

    def visit_Import(self, node):
        names = []
        for alias in node.names:
            first = alias.name.partition(".")[0]
            names.append(ast.alias(self.swapped(alias.name), alias.asname or first))
            if not alias.asname:  # `import torch.fft` binds torch
                names.append(ast.alias(self.swapped(first), first))
        node.names = names
        return node


class _Finder:
    """Finds and runs the modules under `corpus_FRAMEWORK`."""

    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in ("corpus_torch", "corpus_rmat_cl"):
            file = _file_of(name.partition(".")[2])
            return importlib.machinery.ModuleSpec(name, self, is_package=not file or file.name == "__init__.py")

    def create_module(self, spec):
        return types.ModuleType(spec.name)

    def exec_module(self, module):
        prefix, _, name = module.__name__.partition(".")
        framework = prefix.removeprefix("corpus_")
        if not (file := _file_of(name)):
            module.__getattr__ = lambda attribute: _stand_in(framework, attribute)
            return
        tree = _Imports(framework, name).visit(ast.parse(file.read_bytes()))
        exec(compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True), vars(module))


def _file_of(name):
    if not SOURCE.fullmatch(name):
        return None
    package, *rest = name.split(".")
    if not (spec := importlib.util.find_spec(package)):
        raise SystemExit(f"{package} is not installed: see benchmarks/corpus/__init__.py")
    path = Path(spec.origin).parent.joinpath(*rest)
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


sys.meta_path.insert(0, _Finder())


def load(module, lib):
    """The module of this dotted name, importing `lib` wherever it says torch."""
    return importlib.import_module(f"corpus_{lib.__name__}.{module}")
