"""Tuning of sorting and of Fourier transforms."""

from dataclasses import dataclass

from ...runtime.device import Device


@dataclass(frozen=True)
class SortTuning:
    """generic/sort.cl."""

    group: int
    lanes: int  # tiles that a CPU sorts at once
    capacity: int  # entries of the largest tile, a power of two
    merge_span: int  # entries that a work-item merges; odd on a GPU, to spread over the banks

    @classmethod
    def default(cls, device: Device) -> "SortTuning":
        if device.is_cpu:
            return cls(group=1, lanes=4, capacity=1024, merge_span=1024)
        return cls(group=128, lanes=1, capacity=2048, merge_span=15)


@dataclass(frozen=True)
class FftTuning:
    """generic/fft.cl."""

    group: int
    lanes: int  # rows that a CPU transforms at once
    max_length: int = 1024  # a longer transform takes several launches
    max_stage: int = 128  # points in a row of such a launch, so that a group has several rows
    max_rows: int = 128  # of a GPU's work-group
    capacity: int = 1056  # points in a buffer: the longest row, or several with their gaps

    @classmethod
    def default(cls, device: Device) -> "FftTuning":
        return cls(group=1, lanes=8) if device.is_cpu else cls(group=128, lanes=1)
