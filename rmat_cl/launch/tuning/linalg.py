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
    min_team: int  # work-items that share a pair of rows
    max_team: int  # or a long sum
    block_rows: int  # a work-group of Jacobi's method takes two blocks
    max_whole_rows: int = 64  # or a whole matrix up to this size
    min_bidiagonal_rows: int = 24  # from which a CPU gives it a head start
    max_team_columns: int = 8192  # of all right sides; more fill the device with one item each

    @classmethod
    def default(cls, device: Device) -> Self:
        if device.is_cpu:
            return cls(1, panel=24, tile=6, min_team=1, max_team=1, block_rows=64)
        return cls(256, panel=16, tile=8, min_team=8, max_team=32, block_rows=16)
