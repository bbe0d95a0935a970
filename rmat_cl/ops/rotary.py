"""Rotary position embedding (RoPE), in half-split form."""

from __future__ import annotations

from ..autograd import is_tracked, record
from ..launch.rotary import FROM_START, Positions, rotate
from ..tensor import Tensor
from .registry import op


@op("F")
def rope(x: Tensor, frequencies: Tensor, positions: Positions = FROM_START) -> Tensor:
    """Turn dimensions d and d + dim/2 of each head by the angle position · frequencies[d].

    Args:
        x: [batch, tokens, heads, dim].
        frequencies: [dim / 2]. They take no gradient.
        positions: Where the tokens stand; by default at 0, 1, 2 and so on.
    """
    if x.ndim != 4 or frequencies.ndim != 1 or x.shape[3] != 2 * len(frequencies):
        raise ValueError(
            f"expected x [batch, tokens, heads, {2 * frequencies.numel()}] for these frequencies, "
            f"got {x.shape}"
        )
    if is_tracked(frequencies):
        raise ValueError(
            "rope has no gradient for its frequencies; keep them in a buffer, or detach them"
        )

    def turn(source: Tensor, direction: int) -> Tensor:
        return rotate(source.detach().contiguous(), frequencies, positions, direction)

    return record(turn(x, 1), [x], lambda g: [turn(g, -1)], [frequencies, positions.step])
