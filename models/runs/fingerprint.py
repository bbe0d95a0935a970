"""Telling whether a job has the inputs that it was started with."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import pandas as pd

SKETCH_TOLERANCE = 1e-4  # of a column's usual size; float32's rounding adds up to less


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


@dataclass(frozen=True)
class Sketch:
    """A fingerprint for inputs that are partly computed.

    An indicator's last bits change with the library's version and with the processor.

    Args:
        exact: The fingerprint of what is given.
        sums: Two for each computed column: its size, and a sum that any change of a value moves.
    """

    exact: str
    sums: list[float]

    @classmethod
    def of(cls, given: Iterable[ArrayLike], computed: Iterable[NDArray[Any]]) -> Self:
        """`computed` has tables [rows, columns], with NaN where they are warming up."""
        sums: list[float] = []
        for table in computed:
            values = np.where(np.isfinite(table), table, 0).astype(np.float64)
            sizes = np.abs(values).sum(axis=0) / max(len(values), 1) + np.finfo(np.float32).tiny
            waves = np.sin(np.arange(len(values), dtype=np.float64) ** 2)  # like no market
            sums += [*np.log(sizes), *((waves + np.copysign(0.5, waves)) @ values / sizes)]
        return cls(fingerprint(given), [float(value) for value in sums])

    def matches(self, other: Self | None) -> bool:
        if other is None or (self.exact, len(self.sums)) != (other.exact, len(other.sums)):
            return False
        return np.allclose(self.sums, other.sums, rtol=0, atol=SKETCH_TOLERANCE)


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
