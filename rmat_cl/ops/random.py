"""Random tensors and dropout. Only weights and permutations are drawn on the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ..autograd import record
from ..launch import random as generator
from ..runtime.device import find_device
from ..runtime.recording import prevent_replay
from ..tensor import DeviceSpec, Tensor, as_shape, boolean, float32, int32, int64, tensor
from .copying import Sizes, cat, empty
from .in_place import in_place
from .registry import export, op

_WHOLE_NUMBERS = {  # the range that each dtype holds without gaps
    boolean: (0, 1),
    int32: (-(2**31), 2**31 - 1),
    int64: (-(2**63), 2**63 - 1),
    float32: (-(2**24), 2**24),
}
_host = np.random.default_rng()


@export("rc")
def manual_seed(seed: int) -> None:
    """Fix all later random numbers: initial weights, and those drawn on every device."""
    global _host
    prevent_replay("it sets the seed")
    seed = int(seed) % 2**63
    _host = np.random.default_rng(seed)
    generator.seed_devices(seed)


def host_generator() -> np.random.Generator:
    """Draws initial weights, which are therefore the same on every device."""
    prevent_replay("it draws random numbers on the host, as randperm and new layers do")
    return _host


@export("rc")
def get_rng_state(device: DeviceSpec = None) -> Tensor:
    """The generators of `device` and of the host, as an int64 tensor to keep in a checkpoint."""
    prevent_replay("it reads the random state")
    host = _host.bit_generator.state
    words = [
        *divmod(host["state"]["state"], 2**64),
        *divmod(host["state"]["inc"], 2**64),
        host["has_uint32"],
        host["uinteger"],
    ]
    on_host = tensor(np.array(words, np.uint64).view(np.int64), device=device)
    return cat([generator.generator_state(on_host.device), on_host])


@export("rc")
def set_rng_state(state: Tensor | npt.ArrayLike, device: DeviceSpec = None) -> None:
    """Return to a `state` that `get_rng_state` gave. Its first two numbers alone set `device`."""
    prevent_replay("it sets the random state")
    words = np.ascontiguousarray(state)
    if words.dtype != int64 or words.shape not in ((2,), (8,)):
        raise ValueError(f"expected what get_rng_state gives, got {words.dtype} {words.shape}")
    generator.generator_state(find_device(device)).upload(words[:2])
    if len(words) > 2:
        high, low, inc_high, inc_low, has_uint32, uinteger = words[2:].view(np.uint64).tolist()
        _host.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": high << 64 | low, "inc": inc_high << 64 | inc_low},
            "has_uint32": has_uint32,
            "uinteger": uinteger,
        }


@op("rc")
def rand(*size: Sizes, device: DeviceSpec = None, requires_grad: bool = False) -> Tensor:
    """A tensor of shape `size`, uniform in [0, 1)."""
    out = empty(as_shape(size), device=device, requires_grad=requires_grad)
    return generator.draw("uniform", out)


@op("rc")
def randn(*size: Sizes, device: DeviceSpec = None, requires_grad: bool = False) -> Tensor:
    """A tensor of shape `size`, from the standard normal distribution."""
    out = empty(as_shape(size), device=device, requires_grad=requires_grad)
    return generator.draw("normal", out)


@export("rc")
def rand_like(x: Tensor) -> Tensor:
    """`rand` with the shape and device of `x`."""
    return rand(x.shape, device=x.device)


@export("rc")
def randn_like(x: Tensor) -> Tensor:
    """`randn` with the shape and device of `x`."""
    return randn(x.shape, device=x.device)


@op("rc")
def randint(
    *bounds: Any,
    size: Sequence[int] | None = None,
    dtype: npt.DTypeLike = int64,
    device: DeviceSpec = None,
) -> Tensor:
    """randint(high, size) or randint(low, high, size): whole numbers in [low, high)."""
    if size is None:
        size = bounds[-1]
        bounds = bounds[:-1]
    low, high = (0, *bounds) if len(bounds) == 1 else bounds
    if low >= high:
        raise ValueError(f"randint expects low < high, got {low} and {high}")
    out = empty(size, dtype=dtype, device=device)
    lowest, highest = _WHOLE_NUMBERS[out.dtype]
    if low < lowest or high - 1 > highest:
        raise OverflowError(f"the numbers from {low} to {high - 1} do not all fit {out.dtype}")
    return generator.draw("integers", out, low, high - low)


@op("rc")
def randperm(n: int, device: DeviceSpec = None) -> Tensor:
    """0 to n - 1 in a random order. It is drawn on the host, so not inside a replayed function."""
    return tensor(host_generator().permutation(n), device=device)


def check_probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"expected a dropout probability in [0, 1], got {p}")
    return p


@op(name="dropout")
def _dropout(x: Tensor, p: float) -> Tensor:
    key = generator.next_key(x.device)  # the backward pass draws the mask again
    return record(generator.dropout(x, key, p), [x], lambda g: [generator.dropout(g, key, p)], ())


@export("F")
def dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """If `training`, zero each element with probability `p`, and scale the rest by 1 / (1 - p)."""
    if check_probability(p) == 0 or not training:
        return x
    return in_place(_dropout)(x, p) if inplace else _dropout(x, p)
