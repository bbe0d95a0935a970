"""Sharing work among MPI ranks. With one rank, each function is a plain call or loop."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rmat_cl import distributed as dist

Piece = TypeVar("Piece")
Result = TypeVar("Result")
Arrays = dict[str, NDArray[Any]]


def concatenated(pieces: Sequence[Arrays]) -> Arrays:
    """Each name's arrays of all pieces, one after another."""
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def on_first_rank(work: Callable[[], Result]) -> Result:
    """Let rank 0 alone touch the files. The others wait, and get its result."""
    is_first = dist.get_rank() == 0
    with dist.alone():
        own = [work()] if is_first else []
    return dist.all_gather(own)[0][0]


def on_any_rank(flag: bool) -> bool:
    """So that all ranks take the same turn, as after a Ctrl-C that came in different steps."""
    return any(dist.all_gather(flag))


def share_of(count: int) -> float:
    """This rank's fraction of a batch of `count`."""
    own = dist.shard(count)
    return float((own.stop - own.start) / count)


def spread(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """`list(map(work, pieces))`, with the pieces dealt out to the ranks. All get every result."""
    rank = dist.get_rank()
    ranks = dist.get_world_size()
    with dist.alone():
        own = [work(piece) for piece in pieces[rank::ranks]]
    by_rank = dist.all_gather(own)
    return [by_rank[number % ranks][number // ranks] for number in range(len(pieces))]
