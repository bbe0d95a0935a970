"""Tuning of the kernels that generate from a transformer."""

from dataclasses import dataclass, replace
from typing import Self

from ...runtime.device import Device


@dataclass(frozen=True)
class CachedAttentionTuning:
    """Attention over a KV cache. A CPU reads only the first two."""

    max_tile_paths: int = 1  # paths that share a work-group, and so their reads of the history
    min_cpu_tile_paths: int = 4  # fewer take a work-item each
    max_query_vectors: int = 8  # float4s of those paths' queries that a work-item holds
    min_fill_percent: int = 50  # paths share only while this much of the device stays busy
    floats_per_member: int = 8  # of a key, read by each work-item of a team
    min_team: int = 8
    max_team: int = 32
    group: int = 256
    small_group: int = 64  # for wide heads, and on a crowded device
    max_narrow_head: int = 128
    crowded_groups_per_unit: int | None = None  # more work-groups than this crowd the device
    keys_in_flight: int = 1  # loads that a team starts before it uses any
    shared_keys_in_flight: int = 1  # the same for several paths, or on a crowded device

    @classmethod
    def default(cls, device: Device) -> Self:
        """The values for this kind of device."""
        if device.is_cpu:
            return cls(max_tile_paths=36)  # whole register tiles of 6 rows
        if not device.has_ptx:
            return cls()
        return cls(
            max_tile_paths=4,
            max_narrow_head=512,
            crowded_groups_per_unit=2,
            keys_in_flight=16,
            shared_keys_in_flight=8,
        )

    def smaller(self) -> Self | None:
        """One path and one key at a time; then half the work-group, down to one team."""
        plain = replace(self, max_tile_paths=1, keys_in_flight=1, shared_keys_in_flight=1)
        if plain != self:
            return plain
        if self.group > self.max_team:
            group = self.group // 2
            return replace(self, group=group, small_group=min(self.small_group, group))
        return None


@dataclass(frozen=True)
class SamplingTuning:
    """Top-k and top-p sampling, where a work-group takes a row."""

    group: int = 256  # while each row has a compute unit to itself
    crowded_group: int = 64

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
