"""Discrete Fourier transforms, as in `torch.fft`.

`n` is the number of points: the input is cut or filled with zeros to fit. `dim` is the axis.
`norm` says which direction divides by n: "backward" (the inverse, by default), "forward", or
"ortho" for √n each way. Over several axes, `s` and `dim` are sequences.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from .complex_numbers.fourier import transformed
from .complex_numbers.tensor import ComplexTensor
from .launch.fft import Side, Transform
from .ops.axes import as_axes, as_axis
from .tensor import DeviceSpec, Tensor, tensor

Norm = Literal["backward", "forward", "ortho"] | None
Sizes = Sequence[int] | None


def _along(
    x: Tensor, n: int | None, dim: int, norm: Norm, inverse: bool, is_real: bool = False
) -> Tensor:
    """With `is_real` the series is real, so that half of its spectrum is enough."""
    if x.ndim == 0:
        raise ValueError("a Fourier transform needs an axis, got a tensor of no dimensions")
    dim = as_axis(dim, x.ndim)
    size = x.shape[dim]
    if n is None:
        n = 2 * (size - 1) if is_real and inverse else size
    n = int(n)
    if n < 1:
        raise ValueError(f"a Fourier transform needs at least one point, got {n}")
    powers = {None: int(inverse), "backward": int(inverse), "forward": 1 - inverse, "ortho": 0.5}
    if norm not in powers:
        raise ValueError(f"expected the norm 'backward', 'forward' or 'ortho', got {norm!r}")
    parts = 2 if isinstance(x, ComplexTensor) else 1
    half = n // 2 + 1
    if is_real and inverse:
        source = Side(min(size, half), parts, mirrored=True)
        target = Side(n, 1)
    elif is_real and parts == 2:
        raise TypeError("rfft expects a real tensor; use fft for a complex one")
    else:
        source = Side(min(size, n), parts)
        target = Side(half if is_real else n, 2)
    x = x if parts == 2 else x.float()
    x = x if size == source.length else x.narrow(dim, 0, source.length)
    return transformed(x, dim, Transform(n, source, target, inverse, n ** -powers[norm]))


def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """The spectrum: y[k] = sum of x[j]·exp(-2πi·j·k / n)."""
    return _along(input, n, dim, norm, inverse=False)


def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """The inverse of `fft`."""
    return _along(input, n, dim, norm, inverse=True)


def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """The first n // 2 + 1 frequencies of a real series. The others mirror them."""
    return _along(input, n, dim, norm, inverse=False, is_real=True)


def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """The inverse of `rfft`. Without `n` the length is even."""
    return _along(input, n, dim, norm, inverse=True, is_real=True)


def _over_axes(x: Tensor, s: Sizes, dim: Sizes, norm: Norm, inverse: bool, is_real: bool) -> Tensor:
    axes = range(-len(s) if s else -x.ndim, 0) if dim is None else np.ravel(dim).tolist()
    as_axes(axes, x.ndim)  # it refuses one that is named twice
    sizes = [None if n == -1 else n for n in s] if s else [None] * len(axes)
    if len(sizes) != len(axes):
        raise ValueError(f"expected a size for each of the axes {dim}, got {s}")
    steps = list(enumerate(zip(sizes, axes, strict=True), 1))
    for number, (n, axis) in steps if inverse else reversed(steps):
        x = _along(x, n, axis, norm, inverse, is_real and number == len(steps))
    return x


def fftn(input: Tensor, s: Sizes = None, dim: Sizes = None, norm: Norm = None) -> Tensor:
    """`fft` along several axes, by default all."""
    return _over_axes(input, s, dim, norm, inverse=False, is_real=False)


def ifftn(input: Tensor, s: Sizes = None, dim: Sizes = None, norm: Norm = None) -> Tensor:
    """The inverse of `fftn`."""
    return _over_axes(input, s, dim, norm, inverse=True, is_real=False)


def rfftn(input: Tensor, s: Sizes = None, dim: Sizes = None, norm: Norm = None) -> Tensor:
    """`rfft` along the last of several axes, and `fft` along the others."""
    return _over_axes(input, s, dim, norm, inverse=False, is_real=True)


def irfftn(input: Tensor, s: Sizes = None, dim: Sizes = None, norm: Norm = None) -> Tensor:
    """The inverse of `rfftn`."""
    return _over_axes(input, s, dim, norm, inverse=True, is_real=True)


def fft2(input: Tensor, s: Sizes = None, dim: Sizes = (-2, -1), norm: Norm = None) -> Tensor:
    """`fftn`, by default along the last two axes."""
    return fftn(input, s, dim, norm)


def ifft2(input: Tensor, s: Sizes = None, dim: Sizes = (-2, -1), norm: Norm = None) -> Tensor:
    """The inverse of `fft2`."""
    return ifftn(input, s, dim, norm)


def rfft2(input: Tensor, s: Sizes = None, dim: Sizes = (-2, -1), norm: Norm = None) -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return rfftn(input, s, dim, norm)


def irfft2(input: Tensor, s: Sizes = None, dim: Sizes = (-2, -1), norm: Norm = None) -> Tensor:
    """The inverse of `rfft2`."""
    return irfftn(input, s, dim, norm)


def fftfreq(n: int, d: float = 1.0, *, device: DeviceSpec = None) -> Tensor:
    """The frequency of each of `fft`'s results, for `n` points that are `d` apart."""
    return tensor(np.fft.fftfreq(int(n), d), device=device)


def rfftfreq(n: int, d: float = 1.0, *, device: DeviceSpec = None) -> Tensor:
    """The frequency of each of `rfft`'s results, for `n` points that are `d` apart."""
    return tensor(np.fft.rfftfreq(int(n), d), device=device)


def fftshift(input: Tensor, dim: int | Sizes = None) -> Tensor:
    """Move the frequency zero to the middle of these axes, by default all."""
    axes = as_axes(dim, input.ndim)
    return input.roll([input.shape[axis] // 2 for axis in axes], axes)


def ifftshift(input: Tensor, dim: int | Sizes = None) -> Tensor:
    """The inverse of `fftshift`."""
    axes = as_axes(dim, input.ndim)
    return input.roll([-(input.shape[axis] // 2) for axis in axes], axes)
