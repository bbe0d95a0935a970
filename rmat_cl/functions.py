"""The ops that are declared for `rc`. functions.pyi lists them for mypy and editors."""

from .ops.registry import EXPORTS as _EXPORTS
from .ops.registry import published as _published

globals().update(_published("rc", __name__))
__all__ = sorted(_EXPORTS["rc"])
