"""Tuning of sorting and of Fourier transforms."""

from dataclasses import dataclass

from ...runtime.device import Device


@dataclass(frozen=True)
class SortTuning:
    """generic/sort.cl and radix_sort.cl."""

    group: int
    lanes: int  # tiles that a CPU sorts at once
    capacity: int  # entries of the largest tile, a power of two
    merge_span: int  # entries that a work-item merges; odd on a GPU, to spread over the banks
    radix_group: int  # on a GPU, a work-item for each of the 256 digits
    radix_groups: int  # work-groups that share the elements
    min_radix_length: int  # of a row
    min_radix_elements: int  # of all rows; below it, launches cost more than merges do
    radix_items: int = 16  # that a GPU's work-item moves at a time; half as many of int64
    radix_band: int = 32  # work-groups whose counts are added up for the others
    min_elements_per_selected: int = 48  # in a row, from which a CPU's heap beats sorting
    sieve_ratio: int = 8  # a GPU's first pass over long rows keeps at most one in this many
    selection_tile: int = 1 << 17  # elements that one heap sees, a power of two

    @classmethod
    def default(cls, device: Device) -> "SortTuning":
        if device.is_cpu:
            return cls(
                group=1,
                lanes=4,
                capacity=1024,
                merge_span=1024,
                radix_group=1,
                radix_groups=2 * device.units,
                min_radix_length=2048,
                min_radix_elements=1 << 16,
            )
        return cls(
            group=128,
            lanes=1,
            capacity=2048,
            merge_span=15,
            radix_group=256,
            radix_groups=8 * device.units,
            min_radix_length=1 << 14,
            min_radix_elements=1 << 20,
        )


@dataclass(frozen=True)
class FftTuning:
    """generic/fft.cl."""

    group: int
    lanes: int  # rows that a CPU transforms at once
    max_length: int = 1024  # a longer transform takes several launches
    max_stage: int = 256  # points in a row of such a launch, so that a group has several rows
    max_rows: int = 128  # of a GPU's work-group
    capacity: int = 1056  # points in a buffer: the longest row, or several with their gaps

    @classmethod
    def default(cls, device: Device) -> "FftTuning":
        if device.is_cpu:
            return cls(group=1, lanes=8, max_length=2048, capacity=2080, max_stage=1024)
        return cls(group=128, lanes=1)
