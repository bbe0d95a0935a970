"""Tuning of the kernels that read and write at given indices."""

from dataclasses import dataclass

from ...runtime.device import Device


@dataclass(frozen=True)
class IndexingTuning:
    """generic/gather.cl, lookup.cl, put.cl, compact.cl, resample.cl and search.cl."""

    gather_group: int
    lookup_group: int
    gather_elements: int = 8192  # per work-item of a CPU; a GPU's takes one element, or one line
    lookup_elements: int = 4096  # likewise; a GPU's takes one vector
    resample_slices: int = 4  # that a work-item takes at once
    max_staged_size: int = 0  # of rows that a CPU transposes to resample them; whole vectors
    mask_elements: int = 4096  # a work-group takes a multiple of this, to list a mask's true ones
    max_mask_groups: int = 2048  # each adds up the counts of those before it
    # A look-up's gradient is a sum of partial tables, each from a share of the indices.
    backward_groups: int = 2048  # work-groups that fill the device
    min_part_indices: int = 64
    max_parts: int = 256
    max_part_elements: int = 1 << 22  # of all partial tables together

    @classmethod
    def default(cls, device: Device) -> "IndexingTuning":
        if device.is_cpu:
            return cls(1, 1, max_staged_size=1024, max_mask_groups=64, backward_groups=device.units)
        return cls(gather_group=128, lookup_group=256)
