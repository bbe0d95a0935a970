"""Tuning of the kernels that generate from a transformer."""

from dataclasses import dataclass, replace
from typing import Self

from ...runtime.device import Device

MIN_TEAM = 16  # work-items that share a value in gpu/cached_attention.cl
MAX_TEAM = 32


@dataclass(frozen=True)
class CachedAttentionTuning:
    """Attention over a KV cache. A CPU reads only the first two."""

    max_tile_paths: int = 4  # paths that share a work-group, and so their reads of the history
    min_cpu_tile_paths: int = 4  # fewer take a work-item each
    max_merged_floats: int = 4096  # of all those paths' partial results, in local memory
    min_fill_percent: int = 50  # paths share only while this much of the device stays busy
    max_splits: int = 8  # work-groups that share out a path's keys
    groups_per_unit: int = 1  # splitting makes no more than this
    group: int = 256
    crowded_group: int = 128  # where there are more even without
    packed_group: int = 64  # where there are `packed_per_unit` or more
    packed_per_unit: int = 6
    by_warps: bool = False  # whether NVIDIA's two schedules apply
    single_splits: int = 2  # there, paths stay apart if that leaves room for this many splits
    keys_per_warp: int = 8  # whose loads a single path has in flight

    @classmethod
    def default(cls, device: Device) -> Self:
        """The values for this kind of device."""
        if device.is_cpu:
            return cls(max_tile_paths=36)  # whole register tiles of 6 rows
        if not device.has_ptx:
            return cls()
        return cls(max_tile_paths=8, packed_group=128, by_warps=True)

    def smaller(self) -> Self | None:
        """One path at a time, without tensor cores; then half the work-group."""
        plain = replace(self, max_tile_paths=1, by_warps=False)
        if plain != self:
            return plain
        if self.group > MAX_TEAM:
            group = self.group // 2
            crowded, packed = min(self.crowded_group, group), min(self.packed_group, group)
            return replace(self, group=group, crowded_group=crowded, packed_group=packed)
        return None


@dataclass(frozen=True)
class SamplingTuning:
    """Top-k and top-p sampling, where a work-group takes a row."""

    group: int = 256  # while each row has a compute unit to itself
    crowded_group: int = 128

    @classmethod
    def default(cls, device: Device) -> Self:
        """The values for this kind of device."""
        return cls(group=1, crowded_group=1) if device.is_cpu else cls()


@dataclass(frozen=True)
class RotaryTuning:
    """Rotary position embedding as a kernel of its own."""

    group: int = 256

    @classmethod
    def default(cls, device: Device) -> Self:
        """The values for this kind of device."""
        return cls(group=1) if device.is_cpu else cls()
