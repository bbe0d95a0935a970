"""Every tuning number of a device, in one record.

A section holds one kernel family's tiles, work-group sizes and thresholds. Its `default` gives the
values for a CPU, a portable GPU or an NVIDIA card. Planners read them here and keep none inline.
"""

import functools
from dataclasses import dataclass

from ...runtime.device import Device
from .attention import AttentionTuning
from .cpu import CpuGemmTuning
from .gemm import GemvTuning, GpuGemmTuning, HalvesTuning
from .sequences import ConvolutionTuning, GramTuning, GruTuning
from .chain import ChainTuning
from .elementwise import CopyTuning, ElementwiseTuning, ForeachTuning, RandomTuning
from .indexing import IndexingTuning
from .inference import CachedAttentionTuning, RotaryTuning, SamplingTuning
from .merging import MergingTuning
from .replay import ReplayTuning
from .reductions import (
    ArgmaxTuning,
    BatchNormTuning,
    PoolingTuning,
    ReduceTuning,
    RowTuning,
    ScanTuning,
)
from .transforms import FftTuning, SortTuning


@dataclass(frozen=True)
class Tuning:
    """The sections of one device."""

    gemv: GemvTuning
    cpu_gemm: CpuGemmTuning
    gpu_gemm: GpuGemmTuning
    halves: HalvesTuning
    attention: AttentionTuning
    convolution: ConvolutionTuning
    gru: GruTuning
    gram: GramTuning
    elementwise: ElementwiseTuning
    copy: CopyTuning
    random: RandomTuning
    foreach: ForeachTuning
    indexing: IndexingTuning
    reduce: ReduceTuning
    rows: RowTuning
    argmax: ArgmaxTuning
    scan: ScanTuning
    batch_norm: BatchNormTuning
    pooling: PoolingTuning
    rotary: RotaryTuning
    cached_attention: CachedAttentionTuning
    sampling: SamplingTuning
    chain: ChainTuning
    merging: MergingTuning
    replay: ReplayTuning
    sort: SortTuning
    fft: FftTuning


@functools.cache
def tuning(device: Device) -> Tuning:
    """The record that launches on `device` follow."""
    return Tuning(
        gemv=GemvTuning.default(device),
        cpu_gemm=CpuGemmTuning.default(device),
        gpu_gemm=GpuGemmTuning.default(device),
        halves=HalvesTuning.default(device),
        attention=AttentionTuning.default(device),
        convolution=ConvolutionTuning.default(device),
        gru=GruTuning.default(device),
        gram=GramTuning.default(device),
        elementwise=ElementwiseTuning.default(device),
        copy=CopyTuning.default(device),
        random=RandomTuning.default(device),
        foreach=ForeachTuning.default(device),
        indexing=IndexingTuning.default(device),
        reduce=ReduceTuning.default(device),
        rows=RowTuning.default(device),
        argmax=ArgmaxTuning.default(device),
        scan=ScanTuning.default(device),
        batch_norm=BatchNormTuning.default(device),
        pooling=PoolingTuning.default(device),
        rotary=RotaryTuning.default(device),
        cached_attention=CachedAttentionTuning.default(device),
        sampling=SamplingTuning.default(device),
        chain=ChainTuning.default(device),
        merging=MergingTuning.default(device),
        replay=ReplayTuning.default(device),
        sort=SortTuning.default(device),
        fft=FftTuning.default(device),
    )
