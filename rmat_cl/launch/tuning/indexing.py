"""Tuning of the kernels that read and write at given indices."""

from dataclasses import dataclass

from ...runtime.device import Device


@dataclass(frozen=True)
class IndexingTuning:
    """generic/gather.cl and generic/lookup.cl."""

    gather_group: int
    lookup_group: int
    gather_elements: int = 8192  # per work-item of a CPU; a GPU's takes one element, or one line
    lookup_elements: int = 4096  # likewise; a GPU's takes one vector
    # A look-up's gradient is a sum of partial tables, each from a share of the indices.
    backward_groups: int = 2048  # work-groups that fill the device
    min_part_indices: int = 64
    max_parts: int = 256
    max_part_elements: int = 1 << 22  # of all partial tables together

    @classmethod
    def default(cls, device: Device) -> "IndexingTuning":
        if device.is_cpu:
            return cls(gather_group=1, lookup_group=1, backward_groups=device.units)
        return cls(gather_group=128, lookup_group=256)
