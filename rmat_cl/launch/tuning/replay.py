"""How far a replay joins and merges its launches (replay/passes/)."""

from dataclasses import dataclass, replace
from typing import Self

from ...runtime.device import Device


@dataclass(frozen=True)
class ReplayTuning:
    """None of these changes a result."""

    max_tracks: int  # side by side in one launch; with 0, launches are not merged
    compiling_threads: int = 1  # more where the compiler is known to gain from them
    # Each joined kernel must be compiled. So an op, with those like it, must be this share of the
    # recording's work, in which a launch counts as `launch_elements`.
    min_share: float = 0
    min_host_share: float = 0
    launch_elements: int = 8192
    window: int = 32  # launches over which one may move
    max_constant_bytes: int = 1 << 20
    # Elementwise ops in one kernel.
    max_steps: int = 16
    max_tensors: int = 12
    few_elements: int = 1024  # cost less than a launch, however they are walked
    min_width: int = 64  # a CPU's ops keep their long rows rather than share shorter ones
    max_scattered: int = 0  # elements that a GPU may walk out of order to save a launch
    # Elementwise ops inside another kernel.
    hosts: bool = True
    max_epilogue_elements: int = 1 << 31  # a CPU streams a larger output as fast by itself
    max_hosted_steps: int = 8
    max_hosted_tensors: int = 5
    # Merged launches.
    max_groups_per_unit: int = 6  # a larger grid fills the device by itself
    max_mixed_groups_per_unit: int = 0  # in a launch whose kernels differ in work-group size
    max_serial_groups: int = 2  # of a launch that a single work-group may take over
    max_turns: int = 8  # work-groups' worth that it may take over in all

    @classmethod
    def default(cls, device: Device) -> Self:
        if device.kind != "gpu" or device.is_cpu:
            return cls(
                max_tracks=0,
                min_share=1 / 500,
                min_host_share=1 / 100,
                max_epilogue_elements=1 << 16,
            )
        if device.has_ptx:
            return cls(
                max_tracks=4,
                max_scattered=1 << 19,
                compiling_threads=8,
                max_mixed_groups_per_unit=3,
            )
        return cls(max_tracks=4, max_scattered=1 << 18)

    def smaller(self) -> Self | None:
        """No merged launches; then no ops inside other kernels."""
        if self.max_tracks:
            return replace(self, max_tracks=0)
        return replace(self, hosts=False) if self.hosts else None
