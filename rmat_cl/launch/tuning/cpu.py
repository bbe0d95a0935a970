"""Tuning of the schedules that only a CPU runs."""

from dataclasses import dataclass
from typing import Self

from ...runtime.device import Device
from .gemm import SplitK


@dataclass(frozen=True)
class CpuGemmTuning:
    """cpu/gemm.cl, cpu/gemv.cl and cpu/thin_gemm.cl."""

    split_k: SplitK
    groups: int  # tall blocks pay for packing less often, but every core needs a few
    min_block_rows: int = 96
    max_block_rows: int = 528  # a multiple of the register tile's 6 rows and the packed strip's 48
    panel_vectors: int = 4  # a packed panel of b is this many vectors wide
    narrow_columns: int = 32  # or one, for an output up to this wide
    panel_depth: int = 768  # a multiple of 16
    transposed_panel_depth: int = 128  # where `a` is packed too
    min_sparse_depth: int = 1536  # from which it looks for terms that are zero in a register tile
    max_used_terms: int = 11  # of the first 16, for it to skip those
    min_vector_volume: int = 1 << 18  # multiply-adds, from which a side of 1 is not tiled
    min_thin_batch: int = 32
    max_thin_side: int = 2
    max_thin_volume: int = 8192  # multiply-adds in a matrix; a work-item takes about as many
    max_gemv_rows: int = 48
    min_gemv_depth: int = 64
    gemv_depth_per_row: int = 6  # short dot products cost more to finish than b does to pack
    max_streaming_rows: int = 6  # up to here, reading b takes longer than the arithmetic
    min_winograd_channels: int = 64  # in and out, from which a 2-D convolution saves products
    max_gemv_vectors: int = 8  # of columns, for a work-item

    @classmethod
    def default(cls, device: Device) -> Self:
        return cls(split_k=SplitK(2 * device.units, 1024), groups=4 * device.units)
