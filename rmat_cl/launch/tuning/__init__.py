"""Every tuning number of a device, in one record.

A section holds one kernel family's tiles, work-group sizes and thresholds. Its `default` gives the
values for a CPU, a portable GPU or an NVIDIA card. Planners read them here and keep none inline.
"""

import functools
from dataclasses import dataclass

from ...runtime.device import Device
from .merging import MergingTuning


@dataclass(frozen=True)
class Tuning:
    """The sections of one device."""

    merging: MergingTuning


@functools.cache
def tuning(device: Device) -> Tuning:
    """The record that launches on `device` follow."""
    return Tuning(
        merging=MergingTuning.default(device),
    )
