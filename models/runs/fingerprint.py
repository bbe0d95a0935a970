"""Telling whether a job has the inputs that it was started with."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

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


def starts_with(rows: NDArray[Any], earlier: str, at_least: int) -> bool:
    """Whether `rows` are those of an `earlier` fingerprint with more after them.

    Args:
        rows: An array that may have grown along its first axis.
        earlier: The fingerprint of that array alone.
        at_least: It had this many rows, or more.
    """
    digest = hashlib.sha256(rows[:at_least].tobytes())
    for row in rows[at_least:]:
        if digest.hexdigest() == earlier:
            return True
        digest.update(row.tobytes())
    return False


def times_of(index: "pd.Index") -> list[ArrayLike]:
    """The parts that stand for a series' times: their number, their wall clock and their instants.

    Args:
        index: The times, with or without a zone. Their resolution does not count.
    """
    wall_clock = index.tz_localize(None)  # type: ignore[attr-defined]
    return [np.int64(len(index)), wall_clock.to_numpy("M8[us]"), index.to_numpy("M8[us]")]
