"""Ops that are a fixed sparse matrix along an axis, such as interpolation."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd import record
from ..conversions import as_shape
from ..launch import resampling
from ..launch.resampling import Taps
from ..tensor import Tensor, float32
from .registry import export, op

_AXES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}  # the others take any number
_CUBIC_SLOPE = -0.75  # of Keys' kernel at a distance of one


@op()
def resample(x: Tensor, dim: int, taps: Taps) -> Tensor:
    """The matrix of `taps` along `dim`, which counts from the front."""
    y = resampling.resample(x, dim, taps)
    return record(y, [x], lambda g: [resampling.resample(g, dim, taps, transposed=True)], ())


@functools.lru_cache(maxsize=256)
def strided_taps(size: int, first: int, *axes: tuple[int, int]) -> Taps:
    """A copy of the positions first + i·stride + ..., for each (count, stride). Zeros outside."""
    sources = np.array(first)
    for count, stride in axes:
        sources = sources[..., None] + stride * np.arange(count)
    return Taps(size, sources.reshape(-1, 1))


@functools.lru_cache(maxsize=256)
def _interpolation(size: int, count: int, mode: str, corners: bool, factor: float | None) -> Taps:
    """Positions are worked out in float32, so that they round as PyTorch's do."""
    at = np.arange(count, dtype=np.float32)[:, None]
    scale = np.float32(1 / factor) if factor else np.float32(size) / np.float32(count)
    if mode.startswith("nearest"):
        place = (at + np.float32(0.5 * (mode == "nearest-exact"))) * scale
        return Taps(size, np.minimum(place.astype(int), size - 1))
    if mode == "area":
        ends = np.arange(count + 1)[:, None] * size / count
        starts = np.floor(ends[:-1]).astype(int)
        lengths = np.ceil(ends[1:]).astype(int) - starts
        steps = np.arange(lengths.max())
        return Taps(size, np.where(steps < lengths, starts + steps, -1), 1 / lengths)
    if corners:
        place = at * (np.float32(size - 1) / np.float32(max(count - 1, 1)))
    else:
        place = (at + np.float32(0.5)) * scale - np.float32(0.5)
    if mode != "bicubic":
        place = np.maximum(place, 0)
    reach = 2 if mode == "bicubic" else 1
    sources = np.floor(place).astype(int) + np.arange(1 - reach, 1 + reach)
    d = abs(sources - place)
    weights = 1 - d
    if mode == "bicubic":
        near = ((_CUBIC_SLOPE + 2) * d - (_CUBIC_SLOPE + 3)) * d * d + 1
        weights = np.where(d <= 1, near, _CUBIC_SLOPE * (((d - 5) * d + 8) * d - 4))
    return Taps(size, sources.clip(0, size - 1), weights)


def _for_each_axis(values: Sequence[Any], axes: int) -> list[Any]:
    if len(values) not in (1, axes):
        raise ValueError(f"expected one size or factor, or {axes}, got {tuple(values)}")
    return list(values) * (axes // len(values))


@export("F")
def interpolate(
    x: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Stretch or shrink the axes after the batch and the channels.

    Args:
        x: [batch, channels, length, ...].
        size: The new lengths.
        scale_factor: Or else their ratios to the old ones. Lengths are rounded down.
        mode: "nearest", "nearest-exact", "area" or "linear"; for two axes "bilinear" or "bicubic".
        align_corners: The first and last points keep their places, and not the outer edges.
        recompute_scale_factor: Place the points by the rounded lengths, not by `scale_factor`.
    """
    axes = x.ndim - 2
    is_plain = mode in ("nearest", "nearest-exact", "area")
    if axes < 1 or x.dtype is not float32 or not (is_plain or _AXES.get(mode) == axes):
        raise ValueError(f"the mode {mode!r} does not fit {x.dtype} of shape {x.shape}")
    if (size is None) == (scale_factor is None) or (is_plain and align_corners is not None):
        raise ValueError("expected a size or a scale_factor; only smooth modes align corners")
    factors = _for_each_axis(np.array(scale_factor, object, ndmin=1).tolist(), axes)
    if size is None:
        size = [int(old * factor) for old, factor in zip(x.shape[2:], factors, strict=True)]
    counts = _for_each_axis(as_shape([size]), axes)
    if min(*counts, *x.shape[2:]) < 1:
        raise ValueError(f"expected lengths of at least 1, got {x.shape[2:]} and {counts}")
    for dim, count, factor in zip(range(2, x.ndim), counts, factors, strict=True):
        # PyTorch ignores the factor where it has a short cut for the lengths.
        short_cuts = (1,) if "linear" in mode else (1, 2) if (mode, axes) == ("nearest", 2) else ()
        used = None if recompute_scale_factor or count / x.shape[dim] in short_cuts else factor
        x = resample(x, dim, _interpolation(x.shape[dim], count, mode, bool(align_corners), used))
    return x
