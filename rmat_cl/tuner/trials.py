"""The work on which each tuned field's candidates are checked and timed.

Sizes grow with the device's compute units, so a launch takes milliseconds on any device. They are
ragged, so that the check covers the edges of the tiles.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..launch.attention import FlashAttention, RelativeBiases
from ..launch.gemm import gemm
from ..launch.grid import ceil_div
from ..runtime.device import Device
from ..tensor import Tensor, tensor

Array = NDArray[Any]
MAX_UNITS = 160  # Intel counts each vector unit, and would get far more work than fills it
GEMM_TILES = ("gpu_gemm.large", "gpu_gemm.medium", "gpu_gemm.small")


class Work(NamedTuple):
    """Some launches, and pairs of (found, expected) from the arrays of their results."""

    run: Callable[[], Sequence[Tensor]]
    compare: Callable[[Sequence[Array]], Iterator[tuple[Array, Array]]]


class Trial(NamedTuple):
    """How the candidates for one field of `Tuning` are compared.

    Attributes:
        field: As "section.field".
        title: The work that it is for.
        make: Sets that work up.
        also_set: Fields that take the candidate too, so that it is the one to run.
        switched_off: Those that would lead past it.
    """

    field: str
    title: str
    make: Callable[[], Work]
    also_set: tuple[str, ...] = ()
    switched_off: tuple[str, ...] = ()


def trials_of(device: Device) -> list[Trial]:
    """In the order in which they are decided."""
    units = min(device.units, MAX_UNITS)
    products = functools.partial(functools.partial, _products, device)
    attention = functools.partial(functools.partial, _attention, device)
    if device.is_cpu:
        layer = products(1, 260 * min(units, 16), 508, 1028)
        return [
            Trial("cpu_gemm.panel_depth", "Products", layer),
            Trial("cpu_gemm.transposed_panel_depth", "Transposed products", layer),
            Trial("cpu_gemm.panel_vectors", "Wide products", layer),
            Trial("cpu_gemm.max_block_rows", "Tall products", layer),
        ]
    trials = [
        Trial(field, title, work, GEMM_TILES, ("tensor_cores.products",))
        for field, title, work in [
            ("gpu_gemm.large", "Large products", products(ceil_div(units, 2), 508, 508, 508)),
            ("gpu_gemm.medium", "Medium products", products(ceil_div(units, 32), 508, 508, 508)),
            ("gpu_gemm.small", "Small products", products(ceil_div(units, 64), 252, 252, 252)),
        ]
    ]
    wide = ceil_div(units, 4), 508, 64, False
    narrow = units, 120, 16, True
    trials += [
        Trial(f"gpu_attention.{field}", title, work, (), ("tensor_cores.attention",))
        for field, title, work in [
            ("wide_forward", "Attention", attention(*wide, backward=False)),
            ("wide_backward", "Attention, backward", attention(*wide, backward=True)),
            ("narrow_forward", "Small heads", attention(*narrow, backward=False)),
            ("narrow_backward", "Small heads, backward", attention(*narrow, backward=True)),
        ]
    ]
    if device.has_ptx:
        layer = products(1, 64 * units, 1020, 508)
        both_ways = attention(*wide, backward=True)
        trials.append(Trial("tensor_cores.products", "Tensor cores for products", layer))
        trials.append(Trial("tensor_cores.attention", "Tensor cores for attention", both_ways))
    return trials


def _normal(rng: np.random.Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def _products(device: Device, batch: int, rows: int, columns: int, depth: int) -> Work:
    """The three products of a linear layer's two passes, which have a layout each."""
    rng = np.random.default_rng(0)
    front = (batch,) if batch > 1 else ()
    arrays = [
        _normal(rng, *front, *shape) for shape in [(rows, depth), (columns, depth), (rows, columns)]
    ]
    tensors = [tensor(array, device=device) for array in arrays]

    def operands(x: Any, w: Any, g: Any) -> list[tuple[Any, Any]]:
        return [(x, w), (g, w.mT), (g.mT, x.mT)]

    # Freivalds's check: a·bᵀ·probe takes no matrix product, and any wrong output changes it.
    pairs = operands(*arrays)
    probes = [rng.standard_normal((b.shape[-2], 1)) for _, b in pairs]
    expected = [a @ (b.mT @ probe) for (a, b), probe in zip(pairs, probes, strict=True)]

    def compare(results: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
        return zip(map(np.matmul, results, probes), expected, strict=True)

    return Work(lambda: [gemm(a, b) for a, b in operands(*tensors)], compare)


def _attention(
    device: Device, batch: int, tokens: int, dim: int, relative: bool, *, backward: bool
) -> Work:
    """Causal attention, or R-MAT's. Every head has the same numbers, so one gives the reference."""
    rng = np.random.default_rng(0)
    heads = 4
    q, k, v, g, bk, bv, gc, gp = _normal(rng, 8, tokens, dim)

    def for_heads(x: Array, *front: int) -> Tensor:
        return tensor(np.broadcast_to(x[:, None], (*front, tokens, heads, dim)), device=device)

    queries, keys, values, incoming = (for_heads(x, batch) for x in (q, k, v, g))
    call = FlashAttention(queries, keys, values, scale=dim**-0.5, causal=not relative)
    if relative:
        biases = for_heads(bk, batch), for_heads(bv, batch), for_heads(gc), for_heads(gp)
        call.relative = RelativeBiases(*biases)
        q_parts, v = (q + gc, q + gp), v + bv
        offsets = (k * bk).sum(1)
    else:
        q_parts, bk = (q, q), 0 * bk
        offsets = np.where(np.tri(tokens), 0, -np.inf)

    scores = call.scale * (q_parts[0].astype(float) @ k.T + q_parts[1] @ bk.T + offsets)
    weights = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    out = weights @ v
    ds = call.scale * weights * (g @ v.T - (g * out).sum(1, keepdims=True))
    gradients = ds @ k, ds.T @ q_parts[0] + ds.sum(0)[:, None] * bk, weights.T @ g

    def run() -> Sequence[Tensor]:
        output, logsumexp = call.forward(for_backward=True)
        return call.backward(incoming, output, logsumexp)[:3] if backward else [output]

    def compare(results: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
        found = [results[0][0].sum(0), *results[1:]] if backward else results
        for one, expected in zip(found, gradients if backward else [out], strict=True):
            yield one, np.broadcast_to(expected[:, None], one.shape)

    return Work(run, compare)
