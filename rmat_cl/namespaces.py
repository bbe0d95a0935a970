"""Modules that only gather names, at the paths where PyTorch has them."""

import sys
from types import ModuleType
from typing import Any


def namespace(path: str, summary: str, /, **members: Any) -> Any:
    """A module of these members, which `import` finds at `path`."""
    module = sys.modules[path] = ModuleType(path, summary)
    vars(module).update(members)
    return module
