"""Launching flash attention."""

from typing import NamedTuple


class Fork(NamedTuple):
    """A sequence of `shared` tokens of history, then branches of `branch` tokens that each continue that history."""

    shared: int
    branch: int
