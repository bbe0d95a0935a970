"""Every tuning number of a device, in one record.

A section holds one kernel family's tiles, work-group sizes and thresholds. Its `default` gives the
values for a CPU, a portable GPU or an NVIDIA card. Planners read them here and keep none inline.
The tuner may have chosen other values for a few fields (candidates.py, stored.py).
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ...runtime.device import Device
from ...runtime.recording import placement
from .attention import AttentionTuning, GpuAttentionTuning
from .candidates import Choices
from .cpu import CpuGemmTuning
from .device import TensorCoreTuning, WatchdogTuning
from .gemm import GpuGemmTuning, HalvesTuning, Tf32GemmTuning
from .sequences import ConvolutionTuning, GramTuning, GruTuning
from .chain import ChainTuning
from .elementwise import CopyTuning, ElementwiseTuning, ForeachTuning, RandomTuning
from .gemv import GemvTuning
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
from .stored import own_file, read_choices
from .transforms import FftTuning, SortTuning


@dataclass(frozen=True)
class Tuning:
    """The sections of one device."""

    gemv: GemvTuning
    cpu_gemm: CpuGemmTuning
    gpu_gemm: GpuGemmTuning
    tensor_cores: TensorCoreTuning
    watchdog: WatchdogTuning
    tf32_gemm: Tf32GemmTuning
    halves: HalvesTuning
    attention: AttentionTuning
    gpu_attention: GpuAttentionTuning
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


_choices: dict[Device, Choices] = {}


@functools.cache
def tuning(device: Device) -> Tuning:
    """The record that launches on `device` follow."""
    record = default_tuning(device)
    for name, value in choices_of(device).items():
        section, field = name.split(".")
        record = replace(record, **{section: replace(getattr(record, section), **{field: value})})
    return record


def choices_of(device: Device) -> Choices:
    """Where the device's record differs from the default. At first, that is what its file says."""
    if device not in _choices:
        remedy = "The default tiles are used; run `rmat-cl tune` again, or with --reset."
        _choices[device] = read_choices(own_file(device), device, remedy)
    return _choices[device]


def follow(device: Device, choices: Choices) -> None:
    """Plan the device's launches with these choices from now on."""
    if _choices.get(device) != choices:
        _choices[device] = choices
        tuning.cache_clear()
        placement.token = object()  # recordings hold the old tiles


@contextmanager
def following(device: Device, choices: Choices) -> Iterator[None]:
    """`follow`, for a block."""
    outer = choices_of(device)
    follow(device, choices)
    try:
        yield
    finally:
        follow(device, outer)


def default_tuning(device: Device) -> Tuning:
    """The record of a device that has not been tuned."""
    return Tuning(
        gemv=GemvTuning.default(device),
        cpu_gemm=CpuGemmTuning.default(device),
        gpu_gemm=GpuGemmTuning.default(device),
        tensor_cores=TensorCoreTuning.default(device),
        watchdog=WatchdogTuning.default(device),
        tf32_gemm=Tf32GemmTuning.default(device),
        halves=HalvesTuning.default(device),
        attention=AttentionTuning.default(device),
        gpu_attention=GpuAttentionTuning.default(device),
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
