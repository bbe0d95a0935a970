"""Moving averages of a model's weights."""

from collections.abc import Iterable

from ..complex_numbers.tensor import real_tensors
from ..launch import foreach
from ..nn.module import Module
from ..tensor import Tensor


def _listed(given: Module | Iterable[Tensor]) -> list[Tensor]:
    return list(real_tensors(given.parameters() if isinstance(given, Module) else given))


def soft_update(
    targets: Module | Iterable[Tensor], sources: Module | Iterable[Tensor], tau: float
) -> None:
    """Move a target network toward its source, in one launch: w ← τ·source + (1 − τ)·w.

    Args:
        targets: The module or the tensors to change.
        sources: A module or tensors of the same shapes.
        tau: The share of the way to move.
    """
    moved = _listed(targets)
    followed = _listed(sources)
    if len(moved) != len(followed):
        raise ValueError(
            f"expected as many targets as sources, got {len(moved)} and {len(followed)}"
        )
    foreach.update("soft_update", "s * b + (1 - s) * a", moved, followed, tau)
