"""Telling whether a job has the inputs that it was started with."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import pandas as pd


def fingerprint(parts: Iterable[ArrayLike]) -> str:
    """The SHA-256 of the parts' bytes, as 64 hexadecimal digits.

    Args:
        parts: Arrays, tensors, numbers or text. Shapes count only where they are given as parts.
    """
    digest = hashlib.sha256()
    for array in map(np.asarray, parts):
        if array.dtype.hasobject:  # the bytes would be addresses
            raise TypeError("a fingerprint takes numbers, times and text, not Python objects")
        digest.update(array.tobytes())
    return digest.hexdigest()


def times_of(index: "pd.Index") -> list[ArrayLike]:
    """The parts that stand for a series' times: their number, their wall clock and their instants.

    Args:
        index: The times, with or without a zone. Their resolution does not count.
    """
    wall_clock = index.tz_localize(None)  # type: ignore[attr-defined]
    return [np.int64(len(index)), wall_clock.to_numpy("M8[us]"), index.to_numpy("M8[us]")]
