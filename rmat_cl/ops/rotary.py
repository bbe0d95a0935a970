"""Rotary position embedding, in half-split form."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..autograd import is_tracked, record
from ..launch.attention import Fork
from ..launch.derived import derived
from ..launch.epilogue import Rotation
from ..launch.grid import ceil_div
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, constant, float32

_WRAP = 16  # extra columns in the table, so that a vector load may run past the end of a head


class Positions(NamedTuple):
    """Where tokens stand: from `first` on, moved by the int32 `step` on the device, which stays below `steps`."""

    first: int = 0
    step: Tensor | None = None
    steps: int = 0
    fork: Fork | None = None


def _table(frequencies: Tensor, length: int) -> Tensor:
    """[length, head + _WRAP] of cosines and sines in pairs. Angles are float32 products, as in PyTorch models."""
    angles = np.outer(np.arange(length, dtype=np.float32), frequencies.numpy()).astype(np.float64)
    pairs = np.stack([np.cos(angles), np.sin(angles)], -1).reshape(length, -1)
    return constant(np.pad(pairs, [(0, 0), (0, _WRAP)], "wrap").astype(float32), frequencies.device)


def _turns(frequencies: Tensor, length: int) -> Tensor:
    return derived(_table, [frequencies], max(512, 1 << (length - 1).bit_length()))


def rotation(frequencies: Tensor, columns: int, tokens: int, positions: Positions) -> Rotation:
    """The epilogue that rotates a product's first `columns`, whose heads have their two halves interleaved."""
    fork = positions.fork or Fork(tokens, 1)
    turns = _turns(
        frequencies, positions.first + positions.steps + min(tokens, fork.shared + fork.branch)
    )
    return Rotation(
        turns, positions.step, positions.first, 2 * len(frequencies), columns, tokens, *fork
    )


def rope(x: Tensor, frequencies: Tensor) -> Tensor:
    """Turn dimensions d and d + dim/2 of x [batch, tokens, heads, dim] by the angle position · frequencies[d]."""
    if x.ndim != 4 or frequencies.ndim != 1 or x.shape[3] != 2 * len(frequencies):
        raise ValueError(
            f"expected x [batch, tokens, heads, {2 * frequencies.numel()}] for these frequencies, got {x.shape}"
        )
    if is_tracked(frequencies):
        raise ValueError(
            "rope has no gradient for its frequencies; keep them in a buffer, or detach them"
        )
    (_, tokens, heads, dim), device = x.shape, x.device
    turns = _turns(frequencies, tokens)

    def turn(source: Tensor, direction: int) -> Tensor:
        y, pairs = allocate(source.shape, device), source.numel() // 2
        group, per_group = (1, heads * dim // 2) if device.is_cpu else (256, 256)
        run = kernel("generic/rotate.cl", "rotate", device=device, group=group)
        groups = ceil_div(pairs, max(per_group, 1))
        run(
            groups,
            y,
            source.detach().contiguous(),
            turns,
            pairs,
            tokens,
            heads,
            dim // 2,
            direction,
        )
        return y

    return record(turn(x, 1), [x], lambda g: [turn(g, -1)], ())
