"""Differentiable ops, one file per family. Importing a file declares its ops (see registry.py)."""

import importlib
import pkgutil

from .. import autograd
from . import custom
from .registry import export

export("Tensor")(autograd.backward)
vars(autograd).update(Function=custom.Function, Variable=custom.Variable)  # where PyTorch has them

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
