"""Bluestein's transform of any length: a convolution with a chirp, by FFTs of a quick length."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.device import Device
from ..runtime.recording import recording_into
from ..tensor import Tensor, constant
from .copies import dense
from .elementwise import map_new
from .fft import Side, Transform, fft
from .grid import ceil_div
from .plans import planned

Parts = Sequence[Tensor]  # real, and imaginary unless that is zero


class _Chirps(NamedTuple):
    """exp(∓πi·k² / n) for the source and for the target, and its conjugate's spectrum."""

    before: Parts
    spectrum: Parts
    after: Parts
    is_real: Tensor  # 1 at the frequencies of a real series that are their own mirror image


def _quick_fft(z: Parts, n: int, keep: int, inverse: bool) -> Parts:
    transform = Transform(n, Side(z[0].shape[-1], 2), Side(keep, 2), inverse, 1)
    return fft(z, z[0].ndim - 1, transform)


@functools.lru_cache(maxsize=16)
def _chirps(transform: Transform, device: Device) -> _Chirps:
    n, source, target, inverse, scale = transform
    chirp = np.exp((1j if inverse else -1j) * np.pi * (np.arange(n) ** 2 % (2 * n)) / n)
    is_own_mirror = 2 * np.arange(n) % n == 0

    def uploaded(z: NDArray[Any]) -> Parts:
        return constant(z.real, device), constant(z.imag, device)

    def weighted(side: Side, factor: float) -> Parts:
        counts = 2 - is_own_mirror if side.mirrored else 1
        return uploaded((chirp * counts * factor)[: side.length])

    lags = max(source.length, 1) + target.length - 1
    size = min(odd << (ceil_div(lags, odd) - 1).bit_length() for odd in (1, 3, 5))
    both_ways = np.concatenate(
        [chirp[: target.length], np.zeros(size - lags), chirp[1 : source.length][::-1]]
    ).conj()
    with recording_into(None):
        spectrum = _quick_fft(uploaded(both_ways / size), size, size, inverse=False)
    is_real = constant(is_own_mirror[: target.length].astype(float), device)
    return _Chirps(weighted(source, 1), spectrum, weighted(target, scale), is_real)


def _times(z: Parts, factor: Parts, parts: int = 2) -> Parts:
    """The first `parts` of a complex product."""
    operands: dict[str, Any] = dict(zip("ab", z, strict=False), c=factor[0], d=factor[1])
    expressions = ("a * c - b * d", "a * d + b * c") if len(z) == 2 else ("a * c", "a * d")
    return [map_new("complex_mul", text, **operands) for text in expressions[:parts]]


@planned
def bluestein(dim: int, transform: Transform, /, *parts: Tensor) -> tuple[Tensor, ...]:
    """What `fft` gives."""
    _, source, target, _, _ = transform
    chirps = _chirps(transform, parts[0].device)
    size = len(chirps.spectrum[0])
    z = _times([x.detach().transpose(dim, -1) for x in parts], chirps.before)
    z = _times(_quick_fft(z, size, size, inverse=False), chirps.spectrum)
    real, *imag = _times(_quick_fft(z, size, target.length, True), chirps.after, target.parts)
    if source.parts == 1:  # as in the kernel, rounding must leave these real
        imag = [map_new("where", "b != 0 ? 0.0f : a", a=x, b=chirps.is_real) for x in imag]
    return tuple(dense(y.transpose(dim, -1)) for y in (real, *imag))
