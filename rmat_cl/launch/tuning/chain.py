"""Tuning of the kernels that `fuse` generates."""

from dataclasses import dataclass, replace
from typing import Self

from ...runtime.device import Device


@dataclass(frozen=True)
class FragmentTuning:
    """fusion/chain_fragments.cl: a narrow chain in the registers of NVIDIA's tensor cores."""

    staged_width: int  # floats for each token that are summed between two barriers
    tile_tokens: tuple[int, ...] = (64, 32)  # a work-group takes the first that fits
    max_squares: int = 24  # of 16 x 16 weights; more take long to compile
    max_rows: int = 400  # features alive at once; more spill
    forward_groups_per_unit: int = 4
    backward_groups_per_unit: int = 2
    forward_registers: int = 128  # that let so many work-groups run side by side


@dataclass(frozen=True)
class WideChainTuning:
    """fusion/chain.cl, where large linear maps run on NVIDIA's tensor cores."""

    group: int = 256
    tile_tokens: tuple[int, ...] = (32, 16)
    min_weights: int = 512  # of a map that counts as large
    max_weights: int = 50_000  # of the chain
    forward_groups_per_unit: int = 4
    backward_groups_per_unit: int = 2
    max_outputs: int = 4  # of a map that is not large, for one work-item
    unroll: int = 4  # squares of weights that a warp fetches at once
    max_registers: int = 128  # that let two work-groups run side by side


@dataclass(frozen=True)
class ChainTuning:
    """When a chain of per-token ops becomes one kernel, and how that is scheduled."""

    group: int = 128
    tile_tokens: tuple[int, ...] = (32, 16, 8)  # a work-group takes the first that fits
    max_outputs: int = 4  # of a linear map, for one work-item
    max_weights: int = 12_000  # beyond this, tiled GEMMs win
    lanes: int = 1  # tokens in a vector
    min_fetched_width: int = 32  # of a tensor that a CPU prefetches; it finds narrower ones itself
    max_terms: int = 6  # of a gradient, that the kernel adds as it reads them
    max_scratch_rows: int = 2048  # on a CPU's stack; a GPU's limit is its local memory
    forward_groups_per_unit: int = 16
    backward_groups_per_unit: int = 6  # each has its own copy of the parameters' gradients
    # A wider chain is cut at its large linear maps. That saves launches rather than memory
    # traffic, so it pays only for few tokens on a GPU.
    max_tokens_in_pieces: int = 8192
    max_weights_in_piece: int = 1024  # of one linear map
    fragments: FragmentTuning | None = None
    wide: WideChainTuning | None = None

    @classmethod
    def default(cls, device: Device) -> Self:
        """The values for this kind of device."""
        if device.is_cpu:
            # Nine sums must fit the registers, of which AVX2 has 16 with 8 floats each.
            lanes = 16 if device.handle.native_vector_width_float >= 16 else 8
            return cls(
                group=1,
                tile_tokens=(64,),
                max_outputs=9,
                lanes=lanes,
                backward_groups_per_unit=4,
                max_tokens_in_pieces=0,
            )
        if device.has_ptx:
            staged_width = 160 if device.local_bytes >= 96 << 10 else 80
            return cls(fragments=FragmentTuning(staged_width), wide=WideChainTuning())
        return cls()

    def smaller(self) -> Self | None:
        """No fragments; smaller groups for wide chains; fewer tokens; half the work-group."""
        if self.fragments:
            return replace(self, fragments=None)
        if self.wide and self.wide.group > 32:
            return replace(self, wide=replace(self.wide, group=self.wide.group // 2))
        if len(self.tile_tokens) > 1:
            return replace(self, tile_tokens=self.tile_tokens[1:])
        return replace(self, group=self.group // 2) if self.group > 32 else None
