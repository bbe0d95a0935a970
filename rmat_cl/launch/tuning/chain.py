"""Tuning of the kernels that `fuse` generates."""

from dataclasses import dataclass, replace
from typing import Self

from ...runtime.device import Device


@dataclass(frozen=True)
class ChainTuning:
    """When a chain of per-token ops becomes one kernel, and how that is scheduled."""

    group: int = 128
    tile_tokens: tuple[int, ...] = (32, 16, 8)  # a work-group takes the first that fits
    max_outputs: int = 4  # of a linear map, for one work-item
    max_weights: int = 12_000  # beyond this, tiled GEMMs win
    max_terms: int = 6  # of a gradient, that the kernel adds as it reads them
    max_scratch_rows: int = 2048  # on a CPU's stack; a GPU's limit is its local memory
    forward_groups_per_unit: int = 16
    backward_groups_per_unit: int = 4  # each has its own copy of the parameters' gradients
    # A wider chain is cut at its large linear maps. That saves launches rather than memory
    # traffic, so it pays only for few tokens on a GPU.
    max_tokens_in_pieces: int = 8192
    max_weights_in_piece: int = 1024  # of one linear map

    @classmethod
    def default(cls, device: Device) -> Self:
        """The values for this kind of device."""
        if device.is_cpu:
            return cls(group=1, tile_tokens=(64,), max_outputs=9, max_tokens_in_pieces=0)
        return cls()

    def smaller(self) -> Self | None:
        """Fewer tokens at a time; then half the work-group."""
        if len(self.tile_tokens) > 1:
            return replace(self, tile_tokens=self.tile_tokens[1:])
        return replace(self, group=self.group // 2) if self.group > 32 else None
