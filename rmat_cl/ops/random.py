"""Counter-based random numbers. The seed and the counter live on the device, so replays draw fresh ones."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ..autograd import record
from ..runtime.device import Device, find_device
from ..runtime.kernel import kernel
from ..runtime.recording import refuse_while_recording
from ..tensor import (
    C_NAMES,
    DeviceSpec,
    Tensor,
    allocate,
    as_shape,
    constant,
    float32,
    int32,
    int64,
    tensor,
)
from .copying import Sizes, empty

NORMAL_BLOCK = 1 << 16  # see generic/draw.cl

_seed = secrets.randbits(63)
_host = np.random.default_rng(_seed)
_states: dict[Device, Tensor] = {}  # int64 [seed, draws so far]


def manual_seed(seed: int) -> None:
    """Fix all later random numbers: initial weights, and those drawn on every device."""
    global _seed, _host
    refuse_while_recording("set the seed")
    _seed = int(seed) % 2**63
    _host = np.random.default_rng(_seed)
    for state in _states.values():
        state.upload([_seed, 0])


def host_generator() -> np.random.Generator:
    """Draws initial weights, which are therefore the same on every device."""
    return _host


def _state(device: Device) -> Tensor:
    if device not in _states:
        _states.setdefault(device, constant(np.array([_seed, 0], np.int64), device))
    return _states[device]


def get_rng_state(device: DeviceSpec = None) -> Tensor:
    """The device's seed and counter, as an int64 tensor to keep in a checkpoint."""
    return _state(find_device(device)).clone()


def set_rng_state(state: Tensor | npt.ArrayLike, device: DeviceSpec = None) -> None:
    _state(find_device(device)).copy_(state)


def next_key(device: Device) -> Tensor:
    """Two fresh words, the key of one op's random numbers (see include/random.cl)."""
    key = allocate((2,), device, int32)
    kernel("generic/draw.cl", "next_key", device=device, group=1)(1, key, _state(device))
    return key


def _draw(name: str, out: Tensor, low: int = 0, span: int = 0) -> Tensor:
    device, count = out.device, out.numel()
    group, per_group = (1, 4096) if device.is_cpu else (256, 256 if count < 1 << 20 else 1024)
    pairs, rest = divmod(count, 2 * NORMAL_BLOCK)
    draws = pairs * NORMAL_BLOCK + min(rest, NORMAL_BLOCK) if name == "normal" else count
    launch = kernel(
        "generic/draw.cl",
        name,
        device=device,
        group=group,
        element=C_NAMES[out.dtype],
        block=NORMAL_BLOCK,
    )
    launch(-(-draws // per_group), out, next_key(device), count, draws, per_group, low, span)
    return out


def rand(*size: Sizes, device: DeviceSpec = None, requires_grad: bool = False) -> Tensor:
    """Uniform in [0, 1)."""
    return _draw(
        "uniform", empty(as_shape(size), dtype=float32, device=device, requires_grad=requires_grad)
    )


def randn(*size: Sizes, device: DeviceSpec = None, requires_grad: bool = False) -> Tensor:
    """Standard normal."""
    return _draw(
        "normal", empty(as_shape(size), dtype=float32, device=device, requires_grad=requires_grad)
    )


def rand_like(x: Tensor) -> Tensor:
    return rand(x.shape, device=x.device)


def randn_like(x: Tensor) -> Tensor:
    return randn(x.shape, device=x.device)


def randint(
    *bounds: Any,
    size: Sequence[int] | None = None,
    dtype: npt.DTypeLike = int64,
    device: DeviceSpec = None,
) -> Tensor:
    """randint(high, size) or randint(low, high, size): whole numbers in [low, high)."""
    if size is None:
        size, bounds = bounds[-1], bounds[:-1]
    low, high = (0, *bounds)[-2:]
    if low >= high:
        raise ValueError(f"randint expects low < high, got {low} and {high}")
    return _draw("integers", empty(size, dtype=dtype, device=device), low, high - low)


def randperm(n: int, device: DeviceSpec = None) -> Tensor:
    """0 to n - 1 in a random order. It is drawn on the host, so not inside a replayed function."""
    return tensor(_host.permutation(n), device=device)


def check_probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"expected a dropout probability in [0, 1], got {p}")
    return p


def dropout(x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """While training, zero each element with probability `p`, and scale the rest by 1 / (1 - p). No mask is stored."""
    if check_probability(p) == 0 or not training:
        return x
    device = x.device
    key, count = next_key(device), x.numel()
    group, per_group = (1, 8192) if device.is_cpu else (256, 1024)
    launch = kernel("generic/dropout.cl", "dropout", device=device, group=group)

    def masked(values: Tensor) -> Tensor:
        out, scale = allocate(values.shape, device), 1 / (1 - p) if p < 1 else 0
        launch(
            -(-count // per_group),
            out,
            values.detach().contiguous(),
            key,
            p,
            scale,
            count,
            per_group,
        )
        return out

    return record(masked(x), [x], lambda g: [masked(g)], ())
