"""Tuning of the factorisations and the triangular solver."""

from dataclasses import dataclass
from typing import Self

from ...runtime.device import Device


@dataclass(frozen=True)
class LinalgTuning:
    """generic/factor.cl, jacobi.cl and substitute.cl, and cpu/bidiagonal.cl."""

    group: int
    panel: int  # rows that a work-group factors
    tile: int  # rows that a work-item updates at once
    sum_team: int  # work-items that share the sums of a triangular solve with more rows than this
    whole_team: int  # work-items that share a pair of rows, where a work-group has a whole matrix
    block_rows: int  # at most; a work-group of Jacobi's method takes two blocks
    max_whole_rows: int = 64  # of a matrix that is never cut into more blocks
    min_bidiagonal_rows: int = 24  # from which a CPU gives Jacobi's method a head start
    max_shared_columns: int = 8192  # of all right sides; more fill the device with one item each

    @classmethod
    def default(cls, device: Device) -> Self:
        if device.is_cpu:
            return cls(1, panel=24, tile=6, sum_team=1, whole_team=1, block_rows=64)
        return cls(256, panel=16, tile=8, sum_team=32, whole_team=8, block_rows=16)
