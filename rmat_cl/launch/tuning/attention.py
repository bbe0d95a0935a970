"""Tuning of flash attention (launch/attention.py)."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ...runtime.device import Device


class AttentionTile(NamedTuple):
    """The tokens that a work-group keeps, and those that pass by at a time."""

    block: int  # a multiple of 16
    tile: int  # a multiple of 16 on a GPU, and of the register tile's 6 rows on a CPU


@dataclass(frozen=True)
class AttentionTuning:
    """The schedules of a CPU and of NVIDIA's tensor cores, and every schedule's splits.

    Tilings stand largest first. A GPU takes the first that fits its local memory.
    """

    narrow_forward: tuple[AttentionTile, ...]
    narrow_backward: tuple[AttentionTile, ...]
    wide: tuple[AttentionTile, ...]
    backward_groups: int  # work-groups that fill the device; the keys are split to give as many
    narrow_floats: int = 32  # of a key that is worked on at once, up to which a head is narrow
    chunk_floats: int = 64  # a GPU cuts wider keys into chunks
    band_groups: int = 0  # of a causal forward pass on a GPU, that are ordered longest first
    max_splits: int = 32
    max_split_elements: int = 1 << 25  # for the splits' shares of the queries' gradient
    # gpu/flash_attention_halves.cl, which takes the smallest block that holds all tokens.
    halves_blocks: tuple[int, ...] = ()
    halves_floats: int = 32  # of a key, at most
    halves_registers: int = 128  # that let two of the largest work-groups run side by side
    # gpu/flash_attention_few.cl, for a forward pass that has no more than `few_groups` without it.
    few_groups: int = 0
    few_warps: int = 4

    @classmethod
    def default(cls, device: Device) -> Self:
        if device.is_cpu:
            narrow = (AttentionTile(64, 60),)
            wide = (AttentionTile(64, 36),)
            return cls(narrow, narrow, wide, backward_groups=2 * device.units, narrow_floats=128)
        tiles = tuple(AttentionTile(*sizes) for sizes in [(64, 32), (32, 32), (32, 16), (16, 16)])
        forward = AttentionTile(64, 64), *tiles
        halves = 128, 64, 32, 16
        units = device.units
        return cls(
            forward,
            tiles,
            tiles,
            backward_groups=4 * units,
            band_groups=12 * units,
            halves_blocks=halves,
            few_groups=2 * units,
        )

    def smaller(self) -> Self | None:
        """Neither special schedule; then without the largest tilings; then narrower chunks."""
        if self.halves_blocks or self.few_groups:
            return replace(self, halves_blocks=(), few_groups=0)
        if max(map(len, (self.narrow_forward, self.narrow_backward, self.wide))) > 1:
            return replace(
                self,
                narrow_forward=self.narrow_forward[1:] or self.narrow_forward,
                narrow_backward=self.narrow_backward[1:] or self.narrow_backward,
                wide=self.wide[1:] or self.wide,
            )
        if self.chunk_floats > 16:
            return replace(self, chunk_floats=self.chunk_floats // 2)
        return None


class GpuAttentionTile(NamedTuple):
    """How a work-group of gpu/flash_attention.cl goes through a head. All are powers of two."""

    block: int  # tokens that it has
    tile: int  # tokens that pass by at a time
    group: int  # its work-items, no fewer than `block`


@dataclass(frozen=True)
class GpuAttentionTuning:
    """gpu/flash_attention.cl and gpu/flash_attention_backward.cl."""

    narrow_forward: GpuAttentionTile
    narrow_backward: GpuAttentionTile
    wide_forward: GpuAttentionTile
    wide_backward: GpuAttentionTile
    narrow_dim: int = 16  # the head size up to which it is narrow
    slice_floats: int = 32  # of a key, in local memory at a time
    max_tile_of_full_slices: int = 32  # a backward pass with larger tiles takes half slices
    chunk_floats: int = 64  # of a key's gradient, for one work-group

    @classmethod
    def default(cls, device: Device) -> Self:
        usual = GpuAttentionTile(64, 32, group=128)
        return cls(usual._replace(group=64), usual, usual, usual._replace(tile=64))

    def smaller(self) -> Self | None:
        """Small tiles and slices for every head; then the smallest."""
        small, smallest = (
            type(self)(tile, tile, tile, tile, slice_floats=16, chunk_floats=32)
            for tile in (GpuAttentionTile(32, 32, 64), GpuAttentionTile(16, 16, 32))
        )
        return {small: smallest, smallest: None}.get(self, small)
