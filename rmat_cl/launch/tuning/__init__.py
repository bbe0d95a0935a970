"""Every tuning number of a device, in one record.

A section holds one kernel family's tiles, work-group sizes and thresholds. Its `default` gives the
values for a CPU, a portable GPU or an NVIDIA card. Planners read them here and keep none inline.
The tuner may have chosen other values for a few fields (candidates.py, stored.py).
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import get_type_hints

from ...runtime.device import Device
from ...runtime.recording import placement
from .attention import AttentionTuning, GpuAttentionTuning
from .candidates import Choices
from .chain import ChainTuning
from .cpu import CpuGemmTuning
from .device import TensorCoreTuning, WatchdogTuning
from .elementwise import CopyTuning, ElementwiseTuning, ForeachTuning, RandomTuning
from .gemm import GpuGemmTuning, HalvesTuning, Tf32GemmTuning
from .gemv import GemvTuning
from .indexing import IndexingTuning
from .inference import CachedAttentionTuning, RotaryTuning, SamplingTuning
from .linalg import LinalgTuning
from .merging import MergingTuning
from .reductions import (
    ArgmaxTuning,
    BatchNormTuning,
    PoolingTuning,
    ReduceTuning,
    RowTuning,
    ScanTuning,
)
from .replay import ReplayTuning
from .sequences import ConvolutionTuning, GramTuning, RecurrentTuning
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
    recurrent: RecurrentTuning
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
    linalg: LinalgTuning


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
        remedy = "The defaults stand in; run `rmat-cl tune` again, or with --reset."
        _choices[device] = read_choices(own_file(device), device, remedy)
    return _choices[device]


def follow(device: Device, choices: Choices) -> None:
    """Plan the device's launches with these choices from now on."""
    if _choices.get(device) != choices:
        _choices[device] = choices
        tuning.cache_clear()
        placement.token = placement.tiles = object()  # recordings and plans hold the old tiles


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
    sections = get_type_hints(Tuning)
    return Tuning(**{name: section.default(device) for name, section in sections.items()})
