"""Lets generation run a model's own layers: it tells their attention where the tokens stand."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from ..launch.rotary import FROM_START, Positions
from ..ops.attention import attention
from ..tensor import Tensor
from .kv_cache import SplitAttention

Attend = Callable[[Tensor, Tensor, Tensor], Tensor | SplitAttention]


class _Decoding(threading.local):
    positions: Positions = FROM_START
    attend: Attend | None = None


current = _Decoding()


def is_active() -> bool:
    """Whether this thread is inside a `decoding` block."""
    return current.attend is not None or current.positions is not FROM_START


@contextlib.contextmanager
def decoding(positions: Positions, attend: Attend | None = None) -> Iterator[None]:
    """Set how every `RoPEAttention` that this thread calls in the block sees its tokens.

    Args:
        positions: Where the tokens stand.
        attend: Takes the place of causal attention, to fill or read a KV cache. It is given the
            rotated q, k and v of each layer in turn, as [batch, tokens, heads, dim].
    """
    outer = current.positions, current.attend
    current.positions = positions
    current.attend = attend
    try:
        yield
    finally:
        current.positions, current.attend = outer


def self_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor | SplitAttention:
    """Causal attention, or what `decoding` has put in its place."""
    if current.attend:
        return current.attend(q, k, v)
    return attention(q, k, v, causal=True, fork=current.positions.fork)
