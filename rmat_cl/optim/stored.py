"""How the Python values of optimisers and schedules stand in a state dict."""

from typing import Any

import numpy as np


def as_bits(numbers: Any) -> Any:
    """Python floats as int64 bits, for a state dict: rc.load would round a float64."""
    return np.array(numbers, np.float64).view(np.int64)


def from_bits(bits: Any) -> Any:
    return np.asarray(bits).view(np.float64).tolist()


def is_plain(value: Any) -> bool:
    """Whether it is numbers and text, which come back from a file as they went in."""
    if type(value) is dict:
        return all(isinstance(key, str | int) and is_plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, int | float | str | np.integer | np.floating)
