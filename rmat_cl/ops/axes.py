"""Checking the axis numbers that ops are given."""

from __future__ import annotations

from collections.abc import Sequence

from ..conversions import as_shape

Dims = int | Sequence[int] | None


def as_axis(dim: int, rank: int) -> int:
    """An axis number, counted from the front."""
    count = rank or 1
    if not -count <= dim < count:
        raise IndexError(f"expected an axis from {-rank} to {rank - 1}, got {dim}")
    return dim % count


def as_axes(dim: Dims, rank: int) -> list[int]:
    """One axis, several, or with None or () all of them, in ascending order."""
    if dim is None:
        return list(range(rank))
    axes = sorted(as_axis(one, rank) for one in as_shape([dim]))
    if not axes or rank == 0:
        return list(range(rank))
    if len(set(axes)) < len(axes):
        raise ValueError(f"each axis can be reduced once, got {dim}")
    return axes
