"""Launching discrete Fourier transforms."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, constant
from .copies import dense_copy
from .grid import ceil_div
from .strides import merge_axes
from .tuning import tuning
from .tuning.transforms import FftTuning


class Side(NamedTuple):
    """The input or the output of a transform."""

    length: int  # elements along the axis; the transform's other points are zero, or left out
    parts: int  # 1 for real numbers; 2 for complex ones, as a real and an imaginary tensor
    mirrored: bool = False  # a real series' half spectrum: what has a mirror image counts twice


class Transform(NamedTuple):
    """y[k] = scale · sum of x[j] · exp(∓2πi·j·k / n), with the plus sign if `inverse`."""

    n: int
    source: Side
    target: Side
    inverse: bool
    scale: float

    @property
    def adjoint(self) -> Transform:
        return Transform(self.n, self.target, self.source, not self.inverse, self.scale)


@functools.lru_cache(maxsize=256)
def _roots(n: int, device: Device) -> Tensor:
    """The pairs exp(-2πi·k / n). Rounding makes the quarter turns exact."""
    roots = np.exp(-2j * np.pi * np.arange(n) / n)
    return constant(np.stack([roots.real, roots.imag], -1).round(14), device)


@functools.lru_cache(maxsize=256)
def prime_factors(n: int) -> tuple[int, ...]:
    """In ascending order."""
    factor = next((at for at in range(2, math.isqrt(n) + 1) if n % at == 0), n)
    return (n,) if factor == n else (factor, *prime_factors(n // factor))


@functools.lru_cache(maxsize=256)
def _stages(n: int, tuned: FftTuning) -> list[int]:
    """Factors of n, one for each launch: as few as fit, and nearly equal."""
    if n <= tuned.max_length:
        return [n]
    for count in itertools.count(2):
        stages = [1] * count
        for factor in reversed(prime_factors(n)):
            stages[stages.index(min(stages))] *= factor
        if max(stages) <= max(tuned.max_stage, prime_factors(n)[-1]):
            break
    return stages


def fft(parts: Sequence[Tensor], dim: int, transform: Transform) -> list[Tensor]:
    """The parts of the transform along `dim`, from those of its input."""
    n, source, _, inverse, _ = transform
    *stages, last = _stages(n, tuning(parts[0].device).fft)
    whole = Side(n, 2)
    earlier = 1
    for radix in stages:
        parts = _stage(parts, dim, Transform(n, source, whole, inverse, 1), radix, earlier, False)
        source = whole
        earlier *= radix
    has_real_source = transform.source.parts == 1
    return _stage(parts, dim, transform._replace(source=source), last, earlier, has_real_source)


def _stage(
    parts: Sequence[Tensor],
    dim: int,
    transform: Transform,
    radix: int,
    earlier: int,
    has_real_source: bool,
) -> list[Tensor]:
    """From transforms of `earlier` points to transforms of `radix` times as many."""
    x = parts[0]
    device = x.device
    tuned = tuning(device).fft
    n, source, target, inverse, scale = transform
    before = x.shape[:dim]
    after = x.shape[dim + 1 :]
    outer = merge_axes(before, [x.strides[:dim]])
    inner = merge_axes(after, [x.strides[dim + 1 :]])
    if x.numel() and (len(outer) > 1 or len(inner) > 1 or x.strides != parts[-1].strides):
        return _stage([*map(dense_copy, parts)], dim, transform, radix, earlier, has_real_source)
    y = [allocate((*before, target.length, *after), device) for _ in range(target.parts)]
    columns = math.prod(after)
    rows = math.prod(before) * (n // radix) * columns
    max_rows = tuned.lanes if device.is_cpu else tuned.max_rows
    per_group = max_rows if device.is_cpu else min(max_rows, tuned.capacity // (radix | 1))
    run = kernel(
        "generic/fft.cl",
        "fft",
        device=device,
        group=tuned.group,
        lanes=tuned.lanes,
        capacity=tuned.capacity,
        max_rows=max_rows,
    )
    run(
        ceil_div(rows, per_group),
        y_real=y[0],
        y_imag=y[1] if target.parts == 2 else None,
        x_real=x,
        x_imag=parts[1] if source.parts == 2 else None,
        roots=_roots(radix, device),
        rows=rows,
        per_group=per_group,
        inner=columns,
        n=radix,
        total=n,
        earlier=earlier,
        x_length=source.length,
        x_mirrored=source.mirrored,
        x_outer_stride=outer[0][1][0] if outer else 0,
        x_step=x.strides[dim],
        x_inner_stride=inner[0][1][0] if inner else 0,
        y_length=target.length,
        y_mirrored=target.mirrored,
        has_real_source=has_real_source,
        inverse=inverse,
        scale=scale,
    )
    return y
