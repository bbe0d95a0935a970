"""Telling whether a job has the inputs that it was started with."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike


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
