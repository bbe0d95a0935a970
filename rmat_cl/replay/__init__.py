"""Run a function's launches again without running its Python, whenever that gives the same."""

from .function import Replayed, replay

__all__ = ["Replayed", "replay"]
