"""Launching rotary position embedding (RoPE): as a kernel of its own, or as a GEMM's epilogue."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, constant, float32
from .attention import Fork
from .derived import derived
from .epilogue import Rotation
from .grid import ceil_div
from .tuning import tuning

_WRAP = 16  # extra columns in the table, so that a vector load may run past the end of a head
_MIN_TABLE_ROWS = 512  # tables grow by doubling, so that few are made


class Positions(NamedTuple):
    """Where tokens stand in their sequence.

    Args:
        first: The position of the first token.
        step: An int32 on the device that is added to every position.
        steps: A bound that `step` stays below.
        fork: If the tokens are a history and its branches, each branch counts on from the history.
    """

    first: int = 0
    step: Tensor | None = None
    steps: int = 0
    fork: Fork | None = None


FROM_START = Positions()


def _table(frequencies: Tensor, length: int) -> Tensor:
    """[length, head + _WRAP] of cosines and sines in pairs."""
    # Angles are float32 products, as in PyTorch models.
    angles = np.outer(np.arange(length, dtype=np.float32), frequencies.numpy()).astype(np.float64)
    pairs = np.stack([np.cos(angles), np.sin(angles)], -1).reshape(length, -1)
    return constant(np.pad(pairs, [(0, 0), (0, _WRAP)], "wrap").astype(float32), frequencies.device)


def _turns(frequencies: Tensor, tokens: int, positions: Positions) -> tuple[Tensor, Fork]:
    """A table that reaches every position, and the tokens' layout."""
    fork = positions.fork or Fork(tokens, 1)
    length = positions.first + positions.steps + min(tokens, fork.shared + fork.branch)
    rows = max(_MIN_TABLE_ROWS, 1 << (length - 1).bit_length())
    return derived(_table, [frequencies], rows), fork


def rotation(frequencies: Tensor, columns: int, tokens: int, positions: Positions) -> Rotation:
    """The epilogue that rotates a GEMM's first `columns`, whose heads' halves are interleaved."""
    turns, fork = _turns(frequencies, tokens, positions)
    head = 2 * len(frequencies)
    return Rotation(turns, positions.step, positions.first, head, columns, tokens, *fork)


def rotate(x: Tensor, frequencies: Tensor, positions: Positions, direction: int) -> Tensor:
    """Turn a dense x [batch, tokens, heads, dim] forward, or back if `direction` is -1."""
    _, tokens, heads, dim = x.shape
    device = x.device
    turns, fork = _turns(frequencies, tokens, positions)
    y = allocate(x.shape, device)
    pairs = x.numel() // 2
    group = tuning(device).rotary.group
    pairs_per_item = max(heads * dim // 2, 1) if device.is_cpu else 1
    run = kernel("generic/rotate.cl", "rotate", device=device, group=group)
    run(
        ceil_div(pairs, group * pairs_per_item),
        y=y,
        x=x,
        turns=turns,
        step=positions.step,
        first_position=positions.first,
        shared=fork.shared,
        branch=fork.branch,
        pairs=pairs,
        tokens=tokens,
        heads=heads,
        half_size=dim // 2,
        direction=direction,
    )
    return y
