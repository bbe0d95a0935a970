"""The Fourier transform along one axis, of any length."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ..autograd import record_many
from ..launch import copies
from ..launch.bluestein import bluestein
from ..launch.fft import Transform, fft, prime_factors
from ..ops.copying import cat
from ..ops.linear import linear
from ..ops.registry import op
from ..runtime.device import Device
from ..tensor import Tensor, constant
from .tensor import ComplexTensor

# The kernel sums a prime factor's points one by one. Where that is slow, a short transform is a
# matrix product, and a long one is Bluestein's.
MAX_QUICK_PRIME = 13
MAX_SUMMED_PRIME = 127
MAX_MATRIX_LENGTH = 512
MAX_MATRIX_COFACTOR = 4  # a matrix does this many times the kernel's sums, but far faster


def _quickest(parts: Sequence[Tensor], dim: int, transform: Transform) -> Sequence[Tensor]:
    if prime_factors(transform.n)[-1] > MAX_SUMMED_PRIME:
        return bluestein(dim, transform, *parts)
    return fft(parts, dim, transform)


@op(name="dft")
def _launched(parts: Sequence[Tensor], dim: int, transform: Transform) -> tuple[Tensor, ...]:
    outputs = _quickest(parts, dim, transform)
    shape = outputs[0].shape
    device = outputs[0].device

    def backward(*gradients: Tensor | None) -> Sequence[Tensor]:
        given = [copies.zeros(shape, device) if g is None else g for g in gradients]
        return _quickest(given, dim, transform.adjoint)

    return record_many(outputs, parts, backward, ())


def transformed(x: Tensor, dim: int, transform: Transform) -> Tensor:
    """`transform` along `dim`. `x` has the length and the parts of its source."""
    n = transform.n
    prime = prime_factors(n)[-1]
    if prime > MAX_QUICK_PRIME and n <= min(MAX_MATRIX_LENGTH, MAX_MATRIX_COFACTOR * prime):
        return _by_matrix(x.movedim(dim, -1), transform).movedim(-1, dim).contiguous()
    outputs = _launched(x.parts if isinstance(x, ComplexTensor) else [x], dim, transform)
    return ComplexTensor(*outputs) if transform.target.parts == 2 else outputs[0]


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
