"""Tuning of the matrix product's schedules (launch/gemm.py)."""

import sys
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ...runtime.device import Device
from ...runtime.drivers import nvidia
from ..grid import ceil_div


class SplitK(NamedTuple):
    """When too few output tiles would leave the device idle, a long sum is split."""

    groups: int  # work-groups that fill the device
    min_depth: int  # terms in a split


class GemmTile(NamedTuple):
    """A work-group's block of outputs, and each work-item's."""

    rows: int
    columns: int
    slice_depth: int  # terms in local memory at a time
    item_rows: int
    item_columns: int  # a multiple of 4
    teams: int = 1  # that share out the terms of a slice

    @property
    def group(self) -> int:
        return self.rows // self.item_rows * self.columns // self.item_columns * self.teams

    @property
    def area(self) -> int:
        return self.rows * self.columns

    def covering(self, rows: int, columns: int) -> int:
        """The tiles that cover an output."""
        return ceil_div(rows, self.rows) * ceil_div(columns, self.columns)


SMALLEST_TILE = GemmTile(32, 32, 8, item_rows=4, item_columns=4)


@dataclass(frozen=True)
class GpuGemmTuning:
    """gpu/gemm.cl. launch/gemm_tiles.py chooses among these tiles."""

    large: GemmTile
    medium: GemmTile
    small: GemmTile
    narrow: GemmTile  # for an output no wider than this tile
    units: int
    # Costs, in the time that a compute unit takes for one multiply-add of a large tile.
    medium_cost: float = 1.3  # of a multiply-add
    small_cost: float = 1.7
    partial_cost: int = 32  # of writing a partial sum and reading it back
    launch_cost: int = 1_600_000  # of the launch that adds them
    resident_sums: int = 24576  # that fit a unit's registers
    alone: float = 0.25  # a work-group takes so much longer if no other hides its waits
    max_rounds: int = 14  # work-groups for each unit; more splits balance no better
    min_split_depth: int = 128
    max_split_depth: int = 1 << 16  # a longer sum loses digits, and holds its work-group too long
    max_narrow: int = 8  # a matrix up to this wide, times a vector, is not tiled
    min_narrow_length: int = 1 << 18  # unless it is so short that a second launch costs more

    @classmethod
    def default(cls, device: Device) -> Self:
        return cls(
            large=GemmTile(64, 128, 16, item_rows=8, item_columns=8),
            medium=GemmTile(64, 32, 32, item_rows=4, item_columns=8, teams=2),
            small=GemmTile(32, 32, 32, item_rows=4, item_columns=4, teams=4),
            narrow=GemmTile(64, 16, 32, item_rows=4, item_columns=4, teams=4),
            units=device.units,
        )

    def smaller(self) -> Self | None:
        """Without the large tile; then the smallest for every shape."""
        if self.large != self.medium:
            return replace(self, large=self.medium)
        tile = SMALLEST_TILE
        smallest = replace(self, large=tile, medium=tile, small=tile, narrow=tile)
        return smallest if self != smallest else None


@dataclass(frozen=True)
class Tf32GemmTuning:
    """gpu/gemm_tf32.cl, for aligned outputs that fill the device."""

    min_tiles: int
    stages: int
    tile: int = 64  # a multiple of 32
    slice_depth: int = 32

    @classmethod
    def default(cls, device: Device) -> Self:
        return cls(min_tiles=device.units, stages=3 if device.local_bytes >= 64 << 10 else 2)

    def smaller(self) -> Self | None:
        """None of this kernel."""
        return replace(self, min_tiles=sys.maxsize) if self.min_tiles < sys.maxsize else None


class HalvesTile(NamedTuple):
    """A work-group's block of outputs, and its pipeline."""

    rows: int
    columns: int
    warp_rows: int
    warp_columns: int
    stages: int
    min_tiles: int  # an output that has fewer takes the next size
    teams: int = 1  # of warps, which share out the terms

    @property
    def group(self) -> int:
        return 32 * self.rows // self.warp_rows * self.columns // self.warp_columns * self.teams

    def within(self, local_bytes: int) -> "HalvesTile":
        """This tile with no more stages than fit. A stage holds 128 bytes of each row."""
        fitting = local_bytes // (128 * self.teams * (self.rows + self.columns))
        return self._replace(stages=min(self.stages, fitting))


class WgmmaTile(NamedTuple):
    """A work-group's block of outputs in gpu/gemm_wgmma.cl, and its pipeline."""

    rows: int  # a multiple of 64
    columns: int  # of 16
    stages: int  # blocks of b in local memory, for each team
    max_tiles: int  # an output that has more takes the next size
    teams: int = 1  # that share out the terms
    ahead: int = 2  # blocks of a in registers: 1 or 2
    registers: int = 0  # the most for a work-item, so that more work-groups run

    @property
    def group(self) -> int:
        return 2 * self.rows * self.teams

    def for_long_sums(self) -> "WgmmaTile":
        """They keep a second set of sums, so few work-groups run, and each must read ahead."""
        return self._replace(registers=0, ahead=2)


@dataclass(frozen=True)
class HalvesTuning:
    """Large products in halves on NVIDIA's tensor cores: gpu/gemm_halves.cl and gemm_wgmma.cl."""

    split_k: SplitK
    tiles: tuple[HalvesTile, ...]  # largest first; with none, the plain GEMM runs
    raw_tiles: tuple[HalvesTile, ...]  # likewise, for an `a` that the product splits itself
    wgmma_tiles: tuple[WgmmaTile, ...]  # smallest first; they take any such `a`
    min_side: int = 128
    # Multiply-adds from which splitting into halves pays. It takes one more launch if b's halves
    # are kept, and up to six if not.
    min_volume_fixed_b: int = 1 << 26
    min_volume: int = 1 << 30
    # Each column of tiles splits a raw `a` anew. That pays if they are few, or if a launch is dear.
    max_raw_columns: int = 768
    max_raw_rows: int = 1024
    row_group: int = 256  # work-items that split rows
    row_team: int = 32  # of them for each row
    long_row: int = 2048  # a longer row takes the whole work-group

    @classmethod
    def default(cls, device: Device) -> Self:
        def fitting(*tiles: HalvesTile) -> tuple[HalvesTile, ...]:
            fitted = [tile.within(device.local_bytes) for tile in tiles]
            return tuple(tile for tile in fitted if tile.stages >= 2)

        units = device.units
        # Reading the operands is what takes time, so an output is cut as finely as runs at once.
        wgmma_tiles = (
            WgmmaTile(64, 32, stages=4, max_tiles=units, teams=4),
            WgmmaTile(64, 48, stages=4, max_tiles=units, teams=2),
            WgmmaTile(64, 64, stages=4, max_tiles=units, teams=2),
            WgmmaTile(64, 96, stages=3, max_tiles=units, teams=2),
            WgmmaTile(128, 64, stages=4, max_tiles=units, teams=2),
            WgmmaTile(64, 128, stages=3, max_tiles=3 * units, registers=168),
            WgmmaTile(128, 128, stages=4, max_tiles=sys.maxsize, ahead=1, registers=128),
        )
        return cls(
            wgmma_tiles=wgmma_tiles if nvidia.has_wgmma(device.handle) else (),
            split_k=SplitK(2 * units, 1024),
            tiles=fitting(
                HalvesTile(64, 128, 64, 32, stages=3, min_tiles=4 * units),
                HalvesTile(64, 64, 32, 32, stages=3, min_tiles=units),
                HalvesTile(32, 64, 16, 32, stages=4, min_tiles=0),
            ),
            raw_tiles=fitting(
                HalvesTile(64, 128, 16, 128, stages=3, min_tiles=2 * units),
                HalvesTile(64, 64, 16, 64, stages=4, min_tiles=3 * units // 4),
                HalvesTile(32, 64, 16, 64, stages=4, min_tiles=0, teams=2),
            ),
        )

    def tile_for(self, rows: int, columns: int, splits: int, raw: bool) -> HalvesTile | WgmmaTile:
        """The tile for so many partial outputs. There must be tiles of that kind."""
        if raw and self.wgmma_tiles:
            return next(
                tile
                for tile in self.wgmma_tiles
                if ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns) * splits
                <= tile.max_tiles
            )
        sizes = self.raw_tiles if raw else self.tiles
        area = rows * columns * splits
        filled = (tile for tile in sizes if area >= tile.min_tiles * tile.rows * tile.columns)
        return next(filled, sizes[-1])

    def smaller(self) -> Self | None:
        """Without `wgmma`; then without the largest tiles."""
        if self.wgmma_tiles:
            return replace(self, wgmma_tiles=())
        if not self.tiles and not self.raw_tiles:
            return None
        return replace(self, tiles=self.tiles[1:], raw_tiles=self.raw_tiles[1:])
