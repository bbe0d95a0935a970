"""How far a replay joins and merges its launches (replay/passes/)."""

from dataclasses import dataclass, replace
from typing import Self

from ...runtime.device import Device


@dataclass(frozen=True)
class ReplayTuning:
    """None of these changes a result."""

    max_tracks: int  # side by side in one launch; with 0, launches are not merged
    min_epilogue_elements: int  # for fewer, compiling a CPU's product once more is not worth it
    compiling_threads: int
    window: int = 32  # launches over which one may move
    max_constant_bytes: int = 1 << 20
    # Elementwise ops in one kernel.
    max_steps: int = 16
    max_tensors: int = 12
    few_elements: int = 1024  # cost less than a launch, however they are walked
    min_width: int = 64  # a CPU's ops keep their long rows rather than share shorter ones
    # Elementwise ops in the kernel whose output they read.
    epilogues: bool = True
    max_epilogue_steps: int = 8
    max_epilogue_tensors: int = 5
    # Merged launches.
    max_groups_per_unit: int = 6  # a larger grid fills the device by itself
    max_serial_groups: int = 2  # of a launch that a single work-group may take over
    max_turns: int = 8  # work-groups' worth that it may take over in all

    @classmethod
    def default(cls, device: Device) -> Self:
        if device.kind == "gpu" and not device.is_cpu:
            return cls(max_tracks=4, min_epilogue_elements=0, compiling_threads=8)
        return cls(max_tracks=0, min_epilogue_elements=1 << 15, compiling_threads=1)

    def smaller(self) -> Self | None:
        """No merged launches; then no epilogues."""
        if self.max_tracks:
            return replace(self, max_tracks=0)
        return replace(self, epilogues=False) if self.epilogues else None
