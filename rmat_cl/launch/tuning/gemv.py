"""Tuning of GEMV on GPUs (launch/gemv.py)."""

from dataclasses import dataclass, replace
from typing import Self

from ...runtime.device import Device


@dataclass(frozen=True)
class GemvTuning:
    """gpu/gemv.cl and gpu/gemv_tf32.cl, for an `a` of few rows.

    The work is cut as finely as gives each compute unit no more than `groups_per_unit`.
    """

    max_rows: int = 32
    min_depth: int = 64
    group: int = 256
    groups_per_unit: int = 2
    tile_rows: int = 4  # of `a`, for each read of b
    min_team: int = 16  # work-items that share a sum
    max_stacked: int = 4  # teams of a work-group that take the same columns
    vectors_ahead: int = 8  # float4s of b that a work-item loads before it uses any
    # Rows and columns of a work-group on tensor cores, smallest first. They take over from more
    # than `tile_rows` rows.
    tensor_tiles: tuple[tuple[int, int], ...] = ()
    max_tensor_rows: int = 64  # in the place of `max_rows`

    @classmethod
    def default(cls, device: Device) -> Self:
        """The values for this kind of device."""
        if not device.has_ptx:
            return cls()
        tiles = (8, 16), (16, 16), (8, 32), (16, 32)
        return cls(groups_per_unit=1, min_team=32, vectors_ahead=16, tensor_tiles=tiles)

    def smaller(self) -> Self | None:
        """No tensor cores; then half the work-group, down to one team; then one row at a time."""
        if self.tensor_tiles:
            return replace(self, tensor_tiles=())
        if self.group > self.min_team:
            return replace(self, group=self.group // 2)
        return replace(self, tile_rows=1) if self.tile_rows > 1 else None
