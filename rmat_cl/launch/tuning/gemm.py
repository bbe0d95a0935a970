"""Tuning of the matrix product's schedules (launch/gemm.py)."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ...runtime.device import Device


@dataclass(frozen=True)
class GemvTuning:
    """generic/gemv.cl, for an `a` of few rows."""

    max_rows: int
    group: int
    min_depth: int = 64
    tile_rows: int = 4  # of `a`, for each read of b
    tall_rows: int = 16  # an `a` with more rows than this
    tall_tile_rows: int = 4  # takes these instead
    team: int = 32  # work-items that share a sum on a GPU
    # A lone row has larger teams: as large as its depth fills, up to these.
    max_team: int = 128
    wide_columns: int = 1024  # an output with more columns than this
    max_wide_team: int = 64  # fills the device with smaller teams

    @classmethod
    def default(cls, device: Device) -> Self:
        return cls(max_rows=32, group=256, tall_tile_rows=8 if device.has_ptx else 4)

    def smaller(self) -> Self | None:
        """Half the work-group, down to one team; then one row at a time."""
        if self.group > self.team:
            return replace(self, group=self.group // 2)
        if max(self.tile_rows, self.tall_tile_rows) > 1:
            return replace(self, tile_rows=1, tall_tile_rows=1)
        return None


class SplitK(NamedTuple):
    """When too few output tiles would leave the device idle, a long sum is split."""

    groups: int  # work-groups that fill the device
    min_depth: int  # terms in a split


class GemmTile(NamedTuple):
    """A work-group's square of outputs, and its pipeline."""

    size: int  # a multiple of 32
    slice_depth: int  # terms in a stage
    stages: int


SMALLEST_TILE = GemmTile(32, slice_depth=16, stages=2)


@dataclass(frozen=True)
class GpuGemmTuning:
    """gpu/gemm.cl."""

    split_k: SplitK
    large: GemmTile
    small: GemmTile
    min_large_tiles: int  # an output that has fewer takes small tiles

    @classmethod
    def default(cls, device: Device) -> Self:
        depth = 32 if device.has_ptx else 16
        roomy = device.has_ptx and device.local_bytes >= 64 << 10
        return cls(
            split_k=SplitK(4 * device.units, 256),
            large=GemmTile(64, depth, stages=3 if roomy else 2),
            small=GemmTile(32, depth, stages=4 if roomy else 2),
            min_large_tiles=device.units,
        )

    def smaller(self) -> Self | None:
        """Small tiles for every shape; then the shortest pipeline."""
        if self.large != self.small:
            return replace(self, large=self.small)
        if self.small != SMALLEST_TILE:
            return replace(self, large=SMALLEST_TILE, small=SMALLEST_TILE)
        return None


class HalvesTile(NamedTuple):
    """A work-group's block of outputs, and its pipeline."""

    rows: int
    columns: int
    warp_rows: int  # a warp takes 32 columns
    stages: int
    min_tiles: int  # an output that has fewer takes the next size

    def within(self, local_bytes: int) -> "HalvesTile":
        """This tile with no more stages than fit. A stage holds 128 bytes of each row."""
        fitting = local_bytes // (128 * (self.rows + self.columns))
        return self._replace(stages=min(self.stages, fitting))


@dataclass(frozen=True)
class HalvesTuning:
    """gpu/gemm_halves.cl and gpu/split_halves.cl, for large products on NVIDIA's tensor cores."""

    split_k: SplitK
    tiles: tuple[HalvesTile, ...]  # largest first; with none, the plain GEMM runs
    min_side: int = 128
    # Multiply-adds from which splitting into halves pays. It takes one more launch if b's halves
    # are kept, and up to six if not.
    min_volume_fixed_b: int = 1 << 26
    min_volume: int = 1 << 30
    row_group: int = 256  # work-items that split rows
    row_team: int = 32  # of them for each row
    long_row: int = 2048  # a longer row takes the whole work-group

    @classmethod
    def default(cls, device: Device) -> Self:
        tiles = (
            HalvesTile(64, 128, warp_rows=64, stages=3, min_tiles=4 * device.units),
            HalvesTile(64, 64, warp_rows=32, stages=3, min_tiles=device.units),
            HalvesTile(32, 64, warp_rows=16, stages=4, min_tiles=0),
        )
        fitted = [tile.within(device.local_bytes) for tile in tiles]
        return cls(
            split_k=SplitK(2 * device.units, 1024),
            tiles=tuple(tile for tile in fitted if tile.stages >= 2),
        )

    def smaller(self) -> Self | None:
        """Without the largest tile."""
        return replace(self, tiles=self.tiles[1:]) if self.tiles else None
