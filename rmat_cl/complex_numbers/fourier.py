"""The Fourier transform along one axis, of any length."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ..autograd import record_many
from ..launch import copies
from ..launch.fft import Side, Transform, fft, prime_factors
from ..launch.grid import ceil_div
from ..ops.copying import cat
from ..ops.linear import linear
from ..ops.registry import op, trace
from ..runtime.device import Device
from ..runtime.recording import recording_into
from ..tensor import Tensor, constant
from .tensor import ComplexTensor, parts_of

# The kernel sums a prime factor's points one by one. Where that is slow, a short transform is a
# matrix product, and a long one is Bluestein's.
MAX_QUICK_PRIME = 13
MAX_SUMMED_PRIME = 127
MAX_MATRIX_LENGTH = 512
MAX_MATRIX_COFACTOR = 4  # a matrix does this many times the kernel's sums, but far faster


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
    prime = prime_factors(n)[-1]
    by_matrix = prime > MAX_QUICK_PRIME and n <= min(MAX_MATRIX_LENGTH, MAX_MATRIX_COFACTOR * prime)
    if by_matrix or prime > MAX_SUMMED_PRIME:
        along_rows = _by_matrix if by_matrix else _bluestein
        return along_rows(x.movedim(dim, -1), transform).movedim(-1, dim).contiguous()
    outputs = _launched(x.parts if isinstance(x, ComplexTensor) else [x], dim, transform)
    return ComplexTensor(*outputs) if transform.target.parts == 2 else outputs[0]


def _complex_transform(z: Tensor, n: int, keep: int, inverse: bool, scale: float = 1) -> Tensor:
    transform = Transform(n, Side(z.shape[-1], 2), Side(keep, 2), inverse, scale)
    return transformed(z, z.ndim - 1, transform)


@functools.lru_cache(maxsize=16)
def _matrix(transform: Transform, device: Device) -> Tensor:
    """From the source's parts side by side to the target's. Rounding makes the half turns exact."""
    n, source, target, inverse, scale = transform
    j = np.arange(source.length)
    turns = np.outer(np.arange(target.length), j) % n / n
    roots = scale * np.exp((2j if inverse else -2j) * np.pi * turns).round(14)
    if source.mirrored:
        roots *= 2 - (2 * j % n == 0)
    whole = np.block([[roots.real, -roots.imag], [roots.imag, roots.real]])
    return constant(whole[: target.parts * target.length, : source.parts * source.length], device)


def _by_matrix(x: Tensor, transform: Transform) -> Tensor:
    """The transform of the last axis, as its definition has it."""
    rows = cat(x.parts, -1) if isinstance(x, ComplexTensor) else x
    y = linear(rows, _matrix(transform, x.device))
    return ComplexTensor(*y.chunk(2, -1)) if transform.target.parts == 2 else y


@functools.lru_cache(maxsize=16)
def _chirps(transform: Transform, device: Device) -> tuple[Tensor, Tensor, Tensor]:
    """exp(∓πi·k² / n); the spectrum of its conjugate at every lag; which k mirror themselves."""
    n, source, target, inverse, _ = transform

    def uploaded(values: np.ndarray) -> Tensor:
        return ComplexTensor(constant(values.real, device), constant(values.imag, device))

    lags = max(source.length, 1) + target.length - 1
    size = min(odd << (ceil_div(lags, odd) - 1).bit_length() for odd in (1, 3, 5))
    chirp = np.exp((1j if inverse else -1j) * np.pi * (np.arange(n) ** 2 % (2 * n)) / n)
    both_ways = np.concatenate(
        [chirp[: target.length], np.zeros(size - lags), chirp[1 : source.length][::-1]]
    ).conj()
    with recording_into(None):
        spectrum = trace(None, _complex_transform, uploaded(both_ways / size), size, size, False)
    return uploaded(chirp), spectrum, constant(2 * np.arange(n) % n == 0, device)


def _bluestein(x: Tensor, transform: Transform) -> Tensor:
    """The transform of the last axis as a convolution with a chirp, at a quick length."""
    _, source, target, _, scale = transform
    chirp, spectrum, own_mirrors = _chirps(transform, x.device)
    size = len(spectrum)
    if source.mirrored:
        x = x * (2.0 - own_mirrors[: source.length].float())
    product = _complex_transform(x * chirp[: source.length], size, size, False) * spectrum
    y = _complex_transform(product, size, target.length, True, scale) * chirp[: target.length]
    real, imag = parts_of(y)
    if source.parts == 1:  # as in the kernel, rounding must leave these real
        imag = imag.masked_fill(own_mirrors[: target.length], 0)
    return ComplexTensor(real, imag) if target.parts == 2 else real
