"""The Fourier transform along one axis, of any length."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..autograd import record_many
from ..launch import copies
from ..launch.fft import Side, Transform, fft
from ..launch.tuning import tuning
from ..ops.arranging import pad
from ..ops.copying import zeros_like
from ..ops.registry import op, trace
from ..runtime.device import Device
from ..runtime.recording import recording_into
from ..tensor import Tensor, constant
from .tensor import ComplexTensor, parts_of

MAX_SUMMED_PRIME = 61  # a larger factor is slow in the kernel, which has no FFT for it


@op(name="dft")
def _launched(parts: Sequence[Tensor], dim: int, transform: Transform) -> tuple[Tensor, ...]:
    outputs = fft(parts, dim, transform)
    shape = outputs[0].shape
    device = outputs[0].device

    def backward(*gradients: Tensor | None) -> list[Tensor]:
        given = [copies.zeros(shape, device) if g is None else g for g in gradients]
        return fft(given, dim, transform.adjoint)

    return record_many(outputs, parts, backward, ())


def transformed(x: Tensor, dim: int, transform: Transform) -> Tensor:
    """`transform` along `dim`. `x` has the length and the parts of its source."""
    n = transform.n
    is_smooth = n <= 4 * MAX_SUMMED_PRIME or _largest_prime_factor(n) <= MAX_SUMMED_PRIME
    if n > tuning(x.device).fft.max_length or not is_smooth:
        return _in_steps(x.movedim(dim, -1), transform).movedim(-1, dim).contiguous()
    outputs = _launched(x.parts if isinstance(x, ComplexTensor) else [x], dim, transform)
    return ComplexTensor(*outputs) if transform.target.parts == 2 else outputs[0]


@functools.lru_cache(maxsize=256)
def _largest_prime_factor(n: int) -> int:
    factor = next((at for at in range(2, math.isqrt(n) + 1) if n % at == 0), n)
    return n if factor == n else _largest_prime_factor(n // factor)


def _whole(z: Tensor, dim: int, n: int, inverse: bool) -> Tensor:
    """The unscaled complex transform of n points."""
    return transformed(z, dim, Transform(n, Side(z.shape[dim], 2), Side(n, 2), inverse, 1))


def _in_steps(x: Tensor, transform: Transform) -> Tensor:
    """A transform along the last axis that one launch cannot do."""
    n, source, target, inverse, scale = transform
    if source.mirrored:
        x = x * (2.0 - _own_mirrors(n, x.device)[: source.length].float())
    parts = x.parts if isinstance(x, ComplexTensor) else (x, zeros_like(x))
    z = ComplexTensor(*(pad(part, (0, n - source.length)) for part in parts))
    steps = _four_step if _largest_prime_factor(n) <= MAX_SUMMED_PRIME else _bluestein
    real, imag = parts_of(steps(z, inverse)[..., : target.length] * scale)
    if source.parts == 1:  # as in the kernel, rounding must leave these real
        imag = imag.masked_fill(_own_mirrors(n, x.device)[: target.length], 0)
    return ComplexTensor(real, imag) if target.parts == 2 else real


@functools.lru_cache(maxsize=16)
def _own_mirrors(n: int, device: Device) -> Tensor:
    """Which frequencies are their own mirror image."""
    return constant(2 * np.arange(n) % n == 0, device)


def _uploaded(values: np.ndarray, inverse: bool, device: Device) -> Tensor:
    """Factors of the forward transform, or their conjugates for the inverse."""
    imag = -values.imag if inverse else values.imag
    return ComplexTensor(constant(values.real, device), constant(imag, device))


@functools.lru_cache(maxsize=16)
def _twiddles(n: int, inverse: bool, device: Device) -> Tensor:
    """exp(∓2πi·j·k / n), in the most nearly square table of n entries."""
    rows = max(at for at in range(1, math.isqrt(n) + 1) if n % at == 0)
    products = np.outer(np.arange(rows), np.arange(n // rows))
    return _uploaded(np.exp(-2j * np.pi * products / n), inverse, device)


def _four_step(z: Tensor, inverse: bool) -> Tensor:
    """Fold the points into a table, and transform its columns and then its rows."""
    twiddles = _twiddles(z.shape[-1], inverse, z.device)
    rows, columns = twiddles.shape
    table = _whole(z.unflatten(-1, twiddles.shape), z.ndim - 1, rows, inverse) * twiddles
    return _whole(table, z.ndim, columns, inverse).transpose(-1, -2).flatten(-2)


@functools.lru_cache(maxsize=16)
def _chirps(n: int, inverse: bool, device: Device) -> tuple[Tensor, Tensor]:
    """exp(∓πi·k² / n), and the spectrum of its conjugate for -n < k < n, over its length."""
    size = 1 << (2 * n - 2).bit_length()
    chirp = np.exp(-1j * np.pi * (np.arange(n) ** 2 % (2 * n)) / n)
    both_ways = np.concatenate([chirp, np.zeros(size - 2 * n + 1), chirp[:0:-1]]).conj()
    with recording_into(None):
        spectrum = trace(None, _whole, _uploaded(both_ways / size, inverse, device), 0, size, False)
    return _uploaded(chirp, inverse, device), spectrum


def _bluestein(z: Tensor, inverse: bool) -> Tensor:
    """For a length with a large prime factor: a convolution with a chirp, at a power of two."""
    n = z.shape[-1]
    chirp, spectrum = _chirps(n, inverse, z.device)
    size = len(spectrum)
    product = _whole(z * chirp, z.ndim - 1, size, False) * spectrum
    return _whole(product, z.ndim - 1, size, True)[..., :n] * chirp
