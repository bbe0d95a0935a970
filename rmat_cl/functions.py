"""The ops that are declared for `rc`. functions.pyi lists them for mypy and editors."""

from .ops.registry import EXPORTS

globals().update(EXPORTS["rc"])
__all__ = sorted(EXPORTS["rc"])
