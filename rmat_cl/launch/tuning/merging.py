"""When launches are merged."""

from dataclasses import dataclass
from typing import Self

from ...runtime.device import Device


@dataclass(frozen=True)
class MergingTuning:
    """Limits of persistent kernels."""

    max_tasks_per_unit: int = 4  # a larger grid wants more work-groups than stay resident
    slots: int = 64  # buffers that a persistent kernel takes
    max_entries: int = 3072  # of its table, which it keeps in local memory
    entries_multiple: int = 256  # a table's room, so that like tables share a kernel
    # A merged kernel keeps the local arrays that the compiler drops from a lone one.
    spare_local_bytes: int = 10 << 10
    # Of a weight, that are fetched into L2 ahead of use. More hold up the loads that are due now.
    prefetch_bytes: int = 4 << 20
    prefetch_distance: int = 2  # phases between a prefetch and its use

    @classmethod
    def default(cls, device: Device) -> Self:
        """The same on every device."""
        return cls()
