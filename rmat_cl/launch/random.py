"""Counter-based random numbers. Seed and counter live on the device, so replays draw fresh ones."""

from __future__ import annotations

import secrets
from typing import Literal

import numpy as np

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..tensor import C_NAMES, Tensor, allocate, constant, int32
from .copies import dense
from .grid import ceil_div
from .tuning import tuning

Distribution = Literal["uniform", "normal", "integers"]
NORMAL_BLOCK = 1 << 16  # see generic/draw.cl

_seed = secrets.randbits(63)
_states: dict[Device, Tensor] = {}


def seed_devices(seed: int) -> None:
    """Restart the generator of every device, opened or not."""
    global _seed
    _seed = seed
    for state in _states.values():
        state.upload([seed, 0])


def generator_state(device: Device) -> Tensor:
    """The device's int64 [seed, keys drawn so far]."""
    if device not in _states:
        _states.setdefault(device, constant(np.array([_seed, 0], np.int64), device))
    return _states[device]


def next_key(device: Device) -> Tensor:
    """Two fresh words, the key of one op's random numbers (see include/random.cl)."""
    key = allocate((2,), device, int32)
    run = kernel("generic/draw.cl", "next_key", device=device, group=1)
    run(1, key=key, state=generator_state(device))
    return key


def draw(distribution: Distribution, out: Tensor, low: float = 0, span: float = 1) -> Tensor:
    """Fill the dense tensor `out`. Each number is low + span · a standard one, or rounded down."""
    device = out.device
    tuned = tuning(device).random
    count = out.numel()
    per_group = tuned.draws if count < tuned.many else tuned.many_draws
    draws = count
    if distribution == "normal":  # a draw makes two
        pairs, rest = divmod(count, 2 * NORMAL_BLOCK)
        draws = pairs * NORMAL_BLOCK + min(rest, NORMAL_BLOCK)
    run = kernel(
        "generic/draw.cl",
        distribution,
        device=device,
        group=tuned.group,
        element=C_NAMES[out.dtype],
        block=NORMAL_BLOCK,
    )
    run(
        ceil_div(draws, per_group),
        out=out,
        key=next_key(device),
        count=count,
        draws=draws,
        per_group=per_group,
        low=low,
        span=span,
    )
    return out


def dropout(x: Tensor, key: Tensor, p: float) -> Tensor:
    """x / (1 - p), zeroed with probability `p`. The same key gives the same mask."""
    device = x.device
    tuned = tuning(device).random
    out = allocate(x.shape, device)
    count = x.numel()
    run = kernel("generic/dropout.cl", "dropout", device=device, group=tuned.group)
    run(
        ceil_div(count, tuned.dropout_elements),
        out=out,
        x=dense(x),
        key=key,
        p=p,
        scale=1 / (1 - p) if p < 1 else 0,
        count=count,
        per_group=tuned.dropout_elements,
    )
    return out
