"""Tuning that several kernel families share."""

import sys
from dataclasses import dataclass
from typing import Self

from ...runtime.device import Device
from ...runtime.drivers import nvidia


@dataclass(frozen=True)
class TensorCoreTuning:
    """Whether NVIDIA's tensor cores run, in place of the portable kernels."""

    products: bool
    attention: bool

    @classmethod
    def default(cls, device: Device) -> Self:
        pay = device.has_ptx and nvidia.has_fast_tensor_cores(device.handle)
        return cls(products=pay, attention=pay)


@dataclass(frozen=True)
class WatchdogTuning:
    """launch/watchdog.py."""

    max_work: int  # multiply-adds in a launch

    @classmethod
    def default(cls, device: Device) -> Self:
        """On a GPU, about a second at 0.3 TFLOP/s."""
        return cls(max_work=sys.maxsize if device.is_cpu else 1 << 37)
