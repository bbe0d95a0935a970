"""Tuning of the convolution, recurrent layers and the Gram matrix's linear maps."""

import sys
from dataclasses import dataclass, replace
from typing import Self

from ...runtime.device import Device
from .gemm import SplitK


@dataclass(frozen=True)
class ConvolutionTuning:
    """cpu/convolution.cl, gpu/convolution.cl and generic/depthwise.cl."""

    split_k: SplitK  # of the weight's gradient, unless it takes a GPU's tiles
    min_tiled_outputs: int = 4  # in a group of channels
    untiled_group: int = 256
    # A CPU's work-item: its outputs, and the terms (or vectors of them) that it packs at a time.
    rows: int = 264
    panel_depth: int = 128
    gradient_rows: int = 128
    gradient_panel_depth: int = 16
    item_work: int = 4096  # it takes panels until it has this many multiply-adds for each column
    # A depthwise work-group: its vectors of outputs, and the taps whose gradients it sums at once.
    depthwise_group: int = 256
    depthwise_pieces: int = 1024
    depthwise_gradient_pieces: int = 8192
    depthwise_taps: int = 16

    @classmethod
    def default(cls, device: Device) -> Self:
        if device.is_cpu:
            split_k = SplitK(4 * device.units, 768)
            return cls(split_k, depthwise_group=1, depthwise_gradient_pieces=1024)
        return cls(SplitK(32 * device.units, 1024))

    def smaller(self) -> Self | None:
        """No tiles. With them, a GPU takes the GEMM's."""
        if self.min_tiled_outputs < sys.maxsize:
            return replace(self, min_tiled_outputs=sys.maxsize)
        return None


@dataclass(frozen=True)
class RecurrentTuning:
    """generic/recurrent.cl, and gpu/recurrent.cl, whose weights are resident in registers."""

    group: int
    rows: tuple[int, ...]  # sequences that a work-group may take, most first
    local_bytes: int  # that a GPU's work-group may take
    min_split_depth: int = 8  # terms of a sum for each work-item of a GPU
    wide_hidden: int = 512  # above this, a CPU takes no more than `few_rows`
    few_rows: int = 4  # as it does when the most rows would leave a core idle
    resident_weights: int = 0  # that a work-item may hold
    resident_units: int = 1  # that a team of twice as many work-items shares
    max_resident_per_unit: int = 2  # sequences; more are better off sharing the weights' loads

    @classmethod
    def default(cls, device: Device) -> Self:
        local_bytes = min(device.local_bytes, 48 << 10)
        if device.is_cpu:
            return cls(group=1, rows=(16, 4, 1), local_bytes=local_bytes)
        group, weights = (512, 192) if device.has_ptx else (256, 144)
        return cls(
            group,
            rows=(8, 4, 2, 1),
            local_bytes=local_bytes,
            resident_weights=weights,
            resident_units=2 if device.has_ptx else 1,
        )

    def smaller(self) -> Self | None:
        """No resident weights; then fewer sequences for a work-group; then half its work-items."""
        if self.resident_weights:
            return replace(self, resident_weights=0)
        if len(self.rows) > 1:
            return replace(self, rows=self.rows[1:])
        return replace(self, group=self.group // 2) if self.group > 1 else None


@dataclass(frozen=True)
class GramTuning:
    """generic/gram.cl."""

    group: int
    max_width: int = 24  # of x and of the outputs; wider maps are two GEMMs
    narrow_width: int = 16
    narrow_tile: int = 128  # tokens in local memory at a time, up to that width
    tile: int = 64

    @classmethod
    def default(cls, device: Device) -> Self:
        return cls(group=1 if device.is_cpu else 256)

    def smaller(self) -> Self | None:
        """Half the tokens at a time, down to 32; then half the work-group."""
        if self.narrow_tile > 32:
            tile = self.narrow_tile // 2
            return replace(self, narrow_tile=tile, tile=min(self.tile, tile))
        return replace(self, group=self.group // 2) if self.group > 1 else None
