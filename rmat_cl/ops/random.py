"""Random tensors and dropout. Only weights and permutations are drawn on the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from ..autograd import is_tracked, record
from ..conversions import as_shape
from ..launch import random as generator
from ..launch.elementwise import Operand, broadcast_shapes, map_new
from ..runtime.device import find_device
from ..runtime.recording import prevent_replay
from ..tensor import DeviceSpec, Tensor, boolean, float32, int32, int64, tensor
from .aliases import base_of, check_writable
from .copying import Sizes, cat, empty, options_like
from .elementwise import apply
from .in_place import in_place
from .registry import export, op, tracing
from .searching import searchsorted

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


class Generator:
    """A stream of random numbers of its own, for `randperm` and for loading data."""

    def __init__(self) -> None:
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Self:
        self._stream = np.random.default_rng(int(seed) % 2**63)
        return self


def host_generator(own: Generator | None = None) -> np.random.Generator:
    """Draws initial weights, which are therefore the same on every device; or `own`'s stream."""
    prevent_replay("it draws random numbers on the host, as randperm and new layers do")
    return _host if own is None else own._stream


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


def _drawn(distribution: generator.Distribution, out: Tensor) -> Tensor:
    if out.dtype is not float32:
        raise TypeError(f"{distribution} numbers are float32, got {out.dtype}; use randint")
    return generator.draw(distribution, out)


@op("rc")
def rand(*size: Sizes, **options: Any) -> Tensor:
    """A tensor of shape `size`, uniform in [0, 1). The options are `empty`'s."""
    return _drawn("uniform", empty(*size, **options))


@op("rc")
def randn(*size: Sizes, **options: Any) -> Tensor:
    """A tensor of shape `size`, of standard normal numbers. The options are `empty`'s."""
    return _drawn("normal", empty(*size, **options))


@export("rc")
def rand_like(x: Tensor, **options: Any) -> Tensor:
    """`rand` with the shape, and by default the dtype and the device, of `x`."""
    return rand(x.shape, **options_like(x, **options))


@export("rc")
def randn_like(x: Tensor, **options: Any) -> Tensor:
    """`randn` with the shape, and by default the dtype and the device, of `x`."""
    return randn(x.shape, **options_like(x, **options))


def _refilled(x: Tensor, distribution: generator.Distribution, low: float, span: float) -> Tensor:
    """Overwrite `x` with low + span · standard numbers: in one pass, if nothing watches it."""
    check_writable(x)
    if tracing.tracer or is_tracked(base_of(x)) or x.dtype is not float32 or not x.is_contiguous():
        return x.copy_((rand_like if distribution == "uniform" else randn_like)(x) * span + low)
    return generator.draw(distribution, x, float(low), float(span))


@export("Tensor")
def uniform_(x: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
    """Overwrite `x` with numbers that are uniform in [low, high)."""
    if low > high:
        raise ValueError(f"uniform_ expects low up to high, got {low} and {high}")
    return _refilled(x, "uniform", low, high - low)


@export("rc")
def normal(
    mean: Operand = 0.0, std: Operand = 1.0, size: Sizes | None = None, **options: Any
) -> Tensor:
    """Normal numbers of this `mean` and `std`, in their shape or in `size`, with no gradient."""
    if not isinstance(std, Tensor) and std < 0:
        raise ValueError(f"expected a std of at least 0, got {std}")
    tensors = [x for x in (mean, std) if isinstance(x, Tensor)]
    if tensors:
        size = broadcast_shapes(*(x.shape for x in tensors))
        options = options_like(tensors[0], **options)
    elif size is None:
        raise TypeError("normal expects a size, or a tensor as its mean or std")
    wants_grad = options.pop("requires_grad", False)
    if not tensors:
        return normal_(empty(size, **options), float(mean), float(std)).requires_grad_(wants_grad)
    return (randn(size, **options) * std + mean).detach().requires_grad_(wants_grad)


@export("Tensor")
def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Overwrite `x` with normal numbers of this `mean` and `std`."""
    if std < 0:
        raise ValueError(f"expected a std of at least 0, got {std}")
    return _refilled(x, "normal", mean, std)


def _exponential(like: Tensor) -> Tensor:
    """Standard exponential numbers, none of them zero."""
    return -(rand_like(like).clamp(min=2**-25).log())


@export("Tensor")
def exponential_(x: Tensor, lambd: float = 1.0) -> Tensor:
    """Overwrite `x` with exponential numbers of the rate `lambd`."""
    if not lambd > 0:
        raise ValueError(f"expected a positive rate, got {lambd}")
    return x.copy_(_exponential(x) / lambd)


@export("rc", "Tensor")
def bernoulli(x: Tensor, p: Operand | None = None) -> Tensor:
    """Ones with the probabilities `x`, or `p`, else zeros. A bad one raises at the next read."""
    chances = x if p is None else p
    chances = chances.detach() if isinstance(chances, Tensor) else chances
    return apply("bernoulli", rand_like(x, dtype=float32), chances).to(x.dtype)


@export("Tensor")
def bernoulli_(x: Tensor, p: Operand = 0.5) -> Tensor:
    """Overwrite `x` with ones, with the probability `p`, and else zeros."""
    return x.copy_(bernoulli(x, p))


@export("rc", "Tensor")
def multinomial(x: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    """Positions along the last axis, drawn in proportion to its weights.

    Args:
        x: [classes] or [rows, classes]. A negative weight or a row of zeros raises at a read.
        num_samples: The draws for each row.
        replacement: Whether a class can be drawn again.
    """
    if x.ndim not in (1, 2) or num_samples < 1 or (num_samples > x.shape[-1] and not replacement):
        raise ValueError(f"cannot draw {num_samples} samples from weights of shape {x.shape}")
    weights = x.detach()
    lowest = (weights.amin(-1) / weights.sum(-1).abs()).nan_to_num(-1, -1, -1)
    apply("bernoulli", lowest, lowest.clamp(max=1))  # reports what is not a probability
    if replacement and num_samples > 1:
        # Rounding must leave a class of no weight no room.
        ends = weights.cumsum(-1).masked_fill(weights == 0, 0).cummax(-1).values
        places = (1 - rand(*x.shape[:-1], num_samples, device=x.device)) * ends[..., -1:]
        return searchsorted(ends, places)
    # Each class waits an exponential time. The first to arrive is a draw, and so is the next.
    race = map_new("race", "a / -log(LARGER(b, (real)0x1p-25f))", a=weights, b=rand_like(weights))
    return race.argmax(-1, keepdim=True) if num_samples == 1 else race.topk(num_samples).indices


@export("F")
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, *, dim: int = -1) -> Tensor:
    """A draw from softmax(logits), made smooth (Jang, Gu and Poole, 2017).

    Args:
        logits: Unnormalised log-probabilities.
        tau: The temperature. A lower one is nearer to a one-hot draw.
        hard: Give the one-hot draw, with the gradient of the smooth one.
        dim: The axis of the classes.
    """
    soft = ((logits - _exponential(logits).log()) / tau).softmax(dim)
    if not hard:
        return soft
    return soft.new_zeros(soft.shape).scatter(dim, soft.argmax(dim, keepdim=True), 1) + (
        soft - soft.detach()
    )


@op("rc")
def randint(
    *bounds: Any,
    low: int = 0,
    high: int | None = None,
    size: Sequence[int] | None = None,
    dtype: npt.DTypeLike | None = None,
    device: DeviceSpec = None,
) -> Tensor:
    """randint(high, size) or randint(low, high, size): whole numbers in [low, high)."""
    if size is None:
        size = bounds[-1]
        bounds = bounds[:-1]
    *_, low, high = as_shape([low, *bounds] if high is None else [low, *bounds, high])
    if low >= high:
        raise ValueError(f"randint expects low < high, got {low} and {high}")
    out = empty(size, dtype=int64 if dtype is None else dtype, device=device)
    lowest, highest = _WHOLE_NUMBERS[out.dtype]
    if low < lowest or high - 1 > highest:
        raise OverflowError(f"the numbers from {low} to {high - 1} do not all fit {out.dtype}")
    return generator.draw("integers", out, low, high - low)


@op("rc")
def randperm(
    n: int,
    device: DeviceSpec = None,
    *,
    dtype: npt.DTypeLike | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """0 to n - 1 in a random order. It is drawn on the host, so not inside a replayed function."""
    return tensor(host_generator(generator).permutation(n), dtype, device)


@export("rc")
def randint_like(x: Tensor, *bounds: int, **options: Any) -> Tensor:
    """`randint` with the shape, and by default the dtype and the device, of `x`."""
    return randint(*bounds, size=x.shape, **options_like(x, **options))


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


def _channel_dropout(x: Tensor, axes: int, p: float, training: bool, inplace: bool) -> Tensor:
    """Drops the last `axes` axes as a whole."""
    if check_probability(p) == 0 or not training:
        return x
    scales = _dropout(x.new_ones(*x.shape[: x.ndim - axes], *[1] * axes), p)
    return x.mul_(scales) if inplace else x * scales


@export("F")
def dropout1d(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Like `dropout`, for whole channels of [batch, channels, length] or [channels, length]."""
    if x.ndim not in (2, 3):
        raise ValueError(f"expected an input of shape [batch, channels, length], got {x.shape}")
    return _channel_dropout(x, 1, p, training, inplace)


@export("F")
def dropout2d(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Like `dropout`, for whole channels of [batch, channels, ...]."""
    return _channel_dropout(x, max(x.ndim - 2, 0), p, training, inplace)
